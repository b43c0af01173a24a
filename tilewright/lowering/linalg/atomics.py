"""Atomics. The op that performs one carries its ordering and scope."""

from collections.abc import Sequence

from xdsl.dialects import llvm, memref
from xdsl.dialects.builtin import AnyFloat, DenseArrayBase, IntegerAttr, IntegerType, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tt.hints import default_hints
from tilewright.dialects.upstream.cmpxchg import AtomicCmpXchgOp
from tilewright.lowering.linalg.accesses import bitcast, fetch, hinted, lowers_access, raw_pointer
from tilewright.lowering.linalg.externals import declare
from tilewright.lowering.linalg.tensors import element_at, generic
from tilewright.lowering.linalg.windows import Window, for_each_window
from tilewright.rewriting import PatternSet, TileBuilder
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.patterns import Rewritten

# MLIR 22's numbers for `arith::AtomicRMWKind`: xDSL prints `memref.atomic_rmw` in generic form only.
_INTEGER_ATOMICS = {
    "add": 1,
    "and": 2,
    "exch": 3,
    "max": 6,
    "umax": 7,
    "min": 10,
    "umin": 11,
    "or": 14,
    "xor": 15,
}
_FLOAT_ATOMICS = {"fadd": 0, "exch": 3, "max": 5, "min": 9}


def _spell_out_hints(op: Operation) -> None:
    op.attributes = default_hints("sem", "scope") | op.attributes


@lowers_access(tts.AtomicRMWOp)
def _atomic_rmw(b: TileBuilder, op: tts.AtomicRMWOp, view: tts.ViewOp) -> Rewritten:
    """One `linalg.generic` for each window. It has no result, so that no fusion can move or repeat it."""
    _spell_out_hints(op)
    kinds = _FLOAT_ATOMICS if isinstance(view.element, AnyFloat) else _INTEGER_ATOMICS
    kind = {"kind": IntegerAttr(kinds[op.kind], i64)}

    def update(inner: TileBuilder, *operands: SSAValue) -> SSAValue:
        atomic = memref.AtomicRMWOp.create(operands=operands, result_types=[view.element], properties=kind)
        return hinted(inner, op, atomic).result

    def update_one(inner: TileBuilder, window: Window) -> SSAValue:
        return update(inner, element_at(inner, op.value, window.starts), window.first_element(inner))

    def update_many(inner: TileBuilder, window: Window, found: SSAValue | None = None) -> None:
        memory = window.memory(inner)

        def body(b: TileBuilder, element: SSAValue) -> Sequence[SSAValue]:
            position = [b.insert(linalg.IndexOp(axis)).result for axis in range(len(view.shape))]
            old = update(b, element, memory, *position)
            if found is not None:
                b.insert(memref.StoreOp.get(old, found, position))
            return []

        pass_on_attributes(op, generic(inner, [window.slice_of(inner, op.value)], [], body))

    def visit(inner: TileBuilder, window: Window) -> None:
        (update_one if window.is_one_element else update_many)(inner, window)

    if op.result.uses or not view.shape:
        return fetch(b, op, update_one, update_many)
    for_each_window(b, view, visit)
    return []


def _compare_and_swap(b: TileBuilder, bits: IntegerType) -> llvm.FuncOp:
    """A function of its own: upstream's deallocation refuses an `llvm.cmpxchg`, but takes any call."""
    types = [llvm.LLVMPointerType(), bits, bits]
    body = Block(arg_types=types)
    inner = b.at_end(body)
    pair = inner.insert(AtomicCmpXchgOp(*body.args)).result
    old = inner.insert(llvm.ExtractValueOp(DenseArrayBase.from_list(i64, [0]), pair, bits)).res
    inner.insert(llvm.ReturnOp(old))
    return llvm.FuncOp(f"atomic.cas.{bits}", llvm.LLVMFunctionType(types, bits), body=Region(body))


@lowers_access(tts.AtomicCASOp)
def _atomic_cas(b: TileBuilder, op: tts.AtomicCASOp, view: tts.ViewOp) -> Rewritten:
    _spell_out_hints(op)
    bits = IntegerType(bit_width(view.element))

    def swap(inner: TileBuilder, window: Window) -> SSAValue:
        function = _compare_and_swap(inner, bits)
        name = function.sym_name.data
        declare(inner, op, name, function)
        values = (bitcast(inner, element_at(inner, tile, window.starts), bits) for tile in op.operands[1:])
        call = llvm.CallOp(name, raw_pointer(inner, window), *values, return_type=bits)
        return bitcast(inner, hinted(inner, op, call).results[0], view.element)

    return fetch(b, op, swap)


PATTERNS = PatternSet(_atomic_rmw, _atomic_cas)
