"""The gamma function and its logarithm, in `f32` and `f64`.

Below `_FAR`, the recurrence leads to the Taylor series of lgamma about two. Above, Stirling's series holds.
"""

from math import fsum, inf, log, nan, pi, sqrt

from numpy import euler_gamma

from tilewright.transforms.numerics.composed import sinpi
from tilewright.transforms.numerics.expression import Expr, at_most, fma, polynomial, where

_FAR = 10
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_STIRLING = tuple(number / (2 * k * (2 * k - 1)) for k, number in enumerate(_BERNOULLI, 1))


def _zeta_less_one(s: int) -> float:
    """By Euler and Maclaurin's formula."""
    n = 500
    tail = (
        n ** (1 - s) / (s - 1),
        n**-s / 2,
        s * n ** (-s - 1) / 12,
        -s * (s + 1) * (s + 2) * n ** (-s - 3) / 720,
    )
    return fsum([*(k**-s for k in range(2, n)), *tail])


def _near(x: Expr) -> tuple[Expr, Expr, Expr]:
    """a, b and c, for which gamma(x) = exp(a) b / c."""
    whole = x.math("roundeven")
    z = x - whole
    # Each term is at most a quarter of the one before.
    taylor = [(-1) ** k * _zeta_less_one(k) / k for k in range(2, x.format.fraction_bits // 2 + 2)]
    above = x.like(1)
    for k in range(2, _FAR):
        above = where(whole > k, above * (z + k), above)
    below = where(whole < 1, fma(x, x, x), where(whole < 2, x, 1))
    return z * polynomial(z, (1 - euler_gamma, *taylor)), above, below


def _stirling_correction(x: Expr) -> Expr:
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, _STIRLING if x.width == 64 else _STIRLING[:3])


def lgamma(x: Expr) -> Expr:
    size = abs(x)
    series, above, below = _near(size)
    logarithm = (above * below).math("log")
    near = where(size < 1.5, series - logarithm, series + logarithm)
    far = fma(size - 0.5, size.math("log") - 1, _stirling_correction(size) + (log(2 * pi) - 1) / 2)
    positive = where(size < _FAR, near, far)
    reflected = -(abs(sinpi(size)) * (size * (1 / pi))).math("log") - positive
    is_pole = (x <= 0) & x.math("floor").equals(x)
    return where(is_pole | x.equals(inf), inf, where(x < -x.format.epsilon, reflected, positive))


def tgamma(x: Expr) -> Expr:
    size = abs(x)
    series, above, below = _near(size)
    # gamma(size) is first * second. Its reflection is still above zero where that product overflows.
    capped = at_most(size, 200 if x.width == 64 else 45)
    first = where(size < _FAR, 1, capped.math("powf", fma(capped, 0.5, -0.25)))
    far = first * (-capped).math("exp") * (_stirling_correction(capped).math("exp") * sqrt(2 * pi))
    second = where(size < _FAR, series.math("exp") * above / below, far)
    reflected = where(x.math("floor").equals(x), nan, -pi / (capped * second * sinpi(size)) / first)
    return where(size < x.format.epsilon / 4, 1 / x, where(x < 0, reflected, first * second))
