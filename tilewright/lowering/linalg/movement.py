"""Ops that only move elements."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith, structured
from tilewright.lowering.linalg.numbers import rewrites_numbers
from tilewright.lowering.linalg.tensors import (
    empty,
    extract,
    fill,
    generic,
    insert_along,
    map_elements,
    reshape,
    take,
    uniform,
)
from tilewright.rewriting import PatternSet, TileBuilder
from tilewright.rewriting.patterns import Rewritten


@rewrites_numbers(tt.SplatOp, tt.BroadcastOp)
def _broadcast(b: TileBuilder, op: Operation) -> Rewritten:
    source = op.operands[0]
    type = op.results[0].type
    if (scalar := uniform(source)) is not None:
        return fill(b, scalar, shape_of(type))
    old = shape_of(source.type)
    added = [axis for axis, size in enumerate(shape_of(type)) if size != old[axis]]
    if not added:
        return source
    if len(added) == len(old):
        return fill(b, extract(b, source, [0] * len(old)), shape_of(type))
    kept = reshape(b, source, [size for axis, size in enumerate(old) if axis not in added])
    return b.insert(structured.BroadcastOp(kept, empty(b, type), DenseArrayBase.from_list(i64, added)))


@rewrites_numbers(tt.UnsplatOp)
def _unsplat(b: TileBuilder, op: Operation) -> Rewritten:
    return extract(b, op.operands[0], [0] * len(shape_of(op.operands[0].type)))


@rewrites_numbers(tt.ExpandDimsOp, tt.ReshapeOp)
def _reshape(b: TileBuilder, op: Operation) -> Rewritten:
    return reshape(b, op.operands[0], shape_of(op.results[0].type))


@rewrites_numbers(tt.TransOp)
def _transpose(b: TileBuilder, op: tt.TransOp) -> Rewritten:
    order = DenseArrayBase.from_list(i64, op.order.get_values())
    return b.insert(structured.TransposeOp(op.operands[0], empty(b, op.results[0].type), order)).results


@rewrites_numbers(tt.CatOp)
def _cat(b: TileBuilder, op: tt.CatOp) -> Rewritten:
    result = empty(b, op.results[0].type)
    start = 0
    for part in op.operands:
        size = shape_of(part.type)[0]
        result = insert_along(b, part, result, 0, start, size)
        start += size
    return result


@rewrites_numbers(tt.JoinOp)
def _join(b: TileBuilder, op: tt.JoinOp) -> Rewritten:
    """An elementwise choice, which fuses and needs no strided copies."""
    rank = len(shape_of(op.operands[0].type))

    def choose(inner: TileBuilder, first: SSAValue, second: SSAValue, _: SSAValue) -> Sequence[SSAValue]:
        is_first = inner.compare("eq", inner.insert(linalg.IndexOp(rank)).result, 0)
        return [inner.select(is_first, first, second)]

    axes = [tuple(range(rank))] * 2 + [tuple(range(rank + 1))]
    return generic(b, op.operands, [empty(b, op.results[0].type)], choose, axes).results


@rewrites_numbers(tt.SplitOp)
def _split(b: TileBuilder, op: tt.SplitOp) -> Rewritten:
    return [take(b, op.operands[0], len(shape_of(result.type)), result.index) for result in op.results]


def clamped_index(b: TileBuilder, number: SSAValue, size: int) -> tuple[SSAValue, SSAValue]:
    """An unsigned `number` as an index, and that index held below `size`."""
    wide = b.index(number if number.type == INDEX else b.cast(number, i64, signed=False))
    return wide, b.binary(arith.MinUIOp, wide, size - 1)


@rewrites_numbers(tt.GatherOp)
def _gather(b: TileBuilder, op: tt.GatherOp) -> Rewritten:
    source, indices = op.operands
    axis = op.axis.value.data
    shape = shape_of(source.type)

    def body(inner: TileBuilder, element: SSAValue) -> Sequence[SSAValue]:
        # Real kernels gather with garbage in elements that they discard.
        _, chosen = clamped_index(inner, element, shape[axis])
        position = [
            chosen if d == axis else inner.insert(linalg.IndexOp(d)).result for d in range(len(shape))
        ]
        return [extract(inner, source, position)]

    return map_elements(b, [indices], op.result_types, body)


PATTERNS = PatternSet(_broadcast, _unsplat, _reshape, _transpose, _cat, _join, _split, _gather)
