"""Exponentials, logarithms and their relatives, without branches or tables.

All are for `f32`. All but `power`, `cbrt` and `erf` are for `f64` too.
"""

from decimal import Decimal
from math import factorial, inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i32

from tilewright.transforms.numerics import polynomials
from tilewright.transforms.numerics.exact import is_finite, is_odd, two_sum, with_sign
from tilewright.transforms.numerics.expression import Expr, at_most, clamp, fma, polynomial, where

_EXACT_LN2 = Decimal(2).ln()
_LN2 = float(_EXACT_LN2)


class _Precision(NamedTuple):
    ln2_high: float
    """Short enough that its product with an exponent is exact."""
    sqrt_half_bits: int
    exp: tuple[float, ...]
    exp2: tuple[float, ...]
    expm1: tuple[float, ...]
    atanh: tuple[float, ...]
    one_sided: float
    """From here on, exp(-x) is lost beside exp(x)."""

    @property
    def ln2_low(self) -> float:
        return float(_EXACT_LN2 - Decimal(self.ln2_high))


_PRECISIONS = {
    32: _Precision(
        round(_LN2 * 2**15) / 2**15,
        int(np.float32(sqrt(0.5)).view(np.int32)),
        polynomials.EXP,
        polynomials.EXP2,
        polynomials.EXPM1,
        polynomials.ATANH,
        one_sided=10,
    ),
    # Taylor's series, as a fit would need more precision than `f64`.
    64: _Precision(
        round(_LN2 * 2**40) / 2**40,
        int(np.float64(sqrt(0.5)).view(np.int64)),
        tuple(1 / factorial(n) for n in range(1, 14)),
        tuple(float(_EXACT_LN2**n / factorial(n)) for n in range(1, 14)),
        tuple(1 / factorial(n) for n in range(2, 14)),
        tuple(2 / n for n in range(3, 23, 2)),
        one_sided=20,
    ),
}


def _rounder(x: Expr) -> float:
    """Adding this rounds a small number to an integer, and leaves it in the low bits with two biases."""
    return 1.5 / x.format.epsilon + 2 * x.format.bias


def _clamp_power(x: Expr, unit: float = 1) -> Expr:
    # At the lower end both factors of `_scale` are zero, so -inf never takes the slow subnormal path.
    return clamp(x, -2 * x.format.bias * unit, (x.format.bias + 3) * unit)


def _scale(x: Expr, rounded: Expr) -> Expr:
    """`x` times two to the power in `rounded`. Two factors reach the subnormals and infinity."""
    bits = rounded.bits()
    half = bits >> 1
    shift = x.format.fraction_bits
    return x * (half << shift).as_float() * (bits - half << shift).as_float()


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """n + `_rounder` and r, where x = n ln 2 + r."""
    precision = _PRECISIONS[x.width]
    x = _clamp_power(x, _LN2)
    rounded = fma(x, 1 / _LN2, _rounder(x))
    power = rounded - _rounder(x)
    return rounded, fma(power, -precision.ln2_low, fma(power, -precision.ln2_high, x))


def exp(x: Expr) -> Expr:
    rounded, rest = _reduce(x)
    return _scale(polynomial(rest, (1, *_PRECISIONS[x.width].exp)), rounded)


def exp2(x: Expr) -> Expr:
    x = _clamp_power(x)
    rounded = x + _rounder(x)
    return _scale(polynomial(x - (rounded - _rounder(x)), (1, *_PRECISIONS[x.width].exp2)), rounded)


def _small_expm1(x: Expr) -> Expr:
    return fma(x * x, polynomial(x, _PRECISIONS[x.width].expm1), x)


def expm1(x: Expr) -> Expr:
    rounded, rest = _reduce(x)
    # Halved, because the power of two alone may overflow where the result does not.
    half = at_most(_scale(x.like(0.5), rounded), x.format.largest)
    return where(abs(x) < x.format.epsilon / 4, x, fma(half, _small_expm1(rest), half - 0.5) * 2)


def _split(x: Expr) -> tuple[Expr, Expr]:
    """n and f, where x = 2**n (1 + f) and 1 + f is within a factor of the root of two from one."""
    shift = x.format.fraction_bits
    is_subnormal = x < x.format.smallest_normal
    bits = where(is_subnormal, x * 2.0**shift, x).bits()
    power = (bits - _PRECISIONS[x.width].sqrt_half_bits).signed_shift(shift)
    fraction = (bits - (power << shift)).as_float() - 1
    return where(is_subnormal, power - shift, power).to(i32).to(x.element), fraction


def _with_edges(x: Expr, logarithm: Expr) -> Expr:
    return where(x > 0, where(x < inf, logarithm, x), where(x.equals(0), -inf, x.like(nan)))


def _log_parts(x: Expr) -> tuple[Expr, Expr]:
    power, f = _split(x)
    return power, fma(f * f, polynomial(f, polynomials.LOG), f)


def log(x: Expr) -> Expr:
    if x.width == 64:
        return _with_edges(x, _long_log(x)[0])
    power, rest = _log_parts(x)
    return _with_edges(x, fma(power, _LN2, rest))


def log2(x: Expr) -> Expr:
    if x.width == 64:
        return _log_to_base(x, 2)
    power, rest = _log_parts(x)
    return _with_edges(x, fma(rest, 1 / _LN2, power))


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a positive, finite number as a sum of two floats: log(1 + f) = 2 atanh(s)."""
    precision = _PRECISIONS[x.width]
    power, f = _split(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2, f)) * inverse
    square = s * s
    tail = fma(square * s, polynomial(square, precision.atanh), s_low * fma(square, 2, 2))
    high, low = two_sum(power * precision.ln2_high, s + s)
    return two_sum(high, low + fma(power, precision.ln2_low, tail))


def _log_to_base(x: Expr, base: int) -> Expr:
    high, low = _long_log(x)
    exact = 1 / Decimal(base).ln()
    factor = float(np.dtype(f"f{x.width // 8}").type(exact))
    return _with_edges(x, fma(high, factor, fma(high, float(exact - Decimal(factor)), low * factor)))


def log_base_ten(x: Expr) -> Expr:
    return _log_to_base(x, 10)


def log1p(x: Expr) -> Expr:
    total = x + 1
    lost = where((total > 0) & (total < 2 / x.format.epsilon), (x - (total - 1)) / total, 0)
    return where(total.equals(1), x, total.math("log") + lost)


def power(x: Expr, y: Expr) -> Expr:
    size = abs(x)
    high, low = _long_log(size)
    high = _with_edges(size, high)
    product = y * high
    rounded, rest = _reduce(product)
    rest += where(abs(product) < 200, fma(y, low, fma(y, high, -product)), 0)
    result = where(size.equals(1), 1, _scale(_small_expm1(rest) + 1, rounded))
    is_whole = y.math("floor").equals(y)
    result = where(is_whole & is_odd(y), with_sign(result, x), result)
    result = where((x < 0) & is_finite(x) & ~is_whole, nan, result)
    return where(y.equals(0), 1, result)


def cbrt(x: Expr) -> Expr:
    size = abs(x)
    guess = (size.math("log") * (1 / 3)).math("exp")
    root = fma(size / (guess * guess) - guess, 1 / 3, guess)
    return where(is_finite(x) & x.differs(0), with_sign(root, x), x)


def _half_exp(x: Expr) -> Expr:
    """exp(x) / 2, which is finite a little further than exp(x)."""
    rounded, rest = _reduce(x)
    return _scale(fma(_small_expm1(rest), 0.5, 0.5), rounded)


def sinh(x: Expr) -> Expr:
    size = abs(x)
    grown = size.math("expm1")
    is_two_sided = size < _PRECISIONS[x.width].one_sided
    return with_sign(where(is_two_sided, (grown + grown / (grown + 1)) * 0.5, _half_exp(size)), x)


def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _odd_fraction(x: Expr, bound: float, above: tuple[float, ...], below: tuple[float, ...]) -> Expr:
    """An odd function that is 1 from `bound` on. GELU needs that exactly, and never more."""
    x = clamp(x, -bound, bound)
    square = x * x
    return clamp(x * polynomial(square, above) / polynomial(square, below), -1, 1)


def tanh(x: Expr) -> Expr:
    if x.width == 64:
        grown = (at_most(abs(x), _PRECISIONS[64].one_sided) * 2).math("expm1")
        return with_sign(grown / (grown + 2), x)
    return _odd_fraction(x, 10, polynomials.TANH_ABOVE, polynomials.TANH_BELOW)


def erf(x: Expr) -> Expr:
    return _odd_fraction(x, 4.25, polynomials.ERF_ABOVE, polynomials.ERF_BELOW)


def _log_of_sum(size: Expr, excess: Expr) -> Expr:
    """log(1 + excess), or log(2 size) where that is the same and the excess may have overflowed."""
    is_large = size > 8 / size.format.epsilon
    logarithm = where(is_large, size, excess).math("log1p")
    return where(is_large, logarithm + _LN2, logarithm)


def asinh(x: Expr) -> Expr:
    size = abs(x)
    return with_sign(_log_of_sum(size, fma(size, size / (fma(x, x, 1).math("sqrt") + 1), size)), x)


def acosh(x: Expr) -> Expr:
    above = x - 1
    return where(x < 1, nan, _log_of_sum(x, above + fma(above, above, above + above).math("sqrt")))


def atanh(x: Expr) -> Expr:
    size = abs(x)
    return with_sign(((size + size) / (1 - size)).math("log1p") * 0.5, x)
