"""Constants, and the integer arithmetic that needs no op: on two numbers, or with a neutral one."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith

_Value = TypeVar("_Value")


def wrapped(number: int, type: Attribute) -> int:
    """The signed integer that has the low bits of `number`, as many as an element of `type` has."""
    half = 1 << (bit_width(type) - 1)
    return (number + half) % (2 * half) - half


def literal(value: SSAValue | int) -> SSAValue | int:
    """An integer constant, or a splat of one, as a signed Python number. Anything else stays as it is."""
    if isinstance(value, int) or not isinstance(number := arith.constant_value(value), int):
        return value
    return wrapped(number, value.type)


def exact_constant(value: SSAValue) -> int | float | None:
    """A constant that can be built again exactly, which a NaN with its payload cannot."""
    number = arith.constant_value(value)
    return None if number is None or math.isnan(number) else number


class _Algebra(NamedTuple):
    evaluate: Callable[[int, int], int | None]
    neutral: int | None = None
    """The right operand that changes nothing."""
    absorbing: int | None = None
    """The right operand that is the result."""
    commutes: bool = True


def _if_both_positive(operation: Callable[[int, int], int]) -> Callable[[int, int], int | None]:
    """Signed and unsigned division agree with Python's only there."""
    return lambda left, right: operation(left, right) if left >= 0 and right > 0 else None


_ALGEBRAS: dict[type[Operation], _Algebra] = {
    arith.AddiOp: _Algebra(operator.add, neutral=0),
    arith.SubiOp: _Algebra(operator.sub, neutral=0, commutes=False),
    arith.MuliOp: _Algebra(operator.mul, neutral=1, absorbing=0),
    arith.AndIOp: _Algebra(operator.and_, neutral=-1, absorbing=0),
    arith.OrIOp: _Algebra(operator.or_, neutral=0, absorbing=-1),
    arith.XOrIOp: _Algebra(operator.xor, neutral=0),
    arith.MinSIOp: _Algebra(min),
    arith.MaxSIOp: _Algebra(max),
    arith.DivSIOp: _Algebra(_if_both_positive(operator.floordiv), neutral=1, commutes=False),
    arith.DivUIOp: _Algebra(_if_both_positive(operator.floordiv), neutral=1, commutes=False),
    arith.RemSIOp: _Algebra(_if_both_positive(operator.mod), commutes=False),
}
FOLDED_BINARY_OPS = _ALGEBRAS.keys()


def fold_binary(kind: type[Operation], lhs: _Value | int, rhs: _Value | int) -> _Value | int | None:
    """The result of an integer op, if it is a number or one of the operands. Numbers are not wrapped.

    Operands that are known come as Python's integers. The others may be of any class.
    """
    if (algebra := _ALGEBRAS.get(kind)) is None:
        return None
    if isinstance(lhs, int):
        if isinstance(rhs, int):
            return algebra.evaluate(lhs, rhs)
        return fold_binary(kind, rhs, lhs) if algebra.commutes else None
    if not isinstance(rhs, int):
        return None
    if rhs == 1 and kind is arith.RemSIOp:
        return 0
    if rhs == algebra.neutral:
        return lhs
    return rhs if rhs == algebra.absorbing else None


def fold_comparison(predicate: str, lhs: SSAValue | int, rhs: SSAValue | int) -> bool | None:
    """The result of a signed `arith.cmpi` of two numbers."""
    if not isinstance(lhs, int) or not isinstance(rhs, int) or predicate.startswith("u"):
        return None
    return bool(getattr(operator, predicate[-2:])(lhs, rhs))
