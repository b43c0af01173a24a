"""Tensors that wait in a block's share of global memory, as the vector buffer has no room for them."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, IntegerType, f32, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width, element_of, shape_of, tile_type, with_element
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.layout import round_up, row_major_strides
from tilewright.lowering.pto.prepare.building import as_value
from tilewright.rewriting import TileBuilder

WORD = f32
"""What the workspace is made of. Through one pointer, PTO can move only types of one width."""
# In bytes. It suits a DMA best.
_ALIGNMENT = 512


class Spill(NamedTuple):
    """Row-major room for a tensor, with a word for each element. 64-bit elements have two planes of words."""

    pointer: SSAValue
    start: int
    shape: tuple[int, ...]
    element: Attribute
    accesses: set[Operation]
    """Collects the reads and writes that are made."""

    def _view(
        self, b: TileBuilder, plane: int, offsets: Sequence[Index], sizes: Sequence[int], **fields: Sequence
    ) -> SSAValue:
        strides = row_major_strides(self.shape)
        offset = as_value(b, self.start + plane * prod(self.shape))
        for start, stride in zip(offsets, strides):
            offset = b.add(offset, b.mul(as_value(b, start), stride))
        element = WORD if self.element == WORD else i32
        pointer = (
            self.pointer if element == WORD else b.make(tt.BitcastOp, [self.pointer], tt.PointerType(i32))
        )
        fields = {"strides": strides} | fields
        return b.insert(tts.ViewOp(tile_type(sizes, element), pointer, offset=offset, **fields)).result

    def write(self, b: TileBuilder, value: SSAValue, offsets: Sequence[Index] = ()) -> None:
        words = [value]
        if isinstance(self.element, AnyFloat) and self.element != WORD:
            words = [
                b.make(arith.BitcastOp, [value], with_element(value.type, IntegerType(self.element.bitwidth)))
            ]
        if self.element == i64:
            words.append(b.binary(arith.ShRSIOp, value, 32))
        for plane, word in enumerate(
            words if self.element == WORD else [b.cast(each, i32) for each in words]
        ):
            self.accesses.add(
                b.insert(tts.WriteOp(self._view(b, plane, offsets, shape_of(value.type)), word))
            )

    def read(
        self, b: TileBuilder, offsets: Sequence[Index] = (), sizes: Sequence[int] = (), **fields: Sequence
    ) -> SSAValue:
        """All of it, or a box. `fields` go to the view."""

        def word(plane: int) -> SSAValue:
            read = b.insert(tts.ReadOp(self._view(b, plane, offsets, sizes or self.shape, **fields)))
            self.accesses.add(read)
            return read.result

        low = word(0)
        if self.element == WORD:
            return low
        if self.element == i64:
            high = b.binary(arith.ShLIOp, b.cast(word(1), i64), 32)
            return b.binary(arith.OrIOp, high, b.make(arith.ExtUIOp, [low], high.type))
        bits = b.cast(low, IntegerType(bit_width(self.element)))
        is_float = isinstance(self.element, AnyFloat)
        return b.make(arith.BitcastOp, [bits], with_element(bits.type, self.element)) if is_float else bits


class Workspace:
    """Hands out the words behind `pointer`."""

    def __init__(self, pointer: SSAValue) -> None:
        self.pointer = pointer
        self.words = 0

    def reserve(self, size: int) -> int:
        """The word at which `size` new bytes start."""
        start, self.words = self.words, self.words + round_up(size, _ALIGNMENT) // WORD.size
        return start

    def spill_for(self, type: Attribute) -> Spill:
        shape, element = shape_of(type), element_of(type)
        return Spill(
            self.pointer,
            self.reserve(prod(shape) * max(WORD.size, bit_width(element) // 8)),
            shape,
            element,
            set(),
        )
