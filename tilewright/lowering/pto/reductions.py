"""Reductions that are one vector instruction, and histograms."""

from collections.abc import Callable
from math import inf, nan

from xdsl.dialects.builtin import f32, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.elementwise import is_number
from tilewright.lowering.pto.layout import Layout
from tilewright.lowering.pto.tiles import Lanes, trimmed
from tilewright.lowering.pto.vector import Vector, lowers
from tilewright.syntax.diagnostics import error_at

_KINDS: dict[Attribute, dict[str, str]] = {
    f32: {
        "addf": "sum",
        "mulf": "prod",
        "maximumf": "max",
        "minimumf": "min",
        "maxnumf": "max",
        "minnumf": "min",
    },
    i32: {"addi": "sum", "muli": "prod", "maxsi": "max", "minsi": "min"},
    i1: {"ori": "max", "andi": "min"},
}
_INSTRUCTIONS: dict[str, tuple[Callable[..., Operation], Callable[..., Operation]]] = {
    "sum": (pto.TColSumOp, pto.TRowSumOp),
    "prod": (pto.TColProdOp, pto.TRowProdOp),
    "max": (pto.TColMaxOp, pto.TRowMaxOp),
    "min": (pto.TColMinOp, pto.TRowMinOp),
}


def instruction_kind(op: tt.ReduceOp) -> str | None:
    """What `op` computes, if there is an instruction for its body."""
    body = op.body.block
    combine, *rest = body.ops
    if len(rest) != 1 or set(combine.operands) != set(body.args) or rest[0].operands[:] != combine.results[:]:
        return None
    return _KINDS.get(body.args[0].type, {}).get(combine.name.removeprefix("arith."))


def _reduced(v: Lanes, kind: str, tile: SSAValue, along_rows: bool) -> SSAValue:
    code, (rows, cols), element = v.code, v.layout, pto.element_type_of(tile.type)
    source, instruction = trimmed(code, tile, rows, cols), _INSTRUCTIONS[kind][along_rows]
    flat = Lanes(code, Layout(1, rows if along_rows else cols))
    if along_rows and flat.layout.width != rows:
        # The result must have as many rows as the source, and so few do not fill a column's blocks.
        spaced = Lanes(code, Layout(rows, 1)).new(element)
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


@lowers(tt.ReduceOp)
def _reduce(core: Vector, op: tt.ReduceOp) -> None:
    """The operand has been given two axes, and the one that is reduced is longer than one."""
    kind, (source,), (result,) = instruction_kind(op), op.srcs, op.results
    assert kind is not None
    v, (tile,) = core.lanes(source), core.planes(source)
    along_rows = op.axis.value.data == 1
    if not isinstance(op.body.block.first_op, arith.MaxnumfOp | arith.MinnumfOp):
        core.define(result, _reduced(v, kind, tile, along_rows))
        return
    # These pass over NaN unless there is nothing else, and the instructions do not.
    numbers, line = is_number(v, tile), core.lanes(result)
    extreme = _reduced(v, kind, v.select(numbers, tile, -inf if kind == "max" else inf), along_rows)
    found = _reduced(v, "max", v.select(numbers, 1.0, 0.0), along_rows)
    core.define(result, line.select(line.compare(found, "gt", 0.0), extreme, nan))


@lowers(tt.HistogramOp)
def _histogram(core: Vector, op: tt.HistogramOp) -> None:
    code, shape, (bins,) = core.code, shape_of(op.src.type), shape_of(op.result.type)
    if element_of(op.result.type) != i32:
        raise error_at(op, "can count in i32 only on an Ascend core")
    counts = core.lanes(op.result).tile(0)
    core.fetch(op.operands)
    with core.each_lane([0] * len(shape), shape, "has no vector instruction") as lane:
        number = code.index(code.cast(core.lane(op.src, lane), i64, signed=False))
        is_live = core.lane(op.mask, lane) if op.mask else True
        with code.when(code.all(is_live, code.compare(0, "sle", number), code.compare(number, "slt", bins))):
            count = core.get_element([counts], number, i32)
            core.set_element([counts], number, code.value(arith.AddiOp(count, code.constant(1, i32))))
    core.define(op.result, counts)
