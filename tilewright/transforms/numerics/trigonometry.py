"""Circular functions and their inverses in `f32`, without branches or tables."""

from fractions import Fraction
from math import pi

from xdsl.dialects.builtin import f32, f64

from tilewright.transforms.numerics import polynomials
from tilewright.transforms.numerics.exact import has_sign_bit, with_sign
from tilewright.transforms.numerics.expression import Expr, at_least, at_most, fma, polynomial, where


def _inverse_arctangent(n: int) -> Fraction:
    return sum((Fraction((-1) ** k, (2 * k + 1) * n ** (2 * k + 1)) for k in range(56)), Fraction(0))


# One over two pi, to 256 bits, by Machin's formula.
TURNS_PER_RADIAN = 1 / (32 * _inverse_arctangent(5) - 8 * _inverse_arctangent(239))
_ROUNDER = 1.5 * 2**52


def _turns_per_radian(exponent: int) -> tuple[float, float]:
    """As two floats, less the bits that give whole turns for every `f32` from 2**exponent on."""
    rate = TURNS_PER_RADIAN % Fraction(2) ** (23 - exponent)
    return float(rate), float(rate - Fraction(float(rate)))


def _turns(x: Expr) -> Expr:
    """The size of `x` in turns, less nearly all whole turns, as an `f64` that is good to 2**-53."""
    size = abs(x).to(f64)
    high, low = map(size.like, _turns_per_radian(0))
    for exponent in (52, 80, 108):
        is_beyond = size >= 2.0**exponent
        (far_high, far_low) = _turns_per_radian(exponent)
        high = where(is_beyond, far_high, high)
        low = where(is_beyond, far_low, low)
    return fma(size, low, fma(size, high, -(size * high).math("roundeven")))


def _sine_of_half_turns(half_turns: Expr) -> Expr:
    rounded = half_turns + _ROUNDER
    rest = half_turns - (rounded - _ROUNDER)
    sine = rest * polynomial(rest * rest, polynomials.SINPI)
    return (sine.bits() ^ rounded.bits() << 63).as_float()


def odd_function(x: Expr, of_size: Expr) -> Expr:
    return (of_size.to(f32).bits() ^ x.bits() & x.format.sign_bit).as_float()


def sin(x: Expr) -> Expr:
    return odd_function(x, _sine_of_half_turns(_turns(x) * 2))


def cos(x: Expr) -> Expr:
    return _sine_of_half_turns(fma(_turns(x), 2, 0.5)).to(f32)


def tan(x: Expr) -> Expr:
    half_turns = _turns(x) * 2
    return odd_function(x, _sine_of_half_turns(half_turns) / _sine_of_half_turns(half_turns + 0.5))


def _odd_series(x: Expr, square: Expr, coefficients: tuple[float, ...]) -> Expr:
    return fma(x * square, polynomial(square, coefficients), x)


def _first_quadrant_angle(rise: Expr, run: Expr) -> Expr:
    slope = at_most(rise, run) / at_least(run, rise)
    # Two zeros and two infinities have angles too.
    slope = where(rise.equals(run), where(run.equals(0), run, 1), slope)
    angle = _odd_series(slope, slope * slope, polynomials.ATAN)
    return where(rise > run, pi / 2 - angle, angle)


def atan(x: Expr) -> Expr:
    return with_sign(_first_quadrant_angle(abs(x), x.like(1)), x)


def atan2(y: Expr, x: Expr) -> Expr:
    angle = _first_quadrant_angle(abs(y), abs(x))
    return with_sign(where(has_sign_bit(x), pi - angle, angle), y)


def _reduced_arcsine(size: Expr) -> tuple[Expr, Expr]:
    """Whether `size` is above a half, and then half of its arccosine; or else its arcsine."""
    is_steep = size > 0.5
    square = where(is_steep, fma(size, -0.5, 0.5), size * size)
    return is_steep, _odd_series(where(is_steep, square.math("sqrt"), size), square, polynomials.ASIN)


def asin(x: Expr) -> Expr:
    is_steep, angle = _reduced_arcsine(abs(x))
    return with_sign(where(is_steep, fma(angle, -2, pi / 2), angle), x)


def acos(x: Expr) -> Expr:
    is_steep, angle = _reduced_arcsine(abs(x))
    return where(is_steep, where(x < 0, fma(angle, -2, pi), angle + angle), pi / 2 - with_sign(angle, x))
