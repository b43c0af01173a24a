"""The addresses and live lanes of a view, and the loads and stores through them."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.lowering.llvm.code import (
    Condition,
    Index,
    Value,
    Variable,
    bytes_of,
    constant,
    lane_numbers,
    overload,
    zero,
)
from tilewright.lowering.llvm.cursor import Cursor
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.fusion import has_runs
from tilewright.lowering.llvm.program import Program
from tilewright.lowering.llvm.runs import RunFinder
from tilewright.lowering.llvm.tiles import Column, Point, projected, squeezed, start_of


class Axis(NamedTuple):
    length: int
    stride: Index
    lower: Index
    upper: Index


class Segment(NamedTuple):
    """From `start` on, `length` lanes of a row are within bounds, and adjacent or all at one address."""

    start: Index
    length: Index
    address: Value
    is_adjacent: bool


class Access:
    def __init__(self, program: Program, op: Operation) -> None:
        self.op, self.view, self.code = op, view_of(op), program.code
        view, code = self.view, self.code
        self.element = llvm_element(view.element, op)
        # Without a base, offsets are addresses in bytes.
        self.unit = self.element if view.base else "i8"
        base = program.scalars[view.base] if view.base else Value("null", "ptr")
        self.origin = code.address(base, self.unit, program.index(view.offset))
        lists = (map(program.index, each) for each in (view.strides, view.lower, view.upper))
        axes = list(map(Axis, view.shape, *lists))
        self.axes = squeezed(axes, view.shape)
        self.is_on = code.all_of(
            code.test("slt", axis.lower, axis.upper) for axis in axes if axis.length == 1
        )
        self._adjacent_step = bytes_of(self.element) // bytes_of(self.unit)
        self._forecast = program.prefetches.forecasts.get(op)
        if self._forecast:
            self._forecast.arrive(self.origin, self.axes[-1].upper)

    def _within(self, axis: Axis, place: Index) -> Condition:
        code = self.code
        above = axis.lower == 0 or code.test("sle", axis.lower, place)
        return code.all_of([above, axis.upper == axis.length or code.test("slt", place, axis.upper)])

    def _is_row_on(self, point: Point) -> Condition:
        return self.code.all_of([self.is_on, *map(self._within, self.axes[:-1], map(start_of, point))])

    def _strided_offset(self, point: Point) -> Index:
        return self.code.add(
            *(self.code.mul(start_of(at), axis.stride) for at, axis in zip(point, self.axes))
        )

    # The parts of a row that need no bounds and no gather

    def segment(self, cursor: Cursor) -> Segment | None:
        """The segment that starts at the cursor, or None if this access never has any."""
        code, point, last = self.code, cursor.point, self.axes[-1]
        offset, step, length = (
            self._strided_offset(point),
            last.stride,
            code.sub(last.upper, start_of(point[-1])),
        )
        finder = RunFinder(cursor)
        for index in self.view.indices:
            own = projected(point, self.view.shape, index)
            if not (own and isinstance(own[-1], Column)):
                offset = code.add(offset, code.resize(cursor.at(index, own), "i64"))
            elif has_runs(self.view) and (run := finder.find(index, own)):
                run = finder.widened(run)
                offset, step = code.add(offset, run.first), code.add(step, run.step)
                length = code.least(length, run.length)
            else:
                return None
        is_adjacent = step != 0 or not isinstance(self.op, tts.ReadOp)
        steps_well = not is_adjacent or code.test("eq", step, self._adjacent_step)
        if steps_well is False:
            return None
        has_begun = last.lower == 0 or code.test("sle", last.lower, start_of(point[-1]))
        length = code.choose(code.all_of([steps_well, has_begun, self._is_row_on(point)]), length, 0)
        address = code.address(self.origin, self.unit, offset)
        if self._forecast:
            self._forecast.see_segment(point, address, is_adjacent and code.test("slt", 0, length))
        return Segment(start_of(point[-1]), length, address, is_adjacent)

    def has_like_rows(self) -> bool:
        """Whether every row within bounds has the same segments."""
        along = [
            projected(tuple(range(len(self.axes))), self.view.shape, index) for index in self.view.indices
        ]
        return all(len(axes) == 1 or len(self.axes) - 1 not in axes for axes in along)

    def has_all_rows(self) -> Condition:
        bounds = [(axis.lower, 0) for axis in self.axes[:-1]] + [
            (axis.upper, axis.length) for axis in self.axes[:-1]
        ]
        return self.code.all_of(self.code.test("eq", *pair) for pair in bounds)

    def is_past_end(self, point: Point) -> Condition:
        """Whether the rest of the row is switched off."""
        code, last = self.code, self.axes[-1]
        is_late = last.upper != last.length and code.test("sle", last.upper, start_of(point[-1]))
        return code.any_of([is_late, code.negate(self._is_row_on(point))])

    # One vector

    def _masks(self, cursor: Cursor) -> Condition:
        return self.code.all_of(cursor.part(mask, self.view.shape) for mask in self.view.masks)

    def live(self, cursor: Cursor) -> Condition:
        code, conditions = self.code, [self._is_row_on(cursor.point), self._masks(cursor)]
        if self.axes:
            last, place = self.axes[-1], start_of(cursor.point[-1])
            if cursor.lanes > 1:
                # Bounds lie within the tile, so narrow lanes are enough.
                lower, upper, first = (_narrowed(self, each) for each in (last.lower, last.upper, place))
                last, place = (
                    last._replace(lower=lower, upper=upper),
                    code.add(first, lane_numbers("i32", cursor.lanes)),
                )
            conditions.append(self._within(last, place))
        return code.all_of(conditions)

    def first_addresses(self, cursor: Cursor) -> Value:
        """Each lane's address but for the stride along the vector."""
        code = self.code
        indices = (code.resize(cursor.part(index, self.view.shape), "i64") for index in self.view.indices)
        address = code.address(self.origin, self.unit, self._strided_offset(cursor.point))
        return code.address(address, self.unit, code.add(*indices))

    def _layouts(self, cursor: Cursor) -> Iterator[tuple[Value, bool]]:
        """A branch for each way the lanes may lie: their address or addresses, and if they are adjacent."""
        code, address = self.code, self.first_addresses(cursor)
        stride = self.axes[-1].stride if cursor.lanes > 1 else 0
        lanes = lane_numbers("i64", cursor.lanes)
        if address.lanes == 1:
            for is_adjacent in code.branches(code.test("eq", stride, self._adjacent_step)):
                offsets = 0 if is_adjacent else code.mul(stride, lanes)
                yield code.address(address, self.unit, offsets), is_adjacent
            return
        # Gathered rows of a table often lie in order, and testing for that costs far less than a gather.
        address = code.address(address, self.unit, code.mul(stride, lanes))
        address = code.emit(f"freeze {address}", "ptr", address.lanes)
        first = code.lane(address, 0)
        strays = code.compare("ne", address, code.address(first, self.element, lanes))
        for is_adjacent in code.branches(code.negate(code.any_lane(strays))):
            yield first if is_adjacent else address, is_adjacent

    def _address_in(self, segment: Segment, cursor: Cursor) -> Value:
        distance = self.code.sub(start_of(cursor.point[-1]), segment.start) if segment.is_adjacent else 0
        address = self.code.address(segment.address, self.element, distance)
        if self._forecast and segment.is_adjacent:
            self._forecast.see_vector(address, cursor.lanes)
        return address

    def other(self, cursor: Cursor) -> Value:
        assert isinstance(self.op, tts.ReadOp)
        return cursor.at(self.op.other, cursor.point) if self.op.other else zero(self.element)

    def read(self, cursor: Cursor, segment: Segment | None = None) -> Value:
        if segment is not None:
            return self._load(
                cursor, self._address_in(segment, cursor), segment.is_adjacent, self._masks(cursor)
            )
        live, result = self.live(cursor), Variable(self.code, self.element, cursor.lanes)
        self.other(cursor)  # Computed before the branches, since the cursor remembers it.
        for address, is_adjacent in self._layouts(cursor):
            result.set(self._load(cursor, address, is_adjacent, live))
        return result.get()

    def _load(self, cursor: Cursor, address: Value, is_adjacent: bool, live: Condition) -> Value:
        code, lanes = self.code, cursor.lanes
        if address.lanes == 1 and live is True:
            return code.load(address, self.element, lanes if is_adjacent else 1)
        other, mask = self.other(cursor), constant(live, "i1")
        if address.lanes == 1 and not is_adjacent:
            loaded = code.variable(zero(self.element))
            with code.when(code.any_lane(mask)):
                loaded.set(code.load(address, self.element))
            return code.select(mask, loaded.get(), other)
        symbol = f"llvm.masked.{'load' if is_adjacent else 'gather'}.{self._overloads(lanes, address)}"
        return code.call(
            symbol, [address, code.splat(mask, lanes), code.splat(other, lanes)], self.element, lanes
        )

    def write(self, cursor: Cursor, value: Value, segment: Segment | None = None) -> None:
        if segment is not None:
            self._store(value, self._address_in(segment, cursor), True, self._masks(cursor))
            return
        live = self.live(cursor)
        for address, is_adjacent in self._layouts(cursor):
            self._store(value, address, is_adjacent, live)

    def _store(self, value: Value, address: Value, is_adjacent: bool, live: Condition) -> None:
        code = self.code
        if value.lanes == 1 or (is_adjacent and live is True):
            with code.when(live):
                code.store(value, address)
            return
        address = address if is_adjacent else code.splat(address, value.lanes)
        symbol = (
            f"llvm.masked.{'store' if is_adjacent else 'scatter'}.{self._overloads(value.lanes, address)}"
        )
        code.call(symbol, [value, address, code.splat(constant(live, "i1"), value.lanes)])

    def _overloads(self, lanes: int, address: Value) -> str:
        return f"{overload(self.element, lanes)}.{overload('ptr', address.lanes)}"


def _narrowed(access: Access, index: Index) -> Index:
    return index if isinstance(index, int) else access.code.resize(index, "i32")
