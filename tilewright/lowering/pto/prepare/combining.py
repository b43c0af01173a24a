"""Reductions and scans with any body, as a logarithmic number of steps on whole tensors.

Each step combines neighbours, earlier with later, so a body need not commute.
"""

from collections.abc import Sequence
from math import prod

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.prepare.building import applied, compared, positions, sliced_on
from tilewright.lowering.pto.reductions import instruction_kind
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op


def expand_combiners(root: Operation) -> None:
    """What is left are reductions of matrices, for which there is an instruction."""
    for op in operations(root):
        if isinstance(op, tt.ScanOp):
            replace_op(op, *_scan(TileBuilder(op), op))
        elif isinstance(op, tt.ReduceOp):
            b = TileBuilder(op)
            replace_op(op, *[b.reshape(each, shape_of(op.results[0].type)) for each in _reduce(b, op)])


def _reduce(b: TileBuilder, op: tt.ReduceOp) -> Sequence[SSAValue]:
    shape, axis = shape_of(op.srcs[0].type), op.axis.value.data
    length, others = shape[axis], prod(shape) // shape[axis]
    if length == 1 or instruction_kind(op) is None:
        return _tree(b, op, op.srcs, axis)
    if others == prod(shape[axis + 1 :]) > 1:
        matrix, axis = b.reshape(op.srcs[0], [length, others]), 0
    else:
        order = [*(each for each in range(len(shape)) if each != axis), axis]
        matrix, axis = b.reshape(b.transpose(op.srcs[0], order), [others, length]), 1
    return b.insert(tt.ReduceOp([matrix], axis, op.body.clone())).results


def _tree(b: TileBuilder, op: tt.ReduceOp, values: Sequence[SSAValue], axis: int) -> Sequence[SSAValue]:
    length = shape_of(values[0].type)[axis]
    if length == 1:
        return values
    halves = [sliced_on(b, value, axis, start, length // 2, 2) for start in (0, 1) for value in values]
    total = _tree(b, op, applied(b, op.body, halves), axis)
    if length % 2 == 0:
        return total
    return applied(b, op.body, [*total, *(sliced_on(b, value, axis, length - 1, 1) for value in values)])


def _scan(b: TileBuilder, op: tt.ScanOp) -> Sequence[SSAValue]:
    shape, axis = shape_of(op.srcs[0].type), op.axis.value.data
    values, last, distance = list(op.srcs), shape[axis] - 1, 1
    while distance <= last:
        lanes = positions(b, shape, axis)
        if op.is_reversed:
            sources = b.binary(arith.MinSIOp, b.add(lanes, distance), last)
            is_reached = compared(b, shape, axis, "sle", last - distance)
        else:
            sources = b.binary(arith.MaxSIOp, b.sub(lanes, distance), 0)
            is_reached = compared(b, shape, axis, "sge", distance)
        earlier = [b.insert(tt.GatherOp(value, b.broadcast(sources, shape), axis)).result for value in values]
        combined = applied(b, op.body, [*earlier, *values])
        values = [b.select(is_reached, new, old) for new, old in zip(combined, values)]
        distance *= 2
    return values
