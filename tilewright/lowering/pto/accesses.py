"""Loads, stores and atomics on the vector core: as one DMA, row by row, or element by element."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, IntegerType, f16, f32, i16, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.ascend.accesses import PADDINGS, base_of, goes_by_rows, needs_one_core, padding_of
from tilewright.analysis.ascend.layout import Layout, memory_element, tile_element
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, pto, tts
from tilewright.dialects.shapes import long_axes, row_major_strides, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto import wide
from tilewright.lowering.pto.function_lowering import FunctionLowering, scalar_type
from tilewright.lowering.pto.pto_builder import Condition, PTOBuilder
from tilewright.lowering.pto.tiles import VectorBuilder, copy, fill, reinterpreted, trimmed
from tilewright.lowering.pto.transfers import Row, Transfer, global_view
from tilewright.lowering.pto.vector import Position, VectorLowering
from tilewright.syntax.diagnostics import error_at

_UPDATES = {
    "add": arith.AddiOp,
    "fadd": arith.AddfOp,
    "and": arith.AndIOp,
    "or": arith.OrIOp,
    "xor": arith.XOrIOp,
    "max": arith.MaxSIOp,
    "min": arith.MinSIOp,
    "umax": arith.MaxUIOp,
    "umin": arith.MinUIOp,
}


class Geometry(NamedTuple):
    """The strided part of a view, lowered."""

    pointer: SSAValue
    offset: Index
    strides: list[Index]
    lower: list[Index]
    upper: list[Index]

    @staticmethod
    def of(core: FunctionLowering, access: Operation) -> "Geometry":
        view = view_of(access)
        lists = ([core.index(entry) for entry in each] for each in (view.strides, view.lower, view.upper))
        return Geometry(core.scalars[base_of(access)], core.index(view.offset), *lists)

    def has_elements(self, code: PTOBuilder) -> Condition:
        return code.all(*(code.compare(start, "slt", stop) for start, stop in zip(self.lower, self.upper)))


class _Access:
    def __init__(self, core: VectorLowering, op: Operation) -> None:
        self.core = core
        self.code = core.code
        self.op = op
        self.view = view_of(op)
        self.geometry = Geometry.of(core, op)
        self.pointer = self.geometry.pointer
        self.stored = pto.element_type_of(self.pointer.type)
        self.element = memory_element(self.view.element)
        self.axes = long_axes(self.view.shape)
        self.v = VectorBuilder(self.code, Layout.of(self.view.shape))
        self.goes_by_rows = goes_by_rows(self.view)
        core.fetch((*self.view.indices, *self.view.masks))

    @property
    def reason(self) -> str:
        """Why the access goes element by element."""
        if any(self.axes[-1:] == long_axes(shape_of(index.type))[-1:] for index in self.view.indices):
            return "has no axis along which its addresses have one stride"
        return "has a mask that is no interval along its rows"

    def is_live(self, at: Position) -> Condition:
        return self.code.all(*(self.core.element(mask, at) for mask in self.view.masks))

    def offset(self, at: Position) -> Index:
        start = self.code.weighted_sum(at, self.geometry.strides, self.geometry.offset)
        return reduce(
            self.code.add, (self.code.index(self.core.element(each, at)) for each in self.view.indices), start
        )

    @contextmanager
    def each_element(self, reason: str) -> Iterator[tuple[Position, Index]]:
        with (
            self.core.each_position(self.geometry.lower, self.geometry.upper, reason * bool(self.axes)) as at,
            self.code.when(self.is_live(at)),
        ):
            yield at, self.offset(at)

    def transfer(self, transfer: Transfer) -> None:
        """All live elements, in one DMA where the launch's strides and bounds allow it."""
        code = self.code
        _, offset, strides, lower, upper = self.geometry
        *leading, last = self.axes
        rows, pitch = (upper[leading[0]], strides[leading[0]]) if leading else (1, upper[last])
        is_regular = not (self.view.indices or self.view.masks)
        is_block: Condition = is_regular and len(leading) < 2 and self.v.layout.rows <= pto.MOST_ROWS_IN_A_DMA
        if is_block:
            is_block = code.all(
                self.geometry.has_elements(code),
                *(code.compare(start, "eq", 0) for start in lower),
                code.compare(strides[last], "eq", 1),
                code.compare(upper[last], "sle", pitch) if leading else True,
                code.compare(pitch, "sle", transfer.largest_stride) if leading else True,
            )

        def by_rows() -> None:
            fills = transfer.pad is not None and transfer.is_padding_read
            has_rows = bool(leading) or is_block is False or (strides[last], lower[last]) != (1, 0)
            with code.rarely(is_block is not False and (fills or has_rows)):
                if fills and transfer.pad:
                    self._fill(transfer.tile, transfer.pad)
                if has_rows:
                    self._each_row(transfer, is_fallback=is_block is not False)

        code.branch(
            is_block, lambda: transfer.block(transfer.tile, offset, rows, upper[last], pitch), by_rows
        )

    def _each_row(self, transfer: Transfer, is_fallback: bool) -> None:
        code = self.code
        _, _, strides, lower, upper = self.geometry
        last = self.axes[-1]
        starts = list(lower)
        stops = list(upper)
        starts[last] = 0
        stops[last] = 1
        numbering = row_major_strides(
            [1 if axis == last else size for axis, size in enumerate(self.view.shape)]
        )
        with (
            code.when(code.compare(lower[last], "slt", upper[last])),
            self.core.each_position(starts, stops) as at,
            code.when(self.is_live(at)),
        ):
            number = code.weighted_sum(at, numbering)
            row = Row(self.offset(at), strides[last], lower[last], upper[last])
            is_run = transfer.is_run(row)
            is_run = is_run is True if is_fallback else is_run

            def spaced() -> None:
                with code.rarely(is_run is not False):
                    transfer.spaced(number, row)

            code.branch(is_run, lambda: transfer.run(number, row), spaced)

    def _fill(self, tile: SSAValue, pad: str) -> None:
        element = self.element if pad != "zero" or self.element in (f16, f32, i32) else i16
        fill(self.code, tile, self.code.constant(PADDINGS[pad], element))

    def load(self, offset: Index) -> SSAValue:
        code = self.code
        if ascend.CACHED in self.op.attributes:
            return self.core.bitcast(
                code.value(pto.LoadScalarOp(self.pointer, code.index(offset))), self.element
            )
        holder, view = self._one_element(offset)
        code.emit(pto.TLoadOp(view, holder))
        return self.core.bitcast(code.value(pto.TGetValOp(holder, code.index(0))), self.element)

    def store(self, offset: Index, scalar: SSAValue, adds: bool = False) -> None:
        """By DMA, as the scalar unit writes back whole cache lines, over other cores' elements."""
        holder, view = self._one_element(offset)
        self.code.emit(pto.TSetValOp(self.code.index(0), self.core.bitcast(scalar, self.stored), holder))
        self.code.emit(pto.TStoreOp(holder, view, atomic_add=adds))

    def _one_element(self, offset: Index) -> tuple[SSAValue, SSAValue]:
        type = pto.TileBufType.of(
            "vec", self.stored, 1, pto.BLOCK_BYTES // pto.byte_width(self.stored), (1, 1)
        )
        return self.code.value(pto.AllocTileOp(type)), global_view(
            self.code, self.pointer, offset, [1, 1], [1, 1]
        )

    def gather(self, compute: Callable[[Position, Index], SSAValue], filler: float, reason: str) -> None:
        """Define the op's result from what `compute` gives for each live element."""
        core = self.core
        code = self.code
        result = self.op.results[0]
        if not self.axes:
            at: Position = [0] * len(self.view.shape)
            (core.scalars[result],) = code.branch(
                code.all(self.geometry.has_elements(code), self.is_live(at)),
                lambda: [compute(at, self.offset(at))],
                lambda: [code.constant(filler, scalar_type(result.type))],
            )
            return
        tiles = core.new_planes(result.type)
        for tile in tiles:
            fill(code, tile, code.constant(filler, pto.element_type_of(tile.type)))
        with self.each_element(reason) as (at, offset):
            core.set_element(tiles, core.place(result.type, at), compute(at, offset))
        core.settle(result, tiles)

    def scatter(self, value: SSAValue, adds: bool) -> None:
        core = self.core
        code = self.code
        # A stride of zero drops all elements of a row but one, which only a plain store may do.
        stride = self.geometry.strides[self.axes[-1]] if self.axes else 0
        if self.goes_by_rows and not (adds and (stride == 0 or not isinstance(stride, int))):
            self.transfer(Transfer(code, self.pointer, self._as_stored(core.planes(value)), adds=adds))
            return
        core.fetch([value])
        reason = "may add several elements of a row to one element" if self.goes_by_rows else self.reason
        with self.each_element(reason) as (at, offset):
            self.store(offset, core.element(value, at), adds)

    def _as_stored(self, planes: Sequence[SSAValue]) -> SSAValue:
        if self.element == i64:
            return wide.to_tile(self.v, wide.Wide(*planes))
        return reinterpreted(self.code, self.v.convert(planes[0], self.element), self.stored)


def lower_read(core: VectorLowering, op: tts.ReadOp) -> None:
    access = _Access(core, op)
    pad = padding_of(op)
    if pad is None:
        raise error_at(op, "has an `other` that is no pad value: run ascend-shape-accesses first")
    if not access.goes_by_rows:
        access.gather(lambda at, offset: access.load(offset), PADDINGS[pad], access.reason)
        return
    v = access.v
    tile = access.v.new(access.stored)
    tile.name_hint = op.result.name_hint or (access.pointer.name_hint and f"{access.pointer.name_hint}_tile")
    access.transfer(
        Transfer(core.code, access.pointer, tile, pad, is_padding_read=ascend.UNPADDED not in op.attributes)
    )
    tile = reinterpreted(core.code, tile, access.element)
    held = wide.from_tile(v, tile) if access.element == i64 else v.convert(tile, tile_element(access.element))
    core.define(op.results[0], held)


def lower_pad(core: VectorLowering, op: ascend.PadOp) -> None:
    code = core.code
    v = core.builder_for(op.result)
    rows, cols = v.layout
    pad = op.pad.data
    length = core.index(op.length)
    tile = v.new(f32)
    copy(code, core.planes(op.tensor)[0], tile)

    def pad_rows() -> None:
        whole = trimmed(code, tile, *pto.tile_of(tile).shape, pad=pad)
        code.emit(pto.TFillPadInplaceOp(trimmed(code, tile, rows, length), whole))

    def when_short() -> None:
        has_elements = code.compare(0, "slt", length)
        code.branch(has_elements, pad_rows, lambda: fill(code, tile, code.constant(PADDINGS[pad], f32)))

    code.branch(code.compare(length, "slt", cols), when_short, lambda: None)
    core.define(op.result, tile)


def lower_write(core: VectorLowering, op: tts.WriteOp) -> None:
    _Access(core, op).scatter(op.value, adds=False)


def _updated(core: VectorLowering, op: Operation, old: SSAValue, given: Sequence[SSAValue]) -> SSAValue:
    code = core.code
    if not isinstance(op, tts.AtomicRMWOp):
        bits: Attribute = IntegerType(pto.byte_width(old.type) * 8)
        matches = code.value(arith.CmpiOp(core.bitcast(old, bits), core.bitcast(given[0], bits), "eq"))
        return code.value(arith.SelectOp(matches, given[1], old))
    if op.kind == "exch":
        return given[0]
    if old.type == f32 or not isinstance(old.type, AnyFloat):
        return code.value(_UPDATES[op.kind](old, given[0]))
    total = code.value(arith.AddfOp(core.as_f32(old), core.as_f32(given[0])))
    return code.value(arith.TruncFOp(total, old.type))


def lower_atomic(core: VectorLowering, op: Operation) -> None:
    """A kernel with any atomic but the chip's own runs on one core, where a load and a store will do."""
    access = _Access(core, op)
    given = op.operands[1:]
    if not needs_one_core(op):
        access.scatter(given[0], adds=True)
        return

    def update(at: Position, offset: Index) -> SSAValue:
        old = access.load(offset)
        access.store(offset, _updated(core, op, old, [core.element(value, at) for value in given]))
        return old

    core.fetch(given)
    access.gather(update, 0, "is no addition with an unused result, the only atomic that the chip has")
