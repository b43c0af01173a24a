"""Loads, stores and atomics on the vector core: as one DMA, row by row, or element by element."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, IntegerType, bf16, f16, f32, i8, i16, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import slots
from tilewright.analysis.origins import is_pointer, pointee_of
from tilewright.analysis.views import view_of
from tilewright.dialects import pto, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto import wide
from tilewright.lowering.pto.code import Code, Condition, Index
from tilewright.lowering.pto.core import Core, scalar_type
from tilewright.lowering.pto.layout import Layout, long_axes, memory_element, row_major_strides, tile_element
from tilewright.lowering.pto.tiles import Lanes, fill, reinterpreted
from tilewright.lowering.pto.transfers import Row, Transfer, global_view
from tilewright.lowering.pto.vector import Lane, Vector, lowers

ACCESSES = (tts.ReadOp, tts.WriteOp, tts.AtomicRMWOp, tts.AtomicCASOp)
PADDINGS = {"zero": 0.0, "min": -math.inf, "max": math.inf}
_ADDED_BY_DMA = (i8, i16, i32, f16, bf16, f32)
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


def base_of(access: Operation) -> SSAValue:
    """Every view has one, once addresses have been removed."""
    base = view_of(access).base
    assert base is not None
    return base


def irregular_axes(view: tts.ViewOp) -> set[int]:
    """The axes along which an index or a mask varies."""
    return {axis for value in (*view.indices, *view.masks) for axis in long_axes(shape_of(value.type))}


def padding_of(read: tts.ReadOp) -> str | None:
    """The pad value that is the `other` of a load, if there is one."""
    number = 0 if read.other is None else arith.constant_value(read.other)
    if number == 0:
        return "zero" if math.copysign(1, number) > 0 else None
    has_infinity = view_of(read).element in (f16, f32)
    return next((name for name, value in PADDINGS.items() if number == value and has_infinity), None)


def needs_one_core(op: Operation) -> bool:
    """Whether `op` is a way for programs to meet that the chip lacks.

    Its one atomic is an addition that does not give the old value, in the type that the pointer came with.
    """
    if isinstance(op, tts.AtomicRMWOp):
        view = view_of(op)
        is_addition = op.kind in ("add", "fadd") and view.element in _ADDED_BY_DMA
        return not is_addition or is_cast(op) or bool(op.results[0].uses)
    return isinstance(op, tts.AtomicCASOp) or (isinstance(op, tts.ReadOp) and op.is_volatile)


def is_cast(access: Operation) -> bool:
    """Whether `access` may have another element type than the argument that its pointer comes from."""
    return any(pointee_of(root.type) != view_of(access).element for root in roots_of(access))


def roots_of(access: Operation) -> set[SSAValue]:
    """The arguments that the pointer of `access` may come from."""
    pending, roots = [base_of(access)], set()
    seen = set(pending)
    while pending:
        value = pending.pop()
        op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        assert op is not None
        carried = [source for slot in slots(op) if value in slot.targets for source in slot.sources]
        if not (earlier := {each for each in carried or op.operands if is_pointer(each.type)}):
            roots.add(value)
        pending += earlier - seen
        seen |= earlier
    return roots


class Geometry(NamedTuple):
    """The strided part of a view, lowered."""

    pointer: SSAValue
    offset: Index
    strides: list[Index]
    lower: list[Index]
    upper: list[Index]

    @staticmethod
    def of(core: Core, access: Operation) -> "Geometry":
        view = view_of(access)
        lists = ([core.index(entry) for entry in each] for each in (view.strides, view.lower, view.upper))
        return Geometry(core.scalars[base_of(access)], core.index(view.offset), *lists)

    def has_lanes(self, code: Code) -> Condition:
        return code.all(*(code.compare(start, "slt", stop) for start, stop in zip(self.lower, self.upper)))


class _Access:
    def __init__(self, core: Vector, op: Operation) -> None:
        self.core, self.code, self.op, self.view = core, core.code, op, view_of(op)
        self.geometry = Geometry.of(core, op)
        self.pointer = self.geometry.pointer
        self.stored = pto.element_type_of(self.pointer.type)
        self.element = memory_element(self.view.element)
        self.axes = long_axes(self.view.shape)
        self.v = Lanes(self.code, Layout.of(self.view.shape))
        self.goes_by_rows = bool(self.axes) and self.axes[-1] not in irregular_axes(self.view)
        core.fetch((*self.view.indices, *self.view.masks))

    @property
    def reason(self) -> str:
        """Why the access goes element by element."""
        if any(self.axes[-1:] == long_axes(shape_of(index.type))[-1:] for index in self.view.indices):
            return "has no axis along which its addresses have one stride"
        return "has a mask that is no interval along its rows"

    def is_live(self, lane: Lane) -> Condition:
        return self.code.all(*(self.core.lane(mask, lane) for mask in self.view.masks))

    def offset(self, lane: Lane) -> Index:
        start = self.code.weighted_sum(lane, self.geometry.strides, self.geometry.offset)
        return reduce(
            self.code.add, (self.code.index(self.core.lane(each, lane)) for each in self.view.indices), start
        )

    @contextmanager
    def each_element(self, reason: str) -> Iterator[tuple[Lane, Index]]:
        with (
            self.core.each_lane(self.geometry.lower, self.geometry.upper, reason * bool(self.axes)) as lane,
            self.code.when(self.is_live(lane)),
        ):
            yield lane, self.offset(lane)

    def transfer(self, transfer: Transfer) -> None:
        """All live lanes, in one DMA where the launch's strides and bounds allow it."""
        code, (_, offset, strides, lower, upper) = self.code, self.geometry
        *leading, last = self.axes
        rows, pitch = (upper[leading[0]], strides[leading[0]]) if leading else (1, upper[last])
        is_regular = not (self.view.indices or self.view.masks)
        is_block: Condition = is_regular and len(leading) < 2 and self.v.layout.rows <= pto.MOST_ROWS_IN_A_DMA
        if is_block:
            is_block = code.all(
                self.geometry.has_lanes(code),
                *(code.compare(start, "eq", 0) for start in lower),
                code.compare(strides[last], "eq", 1),
                code.compare(upper[last], "sle", pitch) if leading else True,
                code.compare(pitch, "sle", transfer.largest_stride) if leading else True,
            )

        def by_rows() -> None:
            if transfer.pad is not None:
                self._fill(transfer.tile, transfer.pad)
            if leading or is_block is False or (strides[last], lower[last]) != (1, 0):
                self._each_row(transfer, is_fallback=is_block is not False)

        code.branch(
            is_block, lambda: transfer.block(transfer.tile, offset, rows, upper[last], pitch), by_rows
        )

    def _each_row(self, transfer: Transfer, is_fallback: bool) -> None:
        code, (_, _, strides, lower, upper), last = self.code, self.geometry, self.axes[-1]
        starts, stops = list(lower), list(upper)
        starts[last], stops[last] = 0, 1
        numbering = row_major_strides(
            [1 if axis == last else size for axis, size in enumerate(self.view.shape)]
        )
        with (
            code.when(code.compare(lower[last], "slt", upper[last])),
            self.core.each_lane(starts, stops) as lane,
            code.when(self.is_live(lane)),
        ):
            number = code.weighted_sum(lane, numbering)
            row = Row(self.offset(lane), strides[last], lower[last], upper[last])
            is_run = transfer.is_run(row)
            is_run = is_run is True if is_fallback else is_run
            code.branch(is_run, lambda: transfer.run(number, row), lambda: transfer.spaced(number, row))

    def _fill(self, tile: SSAValue, pad: str) -> None:
        element = self.element if pad != "zero" or self.element in (f16, f32, i32) else i16
        fill(self.code, tile, self.code.constant(PADDINGS[pad], element))

    def load(self, offset: Index) -> SSAValue:
        code = self.code
        if self.op in self.core.cached_reads:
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

    def gather(self, compute: Callable[[Lane, Index], SSAValue], filler: float, reason: str) -> None:
        """Define the op's result from what `compute` gives for each live lane."""
        core, code, result = self.core, self.code, self.op.results[0]
        if not self.axes:
            lane: Lane = [0] * len(self.view.shape)
            (core.scalars[result],) = code.branch(
                code.all(self.geometry.has_lanes(code), self.is_live(lane)),
                lambda: [compute(lane, self.offset(lane))],
                lambda: [code.constant(filler, scalar_type(result.type))],
            )
            return
        tiles = core.new_planes(result.type)
        for tile in tiles:
            fill(code, tile, code.constant(filler, pto.element_type_of(tile.type)))
        with self.each_element(reason) as (lane, offset):
            core.set_element(tiles, core.place(result.type, lane), compute(lane, offset))
        core.settle(result, tiles)

    def scatter(self, value: SSAValue, adds: bool) -> None:
        core, code = self.core, self.code
        # A stride of zero drops all lanes of a row but one, which only a plain store may do.
        stride = self.geometry.strides[self.axes[-1]] if self.axes else 0
        if self.goes_by_rows and not (adds and (stride == 0 or not isinstance(stride, int))):
            self.transfer(Transfer(code, self.pointer, self._as_stored(core.planes(value)), adds=adds))
            return
        core.fetch([value])
        reason = "may add several lanes of a row to one element" if self.goes_by_rows else self.reason
        with self.each_element(reason) as (lane, offset):
            self.store(offset, core.lane(value, lane), adds)

    def _as_stored(self, planes: Sequence[SSAValue]) -> SSAValue:
        if self.element == i64:
            return wide.to_tile(self.v, wide.Wide(*planes))
        return reinterpreted(self.code, self.v.convert(planes[0], self.element), self.stored)


@lowers(tts.ReadOp)
def _read(core: Vector, op: tts.ReadOp) -> None:
    access, pad = _Access(core, op), padding_of(op)
    assert pad is not None
    if not access.goes_by_rows:
        access.gather(lambda lane, offset: access.load(offset), PADDINGS[pad], access.reason)
        return
    v, tile = access.v, access.v.new(access.stored)
    access.transfer(Transfer(core.code, access.pointer, tile, pad))
    tile = reinterpreted(core.code, tile, access.element)
    held = wide.from_tile(v, tile) if access.element == i64 else v.convert(tile, tile_element(access.element))
    core.define(op.results[0], held)


@lowers(tts.WriteOp)
def _write(core: Vector, op: tts.WriteOp) -> None:
    _Access(core, op).scatter(op.value, adds=False)


def _updated(core: Vector, op: Operation, old: SSAValue, given: Sequence[SSAValue]) -> SSAValue:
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


@lowers(tts.AtomicRMWOp, tts.AtomicCASOp)
def _atomic(core: Vector, op: Operation) -> None:
    """A kernel with any atomic but the chip's own runs on one core, where a load and a store will do."""
    access, given = _Access(core, op), op.operands[1:]
    if not needs_one_core(op):
        access.scatter(given[0], adds=True)
        return

    def update(lane: Lane, offset: Index) -> SSAValue:
        old = access.load(offset)
        access.store(offset, _updated(core, op, old, [core.lane(value, lane) for value in given]))
        return old

    core.fetch(given)
    access.gather(update, 0, "is no addition with an unused result, the only atomic that the chip has")
