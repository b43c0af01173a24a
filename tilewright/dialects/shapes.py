"""Tiles: a tensor type, or a scalar type as the tile with no axes."""

from collections.abc import Iterable
from functools import lru_cache

from xdsl.dialects.builtin import FixedBitwidthType, TensorType
from xdsl.ir import Attribute, SSAValue


def shape_of(type: Attribute) -> tuple[int, ...]:
    return type.get_shape() if isinstance(type, TensorType) else ()


def has_axes(value: SSAValue) -> bool:
    """Whether `value` is a tensor, and no scalar."""
    return isinstance(value.type, TensorType) and bool(value.type.shape.data)


def element_of(type: Attribute) -> Attribute:
    return type.element_type if isinstance(type, TensorType) else type


def tile_type(shape: Iterable[int], element: Attribute) -> Attribute:
    return _tensor_type(shape, element) if (shape := tuple(shape)) else element


def with_element(type: Attribute, element: Attribute) -> Attribute:
    return _tensor_type(type.get_shape(), element) if isinstance(type, TensorType) else element


def bit_width(type: Attribute) -> int:
    """The width of a tile's elements. Pointers and `index` have 64 bits."""
    element = element_of(type)
    return element.bitwidth if isinstance(element, FixedBitwidthType) else 64


# xDSL verifies every attribute that it builds, and passes build the same few types over and over.
@lru_cache(maxsize=4096)
def _tensor_type(shape: tuple[int, ...], element: Attribute) -> TensorType:
    return TensorType(element, shape)
