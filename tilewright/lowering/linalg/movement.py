"""Ops that only move lanes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.rules import Lowered, Rules
from tilewright.lowering.linalg.tensors import (
    INDEX,
    empty,
    extract,
    fill,
    generic,
    insert_along,
    map_lanes,
    reshape,
    take,
    uniform,
)
from tilewright.rewriting import TileBuilder

RULES = Rules()


@RULES.of(tt.SplatOp, tt.BroadcastOp)
def _broadcast(b: TileBuilder, op: Operation) -> Lowered:
    source, type = op.operands[0], op.results[0].type
    if (scalar := uniform(source)) is not None:
        return fill(b, scalar, shape_of(type))
    sizes = zip(shape_of(source.type), shape_of(type))
    axes = tuple(axis if old == new else None for axis, (old, new) in enumerate(sizes))
    return generic(b, [source], [empty(b, type)], lambda _, x, __: [x], [axes, tuple(range(len(axes)))])


@RULES.of(tt.UnsplatOp)
def _unsplat(b: TileBuilder, op: Operation) -> Lowered:
    return extract(b, op.operands[0], [0] * len(shape_of(op.operands[0].type)))


@RULES.of(tt.ExpandDimsOp, tt.ReshapeOp)
def _reshape(b: TileBuilder, op: Operation) -> Lowered:
    return reshape(b, op.operands[0], shape_of(op.results[0].type))


@RULES.of(tt.TransOp)
def _transpose(b: TileBuilder, op: tt.TransOp) -> Lowered:
    order = DenseArrayBase.from_list(i64, op.order.get_values())
    return b.insert(linalg.TransposeOp(op.operands[0], empty(b, op.results[0].type), order)).results


@RULES.of(tt.CatOp)
def _cat(b: TileBuilder, op: tt.CatOp) -> Lowered:
    result, start = empty(b, op.results[0].type), 0
    for part in op.operands:
        size = shape_of(part.type)[0]
        result = insert_along(b, part, result, 0, start, size)
        start += size
    return result


@RULES.of(tt.JoinOp)
def _join(b: TileBuilder, op: tt.JoinOp) -> Lowered:
    result = empty(b, op.results[0].type)
    for position, part in enumerate(op.operands):
        result = insert_along(b, part, result, len(shape_of(part.type)), position)
    return result


@RULES.of(tt.SplitOp)
def _split(b: TileBuilder, op: tt.SplitOp) -> Lowered:
    return [take(b, op.operands[0], len(shape_of(result.type)), result.index) for result in op.results]


def clamped_index(b: TileBuilder, lane: SSAValue, size: int) -> tuple[SSAValue, SSAValue]:
    """An unsigned `lane` as an index, and that index held below `size`."""
    wide = b.cast(lane if lane.type in (i64, INDEX) else b.make(arith.ExtUIOp, [lane], i64), INDEX)
    return wide, b.binary(arith.MinUIOp, wide, size - 1)


@RULES.of(tt.GatherOp)
def _gather(b: TileBuilder, op: tt.GatherOp) -> Lowered:
    source, indices = op.operands
    axis, shape = op.axis.value.data, shape_of(source.type)

    def body(inner: TileBuilder, lane: SSAValue) -> Sequence[SSAValue]:
        # Real kernels gather with garbage in lanes that they discard.
        _, chosen = clamped_index(inner, lane, shape[axis])
        position = [
            chosen if d == axis else inner.insert(linalg.IndexOp(d)).result for d in range(len(shape))
        ]
        return [extract(inner, source, position)]

    return map_lanes(b, [indices], op.result_types, body)
