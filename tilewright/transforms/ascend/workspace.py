"""Tensors that wait in a block's share of global memory, as the vector buffer has no room for them."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, IntegerType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.ascend.layout import WORD, workspace_words
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import (
    bit_width,
    element_of,
    row_major_strides,
    shape_of,
    tile_type,
    with_element,
)
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.transforms.ascend.building import append_argument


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
        offset = b.index(self.start + plane * prod(self.shape))
        for start, stride in zip(offsets, strides):
            offset = b.add(offset, b.mul(b.index(start), stride))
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
    """Hands out the words behind a pointer, which the kernel gets as its last argument when it needs one."""

    def __init__(self, kernel: tt.FuncOp) -> None:
        self._kernel = kernel
        self.words = 0

    @cached_property
    def _pointer(self) -> SSAValue:
        return append_argument(self._kernel, tt.PointerType(WORD), "workspace")

    def spill_for(self, type: Attribute) -> Spill:
        shape = shape_of(type)
        element = element_of(type)
        start = self.words
        self.words += workspace_words(prod(shape) * max(WORD.size, bit_width(element) // 8))
        return Spill(self._pointer, start, shape, element, set())
