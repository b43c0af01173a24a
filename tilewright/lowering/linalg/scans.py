"""Scans, as loops whose every step is an op on whole rows or on the whole tile. No step allocates."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.numbers import rewrites_numbers
from tilewright.lowering.linalg.tensors import empty, generic, insert_along, slice_along
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop, moved_body
from tilewright.rewriting.patterns import Rewritten


def _row_by_row(b: TileBuilder, op: tt.ScanOp, axis: int, length: int) -> Sequence[SSAValue]:
    """The loop carries the running rows, and overwrites the sources with them."""
    count = len(op.operands)
    combine = moved_body(op.regions[0])

    def accumulate(inner: TileBuilder, *elements: SSAValue) -> Sequence[SSAValue]:
        return combine(inner, *elements[count:], *elements[:count])

    def step(inner: TileBuilder, counter: SSAValue, *carried: SSAValue) -> Sequence[SSAValue]:
        at = inner.sub(length - 1, counter) if op.is_reversed else counter
        tiles = carried[count:]
        rows = [slice_along(inner, tile, axis, at, 1) for tile in tiles]
        running = generic(inner, rows, carried[:count], accumulate).results
        return [*running, *(insert_along(inner, row, tile, axis, at, 1) for row, tile in zip(running, tiles))]

    firsts = [slice_along(b, source, axis, length - 1 if op.is_reversed else 0, 1) for source in op.operands]
    return for_loop(b, 1, length, [*firsts, *op.operands], step).results[count:]


def _by_doubling(b: TileBuilder, op: tt.ScanOp, axis: int, length: int) -> Sequence[SSAValue]:
    """Hillis and Steele's scan: step `k` combines each element with the one that is `2**k` before it."""
    count = len(op.operands)
    combine = moved_body(op.regions[0])
    scratch = [empty(b, type) for type in op.result_types]

    def step(inner: TileBuilder, counter: SSAValue, *tiles: SSAValue) -> Sequence[SSAValue]:
        distance = inner.binary(arith.ShLIOp, 1, counter)
        size = inner.sub(length, distance)
        starts: list[Index] = [distance, 0] if op.is_reversed else [0, distance]
        pairs = [slice_along(inner, tile, axis, start, size) for start in starts for tile in tiles]
        targets = [slice_along(inner, tile, axis, 0, size) for tile in scratch]
        results = generic(inner, pairs, targets, lambda b, *elements: combine(b, *elements[:-count])).results
        return [insert_along(inner, new, tile, axis, starts[1], size) for new, tile in zip(results, tiles)]

    return for_loop(b, 0, (length - 1).bit_length(), op.operands, step).results


@rewrites_numbers(tt.ScanOp)
def lower_scan(b: TileBuilder, op: tt.ScanOp) -> Rewritten:
    """Along the innermost axis there are no rows to go by."""
    axis = op.axis.value.data
    shape = shape_of(op.operands[0].type)
    if shape[axis] == 1:
        return list(op.operands)
    lower = _row_by_row if prod(shape[axis + 1 :]) > 1 else _by_doubling
    return lower(b, op, axis, shape[axis])
