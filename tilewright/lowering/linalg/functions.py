"""triton-shared's calling convention: a `func.func` whose arguments are followed by six `i32`."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    StringAttr,
    i32,
)
from xdsl.ir import Operation

from tilewright.analysis.flow import blocks_of, operations, terminator
from tilewright.dialects import tt
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import error_at

Function = tt.FuncOp | func.FuncOp
GridRead = tt.GetProgramIdOp | tt.GetNumProgramsOp

_GRID_ARGUMENTS = [f"{kind}_{axis}" for kind in ("num_programs", "program_id") for axis in "xyz"]


def functions_in(root: Operation) -> list[Function]:
    """The functions of a module, and of the modules in it."""
    children = [op for block in blocks_of(root) for op in block.ops]
    return [f for op in children for f in ([op] if isinstance(op, Function) else functions_in(op))]


def _add_grid_arguments(b: TileBuilder, function: Function, reads: Sequence[GridRead]) -> None:
    type = function.function_type
    count = len(_GRID_ARGUMENTS)
    function.function_type = FunctionType.from_lists([*type.inputs, *[i32] * count], type.outputs.data)
    if function.arg_attrs is not None:
        function.arg_attrs = ArrayAttr([*function.arg_attrs, *[DictionaryAttr({})] * count])
    if (entry := function.body.first_block) is None:
        return
    grid = [entry.insert_arg(i32, len(entry.args), function.location) for _ in _GRID_ARGUMENTS]
    for argument, name in zip(grid, _GRID_ARGUMENTS):
        argument.name_hint = name
    for op in reads:
        b.replace(op, grid[3 * isinstance(op, tt.GetProgramIdOp) + op.axis_number])


def _upstream_function(b: TileBuilder, function: tt.FuncOp) -> func.FuncOp:
    """A `func.func` of the same name, visibility and attributes, which takes over the body."""
    for end in map(terminator, function.body.blocks):
        if isinstance(end, tt.ReturnOp):
            b.before(end).located(end).insert(func.ReturnOp(*end.operands))
            b.erase(end)
    regions = [function.detach_region(function.body)]
    lowered = func.FuncOp.create(
        properties=function.properties, attributes=function.attributes, regions=regions
    )
    if not lowered.body.blocks:
        # MLIR has no public declarations.
        lowered.sym_visibility = StringAttr("private")
    return lowered


@rewrites(tt.FuncOp, func.FuncOp)
def lower_function(
    b: TileBuilder, function: Function, takes_grid: bool = True, to_func: bool = True
) -> Rewritten:
    reads = []
    for op in operations(function):
        if type(op) is tt.CallOp:
            raise error_at(op, "cannot be lowered to linalg: run tt-inline first")
        if type(op) in (tt.GetProgramIdOp, tt.GetNumProgramsOp):
            reads.append(cast(GridRead, op))
    is_tritons = isinstance(function, tt.FuncOp)
    # A `func.func` that does not ask for its place in the grid has been lowered already.
    gains_grid = takes_grid and (is_tritons or bool(reads))
    if gains_grid:
        _add_grid_arguments(b, function, reads)
    if to_func and isinstance(function, tt.FuncOp):
        return _upstream_function(b, function)
    return function if gains_grid else None
