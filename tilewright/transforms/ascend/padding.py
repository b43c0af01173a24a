"""The part of a tile beyond its mask: left unfilled where nothing reads it, and filled by one instruction."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import goes_by_rows, padding_named
from tilewright.analysis.ascend.layout import Layout
from tilewright.analysis.ascend.movement import axis_sources
from tilewright.analysis.kinds import is_elementwise, rearranges
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, pto, tt, tts
from tilewright.dialects.shapes import element_of, long_axes, shape_of
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cleanup import remove_dead_code


def _axis_after(op: Operation, axis: int) -> int | None:
    """Where an axis of the operands goes, if `op` keeps the positions along it apart."""
    if is_elementwise(op) or isinstance(op, ascend.PadOp):
        return axis
    if rearranges(op) and (sources := axis_sources(op)):
        return sources[axis].axis
    if isinstance(op, tt.ReduceOp) and axis != (reduced := op.axis.value.data):
        return axis - (axis > reduced)
    return None


def _is_unread_from(value: SSAValue, axis: int, bound: Index) -> bool:
    """Whether the elements from `bound` on reach nothing but stores that end there too."""
    seen = {(value, axis)}
    pending = [(value, axis)]
    while pending:
        value, axis = pending.pop()
        for use in value.uses:
            user = use.operation
            if isinstance(user, tts.WriteOp) and view_of(user).upper[axis] == bound:
                continue
            if (following := _axis_after(user, axis)) is None:
                return False
            reached = {(result, following) for result in user.results} - seen
            seen |= reached
            pending += reached
    return True


@rewrites(tts.ReadOp)
def leave_unpadded(b: TileBuilder, op: tts.ReadOp) -> Operation | None:
    view = view_of(op)
    bounds = [(axis, bound) for axis, bound in enumerate(view.upper) if bound != view.shape[axis]]
    if ascend.UNPADDED in op.attributes or view.masks or any(start != 0 for start in view.lower):
        return None
    if not bounds or not goes_by_rows(view) or any(view.shape[axis] == 1 for axis, _ in bounds):
        return None
    if not all(_is_unread_from(op.result, axis, bound) for axis, bound in bounds):
        return None
    op.attributes[ascend.UNPADDED] = UnitAttr()
    return op


def _unbroadcast(value: SSAValue, axis: int) -> tuple[SSAValue, int | None]:
    """What `value` is only a rearrangement of, and which axis of that is its `axis`."""
    found: int | None = axis
    while (
        isinstance(op := value.owner, Operation)
        and rearranges(op)
        and (sources := axis_sources(op)) is not None
    ):
        followed = (old for old, source in enumerate(sources) if source.axis == found and found is not None)
        found = next(followed, None)
        value = op.operands[0]
    return value, found


def _length_of_prefix(b: TileBuilder, mask: SSAValue, axis: int) -> SSAValue | None:
    """`n`, if `mask` is `arange < n` along `axis`."""
    source, source_axis = _unbroadcast(mask, axis)
    test = source.owner
    if not isinstance(test, arith.CmpiOp) or test.predicate_name != "slt" or source_axis is None:
        return None
    counts, counted_axis = _unbroadcast(test.lhs, source_axis)
    if not isinstance(counts.owner, tt.MakeRangeOp) or counts.owner.start.value.data or counted_axis != 0:
        return None
    if (number := arith.constant_value(test.rhs)) is not None:
        return b.index(int(number))
    limit, _ = _unbroadcast(test.rhs, source_axis)
    return None if shape_of(limit.type) else b.cast(limit, INDEX)


@rewrites(arith.SelectOp)
def select_as_padding(b: TileBuilder, op: Operation) -> Operation | None:
    mask, value, other = op.operands
    axes = long_axes(shape_of(value.type))
    pad = padding_named(arith.constant_value(other), f32)
    if not axes or not pad or element_of(value.type) != f32 or not shape_of(mask.type):
        return None
    if Layout.of(shape_of(value.type)).rows > pto.MOST_REPEATS:
        return None
    length = _length_of_prefix(b, mask, axes[-1])
    return None if length is None else ascend.PadOp(value, length, pad)


@dataclass(frozen=True)
class TrimPaddingPass(ModulePass):
    """Mark the loads whose masked-off elements nothing reads, and pad where a select only ends each row.

    ```mlir
    %view = tts.view %x[0] strides: [1] upper: [%n]
    %a = tts.read %view
    tts.write %view, (arith.select (arange < %m), %a, 0.0)
    // becomes
    %a = tts.read %view {ascend.unpadded}
    tts.write %view, (ascend.pad %a from %m with "zero")
    ```
    """

    name = "ascend-trim-padding"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if apply_patterns(op, select_as_padding):
            remove_dead_code(op)
        apply_patterns(op, leave_unpadded)
