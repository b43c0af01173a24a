"""Ops that combine elements: reductions, scans, `dot` and `histogram`."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, TensorType, f32, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, SSAValue

from tilewright.analysis.reductions import combiner_of, identity_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.movement import clamped_index
from tilewright.lowering.linalg.numbers import rewrites_numbers
from tilewright.lowering.linalg.tensors import (
    extract,
    extract_slice,
    fill,
    generic,
    insert_along,
    map_elements,
    reshape,
    take,
    with_entry,
)
from tilewright.rewriting import PatternSet, TileBuilder
from tilewright.rewriting.control_flow import Body, for_loop, moved_body, region
from tilewright.rewriting.patterns import Rewritten


def reduce(
    b: TileBuilder, sources: Sequence[SSAValue], starts: Sequence[SSAValue], axis: int, body: Body
) -> Sequence[SSAValue]:
    """Fold `sources` along `axis` into `starts`. `body` gets the values so far, then the next elements."""
    count = len(sources)
    shape = shape_of(sources[0].type)
    kept = tuple(other for other in range(len(shape)) if other != axis)
    starts = [s if isinstance(s.type, TensorType) else fill(b, s, [shape[d] for d in kept]) for s in starts]

    def swapped(inner: TileBuilder, *elements: SSAValue) -> Sequence[SSAValue]:
        return body(inner, *elements[count:], *elements[:count])

    results: Sequence[SSAValue]
    if count == 1:
        block = region(b, [element_of(starts[0].type)] * 2, swapped, linalg.YieldOp)
        dimensions = DenseArrayBase.from_list(i64, [axis])
        results = b.insert(linalg.ReduceOp(sources[0], starts[0], dimensions, block)).results
    else:
        axes = [tuple(range(len(shape)))] * count + [kept] * count
        results = generic(b, sources, starts, swapped, axes, reduced=axis)
    return results if kept else [extract(b, result, []) for result in results]


@rewrites_numbers(tt.ReduceOp)
def _reduce(b: TileBuilder, op: tt.ReduceOp) -> Rewritten:
    axis = op.axis.value.data
    shape = shape_of(op.operands[0].type)
    body = moved_body(op.regions[0])
    if (combiner := combiner_of(op)) is not None:
        identity = b.constant(identity_of(combiner), element_of(op.results[0].type))
        return reduce(b, op.operands, [identity], axis, body)
    offsets = with_entry([0] * len(shape), axis, 1)
    sizes = with_entry(shape, axis, shape[axis] - 1)
    firsts = [take(b, source, axis, 0) for source in op.operands]
    if shape[axis] == 1:
        return firsts
    return reduce(b, [extract_slice(b, source, offsets, sizes) for source in op.operands], firsts, axis, body)


@rewrites_numbers(tt.ScanOp)
def _scan(b: TileBuilder, op: tt.ScanOp) -> Rewritten:
    """A loop along the axis, which carries the running values and overwrites the sources with them."""
    axis = op.axis.value.data
    sources = tuple(op.operands)
    last = shape_of(sources[0].type)[axis] - 1
    is_reverse = op.is_reversed

    def step(inner: TileBuilder, counter: SSAValue, *carried: SSAValue) -> Sequence[SSAValue]:
        at = inner.sub(last, counter) if is_reverse else counter
        running = carried[: len(sources)]
        results = carried[len(sources) :]
        elements = [take(inner, source, axis, at) for source in sources]
        types = [value.type for value in running]
        new = map_elements(inner, [*running, *elements], types, moved_body(op.regions[0]))
        return [*new, *(insert_along(inner, part, whole, axis, at) for part, whole in zip(new, results))]

    firsts = [take(b, source, axis, last if is_reverse else 0) for source in sources]
    return for_loop(b, 1, last + 1, [*firsts, *sources], step).results[len(sources) :]


def _converted(b: TileBuilder, tile: SSAValue, element: Attribute) -> SSAValue:
    if element_of(tile.type) == element:
        return tile
    return map_elements(b, [tile], [with_element(tile.type, element)], lambda b, x: [b.cast(x, element)])[0]


@rewrites_numbers(tt.DotOp)
def _dot(b: TileBuilder, op: tt.DotOp) -> Rewritten:
    """All three operands are widened to the type of the sum, as xDSL's `linalg.matmul` requires."""
    element = element_of(op.results[0].type)
    is_float = isinstance(element, AnyFloat)
    wide = f32 if is_float and bit_width(element) < 32 else element
    left, right, start = (_converted(b, tile, wide) for tile in op.operands)
    rank = len(shape_of(start.type))
    if rank == 2:
        return _converted(b, b.insert(linalg.MatmulOp([left, right], [start])).results[0], element)

    def body(inner: TileBuilder, x: SSAValue, y: SSAValue, total: SSAValue) -> Sequence[SSAValue]:
        return [inner.add(total, inner.mul(x, y))]

    *batch, m, n, k = range(rank + 1)
    axes = [(*batch, m, k), (*batch, k, n), (*batch, m, n)]
    return _converted(b, generic(b, [left, right], [start], body, axes, reduced=k)[0], element)


@rewrites_numbers(tt.HistogramOp)
def _histogram(b: TileBuilder, op: tt.HistogramOp) -> Rewritten:
    type = op.results[0].type
    (bins,) = shape_of(type)
    size = math.prod(shape_of(op.operands[0].type))
    source, *masks = (reshape(b, operand, [size]) for operand in op.operands)

    def count(inner: TileBuilder, at: SSAValue, counts: SSAValue) -> Sequence[SSAValue]:
        wanted, chosen = clamped_index(inner, extract(inner, source, [at]), bins)
        is_counted = inner.compare("eq", wanted, chosen)
        for mask in masks:
            is_counted = inner.binary(arith.AndIOp, is_counted, extract(inner, mask, [at]))
        step = inner.cast(is_counted, element_of(type))
        return [insert_along(inner, inner.add(extract(inner, counts, [chosen]), step), counts, 0, chosen)]

    return for_loop(b, 0, size, [fill(b, b.constant(0, element_of(type)), [bins])], count)


PATTERNS = PatternSet(_reduce, _scan, _dot, _histogram)
