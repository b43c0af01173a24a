"""Turning accesses so that a DMA can serve them: rows along the best axis, and no `other` but a pad value."""

from collections.abc import Container
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import (
    ACCESSES,
    cached_reads,
    goes_by_rows,
    irregular_axes,
    padding_of,
)
from tilewright.analysis.flow import operands_behind, traced
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, tt, tts
from tilewright.dialects.shapes import long_axes, shape_of
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.ascend.building import (
    along,
    changed_access,
    changed_view,
    compared,
    positions,
)

# From this length on, a row's dead tail is worth a few vector instructions to find.
_LONG_ROW = 256


def live_elements(b: TileBuilder, view: tts.ViewOp) -> SSAValue | None:
    """None if all are."""
    shape = view.shape
    tests = [b.broadcast(mask, shape) for mask in view.masks]
    for axis, size in enumerate(shape):
        bounds = (("sge", view.lower[axis], 0), ("slt", view.upper[axis], size))
        tests += [compared(b, shape, axis, test, bound) for test, bound, whole in bounds if bound != whole]
    return reduce(partial(b.binary, arith.AndIOp), tests) if tests else None


@rewrites(tts.ReadOp)
def read_less(b: TileBuilder, op: tts.ReadOp) -> SSAValue | None:
    """Read once what an axis repeats, and leave an `other` that is no pad value to a select."""
    view = view_of(op)
    shape = list(view.shape)
    lower = view.lower
    upper = view.upper
    other = op.other
    repeated = [
        axis for axis in long_axes(shape) if view.strides[axis] == 0 and axis not in irregular_axes(view)
    ]
    if not repeated and padding_of(op):
        return None
    is_bounded = any((lower[axis], upper[axis]) != (0, shape[axis]) for axis in repeated)
    selects = is_bounded or not padding_of(op)
    for axis in repeated:
        count = b.sub(b.index(upper[axis]), b.index(lower[axis]))
        shape = along(shape, axis, 1)
        lower[axis] = 0
        upper[axis] = b.binary(arith.MinSIOp, count, 1)
    smaller = changed_view(b, view, shape, lower=lower, upper=upper)
    padding = None if selects or other is None else b.constant(arith.constant_value(other) or 0, view.element)
    value = b.broadcast(b.insert(tts.ReadOp(smaller, padding, volatile=op.is_volatile)).result, view.shape)
    if selects and (live := live_elements(b, view)):
        value = b.select(live, value, 0 if other is None else b.broadcast(other, view.shape))
    return value


@rewrites(*ACCESSES)
def turn_access(b: TileBuilder, op: Operation) -> list[SSAValue] | None:
    """Make the axis with the best stride the last."""
    view = view_of(op)
    long = long_axes(view.shape)
    irregular = irregular_axes(view)
    best = max(
        long,
        key=lambda axis: (axis not in irregular, axis not in irregular and view.strides[axis] == 1, axis),
        default=None,
    )
    if best is None or best == long[-1]:
        return None
    order = [*(axis for axis in range(len(view.shape)) if axis != best), best]

    def turned(value: SSAValue) -> SSAValue:
        return b.transpose(value, order) if shape_of(value.type) else value

    lists = {name: [getattr(view, name)[axis] for axis in order] for name in ("strides", "lower", "upper")}
    lists |= {name: list(map(turned, getattr(view, name))) for name in ("indices", "masks")}
    lists["runs"] = sorted(map(order.index, view.runs))
    new_view = changed_view(b, view, [view.shape[axis] for axis in order], **lists)
    access = changed_access(b, op, new_view, list(map(turned, op.operands[1:])))
    back = [order.index(axis) for axis in range(len(order))]
    return [b.transpose(result, back) for result in access.results]


@rewrites(*ACCESSES)
def end_rows_at_mask(b: TileBuilder, op: Operation) -> Operation | None:
    """A mask that varies along the rows is tested element by element, so end the rows where it does."""
    view = view_of(op)
    if not (axes := long_axes(view.shape)):
        return None
    axis = axes[-1]
    upper = view.upper
    masks = [mask for mask in view.masks if (shape := shape_of(mask.type)) and shape[axis] >= _LONG_ROW]
    if not masks or traced([each for each in upper if not isinstance(each, int)], operands_behind) >= {
        *masks
    }:
        return None
    for mask in masks:
        shape = shape_of(mask.type)
        ends = b.select(mask, b.broadcast(b.add(positions(b, shape, axis), 1), shape), 0)
        end = b.binary(arith.MaxSIOp, b.cast(b.reduce_all(arith.MaxSIOp, ends), INDEX), view.lower[axis])
        upper[axis] = b.binary(arith.MinSIOp, end, upper[axis])
    op.operands[0] = changed_view(b, view, view.shape, upper=upper)
    return op


@rewrites(tts.ReadOp)
def mark_cached(b: TileBuilder, op: tts.ReadOp, cached: Container[Operation]) -> Operation | None:
    if op not in cached or goes_by_rows(view_of(op)) or ascend.CACHED in op.attributes:
        return None
    op.attributes[ascend.CACHED] = UnitAttr()
    return op


@dataclass(frozen=True)
class ShapeAccessesPass(ModulePass):
    """Give each access the shape that a DMA serves best.

    What an axis repeats is read once, an `other` that is no pad value becomes a select, the axis with the
    best stride becomes the last, and long masked rows end at their last live element.

    ```mlir
    %view = tts.view %x[0] strides: [1, 64] : !tt.ptr<f32> -> !tts.view<tensor<16x32xf32>>
    %a = tts.read %view
    // becomes
    %view = tts.view %x[0] strides: [64, 1] : !tt.ptr<f32> -> !tts.view<tensor<32x16xf32>>
    %rows = tts.read %view
    %a = tt.trans %rows {order = array<i32: 1, 0>}
    ```
    """

    name = "ascend-shape-accesses"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for pattern in (read_less, turn_access, end_rows_at_mask):
            apply_patterns(op, pattern)


@dataclass(frozen=True)
class MarkCachedReadsPass(ModulePass):
    """Let the scalar unit load through its cache where no store can have changed the element.

    Its other loads each take a DMA.

    ```mlir
    %n = tts.read %count : !tts.view<i32>
    // becomes
    %n = tts.read %count {ascend.cached} : !tts.view<i32>
    ```
    """

    name = "ascend-mark-cached-reads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, tt.FuncOp):
                apply_patterns(function, mark_cached.given(cached=cached_reads(function)))
