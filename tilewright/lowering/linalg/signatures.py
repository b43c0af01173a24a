"""Pointers as memrefs: `memref<*xT>` in a signature, as in triton-shared, and of rank 0 inside."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, MemRefType, UnrankedMemRefType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilewright.analysis.flow import blocks_of, operations, terminator
from tilewright.analysis.origins import is_pointer, stored_element
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import has_axes, with_element
from tilewright.dialects.tt.types import is_plain_pointer
from tilewright.lowering.linalg.functions import Function
from tilewright.lowering.linalg.pointers import cast_memref
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import error_at

_ADVICE = "run tt-inline, tt-raise-pointers and tt-split-pointers first"
_ON_SCALAR_POINTERS = (tt.AddPtrOp, tt.BitcastOp, tt.IntToPtrOp, tt.PtrToIntOp, tt.ReturnOp, tts.ViewOp)


def _signature_type(type: Attribute) -> Attribute:
    if isinstance(type, tt.PointerType):
        return UnrankedMemRefType.from_type(stored_element(type))
    return with_element(type, i64) if is_pointer(type) else type


def _inner_pointers(function: Function) -> list[SSAValue]:
    """The pointers that `function` defines, other than as its arguments."""
    values: list[SSAValue] = [value for block in list(function.body.blocks)[1:] for value in block.args]
    for op in operations(function):
        values += op.results
        if op.regions:
            values += (argument for block in blocks_of(op) for argument in block.args)
    return [value for value in values if is_pointer(value.type)]


def _require_split(pointer: SSAValue) -> None:
    for op in (pointer.owner, *(use.operation for use in pointer.uses)):
        if isinstance(op, Operation) and not _takes_memrefs(op, pointer):
            raise error_at(op, f"cannot be lowered to memref with a {pointer.type}: {_ADVICE}")


def _takes_memrefs(op: Operation, pointer: SSAValue) -> bool:
    """Whether `op` can be lowered, or can stay, once `pointer` is a memref."""
    is_plain = is_plain_pointer(pointer.type) and not has_axes(pointer)
    return is_plain and (isinstance(op, _ON_SCALAR_POINTERS) or not op.name.startswith(("tt.", "tts.")))


def _arguments(function: Function) -> Sequence[SSAValue]:
    return function.body.blocks[0].args if function.body.blocks else ()


@rewrites(tt.FuncOp, func.FuncOp)
def retype_pointers(b: TileBuilder, function: Function) -> Rewritten:
    """Pointers become unranked memrefs in the signature, and memrefs of rank 0 inside."""
    type = function.function_type
    pointers = _inner_pointers(function)
    if not pointers and not any(map(is_pointer, (*type.inputs, *type.outputs))):
        return None
    for value in (*pointers, *_arguments(function)):
        if is_pointer(value.type):
            _require_split(value)
    inputs, outputs = ([_signature_type(each) for each in types] for types in (type.inputs, type.outputs))
    function.function_type = FunctionType.from_lists(inputs, outputs)
    for pointer in pointers:
        Rewriter.replace_value_with_new_type(pointer, _scalar_memref(pointer.type))
    if function.body.blocks:
        at_entry = b.at_start(function.body.blocks[0])
        for old, new_type in zip(_arguments(function), inputs):
            if isinstance(old.type, tt.PointerType):
                argument = Rewriter.replace_value_with_new_type(old, new_type)
                uses = list(argument.uses)
                pointer = cast_memref(at_entry, argument, _scalar_memref(old.type))
                for use in uses:
                    use.operation.operands[use.index] = pointer
    for end in map(terminator, function.body.blocks):
        if not end.successors:
            at_end = b.before(end).located(end)
            end.operands = [cast_memref(at_end, value, type) for value, type in zip(end.operands, outputs)]
    return function


def _scalar_memref(pointer: Attribute) -> MemRefType:
    return MemRefType(stored_element(pointer), [])
