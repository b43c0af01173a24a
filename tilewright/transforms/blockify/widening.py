"""Propagating the program axis: a pattern for each kind of op, which applies once its operands have it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import STRUCTURED_OPS
from tilewright.analysis.offsets import BATCHED_SCALAR
from tilewright.dialects import tt
from tilewright.dialects.shapes import has_axes, shape_of
from tilewright.dialects.traits import Elementwise
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.rewriting.conversion import PackOp, UnpackOp, packed_parts
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.patterns import Kind, Pattern, Rewritten
from tilewright.transforms.blockify.batch import packed_results, spread, wide_type


class _Batch:
    """Knows the size, and tells a value that all programs share from one that has yet to be widened."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._shared: set[SSAValue] = set()

    def is_settled(self, value: SSAValue) -> bool:
        """Whether `value` has its wide form already, or depends on nothing that has one."""
        if packed_parts(value) is not None:
            return True
        seen = set()
        pending = [value]
        while pending:
            if (value := pending.pop()) in seen or value in self._shared:
                continue
            seen.add(value)
            if type(owner := value.owner) is PackOp:
                return False
            # Predication has packed whatever differs among the results of control flow.
            if isinstance(owner, Operation) and type(owner) not in (UnpackOp, *STRUCTURED_OPS):
                pending += owner.operands
        self._shared |= seen
        return True


@dataclass(frozen=True)
class _Widening:
    """The wide form of one op in the making."""

    b: TileBuilder
    op: Operation
    size: int

    def type_of(self, value: SSAValue) -> Attribute:
        return wide_type(self.op, value.type, self.size)

    def operand(self, value: SSAValue) -> SSAValue:
        """`value` with the program axis, whether it differs along that or not."""
        if (parts := packed_parts(value)) is not None:
            return parts[0]
        shape = shape_of(self.type_of(value))
        return self.b.broadcast(self.b.expand_dims(value, 0) if has_axes(value) else value, shape)

    def adopt(self, new: Operation) -> Sequence[SSAValue]:
        """Insert `new`, with those attributes of the original that are still true."""
        pass_on_attributes(self.op, new)
        return self.b.insert(new).results

    def rebuild(
        self, operands: Sequence[SSAValue] | None = None, properties: Mapping[str, Attribute] | None = None
    ) -> Sequence[SSAValue]:
        """The same op with wide results and, unless others are given, wide operands."""
        op = self.op
        twin = op.create(
            operands=[self.operand(value) for value in op.operands] if operands is None else operands,
            result_types=[self.type_of(result) for result in op.results],
            properties={**op.properties, **(properties or {})},
            regions=[op.detach_region(region) for region in op.regions],
        )
        return self.adopt(twin)


_Widen = Callable[[_Widening, Any], Sequence[SSAValue]]
"""Builds the wide form of an op, and returns its results."""


def _widens(*kinds: Kind) -> Callable[[_Widen], Pattern]:
    def decorate(widen: _Widen) -> Pattern:
        @wraps(widen)
        def once_ready(b: TileBuilder, op: Operation, batch: _Batch) -> Rewritten:
            if not any(map(packed_parts, op.operands)) or not all(map(batch.is_settled, op.operands)):
                return None
            return packed_results(b, op, widen(_Widening(b, op, batch.size), op))

        return rewrites(*kinds)(once_ready)

    return decorate


@_widens(Elementwise, tt.MapElementwiseOp)
def _elementwise(wide: _Widening, op: Operation) -> Sequence[SSAValue]:
    shape = shape_of(op.results[0].type)
    operands = [wide.operand(value) for value in op.operands]
    # The condition of a select may be one scalar for a whole tile.
    results = wide.rebuild(
        [new if has_axes(old) else spread(wide.b, new, shape) for old, new in zip(op.operands, operands)]
    )
    if isinstance(twin := results[0].owner, arith.TruncIOp) and not shape:
        twin.attributes[BATCHED_SCALAR] = UnitAttr()
    return results


@_widens(tt.BroadcastOp, tt.JoinOp, tt.SplitOp, tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp, tt.AssertOp)
def _same_op(wide: _Widening, op: Operation) -> Sequence[SSAValue]:
    """Predication has masked the accesses and assertions."""
    return wide.rebuild()


@_widens(tt.SplatOp)
def _splat(wide: _Widening, op: tt.SplatOp) -> Sequence[SSAValue]:
    shape = shape_of(wide.type_of(op.result))
    column = wide.b.with_unit_axes(wide.operand(op.src), (wide.size, *[1] * len(shape[1:])))
    return wide.adopt(tt.BroadcastOp(column, shape))


@_widens(tt.ReshapeOp, tt.UnsplatOp)
def _reshape(wide: _Widening, op: Operation) -> Sequence[SSAValue]:
    """Never with `allow_reorder`, which would let the elements of different programs mix."""
    return wide.adopt(tt.ReshapeOp(wide.operand(op.operands[0]), shape_of(wide.type_of(op.results[0]))))


@_widens(tt.ExpandDimsOp, tt.ReduceOp, tt.ScanOp, tt.GatherOp)
def _along_axis(wide: _Widening, op: Operation) -> Sequence[SSAValue]:
    axis = op.properties["axis"]
    assert isinstance(axis, IntegerAttr)
    return wide.rebuild(properties={"axis": IntegerAttr(axis.value.data + 1, axis.type)})


@_widens(tt.TransOp)
def _transposition(wide: _Widening, op: tt.TransOp) -> Sequence[SSAValue]:
    order = [0, *(axis + 1 for axis in op.order.get_values())]
    return wide.rebuild(properties={"order": DenseArrayBase.from_list(i32, order)})


@_widens(tt.CatOp)
def _concatenation(wide: _Widening, op: tt.CatOp) -> Sequence[SSAValue]:
    shape = shape_of(wide.type_of(op.result))
    pairs = wide.b.insert(tt.JoinOp(*map(wide.operand, op.operands))).results[0]
    return wide.adopt(tt.ReshapeOp(wide.b.transpose(pairs, [0, len(shape), *range(1, len(shape))]), shape))


@_widens(tt.DotOp)
def _dot(wide: _Widening, op: tt.DotOp) -> Sequence[SSAValue]:
    """The programs become the batch axis or part of it. If they share the right matrix, they become rows."""
    shape = shape_of(wide.type_of(op.results[0]))
    shares_right = len(shape) == 3 and packed_parts(op.b) is None
    if len(shape) == 3 and not shares_right:
        return wide.rebuild()

    def merged(value: SSAValue) -> SSAValue:
        first, *rest = shape_of(value.type)
        return wide.b.reshape(wide.operand(value), (wide.size * first, *rest))

    operands = [merged(op.a), op.b if shares_right else merged(op.b), merged(op.c)]
    twin = op.create(operands=operands, result_types=[operands[2].type], properties=op.properties)
    return [wide.b.reshape(wide.adopt(twin)[0], shape)]


def slice_positions(op: Operation) -> Sequence[SSAValue]:
    """The operands of a slice that are no tiles. Other ops have none."""
    if not isinstance(op, tensor.ExtractSliceOp | tensor.InsertSliceOp):
        return ()
    return [value for value in op.operands if not has_axes(value)]


@_widens(tensor.ExtractSliceOp, tensor.InsertSliceOp)
def _slice(wide: _Widening, op: Operation) -> Sequence[SSAValue]:
    """All programs share the position."""
    properties: dict[str, Attribute] = {}
    for name, first in (("static_offsets", 0), ("static_sizes", wide.size), ("static_strides", 1)):
        numbers = op.properties[name]
        assert isinstance(numbers, DenseArrayBase)
        properties[name] = DenseArrayBase.from_list(i64, [first, *numbers.get_values()])
    operands = [wide.operand(value) if has_axes(value) else value for value in op.operands]
    return wide.rebuild(operands, properties)


@rewrites(UnpackOp)
def _supply_wide_form(b: TileBuilder, op: UnpackOp, batch: _Batch) -> Rewritten:
    return _Widening(b, op, batch.size).operand(op.whole) if batch.is_settled(op.whole) else None


_PATTERNS = (
    _elementwise,
    _same_op,
    _splat,
    _reshape,
    _along_axis,
    _transposition,
    _concatenation,
    _dot,
    _slice,
    _supply_wide_form,
)


def has_wide_form(op: Operation) -> bool:
    return any(pattern.is_for(type(op)) for pattern in _PATTERNS)


def widening_patterns(size: int) -> PatternSet:
    batch = _Batch(size)
    return PatternSet(*(pattern.given(batch=batch) for pattern in _PATTERNS))
