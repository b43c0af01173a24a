"""The ops that only show the elements of other tiles, and so need no loop of their own."""

from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.cpu.layouts import lengths_of, squeezed
from tilewright.analysis.flow import blocks_of
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.views import view_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import has_axes, shape_of
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.dialects.upstream import arith

_RENAMING = (tt.ExpandDimsOp, tt.ReshapeOp, tt.BroadcastOp, tt.TransOp)
_VIEWS = (tt.ReshapeOp, tt.BroadcastOp, tt.TransOp, tt.JoinOp, tt.SplitOp, tensor.ExtractSliceOp)
_LONGEST_UNROLLED_ROW = 4


def squeezed_order(op: tt.TransOp) -> list[int]:
    kept = squeezed(op.order.get_values(), shape_of(op.result.type))
    return [sorted(kept).index(axis) for axis in kept]


def renames(op: Operation) -> bool:
    """Whether `op` only adds, removes or moves axes of length one."""
    if type(op) not in _RENAMING or not (has_axes(op.results[0]) and has_axes(op.operands[0])):
        return False
    if isinstance(op, tt.TransOp) and (order := squeezed_order(op)) != sorted(order):
        return False
    return lengths_of(op.operands[0]) == lengths_of(op.results[0])


def unrenamed(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, Operation) and renames(op):
        value = op.operands[0]
    return value


def is_generator(op: Operation) -> bool:
    """Whether each element of the result follows from its place alone."""
    if type(op) is arith.ConstantOp:
        return has_axes(op.results[0]) and arith.constant_value(op.results[0]) is not None
    return type(op) in (tt.SplatOp, tt.MakeRangeOp)


def has_plain_body(op: Operation) -> bool:
    """Whether the region of `op` is scalar arithmetic, which works on vectors too."""
    *ops, _ = blocks_of(op)[0].ops
    return all(
        (is_elementwise(inner) or isinstance(inner, arith.ConstantOp)) and not has_axes(inner.results[0])
        for inner in ops
    )


def combined_axis(op: tt.ReduceOp | tt.ScanOp) -> int:
    """Among the axes that are longer than one, which it is."""
    return len(squeezed(range(op.axis.value.data), shape_of(op.operands[0].type)))


def is_along_rows(op: tt.ReduceOp | tt.ScanOp) -> bool:
    return combined_axis(op) == len(lengths_of(op.operands[0])) - 1


def is_view(op: Operation) -> bool:
    """A reduction of a few elements counts: it is cheaper to combine them wherever the result is wanted."""
    if type(op) is tt.ReduceOp and len(op.results) == 1 and has_axes(op.results[0]) and has_plain_body(op):
        return lengths_swept(op)[combined_axis(op)] <= (_LONGEST_UNROLLED_ROW if is_along_rows(op) else 2)
    return type(op) in _VIEWS and has_axes(op.results[0])


def tile_inputs(op: Operation) -> list[SSAValue]:
    operands: Sequence[SSAValue] = op.operands
    if isinstance(op, ViewAccessOp):
        operands = [*view_of(op).operands, *operands[1:]]
    return [unrenamed(value) for value in operands if has_axes(value)]


def lengths_swept(op: Operation) -> tuple[int, ...]:
    """Those of the loop that computes `op`."""
    if isinstance(op, ViewAccessOp):
        return squeezed(view_of(op).shape, view_of(op).shape)
    return lengths_of(op.operands[0] if isinstance(op, tt.ReduceOp | tt.AssertOp) else op.results[0])
