"""Scalar pointers. Inside a function each is a rank-0 memref at the address that it holds.

`memref.cast` cannot change an element type, and no memref op starts from an integer, so casts go through the
address and an `llvm` descriptor.
"""

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import (
    DenseArrayBase,
    MemRefType,
    UnrankedMemRefType,
    UnrealizedConversionCastOp,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.rewriting.patterns import Rewritten

_DESCRIPTOR = llvm.LLVMStructType.from_type_list([llvm.LLVMPointerType(), llvm.LLVMPointerType(), i64])


def cast_memref(b: TileBuilder, buffer: SSAValue, type: Attribute) -> SSAValue:
    return buffer if buffer.type == type else b.make(memref.CastOp, [buffer], type)


def _element(pointer: SSAValue) -> Attribute:
    assert isinstance(pointer.type, MemRefType)
    return pointer.type.element_type


def address_of(b: TileBuilder, pointer: SSAValue, offset: SSAValue | int = 0) -> SSAValue:
    """The `i64` address that is `offset` elements after `pointer`."""
    start = b.cast(b.make(memref.ExtractAlignedPointerAsIndexOp, [pointer], INDEX), i64)
    size = -(-bit_width(_element(pointer)) // 8)
    return b.add(start, offset * size if isinstance(offset, int) else b.mul(b.cast(offset, i64), size))


def pointer_at(b: TileBuilder, address: SSAValue, element: Attribute) -> SSAValue:
    raw = b.insert(llvm.IntToPtrOp(b.cast(address, i64))).output
    descriptor = b.insert(llvm.UndefOp(_DESCRIPTOR)).res
    for position, field in enumerate([raw, raw, b.constant(0, i64)]):
        path = DenseArrayBase.from_list(i64, [position])
        descriptor = b.insert(llvm.InsertValueOp(path, descriptor, field)).res
    return b.make(UnrealizedConversionCastOp, [descriptor], MemRefType(element, []))


@rewrites(tt.AddPtrOp)
def _add_pointer(b: TileBuilder, op: tt.AddPtrOp) -> Rewritten:
    return pointer_at(b, address_of(b, *op.operands), _element(op.results[0]))


@rewrites(tt.BitcastOp)
def _bitcast(b: TileBuilder, op: tt.BitcastOp) -> Rewritten:
    if not isinstance(op.src.type, MemRefType):
        return None
    if op.src.type == op.result.type:
        return op.src
    return pointer_at(b, address_of(b, op.src), _element(op.result))


@rewrites(tt.IntToPtrOp)
def _int_to_pointer(b: TileBuilder, op: tt.IntToPtrOp) -> Rewritten:
    return pointer_at(b, op.operands[0], _element(op.results[0]))


@rewrites(tt.PtrToIntOp)
def _pointer_to_int(b: TileBuilder, op: tt.PtrToIntOp) -> Rewritten:
    return address_of(b, op.operands[0])


@rewrites(UnrealizedConversionCastOp)
def _reconcile(b: TileBuilder, op: Operation) -> Rewritten:
    """IR that triton-shared has lowered in part has these between pointers and memrefs."""
    types = (*op.operand_types, *op.result_types)
    buffers = [type for type in types if isinstance(type, MemRefType | UnrankedMemRefType)]
    if len(op.results) == 1 and len(types) == len(buffers) == 2:
        source, result = buffers
        if source.element_type == result.element_type and (
            source == result or type(source) is not type(result)
        ):
            return cast_memref(b, op.operands[0], result)
    return None


PATTERNS = PatternSet(_add_pointer, _bitcast, _int_to_pointer, _pointer_to_int, _reconcile)
