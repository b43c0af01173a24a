"""Reductions and scans with any body, as a logarithmic number of steps on whole tensors.

Each step combines neighbours, earlier with later, so a body need not commute.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.units import reduction_instruction
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.transforms.ascend.building import applied, compared, positions, sliced_on


@rewrites(tt.ReduceOp)
def expand_reduce(b: TileBuilder, op: tt.ReduceOp) -> list[SSAValue] | None:
    shape = shape_of(op.srcs[0].type)
    axis = op.axis.value.data
    if len(shape) == 2 and min(shape[axis:]) > 1 and reduction_instruction(op):
        return None
    return [b.reshape(each, shape_of(op.results[0].type)) for each in _reduce(b, op)]


def _reduce(b: TileBuilder, op: tt.ReduceOp) -> Sequence[SSAValue]:
    shape = shape_of(op.srcs[0].type)
    axis = op.axis.value.data
    length = shape[axis]
    others = prod(shape) // shape[axis]
    if length == 1 or reduction_instruction(op) is None:
        return _tree(b, op, op.srcs, axis)
    if others == prod(shape[axis + 1 :]) > 1:
        matrix = b.reshape(op.srcs[0], [length, others])
        axis = 0
    else:
        order = [*(each for each in range(len(shape)) if each != axis), axis]
        matrix = b.reshape(b.transpose(op.srcs[0], order), [others, length])
        axis = 1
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


@rewrites(tt.ScanOp)
def expand_scan(b: TileBuilder, op: tt.ScanOp) -> Sequence[SSAValue]:
    shape = shape_of(op.srcs[0].type)
    axis = op.axis.value.data
    values = list(op.srcs)
    last = shape[axis] - 1
    distance = 1
    while distance <= last:
        counts = positions(b, shape, axis)
        if op.is_reversed:
            sources = b.binary(arith.MinSIOp, b.add(counts, distance), last)
            is_reached = compared(b, shape, axis, "sle", last - distance)
        else:
            sources = b.binary(arith.MaxSIOp, b.sub(counts, distance), 0)
            is_reached = compared(b, shape, axis, "sge", distance)
        earlier = [b.insert(tt.GatherOp(value, b.broadcast(sources, shape), axis)).result for value in values]
        combined = applied(b, op.body, [*earlier, *values])
        values = [b.select(is_reached, new, old) for new, old in zip(combined, values)]
        distance *= 2
    return values


REDUCTION_EXPANSIONS = PatternSet(expand_reduce, expand_scan)


@dataclass(frozen=True)
class ExpandReductionsPass(ModulePass):
    """Leave no scans, and only the reductions of matrices that are one vector instruction.

    ```mlir
    %r = "tt.reduce"(%x) ({ ... arith.xori ... }) : (tensor<4xi32>) -> i32
    // becomes
    %even = tensor.extract_slice %x[0] [2] [2]
    %odd = tensor.extract_slice %x[1] [2] [2]
    %pairs = arith.xori %even, %odd : tensor<2xi32>
    ...
    ```
    """

    name = "ascend-expand-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, REDUCTION_EXPANSIONS)
