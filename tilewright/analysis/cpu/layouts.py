"""How tiles lie in memory. Axes of length one are left out, so that adding or removing one costs nothing."""

from collections.abc import Sequence
from math import prod
from typing import TypeVar

from xdsl.ir import Attribute, SSAValue

from tilewright.dialects.shapes import bit_width, shape_of

LINE_BYTES = 64
PADDING_BYTES = 512
"""This much past the end of any tile can be read, and written back: the widest step of a loop."""

_Item = TypeVar("_Item")


def squeezed(items: Sequence[_Item], shape: Sequence[int]) -> tuple[_Item, ...]:
    """One item for each axis of `shape`, less those for axes of length one."""
    return tuple(item for item, length in zip(items, shape) if length != 1)


def lengths_of(value: SSAValue) -> tuple[int, ...]:
    return tuple(length for length in shape_of(value.type) if length != 1)


def element_bytes(type: Attribute) -> int:
    return (bit_width(type) + 7) // 8


def size_in_bytes(type: Attribute) -> int:
    return prod(shape_of(type)) * element_bytes(type)


def whole_lines(size: int) -> int:
    return -(-size // LINE_BYTES) * LINE_BYTES
