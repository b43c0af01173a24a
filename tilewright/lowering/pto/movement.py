"""Ops that only copy elements: broadcasts, reshapes, transpositions, slices and gathers."""

from collections.abc import Callable, Sequence
from math import prod

from xdsl.dialects.builtin import bf16, f32, i16, i32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.ascend.layout import Layout, round_up, tile_strides
from tilewright.analysis.ascend.movement import Source, axis_sources
from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import long_axes, row_major_strides, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.lowering.pto.pto_builder import PTOBuilder
from tilewright.lowering.pto.tiles import Operand, Spread, VectorBuilder, reinterpreted, retyped, trimmed

# Transposition works on blocks of this many rows.
_TRANSPOSED_ROWS = 16


def source_of(
    code: PTOBuilder, op: Operation, at: Sequence[Index], index: Callable[..., Index]
) -> list[Index]:
    """Where in the first operand the result's element `at` comes from. `index` lowers an offset."""
    old = shape_of(op.operands[0].type)
    new = shape_of(op.results[0].type)
    if (sources := axis_sources(op)) is None:
        flat = code.weighted_sum(at, row_major_strides(new))
        return [code.rem(code.div(flat, stride), size) for stride, size in zip(row_major_strides(old), old)]
    return [
        code.add(index(start), 0 if axis is None else code.mul(at[axis], index(step)))
        for axis, start, step in sources
    ]


def _small_quotient(v: VectorBuilder, a: SSAValue, divisor: int) -> SSAValue:
    """Exact for any place in a tile."""
    if divisor.bit_count() == 1:
        return v.binary("shr", a, divisor.bit_length() - 1) if divisor > 1 else a
    return v.convert(v.binary("div", v.add(v.convert(a, f32), 0.5), float(divisor)), i32, "TRUNC")


def _places(code: PTOBuilder, shape: Sequence[int], weights: Sequence[Index], start: Index) -> SSAValue:
    """For each element of `shape`, `start` plus the weighted sum of its position. Padding repeats one."""
    layout = Layout.of(shape)
    *leading, last = long_axes(shape)

    def scalar(value: Index) -> Operand:
        return value if isinstance(value, int) else code.cast(value, i32)

    columns = VectorBuilder(code, Layout(1, layout.cols))
    across = columns.count()
    if layout.width > layout.cols:
        across = columns.binary("min", across, layout.cols - 1)
    across = across if weights[last] == 1 else columns.mul(across, scalar(weights[last]))
    across = across if start == 0 else columns.add(across, scalar(start))
    if not leading:
        return across
    rows = VectorBuilder(code, Layout(1, layout.rows))
    rest: SSAValue = rows.count()
    down: Operand = 0
    for axis, stride in zip(leading, row_major_strides([shape[axis] for axis in leading])):
        position = _small_quotient(rows, rest, stride)
        rest = rows.sub(rest, rows.mul(position, stride)) if stride > 1 else rest
        if weights[axis] != 0:
            term = rows.mul(position, scalar(weights[axis]))
            down = term if down == 0 else rows.add(down, term)
    v = VectorBuilder(code, layout)
    whole = v.tile(Spread(across, "col"))
    return v.add(whole, Spread(down, "row")) if isinstance(down, SSAValue) else whole


def _reshaped(v: VectorBuilder, tile: SSAValue, old: Layout, shape: Sequence[int]) -> SSAValue:
    element = pto.element_type_of(tile.type)
    pitch = old.pitch(element)
    if pitch == old.cols and v.layout.pitch(element) == v.layout.cols:
        return retyped(v.code, tile, **v.layout.type(element).data._asdict())
    flat = _places(v.code, shape, row_major_strides(shape), 0)
    if old.rows > 1 and pitch != old.cols:
        flat = v.add(flat, v.mul(_small_quotient(v, flat, old.cols), pitch - old.cols))
    return v.gather(tile, flat)


def _transposed(v: VectorBuilder, tile: SSAValue) -> SSAValue:
    element = pto.element_type_of(tile.type)
    cols, rows = v.layout
    scratch = VectorBuilder(v.code, Layout(round_up(cols, _TRANSPOSED_ROWS), rows)).new(element)
    result = v.new(element)
    v.code.emit(pto.TTransOp(trimmed(v.code, tile, rows, cols), scratch, trimmed(v.code, result, cols, rows)))
    return result


def moved(
    code: PTOBuilder,
    op: Operation,
    tile: SSAValue,
    index: Callable[..., Index],
    picks: SSAValue | None = None,
) -> Operand:
    """What `op` makes of the tile of its first operand. `picks` has the indices of a gather."""
    old = shape_of(op.operands[0].type)
    new = shape_of(op.results[0].type)
    v = VectorBuilder(code, Layout.of(new))
    element = pto.element_type_of(tile.type)
    sources = axis_sources(op)
    if sources is None:
        return _reshaped(v, tile, Layout.of(old), new)
    kept = [sources[axis] for axis in long_axes(old)]
    long = list(long_axes(new))
    order = [axis for axis, start, step in kept if (start, step) == (0, 1) and axis is not None]
    if picks is None and [new[axis] for axis in order] == [size for size in old if size > 1]:
        if order == long:
            return tile
        if order in (long[-1:], long[:-1]):
            is_flat = len(order) == 1
            line = (
                tile
                if is_flat
                else _reshaped(VectorBuilder(code, Layout(1, prod(old))), tile, Layout.of(old), [prod(old)])
            )
            return Spread(line, "col" if order == long[-1:] else "row")
        if order == long[::-1] and len(order) == 2 and v.layout.cols % _TRANSPOSED_ROWS == 0:
            return _transposed(v, tile)
    if _takes_alternate_elements(kept, long, old, new) and picks is None:
        source = reinterpreted(code, tile, i16) if element == bf16 else tile
        result = v.new(pto.element_type_of(source.type))
        code.emit(pto.TGatherOp.by_pattern(source, result, "P1010" if kept[-1].start else "P0101"))
        return reinterpreted(code, result, element)
    strides = tile_strides(old, element)
    weights: list[Index] = [0] * len(new)
    for (axis, _, step), stride in zip(sources, strides):
        if axis is not None:
            weights[axis] = code.mul(index(step), stride)
    places = _places(code, new, weights, code.weighted_sum([index(each.start) for each in sources], strides))
    if isinstance(op, tt.GatherOp) and picks is not None:
        axis = op.axis.value.data
        places = v.add(places, v.mul(v.clamp(picks, 0, old[axis] - 1), strides[axis]))
    return v.gather(tile, places)


def _takes_alternate_elements(
    kept: list[Source], long: list[int], old: Sequence[int], new: Sequence[int]
) -> bool:
    before = Layout.of(old)
    after = Layout.of(new)
    whole_rows = list(map(Source, long[:-1]))
    halves = any(kept == [*whole_rows, Source(long[-1], start, 2)] for start in (0, 1))
    return halves and before == (after.rows, 2 * after.cols) and after.cols % 16 == 0
