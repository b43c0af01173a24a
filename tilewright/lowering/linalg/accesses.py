"""Reads and writes.

What is read always goes into a fresh allocation, and only that is given to `to_tensor restrict`. Arguments
may alias, and a read has to be complete before the write after it.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce, wraps
from typing import TypeVar

from xdsl.dialects import bufferization, llvm, memref, tensor
from xdsl.dialects.builtin import IntegerType, MemRefType, UnitAttr, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.dialects.upstream.buffers import MaterializeInDestinationOp
from tilewright.dialects.upstream.cmpxchg import Ordering
from tilewright.lowering.linalg.functions import Function
from tilewright.lowering.linalg.tensors import element_at, uniform
from tilewright.lowering.linalg.windows import Visit, Window, all_hold, for_each_window
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.rewriting.control_flow import if_else
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.patterns import Pattern, Rewritten

_Op = TypeVar("_Op", bound=Operation)

Fetch = Callable[[TileBuilder, Window], SSAValue]
"""Performs the access of one element, and returns the value found there."""
FetchMany = Callable[[TileBuilder, Window, SSAValue], None]
"""Performs the access of a window, and puts what it finds in a memref of that shape."""


def lowers_access(kind: type[Operation]) -> Callable[[Callable[..., Rewritten]], Pattern]:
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


def hinted(b: TileBuilder, access: Operation, new: _Op) -> _Op:
    """Insert the op that touches memory for `access`, with the hints and other attributes of that."""
    pass_on_attributes(access, new)
    return b.insert(new)


def _materialize(tile: SSAValue, buffer: SSAValue) -> Operation:
    return MaterializeInDestinationOp.create(operands=[tile, buffer], properties={"writable": UnitAttr()})


def _assignment(value: SSAValue, buffer: SSAValue) -> Operation:
    scalar = uniform(value)
    return _materialize(value, buffer) if scalar is None else linalg.FillOp([scalar], [buffer], [])


def _new_buffer(b: TileBuilder, view: tts.ViewOp, other: SSAValue, *, always_fill: bool) -> SSAValue:
    """An allocation for the tile of `view`. It is filled with `other` only if the bounds leave some out."""
    buffer = b.insert(memref.AllocOp([], [], MemRefType(view.element, view.shape))).memref
    pairs = [*((bound, 0) for bound in view.lower), *zip(view.upper, view.shape)]
    bounds = [(bound, whole) for bound, whole in pairs if bound != whole]

    def fill(inner: TileBuilder) -> Sequence[SSAValue]:
        inner.insert(_assignment(other, buffer))
        return []

    if always_fill or any(isinstance(bound, int) for bound, _ in bounds):
        fill(b)
    elif bounds:
        is_partial = reduce(partial(b.binary, arith.OrIOp), [b.compare("ne", *pair) for pair in bounds])
        if_else(b, is_partial, fill)
    return buffer


def _fetch_scalar(b: TileBuilder, view: tts.ViewOp, other: SSAValue, one: Fetch) -> SSAValue:
    def live(inner: TileBuilder) -> Sequence[SSAValue]:
        return [one(inner, Window.of_scalar(inner, view))]

    return (
        if_else(b, all_hold(b, view.masks), live, lambda _: [other]).results[0] if view.masks else live(b)[0]
    )


def _store_element(b: TileBuilder, element: SSAValue, buffer: SSAValue, window: Window) -> None:
    b.insert(memref.StoreOp.get(element, buffer, [b.index(at) for at in window.starts]))


def _padding_with(scalar: SSAValue, buffer: SSAValue) -> Visit:
    def pad(b: TileBuilder, window: Window) -> None:
        if window.is_one_element:
            _store_element(b, scalar, buffer, window)
        else:
            b.insert(_assignment(scalar, window.part_of(b, buffer)))

    return pad


def fetch(
    b: TileBuilder, op: Operation, one: Fetch, many: FetchMany | None = None, other: SSAValue | None = None
) -> SSAValue:
    """The tile that the access `op` finds. Without `many`, it goes an element at a time."""
    view = view_of(op)
    other = other or b.constant(0, view.element)
    if not view.shape:
        return _fetch_scalar(b, view, other, one)
    scalar = uniform(other)
    always_fill = scalar is None and bool(view.masks)
    buffer = _new_buffer(b, view, other, always_fill=always_fill)

    def visit(inner: TileBuilder, window: Window) -> None:
        if many is None or window.is_one_element:
            _store_element(inner, one(inner, window), buffer, window)
        else:
            many(inner, window, window.part_of(inner, buffer))

    pad = None if scalar is None else _padding_with(scalar, buffer)
    for_each_window(b, view, visit, pad, by_element=many is None)
    return b.insert(bufferization.ToTensorOp(buffer, restrict=True, writable=True)).tensor


def raw_pointer(b: TileBuilder, window: Window) -> SSAValue:
    return b.insert(llvm.IntToPtrOp(b.cast(window.address(b), i64))).output


def bitcast(b: TileBuilder, value: SSAValue, type: Attribute) -> SSAValue:
    return value if value.type == type else b.make(arith.BitcastOp, [value], type)


@rewrites(tts.ViewOp)
def _unused_view(b: TileBuilder, op: tts.ViewOp) -> Rewritten:
    return None if op.result.uses else []


@lowers_access(tts.ReadOp)
def _read(b: TileBuilder, op: tts.ReadOp, view: tts.ViewOp) -> Rewritten:
    def load(inner: TileBuilder, window: Window) -> SSAValue:
        return hinted(inner, op, memref.LoadOp.get(window.first_element(inner), [])).res

    def copy(inner: TileBuilder, window: Window, target: SSAValue) -> None:
        hinted(inner, op, memref.CopyOp(window.memory(inner), target))

    def load_volatile(inner: TileBuilder, window: Window) -> SSAValue:
        """An atomic load, which no later pass may take out of a loop that waits for it to change."""
        width = bit_width(view.element)
        load = llvm.LoadOp(raw_pointer(inner, window), IntegerType(width), width // 8, Ordering.MONOTONIC)
        return bitcast(inner, hinted(inner, op, load).results[0], view.element)

    if op.is_volatile:
        return fetch(b, op, load_volatile, other=op.other)
    return fetch(b, op, load, copy, op.other)


def _is_sole_result(op: tts.WriteOp) -> bool:
    """Whether `op` ends its function, stores a tile that nothing else uses, and follows no other such store.

    xDSL cannot read a `materialize_in_destination` into strided memory, but it can a `to_buffer` and a copy.
    That is safe only here: upstream may merge, hoist or fold a `to_buffer`, and reuse the buffer too soon.
    """
    function = op.parent_op()
    is_last = isinstance(function, Function) and op.next_op is not None and op.next_op.next_op is None
    # A slice has strides, which `to_buffer` would copy away.
    is_slice = isinstance(op.value.owner, tensor.ExtractSliceOp)
    if function is None or not is_last or is_slice or not op.value.has_one_use():
        return False
    return not any(
        isinstance(earlier, MaterializeInDestinationOp) and not isinstance(earlier.dest.owner, memref.AllocOp)
        for earlier in operations(function)
    )


@lowers_access(tts.WriteOp)
def _write(b: TileBuilder, op: tts.WriteOp, view: tts.ViewOp) -> Rewritten:
    tile = op.value
    scalar = uniform(tile)

    is_copied = scalar is None and _is_sole_result(op)

    @cache
    def buffer() -> SSAValue:
        type = MemRefType(view.element, view.shape)
        return b.make(bufferization.ToBufferOp, [tile], type, read_only=UnitAttr())

    def visit(inner: TileBuilder, window: Window) -> None:
        if window.is_one_element:
            element = element_at(inner, tile, window.starts)
            hinted(inner, op, memref.StoreOp.get(element, window.first_element(inner), []))
        elif is_copied:
            hinted(inner, op, memref.CopyOp(window.part_of(inner, buffer()), window.memory(inner)))
        else:
            hinted(inner, op, _assignment(scalar or window.slice_of(inner, tile), window.memory(inner)))

    for_each_window(b, view, visit)
    return []


PATTERNS = PatternSet(_unused_view, _read, _write)
