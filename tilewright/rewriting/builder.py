"""The one builder: tile arithmetic at one place in the IR, with one location, folded as it is built."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import TypeVar

from xdsl.dialects.builtin import (
    AnyFloat,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from tilewright.analysis.constants import FOLDED_BINARY_OPS, fold_binary, fold_comparison, literal, wrapped
from tilewright.analysis.kinds import cast_kind
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of, with_element
from tilewright.dialects.tt.types import is_float
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting.edits import erase

_Op = TypeVar("_Op", bound=Operation)
Operand = SSAValue | int | float
"""A Python number stands for a constant of the other operand's type."""

SIGNED_RESIZES = (arith.ExtSIOp, arith.TruncIOp, arith.IndexCastOp)


def _constant_attribute(number: int | float, type: Attribute) -> Attribute:
    element = element_of(type)
    value: Attribute
    if isinstance(element, AnyFloat):
        value = FloatAttr(float(number), element)
    else:
        assert isinstance(element, IntegerType | IndexType)
        value = IntegerAttr(int(number), element, truncate_bits=True)
    if not isinstance(type, TensorType):
        return value
    # One element stands for all, as in the splats that the reader builds.
    return DenseIntOrFPElementsAttr(type, BytesAttr(element.pack([value.value.data])))  # type: ignore[list-item]


_cached_attribute = lru_cache(maxsize=4096)(_constant_attribute)


def _type_of(lhs: Operand, rhs: Operand) -> Attribute:
    model = lhs if isinstance(lhs, SSAValue) else rhs
    assert isinstance(model, SSAValue), "one operand must be a value, to give the type"
    return model.type


def _literal(operand: Operand, type: Attribute) -> Index:
    return literal(operand) if isinstance(operand, SSAValue) else wrapped(int(operand), type)


class TileBuilder:
    """Inserts before an op, and gives all that it builds the location of that op.

    Integer arithmetic is folded, so a method may return a constant or an operand in place of a new result.
    """

    def __init__(
        self, op: Operation, rewriter: PatternRewriter | None = None, built: list[Operation] | None = None
    ) -> None:
        """Inside a pattern, `rewriter` hears of each op that goes, and `built` collects those that come."""
        self._origin = op
        self._place: Operation | Block = op
        self._rewriter = rewriter
        self._built = built

    def before(self, op: Operation) -> "TileBuilder":
        return self._derived(self._origin, op)

    def after(self, op: Operation) -> "TileBuilder":
        assert op.parent is not None
        return self._derived(self._origin, op.next_op or op.parent)

    def at_start(self, block: Block) -> "TileBuilder":
        return self._derived(self._origin, block.first_op or block)

    def at_end(self, block: Block) -> "TileBuilder":
        return self._derived(self._origin, block)

    def located(self, op: Operation) -> "TileBuilder":
        """A builder for the same place, which gives the location of `op`."""
        return self._derived(op, self._place)

    def _derived(self, origin: Operation, place: Operation | Block) -> "TileBuilder":
        builder = TileBuilder(origin, self._rewriter, self._built)
        builder._place = place
        return builder

    def insert(self, op: _Op) -> _Op:
        op.location = self._origin.location
        if isinstance(place := self._place, Block):
            place.add_op(op)
        else:
            assert place.parent is not None
            place.parent.insert_op_before(op, place)
        if self._built is not None:
            self._built.append(op)
        return op

    def move(self, op: Operation) -> None:
        """Bring `op` here. It keeps its location."""
        op.detach()
        self.located(op).insert(op)

    def erase(self, op: Operation) -> None:
        """Remove `op`. Any op that still uses its results has to go next."""
        if self._rewriter is not None:
            self._rewriter.has_done_action = True
            self._rewriter.handle_operation_removal(op)
            for result in op.results:
                if result.first_use is not None:
                    # Or the walker would come back to `op` when that user goes.
                    result.erase(safe_erase=False)
        erase(op)

    def replace(self, op: Operation, *values: SSAValue) -> None:
        """Give the users of the results of `op` these values, and erase it."""
        if self._rewriter is not None:
            self._rewriter.handle_operation_replacement(op, values)
        for result, value in zip(op.results, values, strict=True):
            result.replace_all_uses_with(value)
        self.erase(op)

    def make(
        self, kind: type[Operation], operands: Sequence[SSAValue], type: Attribute, /, **properties: Attribute
    ) -> SSAValue:
        """The result of a new op that has just one."""
        op = kind.create(operands=operands, result_types=[type], properties=properties)
        return self.insert(op).results[0]

    def constant(self, number: int | float, type: Attribute) -> SSAValue:
        """A scalar or a splat. Integers wrap to the type's width."""
        # Floats are not cached: as keys, the two zeros would be one.
        build = _cached_attribute if isinstance(number, int) else _constant_attribute
        return self.make(arith.ConstantOp, [], type, value=build(number, type))

    def value(self, operand: Operand, type: Attribute) -> SSAValue:
        """A number as a constant of `type`. A value stays as it is."""
        return operand if isinstance(operand, SSAValue) else self.constant(operand, type)

    def binary(self, kind: type[Operation], lhs: Operand, rhs: Operand) -> SSAValue:
        type = _type_of(lhs, rhs)
        if kind in FOLDED_BINARY_OPS:
            folded = fold_binary(kind, _literal(lhs, type), _literal(rhs, type))
            if folded is not None:
                return self.value(folded, type)
        return self.make(kind, [self.value(lhs, type), self.value(rhs, type)], type)

    def add(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(arith.AddfOp if is_float(_type_of(lhs, rhs)) else arith.AddiOp, lhs, rhs)

    def sub(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(arith.SubfOp if is_float(_type_of(lhs, rhs)) else arith.SubiOp, lhs, rhs)

    def mul(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self.binary(arith.MulfOp if is_float(_type_of(lhs, rhs)) else arith.MuliOp, lhs, rhs)

    def index(self, entry: Index) -> SSAValue:
        """A number or an integer value as an `index` value."""
        return self.constant(entry, INDEX) if isinstance(entry, int) else self.cast(entry, INDEX)

    def index_binary(self, kind: type[Operation], lhs: Index, rhs: Index) -> Index:
        """Like `binary`, for static offsets and sizes: a result that is known stays a Python number."""
        folded = fold_binary(kind, lhs, rhs)
        return self.binary(kind, self.index(lhs), self.index(rhs)) if folded is None else folded

    def index_add(self, lhs: Index, rhs: Index) -> Index:
        return self.index_binary(arith.AddiOp, lhs, rhs)

    def index_sub(self, lhs: Index, rhs: Index) -> Index:
        return self.index_binary(arith.SubiOp, lhs, rhs)

    def index_mul(self, lhs: Index, rhs: Index) -> Index:
        return self.index_binary(arith.MuliOp, lhs, rhs)

    def compare(self, predicate: str, lhs: Operand, rhs: Operand) -> SSAValue:
        type = _type_of(lhs, rhs)
        if is_float(type):
            return self.insert(arith.CmpfOp(self.value(lhs, type), self.value(rhs, type), predicate)).result
        if (holds := fold_comparison(predicate, _literal(lhs, type), _literal(rhs, type))) is not None:
            return self.constant(holds, with_element(type, i1))
        return self.insert(arith.CmpiOp(self.value(lhs, type), self.value(rhs, type), predicate)).result

    def select(self, condition: SSAValue, chosen: Operand, otherwise: Operand) -> SSAValue:
        type = _type_of(chosen, otherwise)
        if (holds := arith.constant_value(condition)) is not None:
            return self.value(chosen if holds else otherwise, type)
        return self.make(
            arith.SelectOp, [condition, self.value(chosen, type), self.value(otherwise, type)], type
        )

    def logical_not(self, value: SSAValue) -> SSAValue:
        return self.binary(arith.XOrIOp, value, -1)

    def cast(self, value: SSAValue, element: Attribute, *, signed: bool | None = None) -> SSAValue:
        """Convert by value. Unless `signed` says otherwise integers are signed, but a true `i1` becomes 1."""
        source = element_of(value.type)
        if source == element:
            return value
        kind = cast_kind(source, element, signed)
        type = with_element(value.type, element)
        if kind in SIGNED_RESIZES and isinstance(number := literal(value), int):
            return self.constant(number, type)
        return self.make(kind, [value], type)

    def arange(self, size: int) -> SSAValue:
        return self.insert(tt.MakeRangeOp(0, size)).result

    def splat(self, scalar: SSAValue, shape: Sequence[int]) -> SSAValue:
        return self.insert(tt.SplatOp(scalar, shape)).result if shape else scalar

    def broadcast(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        """Repeat a scalar, or a tensor of the same rank, to fill `shape`."""
        if not (own := shape_of(value.type)):
            return self.splat(value, shape)
        return value if own == tuple(shape) else self.insert(tt.BroadcastOp(value, shape)).result

    def expand_dims(self, value: SSAValue, axis: int) -> SSAValue:
        if not shape_of(value.type):
            return self.splat(value, [1])
        return self.insert(tt.ExpandDimsOp(value, axis)).result

    def with_unit_axes(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        """Reshape to a `shape` that differs by axes of length one: by `expand_dims` if it only adds some."""
        remaining = list(shape_of(value.type))
        added = []
        for axis, size in enumerate(shape):
            if remaining and remaining[0] == size:
                remaining.pop(0)
            else:
                added.append(axis)
        if remaining or not shape_of(value.type) or any(shape[axis] != 1 for axis in added):
            return self.reshape(value, shape)
        for axis in added:
            value = self.expand_dims(value, axis)
        return value

    def reshape(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        """Also between a scalar and a tensor of one element."""
        own = shape_of(value.type)
        if not own or own == tuple(shape):
            return self.broadcast(value, shape)
        return self.insert(tt.ReshapeOp(value, shape) if shape else tt.UnsplatOp(value)).results[0]

    def transpose(self, value: SSAValue, order: Sequence[int]) -> SSAValue:
        return value if list(order) == sorted(order) else self.insert(tt.TransOp(value, order)).result

    def reduce_all(self, kind: type[Operation], value: SSAValue) -> SSAValue:
        """All elements of `value`, combined into a scalar by a binary op."""
        if not (shape := shape_of(value.type)):
            return value
        return reduced_on(self, kind, self.reshape(value, [prod(shape)]), 0)


def reduced_on(b: TileBuilder, kind: type[Operation], value: SSAValue, axis: int) -> SSAValue:
    """The elements along one axis, combined by a binary op."""
    body = Block(arg_types=[element_of(value.type)] * 2)
    inside = b.at_end(body)
    inside.insert(tt.ReduceReturnOp([inside.binary(kind, *body.args)]))
    return b.insert(tt.ReduceOp([value], axis, Region(body))).results[0]
