"""Ops that combine elements: reductions, `dot` and `histogram`."""

import math
from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, TensorType, f32, i1, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, SSAValue

from tilewright.analysis.reductions import combiner_of, identity_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, with_element
from tilewright.dialects.tt.hints import default_hints, hints_of
from tilewright.dialects.upstream import arith, structured
from tilewright.lowering.linalg.movement import clamped_index
from tilewright.lowering.linalg.numbers import rewrites_numbers
from tilewright.lowering.linalg.tensors import (
    extract,
    fill,
    generic,
    map_elements,
    reshape,
    slice_along,
    take,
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
        results = b.insert(structured.ReduceOp(sources[0], starts[0], dimensions, block)).results
    else:
        axes = [tuple(range(len(shape)))] * count + [kept] * count
        results = generic(b, sources, starts, swapped, axes, reduced=axis).results
    return results if kept else [extract(b, result, []) for result in results]


@rewrites_numbers(tt.ReduceOp)
def _reduce(b: TileBuilder, op: tt.ReduceOp) -> Rewritten:
    axis = op.axis.value.data
    shape = shape_of(op.operands[0].type)
    body = moved_body(op.regions[0])
    if (combiner := combiner_of(op)) is not None:
        identity = b.constant(identity_of(combiner), element_of(op.results[0].type))
        return reduce(b, op.operands, [identity], axis, body)
    firsts = [take(b, source, axis, 0) for source in op.operands]
    if shape[axis] == 1:
        return firsts
    others = [slice_along(b, source, axis, 1, shape[axis] - 1) for source in op.operands]
    return reduce(b, others, firsts, axis, body)


def _converted(b: TileBuilder, tile: SSAValue, element: Attribute) -> SSAValue:
    if element_of(tile.type) == element:
        return tile
    return map_elements(b, [tile], [with_element(tile.type, element)], lambda b, x: [b.cast(x, element)])[0]


@rewrites_numbers(tt.DotOp)
def _dot(b: TileBuilder, op: tt.DotOp) -> Rewritten:
    """The factors keep their types. A sum of narrow floats is taken in `f32`."""
    shape = shape_of(op.c.type)
    batch = shape[:-2]
    element = element_of(op.c.type)
    is_float = isinstance(element, AnyFloat)
    wide = f32 if is_float and bit_width(element) < 32 else element
    # A named op would take a true `i1` for minus one.
    factors = [_converted(b, tile, wide) if element_of(tile.type) == i1 else tile for tile in (op.a, op.b)]
    operands = [*factors, _converted(b, op.c, wide)]
    if len(batch) > 1:
        operands = [reshape(b, tile, (math.prod(batch), *shape_of(tile.type)[-2:])) for tile in operands]
    kind = structured.BatchMatmulOp if batch else structured.MatmulOp
    product = b.insert(kind(operands[:2], operands[2:]))
    if is_float:
        product.attributes |= default_hints("input_precision") | hints_of(op)
    return _converted(b, reshape(b, product.results[0], shape), element)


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
        total = inner.add(extract(inner, counts, [chosen]), step)
        return [inner.make(tensor.InsertOp, [total, counts, chosen], type)]

    return for_loop(b, 0, size, [fill(b, b.constant(0, element_of(type)), [bins])], count)


PATTERNS = PatternSet(_reduce, _dot, _histogram)
