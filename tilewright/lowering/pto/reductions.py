"""Reductions that are one vector instruction, and histograms."""

from collections.abc import Callable
from math import inf, nan

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.ascend.layout import Layout
from tilewright.analysis.ascend.units import reduction_instruction
from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.elementwise import is_number
from tilewright.lowering.pto.tiles import VectorBuilder, trimmed
from tilewright.lowering.pto.vector import VectorLowering
from tilewright.syntax.diagnostics import error_at

_INSTRUCTIONS: dict[str, tuple[Callable[..., Operation], Callable[..., Operation]]] = {
    "sum": (pto.TColSumOp, pto.TRowSumOp),
    "prod": (pto.TColProdOp, pto.TRowProdOp),
    "max": (pto.TColMaxOp, pto.TRowMaxOp),
    "min": (pto.TColMinOp, pto.TRowMinOp),
}


def _reduced(v: VectorBuilder, kind: str, tile: SSAValue, along_rows: bool) -> SSAValue:
    code = v.code
    rows, cols = v.layout
    element = pto.element_type_of(tile.type)
    source = trimmed(code, tile, rows, cols)
    instruction = _INSTRUCTIONS[kind][along_rows]
    flat = VectorBuilder(code, Layout(1, rows if along_rows else cols))
    if along_rows and flat.layout.width != rows:
        # The result must have as many rows as the source, and so few do not fill a column's blocks.
        spaced = VectorBuilder(code, Layout(rows, 1)).new(element)
        code.emit(instruction(source, v.new(element), trimmed(code, spaced, rows, 1)))
        if rows == 1:
            return spaced
        return flat.gather(
            spaced, flat.mul(flat.binary("min", flat.count(), rows - 1), pto.tile_of(spaced).cols)
        )
    line = flat.new(element)
    if along_rows:
        code.emit(instruction(source, v.new(element), v.column(line)))
    else:
        code.emit(instruction(source, trimmed(code, line, 1, cols)))
    return line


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
