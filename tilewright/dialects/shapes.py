"""Tiles: a tensor type, or a scalar type as the tile with no axes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import TypeGuard

from xdsl.dialects.builtin import FixedBitwidthType, TensorType
from xdsl.ir import Attribute, SSAValue


def _is_tensor(attribute: Attribute) -> TypeGuard[TensorType]:
    """These helpers run for every value in every pass, and `isinstance` is slow to say no."""
    return type(attribute) is TensorType


def shape_of(type: Attribute) -> tuple[int, ...]:
    return type.get_shape() if _is_tensor(type) else ()


def has_axes(value: SSAValue) -> bool:
    """Whether `value` is a tensor, and no scalar."""
    return _is_tensor(value.type) and bool(value.type.shape.data)


def long_axes(shape: Sequence[int]) -> tuple[int, ...]:
    """The axes with more than one element."""
    return tuple(axis for axis, size in enumerate(shape) if size != 1)


def row_major_strides(shape: Sequence[int]) -> list[int]:
    return [prod(shape[axis + 1 :]) for axis in range(len(shape))]


def element_of(type: Attribute) -> Attribute:
    return type.element_type if _is_tensor(type) else type


def tile_type(shape: Iterable[int], element: Attribute) -> Attribute:
    return tensor_type(shape, element) if (shape := tuple(shape)) else element


def with_element(type: Attribute, element: Attribute) -> Attribute:
    return tensor_type(type.get_shape(), element) if _is_tensor(type) else element


def bit_width(type: Attribute) -> int:
    """The width of a tile's elements. Pointers and `index` have 64 bits."""
    element = element_of(type)
    return element.bitwidth if isinstance(element, FixedBitwidthType) else 64


# xDSL verifies every attribute that it builds, and passes build the same few types over and over.
@lru_cache(maxsize=4096)
def tensor_type(shape: tuple[int, ...], element: Attribute) -> TensorType:
    return TensorType(element, shape)
