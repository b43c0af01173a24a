"""A guess at how many neighbours in a tile are neighbours in memory. Only speed rests on it."""

from collections.abc import Sequence
from math import inf

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.constants import literal
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import traced
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith

_DEEPEST_SEARCH = 12
_KEEP_RUNS = (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, tt.BroadcastOp)


def likely_run(view: tts.ViewOp, axis: int) -> float:
    """Infinite for a stride of one. A remainder by a number that is not known is taken to be long."""
    runs = [_run(index, axis, _DEEPEST_SEARCH) for index in view.indices if shape_of(index.type)[axis] > 1]
    if view.strides[axis] == 0:
        return min(max(runs, default=1), view.shape[axis])
    return inf if view.strides[axis] == 1 and not runs else 1


def _run(value: SSAValue, axis: int, depth: int) -> float:
    op = value.owner
    if depth == 0 or not isinstance(op, Operation) or shape_of(value.type)[axis] == 1:
        return 1
    if isinstance(op, tt.MakeRangeOp):
        return inf
    if isinstance(op, tt.ExpandDimsOp):
        return _run(op.src, axis - (op.axis.value.data < axis), depth - 1)
    if isinstance(op, (arith.AddiOp, *_KEEP_RUNS)):
        return max(_run(operand, axis, depth - 1) for operand in op.operands)
    if isinstance(op, arith.SubiOp):
        return _run(op.lhs, axis, depth - 1)
    if isinstance(op, arith.RemSIOp | arith.RemUIOp):
        divisor = literal(op.rhs)
        return min(_run(op.lhs, axis, depth - 1), divisor if isinstance(divisor, int) else inf)
    return 1


def has_runs(access: cpu.AccessOp, loop: cpu.LoopOp) -> bool:
    """Whether some term is computed from the place in a row, and not only loaded."""

    def inputs(value: SSAValue) -> Sequence[SSAValue]:
        op = value.owner
        return op.operands if isinstance(op, Operation) and op.parent is loop.block and is_pure(op) else ()

    return loop.indices[-1] in traced([index for index, stride in access.terms if stride == 1], inputs)
