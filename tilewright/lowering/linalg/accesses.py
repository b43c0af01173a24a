"""Reads, writes and atomics.

What is read always goes into a fresh allocation, and only that is given to `to_tensor restrict`. Arguments
may alias, and a read has to be complete before the write after it.
"""

from collections.abc import Callable, Sequence
from functools import wraps

from xdsl.dialects import bufferization, llvm, memref
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseArrayBase,
    IntegerAttr,
    IntegerType,
    MemRefType,
    UnitAttr,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.dialects.upstream.cmpxchg import AtomicCmpXchgOp, Ordering
from tilewright.lowering.linalg.tensors import uniform
from tilewright.lowering.linalg.windows import Window, element_at, for_each_window, is_all_live, is_live
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.rewriting.control_flow import if_else
from tilewright.rewriting.patterns import Pattern, Rewritten

_Fetch = Callable[[TileBuilder, Window], SSAValue]
"""Performs the access of one element, and returns the value found there."""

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


def _buffer(b: TileBuilder, view: tts.ViewOp, content: SSAValue | None) -> SSAValue:
    """A fresh allocation for the tile of `view`."""
    buffer = b.insert(memref.AllocOp([], [], MemRefType(view.element, view.shape))).memref
    if content is not None and (scalar := uniform(content)) is not None:
        b.insert(linalg.FillOp([scalar], [buffer], []))
    elif content is not None:
        materialize = bufferization.MaterializeInDestinationOp
        b.insert(materialize.create(operands=[content, buffer], properties={"writable": UnitAttr()}))
    return buffer


def _fetch_scalar(b: TileBuilder, view: tts.ViewOp, other: SSAValue | None, fetch: _Fetch) -> SSAValue:
    def live(inner: TileBuilder) -> Sequence[SSAValue]:
        return [fetch(inner, Window.of_scalar(inner, view))]

    if not view.masks:
        return live(b)[0]
    branch = if_else(b, is_live(b, view, []), live, lambda inner: [other or inner.constant(0, view.element)])
    return branch.results[0]


def _fetch(
    b: TileBuilder, view: tts.ViewOp, fetch: _Fetch, other: SSAValue | None = None, *, by_element: bool = True
) -> SSAValue:
    """The tile of what `fetch` finds. Unless `by_element`, windows of several elements are just copied."""
    if not view.shape:
        return _fetch_scalar(b, view, other, fetch)
    buffer = _buffer(b, view, None if is_all_live(view) else other or b.constant(0, view.element))

    def visit(inner: TileBuilder, window: Window) -> None:
        if window.is_one_element:
            position = [inner.index(at) for at in window.starts]
            inner.insert(memref.StoreOp.get(fetch(inner, window), buffer, position))
        else:
            inner.insert(memref.CopyOp(window.memory(inner), window.part_of(inner, buffer)))

    for_each_window(b, view, visit, by_element=by_element)
    return b.insert(bufferization.ToTensorOp(buffer, restrict=True, writable=True)).tensor


def _load(b: TileBuilder, window: Window) -> SSAValue:
    return b.insert(memref.LoadOp.get(window.first_element(b), [])).res


def _raw_pointer(b: TileBuilder, window: Window) -> SSAValue:
    return b.insert(llvm.IntToPtrOp(b.cast(window.address(b), i64))).output


def _bitcast(b: TileBuilder, value: SSAValue, type: Attribute) -> SSAValue:
    return value if value.type == type else b.make(arith.BitcastOp, [value], type)


def _load_volatile(b: TileBuilder, window: Window) -> SSAValue:
    """An atomic load, which no later pass may take out of a loop that waits for it to change."""
    element = window.view.element
    width = bit_width(element)
    load = llvm.LoadOp(_raw_pointer(b, window), IntegerType(width), width // 8, Ordering.MONOTONIC)
    return _bitcast(b, b.insert(load).results[0], element)


def _lowers_access(kind: type[Operation]) -> Callable[[Callable[..., Rewritten]], Pattern]:
    """Like `rewrites`, but the function also gets the view, which goes with the last of its accesses."""

    def decorate(lower: Callable[..., Rewritten]) -> Pattern:
        @wraps(lower)
        def with_view(b: TileBuilder, op: Operation) -> Rewritten:
            view = view_of(op)
            lowered = lower(b, op, view)
            if view.result.has_one_use():
                b.erase(view)
            return lowered

        return rewrites(kind)(with_view)

    return decorate


@rewrites(tts.ViewOp)
def _unused_view(b: TileBuilder, op: tts.ViewOp) -> Rewritten:
    return None if op.result.uses else []


@_lowers_access(tts.ReadOp)
def _read(b: TileBuilder, op: tts.ReadOp, view: tts.ViewOp) -> Rewritten:
    load = _load_volatile if op.is_volatile else _load
    return _fetch(b, view, load, op.other, by_element=op.is_volatile)


@_lowers_access(tts.WriteOp)
def _write(b: TileBuilder, op: tts.WriteOp, view: tts.ViewOp) -> Rewritten:
    def visit(inner: TileBuilder, window: Window) -> None:
        scalar = uniform(op.value)
        if window.is_one_element:
            element = scalar or element_at(inner, op.value, window.starts)
            inner.insert(memref.StoreOp.get(element, window.first_element(inner), []))
        elif scalar is not None:
            inner.insert(linalg.FillOp([scalar], [window.memory(inner)], []))
        else:
            # xDSL's `materialize_in_destination` takes no strided memref, so the tile is staged.
            staged = _buffer(b, window.view, op.value)
            inner.insert(memref.CopyOp(window.part_of(inner, staged), window.memory(inner)))

    for_each_window(b, view, visit)
    return []


@_lowers_access(tts.AtomicRMWOp)
def _atomic_rmw(b: TileBuilder, op: tts.AtomicRMWOp, view: tts.ViewOp) -> Rewritten:
    kind = IntegerAttr(
        (_FLOAT_ATOMICS if isinstance(view.element, AnyFloat) else _INTEGER_ATOMICS)[op.kind], i64
    )

    def update(inner: TileBuilder, window: Window) -> SSAValue:
        operands = [element_at(inner, op.value, window.starts), window.first_element(inner)]
        return inner.make(memref.AtomicRMWOp, operands, view.element, kind=kind)

    return _fetch(b, view, update)


@_lowers_access(tts.AtomicCASOp)
def _atomic_cas(b: TileBuilder, op: tts.AtomicCASOp, view: tts.ViewOp) -> Rewritten:
    bits = IntegerType(bit_width(view.element))

    def swap(inner: TileBuilder, window: Window) -> SSAValue:
        expected, new = (
            _bitcast(inner, element_at(inner, tile, window.starts), bits) for tile in op.operands[1:]
        )
        pair = inner.insert(AtomicCmpXchgOp(_raw_pointer(inner, window), expected, new)).result
        old = inner.insert(llvm.ExtractValueOp(DenseArrayBase.from_list(i64, [0]), pair, bits)).res
        return _bitcast(inner, old, view.element)

    return _fetch(b, view, swap)


PATTERNS = PatternSet(_unused_view, _read, _write, _atomic_rmw, _atomic_cas)
