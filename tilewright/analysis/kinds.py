"""Kinds of op, ours and upstream's alike. Each answer is kept, since xDSL's own test of a trait is slow."""

from functools import cache

from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Attribute, Operation
from xdsl.traits import OpTrait

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.traits import Elementwise, MovesElements, Rearranges
from tilewright.dialects.tt.types import is_float
from tilewright.dialects.upstream import arith

REMAINDERS = (arith.RemSIOp, arith.RemUIOp, arith.AndIOp)
"""A mask of low bits takes a remainder too."""
_MIRROR = str.maketrans("lg", "gl")
_UPSTREAM_MOVEMENTS = {
    kind.name
    for kind in (
        arith.SelectOp,
        tensor.ExtractOp,
        tensor.InsertOp,
        tensor.ExtractSliceOp,
        tensor.InsertSliceOp,
    )
}


class Arithmetic(Elementwise):
    """The ops of `arith` and `math`, but for constants."""


@cache
def has_trait(kind: type[Operation], trait: type[OpTrait]) -> bool:
    """Also true where `kind` is one of xDSL's, which we cannot give a trait of ours."""
    if trait in (Arithmetic, Elementwise) and kind.name.startswith(("arith.", "math.")):
        return kind.name != arith.ConstantOp.name
    if trait is MovesElements and kind.name in _UPSTREAM_MOVEMENTS:
        return True
    return kind.has_trait(trait, value_if_unregistered=False)


def is_arithmetic(op: Operation) -> bool:
    return has_trait(type(op), Arithmetic)


def is_elementwise(op: Operation) -> bool:
    return has_trait(type(op), Elementwise)


def moves_elements(op: Operation) -> bool:
    return has_trait(type(op), MovesElements)


def rearranges(op: Operation) -> bool:
    return has_trait(type(op), Rearranges)


def mirrored(predicate: str) -> str:
    """The predicate that says the same of the two operands in the other order."""
    return predicate.translate(_MIRROR)


def cast_kind(source: Attribute, target: Attribute, signed: bool | None = None) -> type[Operation]:
    """The op that converts by value between two element types that differ.

    Unless `signed` says otherwise integers are signed, but a true `i1` becomes 1.
    """
    if signed is None:
        signed = source != i1
    widens = bit_width(source) < bit_width(target)
    if isinstance(source, IndexType) or isinstance(target, IndexType):
        return arith.IndexCastOp if signed else arith.IndexCastUIOp
    if is_float(source) and is_float(target):
        return arith.ExtFOp if widens else arith.TruncFOp
    if is_float(source):
        return arith.FPToSIOp if signed else arith.FPToUIOp
    if is_float(target):
        return arith.SIToFPOp if signed else arith.UIToFPOp
    if widens:
        return arith.ExtSIOp if signed else arith.ExtUIOp
    return arith.TruncIOp
