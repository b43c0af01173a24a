"""The relatives of `erf`, in `f32` and `f64`. All rest on one formula for `erfcx`."""

from functools import reduce
from math import ceil, exp, inf, log, nan, pi, sqrt
from operator import add

from tilewright.transforms.numerics.exact import with_sign
from tilewright.transforms.numerics.expression import Expr, at_most, fma, where

# Past this, the square of an argument overflows or underflows any exponential.
_FAR = 60


def _gaussian(x: Expr, factor: float) -> Expr:
    """exp(factor x x), for a power of two `factor`, without magnifying the rounding of the square."""
    size = at_most(abs(x), _FAR)
    square = size * size
    return (square * factor).math("exp") * fma(fma(size, size, -square), factor, 1)


def _positive_erfcx(x: Expr) -> Expr:
    """The midpoint rule on x / pi times the integral of exp(-t t) / (t t + x x), plus its pole's residue.

    With step h, the error is about exp(-(pi / h)**2).
    """
    reach = sqrt(-log(x.format.epsilon / 8))
    step = pi / reach
    square = x * x
    nodes = [(k + 0.5) * step for k in range(ceil(reach / step))]
    total = reduce(add, (2 * step / pi * exp(-t * t) / (square + t * t) for t in reversed(nodes)))
    pole = 2 * square.math("exp") / ((x * (2 * reach)).math("exp") + 1)
    return where(x > 2**30, 1 / sqrt(pi) / x, fma(x, total, where(x < reach, pole, 0)))


def erfcx(x: Expr) -> Expr:
    of_size = _positive_erfcx(abs(x))
    return where(x < 0, _gaussian(x, 1) * 2 - of_size, of_size)


def erfc(x: Expr) -> Expr:
    tail = _gaussian(x, -1) * _positive_erfcx(abs(x))
    return where(x < 0, 2 - tail, tail)


def normcdf(x: Expr) -> Expr:
    tail = _gaussian(x, -0.5) * (_positive_erfcx(abs(x) * sqrt(0.5)) * 0.5)
    return where(x > 0, 1 - tail, tail)


def _inverse(y: Expr, complement: Expr) -> Expr:
    """The x for which erf(x) is `y`, which is not negative, and erfc(x) is `complement`.

    Only the smaller of the two need be exact. Winitzki's estimate, good to 0.4%, starts Newton's method.
    """
    is_central = y < 0.5
    logarithm = complement.math("log")
    weight = -(logarithm + (y + 1).math("log"))
    middle = fma(weight, -0.5, 2 / (pi * 0.147))
    estimate = (fma(middle, middle, weight * (1 / 0.147)).math("sqrt") - middle).math("sqrt")
    x = where(is_central, y * fma(y * y, pi**1.5 / 21, sqrt(pi) / 2), estimate)
    for _ in range(2 if y.width == 32 else 3):
        scaled = _positive_erfcx(x)
        central_step = (y - x.math("erf")) * (x * x).math("exp")
        tail_step = (fma(-x, x, -logarithm) + scaled.math("log")) * scaled
        x = fma(where(is_central, central_step, tail_step), sqrt(pi) / 2, x)
    return where(complement > 0, x, where(complement.equals(0), inf, x.like(nan)))


def erfinv(y: Expr) -> Expr:
    return with_sign(_inverse(abs(y), 1 - abs(y)), y)


def erfcinv(q: Expr) -> Expr:
    return with_sign(_inverse(abs(1 - q), at_most(q, 2 - q)), 1 - q)


def normcdfinv(p: Expr) -> Expr:
    return 0 - erfcinv(p * 2) * sqrt(2)
