"""How a tensor of any rank and type lies in a two-dimensional tile."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, f32, i8, i32
from xdsl.ir import Attribute, Operation

from tilewright.analysis.flow import operations
from tilewright.dialects import pto
from tilewright.dialects.shapes import bit_width, element_of, long_axes, row_major_strides, shape_of

WORD = f32
"""What the workspace is made of. Through one pointer, PTO can move only types of one width."""
# In words: no memory on the chip holds a larger tile, and smaller ones are not worth an instruction.
LARGEST_CHUNK = 1 << 15
SMALLEST_CHUNK = 1 << 8
# In bytes. It suits a DMA best.
_WORKSPACE_ALIGNMENT = 512
# Rows are computed in whole bytes of a comparison's bit mask.
_ELEMENTS_PER_MASK_BYTE = 8


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def workspace_words(size: int) -> int:
    """The room that `size` bytes take in the workspace."""
    return round_up(size, _WORKSPACE_ALIGNMENT) // WORD.size


def memory_element(element: Attribute) -> Attribute:
    """What global memory holds. A boolean is a byte, and an 8-bit float is only ever moved as one."""
    return i8 if bit_width(element) <= 8 else element


def tile_element(element: Attribute) -> Attribute:
    """What a vector tile holds. Narrow integers are sign-extended, and a boolean is 0 or 1."""
    element = memory_element(element)
    return i32 if isinstance(element, IntegerType) and element.bitwidth < 32 else element


class Layout(NamedTuple):
    """The last axis that is longer than one runs along the columns. All axes before it share the rows."""

    rows: int
    cols: int

    @staticmethod
    def of(shape: Sequence[int]) -> "Layout":
        *leading, cols = [size for size in shape if size > 1] or [1]
        return Layout(prod(leading), cols)

    @property
    def width(self) -> int:
        """The columns that instructions work on. Those past `cols` hold anything."""
        return round_up(self.cols, _ELEMENTS_PER_MASK_BYTE)

    def pitch(self, element: Attribute) -> int:
        return round_up(self.width, pto.BLOCK_BYTES // pto.byte_width(element))

    def type(self, element: Attribute) -> pto.TileBufType:
        return pto.TileBufType.of("vec", element, self.rows, self.pitch(element), (self.rows, self.width))


def tile_strides(shape: Sequence[int], element: Attribute) -> list[int]:
    """The elements from one element to the next in a tile, along each axis of its tensor."""
    padded = list(shape)
    for axis in long_axes(shape)[-1:]:
        padded[axis] = Layout.of(shape).pitch(element)
    return row_major_strides(padded)


def words_in(type: Attribute) -> int:
    """The room that a value takes in the vector buffer, in words of 32 bits. A scalar takes none."""
    if not (shape := shape_of(type)):
        return 0
    layout = Layout.of(shape)
    return layout.rows * layout.width * (2 if bit_width(element_of(type)) == 64 else 1)


def largest_tensor(function: Operation) -> int:
    """In words."""
    return max((words_in(type) for op in operations(function) for type in op.result_types), default=0)
