"""Merging the neighbouring axes that a linalg op treats alike, for back ends that handle few axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, TensorType, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr
from xdsl.passes import ModulePass

from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import structured
from tilewright.lowering.linalg.tensors import Axes, generic, reshape
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import moved_body
from tilewright.rewriting.patterns import Rewritten

_ZERO = AffineExpr.constant(0)


def _follows(axes: Axes, loop: int) -> bool:
    """Whether an operand is indexed by `loop` right after the loop before it, or by neither."""
    if loop - 1 not in axes:
        return loop not in axes
    after = axes.index(loop - 1) + 1
    return axes[after : after + 1] == (loop,)


def _merge(b: TileBuilder, op: Operation, axes: Sequence[Axes]) -> tuple[list[SSAValue], list[Axes]] | None:
    """The operands of `op` and their loops, once neighbours are merged. None if there is nothing to merge."""
    if not op.results or not all(isinstance(t, TensorType) and t.has_static_shape() for t in op.result_types):
        return None
    loops = {loop for each in axes for loop in each if loop is not None}
    heads = [loop for loop in sorted(loops) if not all(_follows(each, loop) for each in axes)]
    if len(heads) == len(loops):
        return None
    operands = []
    merged_axes = []
    for operand, each in zip(op.operands, axes):
        shape = shape_of(operand.type)
        starts = [at for at, loop in enumerate(each) if loop is None or loop in heads]
        sizes = [prod(shape[start:stop]) for start, stop in zip(starts, [*starts[1:], None])]
        operands.append(reshape(b, operand, sizes) if shape else operand)
        merged_axes.append(tuple(None if (loop := each[at]) is None else heads.index(loop) for at in starts))
    return operands, merged_axes


def _restored(b: TileBuilder, op: Operation, results: Sequence[SSAValue]) -> Rewritten:
    return [reshape(b, new, shape_of(old.type)) for new, old in zip(results, op.results)]


@rewrites(linalg.TransposeOp)
def _transpose(b: TileBuilder, op: linalg.TransposeOp) -> Rewritten:
    order = op.permutation.get_values()
    if (merged := _merge(b, op, [tuple(range(len(order))), tuple(order)])) is None:
        return None
    (source, target), (_, new_order) = merged
    permutation = DenseArrayBase.from_list(i64, [loop for loop in new_order if loop is not None])
    return _restored(b, op, b.insert(structured.TransposeOp(source, target, permutation)).results)


@rewrites(linalg.ReduceOp)
def _reduce(b: TileBuilder, op: linalg.ReduceOp) -> Rewritten:
    loops = tuple(range(len(shape_of(op.input.type))))
    reduced = op.dimensions.get_values()
    if (merged := _merge(b, op, [loops, tuple(loop for loop in loops if loop not in reduced)])) is None:
        return None
    (source, start), (new_loops, kept) = merged
    dimensions = DenseArrayBase.from_list(i64, [loop for loop in range(len(new_loops)) if loop not in kept])
    reduction = structured.ReduceOp(source, start, dimensions, op.detach_region(0))
    return _restored(b, op, b.insert(reduction).results)


@rewrites(linalg.BroadcastOp)
def _broadcast(b: TileBuilder, op: linalg.BroadcastOp) -> Rewritten:
    loops = tuple(range(len(shape_of(op.init.type))))
    added = op.dimensions.get_values()
    if (merged := _merge(b, op, [tuple(loop for loop in loops if loop not in added), loops])) is None:
        return None
    (source, target), (kept, new_loops) = merged
    dimensions = DenseArrayBase.from_list(i64, [loop for loop in range(len(new_loops)) if loop not in kept])
    return _restored(b, op, b.insert(structured.BroadcastOp(source, target, dimensions)).results)


@rewrites(linalg.GenericOp)
def _generic_copy(b: TileBuilder, op: linalg.GenericOp) -> Rewritten:
    terms = [each.data.results for each in op.indexing_maps]
    is_copy = len(op.body.block.ops) == 1 and all(k.data == IteratorType.PARALLEL for k in op.iterator_types)
    if not is_copy or not all(isinstance(t, AffineDimExpr) or t == _ZERO for each in terms for t in each):
        return None
    axes = [
        tuple(term.position if isinstance(term, AffineDimExpr) else None for term in each) for each in terms
    ]
    if (merged := _merge(b, op, axes)) is None:
        return None
    operands = merged[0]
    count = len(op.inputs)
    copy = generic(b, operands[:count], operands[count:], moved_body(op.body), merged[1])
    return _restored(b, op, copy.results)


PATTERNS = PatternSet(_transpose, _reduce, _broadcast, _generic_copy)


@dataclass(frozen=True)
class CollapseShapePass(ModulePass):
    """Give transposes, reductions and broadcasts as few axes as they can have.

    ```mlir
    linalg.transpose ins(%a : tensor<2x3x4xf32>) outs(%b : tensor<4x2x3xf32>) permutation = [2, 0, 1]
    // becomes, between a tensor.collapse_shape and a tensor.expand_shape,
    linalg.transpose ins(%c : tensor<6x4xf32>) outs(%d : tensor<4x6xf32>) permutation = [1, 0]
    ```
    """

    name = "collapse-shape"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, PATTERNS)
