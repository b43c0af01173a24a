"""Ops that combine lanes: reductions, scans, `dot` and `histogram`."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, TensorType, f32, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.movement import clamped_index
from tilewright.lowering.linalg.rules import Lowered, Rules
from tilewright.lowering.linalg.tensors import (
    Body,
    extract,
    extract_slice,
    fill,
    generic,
    insert_along,
    loop,
    map_lanes,
    moved_body,
    region,
    reshape,
    take,
    with_entry,
)
from tilewright.rewriting import TileBuilder

RULES = Rules()

_IDENTITIES: dict[type[Operation], float] = {
    arith.AddfOp: -0.0,
    arith.MulfOp: 1.0,
    arith.MaximumfOp: -math.inf,
    arith.MinimumfOp: math.inf,
    arith.MaxnumfOp: math.nan,
    arith.MinnumfOp: math.nan,
    arith.AddiOp: 0,
    arith.MuliOp: 1,
    arith.AndIOp: -1,
    arith.OrIOp: 0,
    arith.XOrIOp: 0,
    arith.MaxUIOp: 0,
    arith.MinUIOp: -1,
}


def _identity(body: Block) -> float | None:
    """The value that changes nothing, if `body` is just one well-known op."""
    op, *rest = body.ops
    if len(rest) != 1 or set(op.operands) != set(body.args) or tuple(rest[0].operands) != tuple(op.results):
        return None
    if isinstance(op, arith.MaxSIOp | arith.MinSIOp):
        half = 1 << (bit_width(op.result.type) - 1)
        return -half if isinstance(op, arith.MaxSIOp) else half - 1
    return _IDENTITIES.get(type(op))


def reduce(
    b: TileBuilder, sources: Sequence[SSAValue], starts: Sequence[SSAValue], axis: int, body: Body
) -> Sequence[SSAValue]:
    """Fold `sources` along `axis` into `starts`. `body` gets the values so far, then the next lanes."""
    count, shape = len(sources), shape_of(sources[0].type)
    kept = tuple(other for other in range(len(shape)) if other != axis)
    starts = [s if isinstance(s.type, TensorType) else fill(b, s, [shape[d] for d in kept]) for s in starts]

    def swapped(inner: TileBuilder, *lanes: SSAValue) -> Sequence[SSAValue]:
        return body(inner, *lanes[count:], *lanes[:count])

    results: Sequence[SSAValue]
    if count == 1:
        block = region(b, [element_of(starts[0].type)] * 2, swapped)
        dimensions = DenseArrayBase.from_list(i64, [axis])
        results = b.insert(linalg.ReduceOp(sources[0], starts[0], dimensions, block)).results
    else:
        axes = [tuple(range(len(shape)))] * count + [kept] * count
        results = generic(b, sources, starts, swapped, axes, reduced=axis)
    return results if kept else [extract(b, result, []) for result in results]


@RULES.of(tt.ReduceOp)
def _reduce(b: TileBuilder, op: tt.ReduceOp) -> Lowered:
    axis, shape, body = op.axis.value.data, shape_of(op.operands[0].type), moved_body(op.regions[0])
    if (identity := _identity(op.regions[0].block)) is not None:
        return reduce(b, op.operands, [b.constant(identity, element_of(op.results[0].type))], axis, body)
    offsets, sizes = with_entry([0] * len(shape), axis, 1), with_entry(shape, axis, shape[axis] - 1)
    firsts = [take(b, source, axis, 0) for source in op.operands]
    if shape[axis] == 1:
        return firsts
    return reduce(b, [extract_slice(b, source, offsets, sizes) for source in op.operands], firsts, axis, body)


@RULES.of(tt.ScanOp)
def _scan(b: TileBuilder, op: tt.ScanOp) -> Lowered:
    """A loop along the axis, which carries the running values and overwrites the sources with them."""
    axis, sources = op.axis.value.data, tuple(op.operands)
    last, is_reverse = shape_of(sources[0].type)[axis] - 1, op.is_reversed

    def step(inner: TileBuilder, counter: SSAValue, *carried: SSAValue) -> Sequence[SSAValue]:
        at = inner.sub(last, counter) if is_reverse else counter
        running, results = carried[: len(sources)], carried[len(sources) :]
        lanes = [take(inner, source, axis, at) for source in sources]
        types = [value.type for value in running]
        new = map_lanes(inner, [*running, *lanes], types, moved_body(op.regions[0]))
        return [*new, *(insert_along(inner, part, whole, axis, at) for part, whole in zip(new, results))]

    firsts = [take(b, source, axis, last if is_reverse else 0) for source in sources]
    return loop(b, 1, last + 1, [*firsts, *sources], step)[len(sources) :]


def _converted(b: TileBuilder, tile: SSAValue, element: Attribute) -> SSAValue:
    if element_of(tile.type) == element:
        return tile
    return map_lanes(b, [tile], [with_element(tile.type, element)], lambda b, x: [b.cast(x, element)])[0]


@RULES.of(tt.DotOp)
def _dot(b: TileBuilder, op: tt.DotOp) -> Lowered:
    """All three operands are widened to the type of the sum, as xDSL's `linalg.matmul` requires."""
    element = element_of(op.results[0].type)
    is_float = isinstance(element, AnyFloat)
    wide = f32 if is_float and bit_width(element) < 32 else element
    left, right, start = (_converted(b, tile, wide) for tile in op.operands)
    rank = len(shape_of(start.type))
    if rank == 2:
        return _converted(b, b.insert(linalg.MatmulOp([left, right], [start])).results[0], element)
    add, multiply = (arith.AddfOp, arith.MulfOp) if is_float else (arith.AddiOp, arith.MuliOp)

    def body(inner: TileBuilder, x: SSAValue, y: SSAValue, total: SSAValue) -> Sequence[SSAValue]:
        return [inner.binary(add, total, inner.binary(multiply, x, y))]

    *batch, m, n, k = range(rank + 1)
    axes = [(*batch, m, k), (*batch, k, n), (*batch, m, n)]
    return _converted(b, generic(b, [left, right], [start], body, axes, reduced=k)[0], element)


@RULES.of(tt.HistogramOp)
def _histogram(b: TileBuilder, op: tt.HistogramOp) -> Lowered:
    type = op.results[0].type
    (bins,), size = shape_of(type), math.prod(shape_of(op.operands[0].type))
    source, *masks = (reshape(b, operand, [size]) for operand in op.operands)

    def count(inner: TileBuilder, lane: SSAValue, counts: SSAValue) -> Sequence[SSAValue]:
        wanted, chosen = clamped_index(inner, extract(inner, source, [lane]), bins)
        is_counted = inner.compare("eq", wanted, chosen)
        for mask in masks:
            is_counted = inner.binary(arith.AndIOp, is_counted, extract(inner, mask, [lane]))
        step = inner.make(arith.ExtUIOp, [is_counted], element_of(type))
        return [insert_along(inner, inner.add(extract(inner, counts, [chosen]), step), counts, 0, chosen)]

    return loop(b, 0, size, [fill(b, b.constant(0, element_of(type)), [bins])], count)
