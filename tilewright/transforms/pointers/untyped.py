"""Raising the untyped pointers of MLIR's `ptr` dialect to Triton's pointers to bytes."""

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, UnrealizedConversionCastOp, i8, i64
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from tilewright.analysis.flow import blocks_of, operations
from tilewright.analysis.origins import pointee_size
from tilewright.dialects import tt
from tilewright.dialects.upstream import ptr
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.pointers.addresses import update_signature

_TO_BYTES = tt.PointerType(i8)


def raise_untyped_pointers(root: Operation) -> None:
    ops = operations(root)
    if not any(type(op) in (ptr.PtrAddOp, ptr.TypeOffsetOp, UnrealizedConversionCastOp) for op in ops):
        return
    for op in ops:
        for value in (*op.results, *(argument for block in blocks_of(op) for argument in block.args)):
            if isinstance(value.type, ptr.PtrType):
                Rewriter.replace_value_with_new_type(value, _TO_BYTES)
    for op in ops:
        update_signature(op)
    apply_patterns(root, _raise_addition, _raise_size, _raise_cast)


@rewrites(ptr.PtrAddOp)
def _raise_addition(b: TileBuilder, op: ptr.PtrAddOp) -> Rewritten:
    return b.make(tt.AddPtrOp, [op.base, b.cast(op.offset, i64, signed=True)], _TO_BYTES)


@rewrites(ptr.TypeOffsetOp)
def _raise_size(b: TileBuilder, op: ptr.TypeOffsetOp) -> Rewritten:
    element = i64 if isinstance(op.element, ptr.PtrType | IndexType) else op.element
    if not isinstance(element, IntegerType | AnyFloat):
        raise CompileError(f"takes a number or a pointer, not {element}")
    return b.constant(pointee_size(tt.PointerType(element)), op.result.type)


@rewrites(UnrealizedConversionCastOp)
def _raise_cast(b: TileBuilder, op: Operation) -> Rewritten:
    types = (*op.operand_types, *op.result_types)
    if len(op.operands) == len(op.results) == 1 and all(isinstance(type, tt.PointerType) for type in types):
        return b.make(tt.BitcastOp, op.operands, op.results[0].type)
    return None
