"""Moving rows between global memory and vector tiles by DMA.

A DMA moves whole runs of consecutive elements, to or from the start of a tile's rows. Anything else about a
row (a stride, a start that is not its first element) is done by moving each element as a run of its own, in
one instruction, and rearranging on the chip.
"""

from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from tilewright.analysis.ascend.layout import Layout
from tilewright.dialects import pto
from tilewright.dialects.tts.index_lists import Index
from tilewright.lowering.pto.pto_builder import Condition, PTOBuilder
from tilewright.lowering.pto.tiles import (
    Operand,
    Spread,
    VectorBuilder,
    copy,
    part_of_row,
    reinterpreted,
    trimmed,
)

# Each spaced element takes a block of its own on its way, so a row goes in parts of this many.
_SPACED_AT_ONCE = 256


class Row(NamedTuple):
    """Element `i`, for `start <= i < stop`, is at `offset + i * stride`."""

    offset: Index
    stride: Index
    start: Index
    stop: Index


def global_view(
    code: PTOBuilder, pointer: SSAValue, offset: Index, shape: list[Index], strides: list[Index]
) -> SSAValue:
    if offset != 0:
        pointer = code.value(pto.AddPtrOp(pointer, code.index(offset)))
    sizes = [code.index(size) for size in shape]
    whole = code.value(pto.MakeTensorViewOp(pointer, sizes, [code.index(stride) for stride in strides]))
    return code.value(pto.PartitionViewOp(whole, [code.index(0)] * len(shape), sizes))


@dataclass(frozen=True)
class Transfer:
    """One direction of travel between a pointer and a tile of its element type."""

    code: PTOBuilder
    pointer: SSAValue
    tile: SSAValue
    pad: str | None = None
    """What a load leaves in the elements that it does not reach: "zero", "min" or "max". A store has none."""
    adds: bool = False
    is_padding_read: bool = True

    @property
    def largest_stride(self) -> int:
        return pto.largest_dma_stride(pto.byte_width(pto.tile_of(self.tile).element))

    def block(self, tile: SSAValue, offset: Index, rows: Index, cols: Index, pitch: Index) -> None:
        """The top left of `tile`, whose rows are `pitch` apart in memory. A load pads all the rest."""
        code = self.code
        capacity = pto.tile_of(tile).shape
        view = global_view(code, self.pointer, offset, [rows, cols], [pitch, 1])
        if self.pad is None:
            code.emit(pto.TStoreOp(trimmed(code, tile, rows, cols), view, atomic_add=self.adds))
            return
        if (rows, cols) == capacity or not self.is_padding_read:
            code.emit(pto.TLoadOp(view, trimmed(code, tile, rows, cols)))
            return
        # The load pads the block in which each row ends. On a3 `tfillpad` can do that for few rows only.
        filled = trimmed(code, tile, rows, cols, pad=self.pad)
        code.emit(pto.TLoadOp(view, filled))
        is_partial = code.compare(code.add(rows, cols), "slt", sum(capacity))
        if pto.element_type_of(tile.type) == i64:
            tile = reinterpreted(code, tile, i32)
            filled = trimmed(code, tile, rows, code.mul(cols, 2), pad=self.pad)
        whole = trimmed(code, tile, *pto.tile_of(tile).shape, pad=self.pad)
        with code.when(is_partial):
            code.emit(pto.TFillPadInplaceOp(filled, whole))

    def is_run(self, row: Row) -> Condition:
        return self.code.all(self.code.compare(row.stride, "eq", 1), self.code.compare(row.start, "eq", 0))

    def run(self, number: Index, row: Row) -> None:
        """Row `number` of the tile, which has an element, and for which `is_run` holds."""
        self.block(part_of_row(self.code, self.tile, number), row.offset, 1, row.stop, row.stop)

    def spaced(self, number: Index, row: Row) -> None:
        """Row `number` of the tile, with any stride and bounds. A load pads only the parts it reaches."""
        code = self.code
        pitch = pto.tile_of(self.tile).cols
        length = gcd(pitch, _SPACED_AT_ONCE)
        v = VectorBuilder(code, Layout(1, length))
        # A DMA only steps forwards. With a stride of zero all elements are one, and the last counts.
        forwards = code.compare(0, "slt", row.stride)
        stands = code.compare(row.stride, "eq", 0)
        distance = code.max(code.max(row.stride, code.sub(0, row.stride)), 1)
        direction = code.choose(forwards, 1, code.choose(stands, 0, -1))
        with code.loop(0, pitch, length) as base:
            start = code.max(code.sub(row.start, base), 0)
            stop = code.min(code.sub(row.stop, base), length)
            with code.when(code.compare(start, "slt", stop)):
                first = code.choose(forwards, start, code.sub(stop, 1))
                count = code.choose(stands, 1, code.sub(stop, start))
                step = self._reachable(distance, count)
                offset = code.add(row.offset, code.mul(code.add(base, first), row.stride))
                part = trimmed(code, part_of_row(code, self.tile, number, base, length), 1, length)
                if self.pad is None:
                    counts = v.add(v.mul(v.count(), self._word(direction)), self._word(first))
                    spread = Spread(v.clamp(counts, 0, length - 1), "row")
                    self.block(
                        VectorBuilder(code, Layout(length, 1)).gather(part, spread), offset, count, 1, step
                    )
                else:
                    # The extra row is never loaded, so it has the padding.
                    blocks = VectorBuilder(code, Layout(length + 1, 1)).new(pto.element_type_of(part.type))
                    self.block(blocks, offset, count, 1, step)
                    counts = v.count()
                    live = v.compare(
                        v.clamp(counts, self._word(start), self._word(code.sub(stop, 1))), "eq", counts
                    )
                    rows = v.select(
                        live, v.mul(v.sub(counts, self._word(first)), self._word(direction)), length
                    )
                    copy(code, v.gather(blocks, v.mul(rows, pto.tile_of(blocks).cols)), part)

    def _reachable(self, distance: Index, count: Index) -> Index:
        """The stride for `count` elements. A launch in which one DMA cannot reach them is stopped."""
        code = self.code
        largest = self.largest_stride
        is_near = code.compare(distance, "sle", largest)
        if is_near is True:
            return distance
        step = code.choose(code.compare(count, "eq", 1), 1, distance)
        code.require(
            code.compare(step, "sle", largest), f"a DMA steps at most {largest} elements, not %ld", step
        )
        return step

    def _word(self, value: Index) -> Operand:
        return self.code.cast(value, i32)
