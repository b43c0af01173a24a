"""Patterns for the ops that take their tiles whole, from memory, and for those that need no loop at all."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import cpu, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.lowering.cpu.elements import clamped, inlined, slice_corner, unsqueezed
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.transforms.cpu.tile_accesses import get, put


@rewrites(tt.ReduceOp, tt.ScanOp)
def combine_one_element(b: TileBuilder, op: tt.ReduceOp | tt.ScanOp) -> list[SSAValue] | None:
    if shape_of(op.srcs[0].type)[op.axis.value.data] != 1:
        return None
    return [b.reshape(source, shape_of(result.type)) for source, result in zip(op.srcs, op.results)]


def _open_loop(
    b: TileBuilder, lengths: Sequence[int], op: Operation, initial: Sequence[SSAValue] = ()
) -> tuple[cpu.LoopOp, TileBuilder]:
    """A loop that gives the results of `op`, and a builder for its body."""
    loop = b.insert(cpu.LoopOp.over(lengths, op.result_types, initial))
    return loop, b.at_end(loop.block)


@rewrites(tt.UnsplatOp, tt.ReshapeOp, tt.SplitOp)
def _only_elements(b: TileBuilder, op: Operation) -> list[SSAValue]:
    return [get(b, op.operands[0], [place], [len(op.results)]) for place in range(len(op.results))]


@rewrites(tensor.ExtractOp)
def _extract(b: TileBuilder, op: tensor.ExtractOp) -> SSAValue:
    shape = shape_of(op.tensor.type)
    return get(b, op.tensor, [clamped(b, *pair) for pair in zip(op.indices, shape)], shape)


@rewrites(tensor.InsertOp)
def _insert(b: TileBuilder, op: tensor.InsertOp) -> Operation:
    shape = shape_of(op.dest.type)
    loop, b = _open_loop(b, [], op, [op.dest])
    put(b, loop.outputs[0], [clamped(b, *pair) for pair in zip(op.indices, shape)], shape, op.scalar)
    return loop


@rewrites(tensor.InsertSliceOp)
def _insert_slice(b: TileBuilder, op: tensor.InsertSliceOp) -> Operation:
    corner = slice_corner(b, op, op.dest)
    sizes = op.static_sizes.get_values()
    loop, b = _open_loop(b, [size for size in sizes if size != 1], op, [op.dest])
    within = unsqueezed(tuple(loop.indices), sizes)
    places = map(b.index_add, corner, map(b.index_mul, within, op.static_strides.get_values()))
    put(b, loop.outputs[0], list(places), shape_of(op.dest.type), get(b, op.source, within, sizes))
    return loop


@rewrites(tensor.ExtractSliceOp)
def _slice_with_no_axes(b: TileBuilder, op: tensor.ExtractSliceOp) -> None:
    slice_corner(b, op, op.source)


@rewrites(tt.CatOp)
def _concatenate(b: TileBuilder, op: tt.CatOp) -> Operation:
    size = prod(shape_of(op.src.type))
    loop, b = _open_loop(b, [size], op)
    for side, half in enumerate(op.operands):
        put(b, loop.outputs[0], [side, *loop.indices], [2, size], get(b, half, loop.indices, [size]))
    return loop


@rewrites(tt.HistogramOp)
def _histogram(b: TileBuilder, op: tt.HistogramOp) -> Operation:
    (bins,) = shape_of(op.result.type)
    size = prod(shape_of(op.src.type))
    count_type = element_of(op.result.type)
    zeros, inside = _open_loop(b, [bins], op)
    put(inside, zeros.outputs[0], zeros.indices, [bins], inside.constant(0, count_type))
    loop, b = _open_loop(b, [size], op, zeros.results)
    number, *masks = (get(b, operand, loop.indices, [size]) for operand in op.operands)
    place = clamped(b, number, bins)
    step = b.cast(b.compare("eq", b.cast(number, INDEX, signed=False), place), count_type)
    for mask in masks:
        step = b.select(mask, step, 0)
    put(b, loop.outputs[0], [place], [bins], b.add(get(b, loop.outputs[0], [place], [bins]), step))
    return loop


@rewrites(tt.MapElementwiseOp)
def _map_in_packs(b: TileBuilder, op: tt.MapElementwiseOp) -> Operation:
    pack = op.pack.value.data
    shape = [prod(shape_of(op.srcs[0].type)) // pack, pack]
    loop, b = _open_loop(b, shape[:1], op)
    points: list[list[Index]] = [[*loop.indices, place] for place in range(pack)]
    elements = inlined(
        b, op.body.block, [get(b, source, point, shape) for source in op.srcs for point in points]
    )
    for (tile, point), element in zip(((tile, point) for tile in loop.outputs for point in points), elements):
        put(b, tile, point, shape, element)
    return loop


WHOLE_TILES = PatternSet(
    _only_elements,
    _extract,
    _insert,
    _insert_slice,
    _slice_with_no_axes,
    _concatenate,
    _histogram,
    _map_in_packs,
)
