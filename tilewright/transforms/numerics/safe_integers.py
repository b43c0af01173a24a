"""Integer ops that give a value for all operands. Kernels divide by zero in masked-off lanes."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, i8
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.transforms.numerics.exact import saturating_integer
from tilewright.transforms.numerics.formats import is_narrow
from tilewright.transforms.numerics.terms import Term, operand_terms, rewrite_ops, where

_SIGNED_QUOTIENTS = {"arith.divsi", "arith.floordivsi", "arith.ceildivsi"}
_SIGNED = {*_SIGNED_QUOTIENTS, "arith.remsi", "arith.shrsi"}
_SHIFTS = {"arith.shli", "arith.shrsi", "arith.shrui"}
_BINARY = {*_SIGNED, *_SHIFTS, "arith.divui", "arith.ceildivui", "arith.remui"}
_FROM_FLOATS = {"arith.fptosi", "arith.fptoui"}


def _once_per_tile(x: Term, formula: Callable[[Term], Term]) -> Term:
    """`formula(x)`. A splat stays a splat, because targets divide and shift by one number faster."""
    if not isinstance(splat := x.value.owner, tt.SplatOp):
        return formula(x)
    scalar = formula(Term(splat.operands[0], x.site))
    return Term(x.site.builder.splat(scalar.value, shape_of(x.value.type)), x.site)


def _guard_binary(op: Operation, a: Term, b: Term) -> Term | None:
    constant, is_signed = arith.constant_value(b.value), op.name in _SIGNED
    if a.width == 1:
        a, b = a.to(i8, signed=is_signed), b.to(i8, signed=is_signed)
        constant = None
    if op.name in _SHIFTS:
        if constant is not None and 0 <= constant < a.width:
            return None
        return a.apply(type(op), _once_per_tile(b, lambda count: count & a.width - 1))
    if constant is not None and constant % 2**a.width not in (0, 2**a.width - 1):
        return None
    if not is_signed:
        return a.apply(type(op), _once_per_tile(b, lambda d: where(d.equals(0), 1, d)))
    result = a.apply(type(op), _once_per_tile(b, lambda d: where((d + 1).compare("ult", 2), 1, d)))
    if op.name not in _SIGNED_QUOTIENTS:
        return result
    return where(_once_per_tile(b, lambda d: d.equals(-1)), -a, result)


def _guard(op: Operation) -> Term | None:
    operands, element = operand_terms(op), element_of(op.results[0].type)
    if op.name in _FROM_FLOATS:
        x = operands[0].to(f32) if is_narrow(operands[0].element) else operands[0]
        return saturating_integer(x, element, signed=op.name == "arith.fptosi")
    result = _guard_binary(op, *operands)
    return None if result is None else result.to(element)


@dataclass(frozen=True)
class SafeIntegersPass(ModulePass):
    """Keep division, remainder, shifts and conversion from floats from trapping or giving poison.

    Zero divides as one does, the least integer over -1 wraps, a shift count is taken modulo the width, and a
    float that does not fit saturates, with zero for NaN.
    """

    name = "tt-safe-integers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_ops(op, _BINARY | _FROM_FLOATS, _guard, repeatedly=False)
