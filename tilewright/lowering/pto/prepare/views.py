"""Turning accesses so that a DMA can serve them: rows along the best axis, and no `other` but a pad value."""

from functools import partial, reduce

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.accesses import ACCESSES, irregular_axes, padding_of
from tilewright.lowering.pto.layout import long_axes
from tilewright.lowering.pto.prepare.building import (
    along,
    as_value,
    changed_access,
    changed_view,
    compared,
    positions,
    reduced,
)
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op

# From this length on, a row's dead tail is worth a few vector instructions to find.
_LONG_ROW = 256


def prepare_accesses(root: Operation) -> None:
    for op in operations(root):
        if isinstance(op, tts.ReadOp):
            _read_less(TileBuilder(op), op)
    for op in operations(root):
        if isinstance(op, ACCESSES):
            _turn(TileBuilder(op), op)
    for op in operations(root):
        if isinstance(op, ACCESSES):
            _stop_at_last_live_lane(TileBuilder(op), op)


def _live_lanes(b: TileBuilder, view: tts.ViewOp) -> SSAValue | None:
    """None if all are."""
    shape = view.shape
    tests = [b.broadcast(mask, shape) for mask in view.masks]
    for axis, size in enumerate(shape):
        bounds = (("sge", view.lower[axis], 0), ("slt", view.upper[axis], size))
        tests += [compared(b, shape, axis, test, bound) for test, bound, whole in bounds if bound != whole]
    return reduce(partial(b.binary, arith.AndIOp), tests) if tests else None


def _read_less(b: TileBuilder, op: tts.ReadOp) -> None:
    """Read once what an axis repeats, and leave an `other` that is no pad value to a select."""
    view = view_of(op)
    shape, lower, upper, other = list(view.shape), view.lower, view.upper, op.other
    repeated = [
        axis for axis in long_axes(shape) if view.strides[axis] == 0 and axis not in irregular_axes(view)
    ]
    if not repeated and padding_of(op):
        return
    is_bounded = any((lower[axis], upper[axis]) != (0, shape[axis]) for axis in repeated)
    selects = is_bounded or not padding_of(op)
    for axis in repeated:
        count = b.sub(as_value(b, upper[axis]), as_value(b, lower[axis]))
        shape, lower[axis], upper[axis] = along(shape, axis, 1), 0, b.binary(arith.MinSIOp, count, 1)
    smaller = changed_view(b, view, shape, lower=lower, upper=upper)
    padding = None if selects or other is None else b.constant(arith.constant_value(other) or 0, view.element)
    value = b.broadcast(b.insert(tts.ReadOp(smaller, padding, volatile=op.is_volatile)).result, view.shape)
    if selects and (live := _live_lanes(b, view)):
        value = b.select(live, value, 0 if other is None else b.broadcast(other, view.shape))
    replace_op(op, value)


def _turn(b: TileBuilder, op: Operation) -> None:
    """Make the axis with the best stride the last."""
    view = view_of(op)
    long, irregular = long_axes(view.shape), irregular_axes(view)
    best = max(
        long,
        key=lambda axis: (axis not in irregular, axis not in irregular and view.strides[axis] == 1, axis),
        default=None,
    )
    if best is None or best == long[-1]:
        return
    order = [*(axis for axis in range(len(view.shape)) if axis != best), best]

    def turned(value: SSAValue) -> SSAValue:
        return b.transpose(value, order) if shape_of(value.type) else value

    lists = {name: [getattr(view, name)[axis] for axis in order] for name in ("strides", "lower", "upper")}
    lists |= {name: list(map(turned, getattr(view, name))) for name in ("indices", "masks")}
    lists["runs"] = sorted(map(order.index, view.runs))
    new_view = changed_view(b, view, [view.shape[axis] for axis in order], **lists)
    access = changed_access(b, op, new_view, list(map(turned, op.operands[1:])))
    back = [order.index(axis) for axis in range(len(order))]
    replace_op(op, *[b.transpose(result, back) for result in access.results])


def _stop_at_last_live_lane(b: TileBuilder, op: Operation) -> None:
    """A mask that varies along the rows is tested element by element, so end the rows where it does."""
    view = view_of(op)
    for axis in long_axes(view.shape)[-1:]:
        upper = view.upper
        for mask in view.masks:
            shape = shape_of(mask.type)
            if shape and shape[axis] >= _LONG_ROW:
                ends = b.select(mask, b.broadcast(b.add(positions(b, shape, axis), 1), shape), 0)
                end = b.binary(
                    arith.MaxSIOp, b.cast(reduced(b, arith.MaxSIOp, ends), INDEX), view.lower[axis]
                )
                upper[axis] = b.binary(arith.MinSIOp, end, upper[axis])
        if upper != view.upper:
            op.operands[0] = changed_view(b, view, view.shape, upper=upper)
