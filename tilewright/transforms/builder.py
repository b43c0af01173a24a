"""Building tile arithmetic at one place in the IR, with one source location."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import Self, TypeVar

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
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, with_element
from tilewright.dialects.upstream import arith

_Op = TypeVar("_Op", bound=Operation)
Operand = SSAValue | int | float
"""A Python number stands for a constant of the other operand's type."""
_AXIS_HINTS = ("tt.divisibility", "tt.contiguity", "tt.constancy")


def pass_on_attributes(old: Operation, new: Operation | Block) -> None:
    """Give `new` the extra attributes of `old`, but for the hints that hold only for the shape of `old`."""
    if old.attributes:
        assert isinstance(new, Operation)
        new.attributes |= {name: value for name, value in old.attributes.items() if name not in _AXIS_HINTS}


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


def _is_float(type: Attribute) -> bool:
    element = element_of(type)
    return element.__class__ not in (IntegerType, IndexType) and isinstance(element, AnyFloat)


class TileBuilder:
    """Inserts before an op, and gives all that it builds the location of that op."""

    def __init__(self, op: Operation) -> None:
        self._place: Operation | Block = op
        self.location = op.location

    def before(self, op: Operation) -> Self:
        return self._moved(op)

    def at_end(self, block: Block) -> Self:
        return self._moved(block)

    def located(self, op: Operation) -> Self:
        builder = copy(self)
        builder.location = op.location
        return builder

    def _moved(self, place: Operation | Block) -> Self:
        builder = copy(self)
        builder._place = place
        return builder

    def insert(self, op: _Op) -> _Op:
        op.location = self.location
        if isinstance(place := self._place, Block):
            place.add_op(op)
        else:
            assert place.parent is not None
            place.parent.insert_op_before(op, place)
        return op

    def make(
        self, kind: type[Operation], operands: Sequence[SSAValue], type: Attribute, /, **properties: Attribute
    ) -> SSAValue:
        """The result of a new op that has just one."""
        return self.insert(
            kind.create(operands=operands, result_types=[type], properties=properties)
        ).results[0]

    def constant(self, number: int | float, type: Attribute) -> SSAValue:
        """A scalar or a splat. Integers wrap to the type's width."""
        # Floats are not cached: as keys, the two zeros would be one.
        build = _cached_attribute if isinstance(number, int) else _constant_attribute
        return self.make(arith.ConstantOp, [], type, value=build(number, type))

    def _pair(self, lhs: Operand, rhs: Operand) -> tuple[SSAValue, SSAValue]:
        if isinstance(lhs, SSAValue):
            return lhs, rhs if isinstance(rhs, SSAValue) else self.constant(rhs, lhs.type)
        assert isinstance(rhs, SSAValue)
        return self.constant(lhs, rhs.type), rhs

    def binary(self, kind: type[Operation], lhs: Operand, rhs: Operand) -> SSAValue:
        operands = self._pair(lhs, rhs)
        return self.make(kind, operands, operands[0].type)

    def _arithmetic(
        self, integer: type[Operation], real: type[Operation], lhs: Operand, rhs: Operand
    ) -> SSAValue:
        lhs, rhs = self._pair(lhs, rhs)
        return self.binary(real if _is_float(lhs.type) else integer, lhs, rhs)

    def add(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self._arithmetic(arith.AddiOp, arith.AddfOp, lhs, rhs)

    def sub(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self._arithmetic(arith.SubiOp, arith.SubfOp, lhs, rhs)

    def mul(self, lhs: Operand, rhs: Operand) -> SSAValue:
        return self._arithmetic(arith.MuliOp, arith.MulfOp, lhs, rhs)

    def compare(self, predicate: str, lhs: Operand, rhs: Operand) -> SSAValue:
        lhs, rhs = self._pair(lhs, rhs)
        kind = arith.CmpfOp if _is_float(lhs.type) else arith.CmpiOp
        return self.insert(kind(lhs, rhs, predicate)).results[0]

    def select(self, condition: SSAValue, chosen: Operand, otherwise: Operand) -> SSAValue:
        choices = self._pair(chosen, otherwise)
        return self.make(arith.SelectOp, [condition, *choices], choices[0].type)

    def logical_not(self, value: SSAValue) -> SSAValue:
        return self.binary(arith.XOrIOp, value, -1)

    def cast(self, value: SSAValue, element: Attribute) -> SSAValue:
        """Convert by value. Integers are signed, but a true `i1` becomes 1."""
        source = element_of(value.type)
        if source == element:
            return value
        widens = bit_width(source) < bit_width(element)
        kind: type[Operation]
        if isinstance(source, IndexType) or isinstance(element, IndexType):
            kind = arith.IndexCastUIOp if source == i1 else arith.IndexCastOp
        elif isinstance(source, AnyFloat):
            kind = (
                (arith.ExtFOp if widens else arith.TruncFOp)
                if isinstance(element, AnyFloat)
                else arith.FPToSIOp
            )
        elif isinstance(element, AnyFloat):
            kind = arith.UIToFPOp if source == i1 else arith.SIToFPOp
        else:
            kind = (arith.ExtUIOp if source == i1 else arith.ExtSIOp) if widens else arith.TruncIOp
        return self.make(kind, [value], with_element(value.type, element))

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
        return (
            self.insert(tt.ExpandDimsOp(value, axis)).result
            if shape_of(value.type)
            else self.splat(value, [1])
        )

    def with_unit_axes(self, value: SSAValue, shape: Sequence[int]) -> SSAValue:
        """Reshape to a `shape` that differs by axes of length one: by `expand_dims` if it only adds some."""
        remaining, added = list(shape_of(value.type)), []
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
