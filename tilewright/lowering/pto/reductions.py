"""Reductions for which the vector unit has an instruction, and histograms."""

from collections.abc import Callable
from math import inf, nan
from typing import NamedTuple

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.ascend.layout import Layout, round_up
from tilewright.analysis.ascend.units import reduction_instruction
from tilewright.analysis.pto.cycles import elementwise_cycles, row_reduction_cycles
from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.elementwise import is_number
from tilewright.lowering.pto.tiles import (
    VectorBuilder,
    combine_into,
    copy,
    emit_in_bands,
    retyped,
    trimmed,
    window,
)
from tilewright.lowering.pto.vector import VectorLowering
from tilewright.syntax.diagnostics import error_at


class _Reduction(NamedTuple):
    of_two: str
    of_columns: Callable[..., Operation]
    of_rows: Callable[..., Operation]


_REDUCTIONS = {
    "sum": _Reduction("add", pto.TColSumOp, pto.TRowSumOp),
    "prod": _Reduction("mul", pto.TColProdOp, pto.TRowProdOp),
    "max": _Reduction("max", pto.TColMaxOp, pto.TRowMaxOp),
    "min": _Reduction("min", pto.TColMinOp, pto.TRowMinOp),
}
# All that is reduced is 32 bits wide.
_WIDTH = i32.size
_PER_BLOCK = pto.BLOCK_BYTES // _WIDTH


def _down_columns(v: VectorBuilder, how: _Reduction, tile: SSAValue) -> SSAValue:
    """The instructions drain the pipe after each row, so halves are combined for as long as there are any."""
    code = v.code
    rows, cols = v.layout
    while rows % 2 == 0:
        rows //= 2
        halves = (window(code, tile, start, 0, (rows, pto.tile_of(tile).cols)) for start in (0, rows))
        tile = VectorBuilder(code, Layout(rows, cols)).binary(how.of_two, *halves)
    if rows == 1:
        return tile
    line = VectorBuilder(code, Layout(1, cols)).new(pto.element_type_of(tile.type))
    code.emit(how.of_columns(trimmed(code, tile, rows, cols), trimmed(code, line, 1, cols)))
    return line


def _best_width(rows: int, cols: int) -> tuple[int, int]:
    """The cycles that reducing these rows takes at best, and the width to which they are first folded."""
    direct = row_reduction_cycles(rows, cols, _WIDTH, is_whole=True), cols
    if cols % (2 * _PER_BLOCK):
        return direct
    cycles, width = _best_width(rows, cols // 2)
    return min(direct, (cycles + elementwise_cycles(rows, cols // 2, _WIDTH), width))


def _folded(v: VectorBuilder, how: _Reduction, tile: SSAValue, width: int) -> SSAValue:
    """Rows of `width` elements, by combining halves. Further rows with any contents fill a block."""
    code = v.code
    rows, cols = v.layout
    element = pto.element_type_of(tile.type)
    room = Layout(round_up(rows, _PER_BLOCK) if rows > 1 else 1, width)
    if room == v.layout:
        return tile
    if cols > width:
        # The vendor's simulator adds only tiles of one type. `pto-reuse-tiles` drops a needless copy.
        copy(code, tile, tile := v.new(element))
    while cols > width:
        cols //= 2
        combine_into(code, how.of_two, *(window(code, tile, 0, start, (rows, cols)) for start in (0, cols)))
    result = VectorBuilder(code, room).new(element)
    source, target = (window(code, each, 0, 0, (rows, room.width)) for each in (tile, result))
    # a3's `tmov` takes only tiles whose rows are equally far apart.
    emit_in_bands(code, pto.TMulSOp, source, code.constant(1, element), target)
    return result


def _within_blocks(v: VectorBuilder, how: _Reduction, tile: SSAValue) -> SSAValue:
    """Rows of one block, by combining neighbours."""
    code = v.code
    element = pto.element_type_of(tile.type)
    rows = pto.tile_of(tile).rows
    tile = retyped(code, tile, **Layout(1, rows * _PER_BLOCK).type(element).data._asdict())
    for step in (1, 2, 4):
        line = VectorBuilder(code, Layout(1, pto.tile_of(tile).cols // 2))
        parts = []
        for pattern in ("P0101", "P1010")[: 1 + (step < v.layout.cols)]:
            parts.append(line.new(element))
            code.emit(pto.TGatherOp.by_pattern(tile, parts[-1], pattern))
        tile = line.binary(how.of_two, *parts) if parts[1:] else parts[0]
    return tile


def _along_rows(v: VectorBuilder, how: _Reduction, tile: SSAValue) -> SSAValue:
    code = v.code
    rows, cols = v.layout
    element = pto.element_type_of(tile.type)
    # a3 would take each row of these through the scalar unit.
    avoids_instruction = code.arch == "a3" and (element == i32 or how.of_two == "mul") and rows > 1
    if avoids_instruction and cols.bit_count() == 1:
        narrow = VectorBuilder(code, Layout(rows, min(cols, _PER_BLOCK)))
        return _within_blocks(narrow, how, _folded(v, how, tile, narrow.layout.cols))
    _, width = _best_width(rows, cols)
    tile = _folded(v, how, tile, width)
    flat = VectorBuilder(code, Layout(1, rows))
    line = flat.new(element)
    result = v.column(line) if rows > 1 else trimmed(code, line, 1, 1)
    scratch = VectorBuilder(code, Layout(pto.tile_of(tile).rows, width)).new(element)
    code.emit(how.of_rows(trimmed(code, tile, rows, width), scratch, result))
    return line


def _reduced(v: VectorBuilder, kind: str, tile: SSAValue, along_rows: bool) -> SSAValue:
    return (_along_rows if along_rows else _down_columns)(v, _REDUCTIONS[kind], tile)


def lower_reduce(core: VectorLowering, op: tt.ReduceOp) -> None:
    """The operand has been given two axes, and the one that is reduced is longer than one."""
    kind = reduction_instruction(op)
    source = op.srcs[0]
    result = op.results[0]
    if kind is None or len(shape_of(source.type)) != 2:
        raise error_at(op, "is no single instruction: run ascend-expand-reductions first")
    v = core.builder_for(source)
    (tile,) = core.planes(source)
    along_rows = op.axis.value.data == 1
    if not isinstance(op.body.block.first_op, arith.MaxnumfOp | arith.MinnumfOp):
        core.define(result, _reduced(v, kind, tile, along_rows))
        return
    # These pass over NaN unless there is nothing else, and the instructions do not.
    numbers = is_number(v, tile)
    line = core.builder_for(result)
    extreme = _reduced(v, kind, v.select(numbers, tile, -inf if kind == "max" else inf), along_rows)
    found = _reduced(v, "max", v.select(numbers, 1.0, 0.0), along_rows)
    core.define(result, line.select(line.compare(found, "gt", 0.0), extreme, nan))


def lower_histogram(core: VectorLowering, op: tt.HistogramOp) -> None:
    code = core.code
    shape = shape_of(op.src.type)
    (bins,) = shape_of(op.result.type)
    if element_of(op.result.type) != i32:
        raise error_at(op, "can count in i32 only on an Ascend core")
    counts = core.builder_for(op.result).tile(0)
    core.fetch(op.operands)
    with core.each_position([0] * len(shape), shape, "has no vector instruction") as at:
        number = code.index(code.cast(core.element(op.src, at), i64, signed=False))
        is_live = core.element(op.mask, at) if op.mask else True
        with code.when(code.all(is_live, code.compare(0, "sle", number), code.compare(number, "slt", bins))):
            count = core.get_element([counts], number, i32)
            core.set_element([counts], number, code.value(arith.AddiOp(count, code.constant(1, i32))))
    core.define(op.result, counts)
