"""The rules for reductions, scans and maps, with any body."""

import math
from collections.abc import Sequence
from itertools import chain

from xdsl.ir import Block

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.accumulators import IDENTITIES, plain_combiner
from tilewright.lowering.llvm.code import Condition, Index, Value, Variable, lane_numbers
from tilewright.lowering.llvm.cursor import Cursor
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.memory import allocate_results, define
from tilewright.lowering.llvm.program import Program, rule
from tilewright.lowering.llvm.sweep import Sweep
from tilewright.lowering.llvm.tails import sweep_end
from tilewright.lowering.llvm.tiles import Column, Point, lengths_of, squeezed, start_of

# Several accumulators hide the latency of combining, unless the loop has enough other work to do so.
_MOST_OPS_FOR_MANY_ACCUMULATORS = 8


def _lanes(program: Program, body: Block, lengths: Sequence[int], vectors: int = 1) -> int:
    *ops, _ = body.ops
    is_lane_wise = all(
        (op.name in elementwise.RULES or isinstance(op, arith.ConstantOp)) and not is_tile(op.results[0])
        for op in ops
    )
    return program.target.lanes_along(lengths[-1], vectors) if is_lane_wise and lengths else 1


def _combine(program: Program, body: Block, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
    lanes = max(value.lanes for value in (*earlier, *later))
    return [program.code.splat(value, lanes) for value in program.apply(body, [*earlier, *later])]


def _accumulate(
    program: Program, body: Block, is_first: Condition, held: Sequence[Variable], values: Sequence[Value]
) -> None:
    """Combine `values` into `held`. The body has no identity, and must not see what `held` starts as."""
    for starts in program.code.branches(is_first):
        results = values if starts else _combine(program, body, [each.get() for each in held], values)
        for variable, result in zip(held, results):
            variable.set(result)


def _variables(program: Program, op: tt.ReduceOp | tt.ScanOp, lanes: int) -> list[Variable]:
    return [Variable(program.code, llvm_element(source.type, op), lanes) for source in op.srcs]


def _squeezed_axis(op: tt.ReduceOp | tt.ScanOp) -> int | None:
    shape = shape_of(op.srcs[0].type)
    axes = squeezed(range(len(shape)), shape)
    return axes.index(op.axis.value.data) if op.axis.value.data in axes else None


def _continue_from(
    program: Program,
    op: tt.ReduceOp | tt.ScanOp,
    cursor: Cursor,
    is_first: Condition,
    earlier: Point,
    point: Point,
) -> None:
    """Set the results at `point` to the cursor's lanes, combined with the results at `earlier`."""
    values = [cursor.vector(source) for source in op.srcs]
    for starts in program.code.branches(is_first):
        before = [] if starts else [program.buffers[result].load(earlier) for result in op.results]
        for result, value in zip(
            op.results, values if starts else _combine(program, op.body.block, before, values)
        ):
            define(program, result, point, value)


@rule("tt.reduce")
def _reduce(program: Program, op: tt.ReduceOp) -> None:
    allocate_results(program, op)
    lengths, axis = lengths_of(op.srcs[0]), _squeezed_axis(op)
    if axis == len(lengths) - 1:
        _reduce_rows(program, op, lengths)
        return
    for cursor, _ in Sweep(program, op, lengths, _lanes(program, op.body.block, lengths)).steps():
        point = tuple(coordinate for at, coordinate in enumerate(cursor.point) if at != axis)
        is_first = axis is None or program.code.test("eq", start_of(cursor.point[axis]), 0)
        _continue_from(program, op, cursor, is_first, point, point)


def _identity(op: tt.ReduceOp) -> Value | None:
    combiner = plain_combiner(op)
    return elementwise.number(IDENTITIES[combiner], op.srcs[0].type, op) if combiner else None


def _reduce_rows(program: Program, op: tt.ReduceOp, lengths: tuple[int, ...]) -> None:
    code, body, identity = program.code, op.body.block, _identity(op)
    is_short = identity is not None and program.fusion.sizes[op] <= _MOST_OPS_FOR_MANY_ACCUMULATORS
    lanes = _lanes(program, body, lengths, (2 if program.fusion.reads.get(op) else 4) if is_short else 1)
    sweep, held = Sweep(program, op, lengths, lanes), _variables(program, op, lanes)
    results, tail = _variables(program, op, 1), sweep_end(program, op, op.srcs)
    for row in sweep.rows():
        if identity is not None:
            held[0].set(identity)
        for cursor, _ in chain(
            sweep.along(row, end=tail), () if tail is None else sweep.along_tail(row, tail)
        ):
            is_first = identity is None and code.test("eq", start_of(cursor.point[-1]), 0)
            _accumulate(program, body, is_first, held, [cursor.vector(source) for source in op.srcs])
        values = [variable.get() for variable in held]
        while (half := values[0].lanes // 2) > 0:
            low, high = (
                [code.shuffle(each, each, range(at, at + half)) for each in values] for at in (0, half)
            )
            values = _combine(program, body, low, high)
        for result, variable, value in zip(op.results, results, values):
            program.buffers[result].store(row, value) if is_tile(result) else variable.set(value)
    program.scalars.update(
        (result, variable.get()) for result, variable in zip(op.results, results) if not is_tile(result)
    )


@rule("tt.scan")
def _scan(program: Program, op: tt.ScanOp) -> None:
    allocate_results(program, op)
    code, lengths, axis = program.code, lengths_of(op.srcs[0]), _squeezed_axis(op)
    lanes = _lanes(program, op.body.block, lengths)
    carried = _variables(program, op, lanes)
    for forward, _ in Sweep(program, op, lengths, lanes).steps():
        if axis is None:
            _continue_from(program, op, forward, True, (), forward.point)
            continue
        is_last_axis, counted = axis == len(lengths) - 1, start_of(forward.point[axis])
        place = (
            code.sub(lengths[axis] - (lanes if is_last_axis else 1), counted) if op.is_reversed else counted
        )
        point = _moved(forward.point, axis, Column(place, lanes) if is_last_axis else place)
        cursor, is_first = Cursor(program, point), code.test("eq", counted, 0)
        if is_last_axis:
            _scan_vector(program, op, cursor, is_first, carried)
        else:
            earlier = _moved(point, axis, code.add(place, 1 if op.is_reversed else -1))
            _continue_from(program, op, cursor, is_first, earlier, point)


def _moved(point: Point, axis: int, coordinate: Index | Column) -> Point:
    return (*point[:axis], coordinate, *point[axis + 1 :])


def _scan_vector(
    program: Program, op: tt.ScanOp, cursor: Cursor, is_first: Condition, carried: Sequence[Variable]
) -> None:
    """Scan one vector in doubling steps, then put the total so far in front of each lane."""
    code, body, lanes = program.code, op.body.block, cursor.lanes

    def picked(values: Sequence[Value], picks: Sequence[int]) -> list[Value]:
        return [code.shuffle(value, value, picks) for value in values]

    order = range(lanes)[:: -1 if op.is_reversed else 1]
    values = picked([cursor.vector(source) for source in op.srcs], order)
    for distance in (1 << power for power in range(lanes.bit_length() - 1)):
        earlier = picked(values, [max(lane - distance, 0) for lane in range(lanes)])
        has_earlier = code.compare("sge", lane_numbers("i32", lanes), distance)
        combined = _combine(program, body, earlier, values)
        values = [code.select(has_earlier, *pair) for pair in zip(combined, values)]
    _accumulate(program, body, is_first, carried, values)
    values = [variable.get() for variable in carried]
    for result, value in zip(op.results, picked(values, order)):
        define(program, result, cursor.point, value)
    for variable, total in zip(carried, picked(values, [lanes - 1] * lanes)):
        variable.set(total)


@rule("tt.map_elementwise")
def _map(program: Program, op: tt.MapElementwiseOp) -> None:
    allocate_results(program, op)
    code, pack, size = program.code, op.pack.value.data, math.prod(lengths_of(op.srcs[0]))
    lanes = _lanes(program, op.body.block, [size]) if pack == 1 else 1
    with code.loop(0, size, pack * lanes) as first:
        points = [(Column(code.add(first, offset), lanes),) for offset in range(pack)]
        arguments = [
            program.buffers[source].shaped(size).load(point) for source in op.srcs for point in points
        ]
        places = [(result, point) for result in op.results for point in points]
        for (result, point), value in zip(places, program.apply(op.body.block, arguments)):
            program.buffers[result].shaped(size).store(point, value)
