"""Exponentials, logarithms and their relatives in `f32`, without branches or tables."""

from math import e, inf, log10, nan
from math import log as ln

import numpy as np
from xdsl.dialects.builtin import f32

from tilewright.transforms.numerics import polynomials
from tilewright.transforms.numerics.exact import is_finite, is_odd, two_sum, with_sign
from tilewright.transforms.numerics.expression import Expr, at_most, clamp, fma, polynomial, where

_LN2 = ln(2)
# Short enough that its product with an exponent is exact.
_LN2_HIGH = round(_LN2 * 2**15) / 2**15
_LN2_LOW = _LN2 - _LN2_HIGH
_SQRT_HALF_BITS = 0x3F3504F3

# Adding this rounds a small number to an integer, and leaves it in the low bits with two exponent biases.
_ROUNDER = 1.5 * 2**23 + 2 * 127
# At the lower end both factors of `_scale` are zero, so -inf never takes a processor's slow subnormal path.
_LOWEST_POWER = -254
_HIGHEST_POWER = 130


def _scale(x: Expr, rounded: Expr) -> Expr:
    """`x` times two to the power in `rounded`. Two factors reach the subnormals and infinity."""
    bits = rounded.bits()
    half = bits >> 1
    return x * (half << 23).as_float() * (bits - half << 23).as_float()


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """n + `_ROUNDER` and r, where x = n ln 2 + r."""
    x = clamp(x, _LOWEST_POWER * _LN2, _HIGHEST_POWER * _LN2)
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    power = rounded - _ROUNDER
    return rounded, fma(power, -_LN2_LOW, fma(power, -_LN2_HIGH, x))


def exp(x: Expr) -> Expr:
    rounded, rest = _reduce(x)
    return _scale(polynomial(rest, (1, *polynomials.EXP)), rounded)


def exp2(x: Expr) -> Expr:
    x = clamp(x, _LOWEST_POWER, _HIGHEST_POWER)
    rounded = x + _ROUNDER
    return _scale(polynomial(x - (rounded - _ROUNDER), (1, *polynomials.EXP2)), rounded)


def _small_expm1(x: Expr) -> Expr:
    return fma(x * x, polynomial(x, polynomials.EXPM1), x)


def expm1(x: Expr) -> Expr:
    rounded, rest = _reduce(x)
    # Halved, because the power of two alone may overflow where the result does not.
    half = at_most(_scale(x.like(0.5), rounded), x.format.largest)
    return where(abs(x) < 2**-25, x, fma(half, _small_expm1(rest), half - 0.5) * 2)


def _split(x: Expr) -> tuple[Expr, Expr]:
    """n and f, where x = 2**n (1 + f) and 1 + f is within a factor of the root of two from one."""
    is_subnormal = x < x.format.smallest_normal
    bits = where(is_subnormal, x * 2.0**23, x).bits()
    power = (bits - _SQRT_HALF_BITS).signed_shift(23)
    fraction = (bits - (power << 23)).as_float() - 1
    return where(is_subnormal, power - 23, power).to(f32), fraction


def _with_edges(x: Expr, logarithm: Expr) -> Expr:
    return where(x > 0, where(x < inf, logarithm, x), where(x.equals(0), -inf, x.like(nan)))


def _log_parts(x: Expr) -> tuple[Expr, Expr]:
    power, f = _split(x)
    return power, fma(f * f, polynomial(f, polynomials.LOG), f)


def log(x: Expr) -> Expr:
    power, rest = _log_parts(x)
    return _with_edges(x, fma(power, _LN2, rest))


def log2(x: Expr) -> Expr:
    power, rest = _log_parts(x)
    return _with_edges(x, fma(rest, 1 / _LN2, power))


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """The logarithm of a positive, finite number as a sum of two floats: log(1 + f) = 2 atanh(s)."""
    power, f = _split(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2, f)) * inverse
    square = s * s
    tail = fma(square * s, polynomial(square, polynomials.ATANH), s_low * fma(square, 2, 2))
    high, low = two_sum(power * _LN2_HIGH, s + s)
    return two_sum(high, low + fma(power, _LN2_LOW, tail))


def log_base_ten(x: Expr) -> Expr:
    high, low = _long_log(x)
    factor = float(np.float32(log10(e)))
    return _with_edges(x, fma(high, factor, fma(high, log10(e) - factor, low * factor)))


def log1p(x: Expr) -> Expr:
    total = x + 1
    lost = where((total > 0) & (total < 2**24), (x - (total - 1)) / total, 0)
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
    return with_sign(where(size < 10, (grown + grown / (grown + 1)) * 0.5, _half_exp(size)), x)


def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _odd_fraction(x: Expr, bound: float, above: tuple[float, ...], below: tuple[float, ...]) -> Expr:
    """An odd function that is 1 from `bound` on. GELU needs that exactly, and never more."""
    x = clamp(x, -bound, bound)
    square = x * x
    return clamp(x * polynomial(square, above) / polynomial(square, below), -1, 1)


def tanh(x: Expr) -> Expr:
    return _odd_fraction(x, 10, polynomials.TANH_ABOVE, polynomials.TANH_BELOW)


def erf(x: Expr) -> Expr:
    return _odd_fraction(x, 4.25, polynomials.ERF_ABOVE, polynomials.ERF_BELOW)


def _log_of_sum(size: Expr, excess: Expr) -> Expr:
    """log(1 + excess), or log(2 size) where that is the same and the excess may have overflowed."""
    is_large = size > 2**26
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
