"""The rules for ops that move the lanes of tiles in memory."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.utils import get_dynamic_index_list
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.lowering.llvm.code import Code, Index, Value, constant
from tilewright.lowering.llvm.cursor import Cursor
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.memory import allocate_results, define
from tilewright.lowering.llvm.program import Program, rule
from tilewright.lowering.llvm.sweep import Sweep, sweep
from tilewright.lowering.llvm.tiles import Buffer, Column, Point, lengths_of, squeezed
from tilewright.syntax.diagnostics import error_at


def _whole(program: Program, value: SSAValue) -> Buffer:
    """A tile's memory, with its axes of length one."""
    return program.buffers[value].shaped(*shape_of(value.type))


@rule("tt.trans")
def _transpose(program: Program, op: tt.TransOp) -> None:
    code, source, result = program.code, program.buffers[op.src], program.allocate(op.result, op)
    kept = squeezed(op.order.get_values(), shape_of(op.result.type))
    order = [sorted(kept).index(axis) for axis in kept]
    last = len(order) - 1

    def in_result(point: Sequence[Index], lanes: int) -> Point:
        return (*(point[axis] for axis in order[:-1]), Column(point[order[-1]], lanes))

    if order == sorted(order):
        result.copy_from(source)
        return
    across = order[-1]
    lanes = min(program.target.lanes_along(source.lengths[axis]) for axis in (across, last))
    steps = [lanes if axis in (across, last) else 1 for axis in range(last + 1)]
    with code.loops((0, length // step) for length, step in zip(source.lengths, steps)) as counts:
        corner = list(map(code.mul, counts, steps))

        def beside_corner(axis: int) -> list[list[Index]]:
            distances = range(1 if across == last else lanes)
            return [[*corner[:axis], code.add(corner[axis], each), *corner[axis + 1 :]] for each in distances]

        vectors = [source.load((*point[:-1], Column(point[-1], lanes))) for point in beside_corner(across)]
        for point, vector in zip(beside_corner(last), _transposed(code, vectors)):
            result.store(in_result(point, lanes), vector)


def _transposed(code: Code, rows: list[Value]) -> list[Value]:
    """Transpose a square in registers, by swapping the off-diagonal blocks of each size in turn."""
    size = len(rows)
    for block in (1 << power for power in range(size.bit_length() - 1)):
        upper = [size + lane - block if lane & block else lane for lane in range(size)]
        lower = [pick + block for pick in upper]
        rows = [
            code.shuffle(rows[at & ~block], rows[at | block], lower if at & block else upper)
            for at in range(size)
        ]
    return rows


@rule("tt.join")
def _join(program: Program, op: tt.JoinOp) -> None:
    code, size = program.code, prod(lengths_of(op.src))
    result, lanes = program.allocate(op.result, op).shaped(2 * size), program.target.lanes_along(size)
    with code.loop(0, size, lanes) as start:
        halves = [program.buffers[half].shaped(size).load((Column(start, lanes),)) for half in op.operands]
        picks = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
        pairs = code.pack(halves) if lanes == 1 else code.shuffle(halves[0], halves[1], picks)
        result.store((Column(code.mul(start, 2), 2 * lanes),), pairs)


@rule("tt.split")
def _split(program: Program, op: tt.SplitOp) -> None:
    allocate_results(program, op)
    code, size = program.code, prod(lengths_of(op.lhs))
    lanes = program.target.lanes_along(size)
    with code.loop(0, size, lanes) as start:
        pairs = program.buffers[op.src].shaped(2 * size).load((Column(code.mul(start, 2), 2 * lanes),))
        for side, result in enumerate(op.results):
            half = code.shuffle(pairs, pairs, range(side, 2 * lanes, 2))
            if is_tile(result):
                program.buffers[result].shaped(size).store((Column(start, lanes),), half)
            else:
                program.scalars[result] = half


@rule("tt.cat")
def _concatenate(program: Program, op: tt.CatOp) -> None:
    result = program.allocate(op.result, op).shaped(2, prod(lengths_of(op.src)))
    for side, half in enumerate(op.operands):
        result._replace(address=result.address_at((side, 0))).copy_from(program.buffers[half])


@rule("tt.unsplat", "tt.reshape")
def _only_lane(program: Program, op: Operation) -> None:
    program.scalars[op.results[0]] = Cursor(program, ()).vector(op.operands[0])


def _clamped(code: Code, place: Index, length: int) -> Value:
    """An index out of range gives some lane of the tile, and never other memory."""
    return code.intrinsic("umin", constant(place), length - 1)


@rule("tt.gather")
def _gather(program: Program, op: tt.GatherOp) -> None:
    code, axis, source = program.code, op.axis.value.data, _whole(program, op.src)
    program.allocate(op.result, op)
    with code.loops((0, length) for length in shape_of(op.result.type)) as point:
        place = code.resize(_whole(program, op.indices).load(point), "i64", "zext")
        value = source.load((*point[:axis], _clamped(code, place, source.lengths[axis]), *point[axis + 1 :]))
        _whole(program, op.result).store(point, value)


@rule("tt.histogram")
def _histogram(program: Program, op: tt.HistogramOp) -> None:
    code, result = program.code, program.allocate(op.result, op)
    for cursor, _ in sweep(program, op, result.lengths).steps():
        result.store(cursor.point, constant(0, result.element))
    counts = _whole(program, op.result)
    for cursor, _ in Sweep(program, op, lengths_of(op.src), 1).steps():
        place = code.resize(cursor.vector(op.src), "i64", "zext")
        with code.when(
            code.all_of(
                [code.compare("ult", place, counts.lengths[0]), not op.mask or cursor.vector(op.mask)]
            )
        ):
            counts.store((place,), code.binary("add", counts.load((place,)), 1))


@rule("tensor.empty")
def _empty(program: Program, op: tensor.EmptyOp) -> None:
    program.allocate(op.tensor, op)


def _lane(program: Program, tile: SSAValue, indices: Sequence[SSAValue]) -> Point:
    return tuple(
        _clamped(program.code, program.index(at), length) for at, length in zip(indices, shape_of(tile.type))
    )


@rule("tensor.extract")
def _extract(program: Program, op: tensor.ExtractOp) -> None:
    define(program, op.result, (), _whole(program, op.tensor).load(_lane(program, op.tensor, op.indices)))


@rule("tensor.insert")
def _insert(program: Program, op: tensor.InsertOp) -> None:
    program.allocate(op.result, op).copy_from(program.buffers[op.dest])
    _whole(program, op.result).store(_lane(program, op.result, op.indices), program.scalars[op.scalar])


@rule("tensor.extract_slice", "tensor.insert_slice")
def _slice(program: Program, op: tensor.ExtractSliceOp | tensor.InsertSliceOp) -> None:
    code, sizes, strides = program.code, op.static_sizes.get_values(), op.static_strides.get_values()
    if op.sizes or op.strides or not is_tile(op.source) or not is_tile(op.result):
        raise error_at(op, "needs static sizes and strides, and tensors with axes, on the native engine")
    offsets = get_dynamic_index_list(op.static_offsets.get_values(), op.offsets, DYNAMIC_INDEX)
    result = program.allocate(op.result, op)
    if inserts := isinstance(op, tensor.InsertSliceOp):
        result.copy_from(program.buffers[op.operands[1]])
    part = program.buffers[op.source if inserts else op.result].shaped(*sizes)
    whole = _whole(program, op.result if inserts else op.source)
    room = [length - (size - 1) * stride for length, size, stride in zip(whole.lengths, sizes, strides)]
    corner = [_clamped(code, program.index(offset), length) for offset, length in zip(offsets, room)]
    lanes = program.target.lanes_along(sizes[-1]) if strides[-1] == 1 else 1
    with code.loops((0, size) for size in sizes[:-1]) as row, code.loop(0, sizes[-1], lanes) as start:
        *outer, inner = map(code.add, corner, map(code.mul, (*row, start), strides))
        in_part, in_whole = (*row, Column(start, lanes)), (*outer, Column(inner, lanes))
        whole.store(in_whole, part.load(in_part)) if inserts else part.store(in_part, whole.load(in_whole))
