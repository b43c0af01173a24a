"""triton-shared's calling convention: pointers are `memref<*xT>`, and six `i32` follow the arguments."""

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    MemRefType,
    StringAttr,
    UnrankedMemRefType,
    i32,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from tilewright.analysis.flow import blocks_of, operations, terminator
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, with_element
from tilewright.lowering.linalg.pointers import cast, stored_element
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op

Function = tt.FuncOp | func.FuncOp

_GRID_ARGUMENTS = [f"{kind}_{axis}" for kind in ("num_programs", "program_id") for axis in "xyz"]


def functions_in(root: Operation) -> list[Function]:
    """The functions of a module, and of the modules in it."""
    children = [op for block in blocks_of(root) for op in block.ops]
    return [f for op in children for f in ([op] if isinstance(op, Function) else functions_in(op))]


def add_grid_arguments(function: Function) -> None:
    """A `func.func` that does not ask for its place in the grid has been lowered already."""
    reads = [op for op in operations(function) if isinstance(op, tt.GetProgramIdOp | tt.GetNumProgramsOp)]
    if isinstance(function, func.FuncOp) and not reads:
        return
    type, count = function.function_type, len(_GRID_ARGUMENTS)
    function.function_type = FunctionType.from_lists([*type.inputs, *[i32] * count], type.outputs.data)
    if function.arg_attrs is not None:
        function.arg_attrs = ArrayAttr([*function.arg_attrs, *[DictionaryAttr({})] * count])
    for body in function.body.blocks:
        grid = [body.insert_arg(i32, len(body.args), function.location) for _ in _GRID_ARGUMENTS]
        for argument, name in zip(grid, _GRID_ARGUMENTS):
            argument.name_hint = name
        for op in reads:
            replace_op(op, grid[3 * isinstance(op, tt.GetProgramIdOp) + op.axis_number])


def make_upstream_function(function: Function) -> None:
    """Turn a `tt.func` into a `func.func` of the same name, visibility and attributes."""
    if isinstance(function, func.FuncOp):
        return
    for body in function.body.blocks:
        end = terminator(body)
        TileBuilder(end).insert(func.ReturnOp(*end.operands))
        erase(end)
    regions = [function.detach_region(function.body)]
    lowered = func.FuncOp.create(
        properties=function.properties, attributes=function.attributes, regions=regions
    )
    if not lowered.body.blocks:
        # MLIR has no public declarations.
        lowered.sym_visibility = StringAttr("private")
    TileBuilder(function).insert(lowered)
    erase(function)


def _signature_type(type: Attribute) -> Attribute:
    if isinstance(type, tt.PointerType):
        return UnrankedMemRefType.from_type(stored_element(type))
    return with_element(type, i64) if isinstance(element_of(type), tt.PointerType) else type


def retype_pointers(function: Function) -> None:
    """Pointers become unranked memrefs in the signature, and memrefs of rank 0 inside."""
    type = function.function_type
    inputs, outputs = ([_signature_type(each) for each in types] for types in (type.inputs, type.outputs))
    function.function_type = FunctionType.from_lists(inputs, outputs)
    for op in operations(function):
        for value in (*op.results, *(argument for block in blocks_of(op) for argument in block.args)):
            if isinstance(value.type, tt.PointerType):
                Rewriter.replace_value_with_new_type(value, MemRefType(stored_element(value.type), []))
    for body in function.body.blocks:
        assert body.first_op is not None
        b = TileBuilder(function).before(body.first_op)
        for old, new_type in zip(body.args, inputs):
            if isinstance(old.type, tt.PointerType):
                argument = Rewriter.replace_value_with_new_type(old, new_type)
                pointer = cast(b, argument, MemRefType(stored_element(old.type), []))
                for use in [use for use in argument.uses if use.operation is not pointer.owner]:
                    use.operation.operands[use.index] = pointer
        end = terminator(body)
        end.operands = [cast(TileBuilder(end), value, type) for value, type in zip(end.operands, outputs)]
