"""Which accesses an Ascend core can make by DMA, through its cache, or beside other cores."""

import math

from xdsl.dialects import scf
from xdsl.dialects.builtin import bf16, f16, f32, i8, i16, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.analysis.origins import pointee_of
from tilewright.analysis.roots import pointer_roots
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, tt, tts
from tilewright.dialects.shapes import long_axes, shape_of
from tilewright.dialects.upstream import arith
from tilewright.syntax.diagnostics import error_at

WRITES = (tts.WriteOp, tts.AtomicRMWOp, tts.AtomicCASOp)
ACCESSES = (tts.ReadOp, *WRITES)
PADDINGS = {"zero": 0.0, "min": -math.inf, "max": math.inf}
_ADDED_BY_DMA = (i8, i16, i32, f16, bf16, f32)


def base_of(access: Operation) -> SSAValue:
    if (base := view_of(access).base) is None:
        raise error_at(access, "has addresses and no base: run ascend-remove-addresses first")
    return base


def irregular_axes(view: tts.ViewOp) -> set[int]:
    """The axes along which an index or a mask varies."""
    return {axis for value in (*view.indices, *view.masks) for axis in long_axes(shape_of(value.type))}


def padding_named(number: float | None, element: Attribute) -> str | None:
    """The pad value that is `number`, if there is one."""
    if number == 0:
        return "zero" if math.copysign(1, number) > 0 else None
    return next((name for name, value in PADDINGS.items() if number == value and element in (f16, f32)), None)


def padding_of(read: tts.ReadOp) -> str | None:
    """The pad value that is the `other` of a load, if there is one."""
    return padding_named(0 if read.other is None else arith.constant_value(read.other), view_of(read).element)


def needs_one_core(op: Operation) -> bool:
    """Whether `op` is a way for programs to meet that the chip lacks.

    Its one atomic is an addition that does not give the old value, in the type that the pointer came with.
    """
    if isinstance(op, tts.AtomicRMWOp):
        view = view_of(op)
        is_addition = op.kind in ("add", "fadd") and view.element in _ADDED_BY_DMA
        return not is_addition or is_cast(op) or bool(op.results[0].uses)
    return isinstance(op, tts.AtomicCASOp) or (isinstance(op, tts.ReadOp) and op.is_volatile)


def is_cast(access: Operation) -> bool:
    """Whether `access` may have another element type than the argument that its pointer comes from."""
    return any(pointee_of(root.type) != view_of(access).element for root in roots_of(access))


def roots_of(access: Operation) -> set[SSAValue]:
    """The arguments that the pointer of `access` may come from."""
    return pointer_roots(base_of(access))


def goes_by_rows(view: tts.ViewOp) -> bool:
    """Whether a DMA can move each row of `view`. If not, the scalar unit takes each element."""
    axes = long_axes(view.shape)
    return bool(axes) and axes[-1] not in irregular_axes(view)


def cached_reads(function: tt.FuncOp) -> set[Operation]:
    """The loads that the scalar unit's cache may serve. It does not see what a DMA writes.

    Arguments may alias, so these are the loads before any store, and only of arguments that get none.
    """
    written = {root for op in operations(function) if isinstance(op, WRITES) for root in roots_of(op)}
    return {
        op
        for op in before_any_store(function)
        if isinstance(op, tts.ReadOp) and not op.is_volatile and written.isdisjoint(roots_of(op))
    }


def before_any_store(function: tt.FuncOp) -> set[Operation]:
    """The ops that run before any write to an argument. Only there may the cube core load on its own.

    A volatile load counts as a write, since it may acquire what another program has written.
    """
    workspace = ascend.workspace_of(function)
    early: set[Operation] = set()

    def stores(op: Operation) -> bool:
        changes = (each for each in op.walk() if isinstance(each, WRITES) or needs_one_core(each))
        return any(roots_of(each) != {workspace} for each in changes)

    def visit(ops: list[Operation]) -> None:
        for op in ops:
            if stores(op):
                # A branch runs once. So does the start of a loop, but a load there may follow a store.
                if isinstance(op, scf.IfOp):
                    for region in op.regions:
                        visit(list(region.ops) if region.blocks else [])
                return
            early.update(op.walk())

    visit(list(function.body.block.ops))
    return early
