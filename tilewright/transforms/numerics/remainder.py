"""The exact remainder of two `f32`, for a target that has neither an instruction nor a routine for it.

With `a = x * 2**i` and `b = m * 2**j` for integers `x` and `m` of 24 bits, it is `x * 2**(i - j) % m`, times
`2**j`. The power is taken by squaring, so the formula has no loop. It needs no integer division, no wide
product, and no shift by a variable.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, i32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.numerics.expression import Expr, Site, where

_FRACTION_BITS = 23
_EXPONENT_BITS = 8
_MAGNITUDE = (1 << 31) - 1
_INFINITY = 0xFF << _FRACTION_BITS


def _integer_and_exponent(magnitude: Expr) -> tuple[Expr, Expr]:
    exponent = magnitude.signed_shift(_FRACTION_BITS).apply(arith.MaxSIOp, 1)
    return magnitude - (exponent - 1 << _FRACTION_BITS), exponent


def _product_modulo(x: Expr, y: Expr, modulus: Expr) -> Expr:
    """Congruent to `x * y`, and no larger than `modulus` by more than a few units, with either sign.

    The quotient is estimated in floats. The products wrap, but their difference is small, and so is exact.
    """
    divisor = modulus.to(f32)
    rest = x * y - (x.to(f32) * y.to(f32) / divisor).to(i32) * modulus
    return rest - (rest.to(f32) / divisor).to(i32) * modulus


def exact_remainder(a: Expr, b: Expr) -> Expr:
    """C's `fmod`."""
    dividend = a.bits() & _MAGNITUDE
    divisor = b.bits() & _MAGNITUDE
    integer, exponent = _integer_and_exponent(dividend)
    modulus, scale = _integer_and_exponent(divisor)
    modulus = modulus.apply(arith.MaxSIOp, 1)
    distance = exponent - scale
    power = (distance.signed_shift(_EXPONENT_BITS - 1) & 1) + 1
    for bit in reversed(range(_EXPONENT_BITS - 1)):
        power = _product_modulo(power, power * ((distance.signed_shift(bit) & 1) + 1), modulus)
    rest = _product_modulo(integer, power, modulus) - modulus
    for _ in range(3):
        rest = rest + (rest.signed_shift(31) & modulus)
    size = rest.to(f32) * 2.0**-_FRACTION_BITS * (scale << _FRACTION_BITS).as_float()
    result = where(dividend < divisor, a, (size.bits() | a.bits() - dividend).as_float())
    is_defined = (dividend < _INFINITY) & (divisor > 0) & (divisor <= _INFINITY)
    return where(is_defined, result, float("nan"))


@rewrites(arith.RemfOp)
def expand_remainder(b: TileBuilder, op: Operation) -> SSAValue | None:
    site = Site(b)
    dividend, divisor = (Expr(operand, site) for operand in op.operands)
    return exact_remainder(dividend, divisor).value if dividend.element == f32 else None


@dataclass(frozen=True)
class ExpandRemainderPass(ModulePass):
    """Replace `arith.remf` on `f32` by integer arithmetic and float divisions, with the same exact result.

    ```mlir
    %r = arith.remf %a, %b : f32
    // becomes
    %bits = arith.bitcast %a : f32 to i32
    ...
    %r = arith.select %is_defined, %rest, %nan : f32
    ```
    """

    name = "tt-expand-remainder"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, expand_remainder)
