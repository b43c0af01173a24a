"""One rule for each kind of op, giving it the lane axis. What has no rule runs lane by lane."""

from collections.abc import Callable

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import STRUCTURED_OPS, captured_values, controls
from tilewright.analysis.uniformity import is_per_program
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.transforms.blockify.batch import Batch
from tilewright.transforms.blockify.control_flow import batch_divergent_if, batch_in_step
from tilewright.transforms.blockify.lane_loop import run_lane_by_lane
from tilewright.transforms.undefined import zeros

Rule = Callable[[Batch], None]
_RULES: dict[type[Operation], Rule] = {}


def _rule(*kinds: type[Operation]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def rewrite(batch: Batch) -> None:
    """Insert the batched form of `batch.op`."""
    op = batch.op
    if isinstance(op, STRUCTURED_OPS):
        if not any(value in batch.varying for value in controls(op)):
            batch_in_step(batch)
        else:
            (batch_divergent_if if isinstance(op, scf.IfOp) else run_lane_by_lane)(batch)
    elif op.regions and not batch.varying.isdisjoint(captured_values(op)):
        run_lane_by_lane(batch)
    elif is_per_program(op):
        has_rule = isinstance(op, (tt.GetProgramIdOp, tt.AtomicRMWOp))
        (_RULES[type(op)] if has_rule else run_lane_by_lane)(batch)
    elif batch.varying.isdisjoint(op.operands):
        batch.b.insert(op.clone(batch.values))
    elif op.dialect_name() in ("arith", "math"):
        _elementwise(batch)
    else:
        _RULES.get(type(op), run_lane_by_lane)(batch)


@_rule(tt.GetProgramIdOp)
def _program_id(batch: Batch) -> None:
    assert isinstance(batch.op, tt.GetProgramIdOp)
    b, axis, shape = batch.b, batch.op.axis_number, (batch.size,)
    distance = b.mul(b.arange(batch.size), b.splat(batch.line.step[axis], shape))
    batch.adopt(arith.AddiOp(b.splat(batch.line.first[axis], shape), distance))


@_rule(tt.AddPtrOp, tt.BitcastOp, tt.IntToPtrOp, tt.PtrToIntOp, tt.FpToFpOp, tt.ClampFOp, tt.MulhiUIOp)
@_rule(tt.PreciseSqrtOp, tt.PreciseDivFOp, tt.ApproxDivFOp, tt.ExternElementwiseOp, tt.MapElementwiseOp)
def _elementwise(batch: Batch) -> None:
    shape = shape_of(batch.op.results[0].type)
    wide = [batch.wide(value) for value in batch.op.operands]
    batch.rebuild(
        [batch.spread(value, shape) if len(shape_of(value.type)) <= len(shape) else value for value in wide]
    )


@_rule(tt.BroadcastOp, tt.JoinOp, tt.SplitOp)
def _same_op(batch: Batch) -> None:
    batch.rebuild()


@_rule(tt.SplatOp)
def _splat(batch: Batch) -> None:
    shape = shape_of(batch.type_of(batch.op.results[0]))
    column = batch.b.with_unit_axes(batch.wide(batch.op.operands[0]), (batch.size, *[1] * len(shape[1:])))
    batch.adopt(tt.BroadcastOp(column, shape))


@_rule(tt.ReshapeOp, tt.UnsplatOp)
def _reshape(batch: Batch) -> None:
    """Never with `allow_reorder`, which would let lanes mix."""
    batch.adopt(
        tt.ReshapeOp.create(
            operands=[batch.wide(batch.op.operands[0])], result_types=[batch.type_of(batch.op.results[0])]
        )
    )


def _next_axis(op: Operation) -> dict[str, Attribute]:
    axis = op.properties["axis"]
    assert isinstance(axis, IntegerAttr)
    return {"axis": IntegerAttr(axis.value.data + 1, axis.type)}


@_rule(tt.ExpandDimsOp, tt.ReduceOp, tt.ScanOp)
def _along_axis(batch: Batch) -> None:
    batch.rebuild(properties=_next_axis(batch.op))


@_rule(tt.GatherOp)
def _gather(batch: Batch) -> None:
    source, indices = map(batch.wide, batch.op.operands)
    # The indices of a lane that is not live may be anything.
    in_range = batch.b.select(
        batch.live_like(batch.op.operands[1]), indices, batch.b.constant(0, indices.type)
    )
    batch.rebuild([source, in_range], _next_axis(batch.op))


@_rule(tt.TransOp)
def _transposition(batch: Batch) -> None:
    assert isinstance(batch.op, tt.TransOp)
    order = [0, *(axis + 1 for axis in batch.op.order.get_values())]
    batch.rebuild(properties={"order": DenseArrayBase.from_list(i32, order)})


@_rule(tt.CatOp)
def _concatenation(batch: Batch) -> None:
    b, shape = batch.b, shape_of(batch.type_of(batch.op.results[0]))
    pairs = b.insert(tt.JoinOp(*map(batch.wide, batch.op.operands))).results[0]
    batch.adopt(tt.ReshapeOp(b.transpose(pairs, [0, len(shape), *range(1, len(shape))]), shape))


@_rule(tt.DotOp)
def _dot(batch: Batch) -> None:
    """The lanes become the batch axis or part of it. Where they share the right matrix, they become rows."""
    b, op = batch.b, batch.op
    left, right, total = op.operands
    shape = shape_of(batch.type_of(op.results[0]))
    shares_right = len(shape) == 3 and right not in batch.varying
    if len(shape) == 3 and not shares_right:
        batch.rebuild()
        return

    def merged(value: SSAValue) -> SSAValue:
        first, *rest = shape_of(value.type)
        return b.reshape(batch.wide(value), (batch.size * first, *rest))

    operands = [merged(left), batch.get(right) if shares_right else merged(right), merged(total)]
    batch.adopt(op.create(operands=operands, result_types=[operands[2].type], properties=op.properties))
    batch.define(b.reshape(batch.get(op.results[0]), shape))


@_rule(tensor.ExtractSliceOp, tensor.InsertSliceOp)
def _slice(batch: Batch) -> None:
    op = batch.op
    count = 1 if isinstance(op, tensor.ExtractSliceOp) else 2
    tiles, positions = op.operands[:count], op.operands[count:]
    if not batch.varying.isdisjoint(positions):
        run_lane_by_lane(batch)
        return
    properties: dict[str, Attribute] = {}
    for name, first in (("static_offsets", 0), ("static_sizes", batch.size), ("static_strides", 1)):
        numbers = op.properties[name]
        assert isinstance(numbers, DenseArrayBase)
        properties[name] = DenseArrayBase.from_list(i64, [first, *numbers.get_values()])
    batch.rebuild([*map(batch.wide, tiles), *map(batch.get, positions)], properties)


@_rule(tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp)
def _access(batch: Batch) -> None:
    op = batch.op
    assert isinstance(op, (tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp))
    pointers, mask = batch.wide(op.operands[0]), batch.live_like(op.operands[0])
    if op.mask is not None:
        mask = batch.b.binary(arith.AndIOp, batch.wide(op.mask), mask)
    if not isinstance(op, tt.LoadOp):
        batch.rebuild([pointers, batch.wide(op.value), mask])
        return
    other = batch.wide(op.other) if op.other else zeros(batch.b, batch.type_of(op.result))
    batch.rebuild([pointers, mask, other], {"operandSegmentSizes": DenseArrayBase.from_list(i32, [1, 1, 1])})


@_rule(tt.AssertOp)
def _assertion(batch: Batch) -> None:
    b, condition = batch.b, batch.op.operands[0]
    batch.rebuild([b.binary(arith.OrIOp, batch.wide(condition), b.logical_not(batch.live_like(condition)))])
