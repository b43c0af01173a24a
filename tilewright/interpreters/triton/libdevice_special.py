"""The special functions that NumPy lacks, on one Python float at a time. Accuracy matters here, not speed."""

import itertools
import math
from collections.abc import Iterator
from decimal import Decimal, localcontext
from statistics import NormalDist

from numpy import euler_gamma

_SQRT_PI = math.sqrt(math.pi)
# Past this, the asymptotic series below reach full precision before they diverge.
_FAR = 25


def _scaled_erfc(x: Decimal) -> Decimal:
    """exp(x * x) * erfc(x), for x above -27."""
    if x < _FAR:
        nearest = Decimal(float(x))
        return (nearest * nearest).exp() * Decimal(math.erfc(nearest))
    terms = itertools.accumulate(range(1, 20, 2), lambda t, k: -t * k / (2 * x * x), initial=Decimal(1))
    return sum(terms) / x / Decimal(_SQRT_PI)


def erfcx(x: float) -> float:
    return x if math.isnan(x) else math.inf if x < -27 else float(_scaled_erfc(Decimal(x)))


def normcdf(x: float) -> float:
    if not -40 < x < 0:
        return math.erfc(-x / math.sqrt(2)) / 2
    # erfc would magnify the rounding of its argument, so the square is taken exactly.
    return float((-(Decimal(x) ** 2) / 2).exp() * _scaled_erfc(-Decimal(x) / Decimal(2).sqrt()) / 2)


def normcdfinv(p: float) -> float:
    if 0 < p < 1:
        return NormalDist().inv_cdf(p)
    return {0.0: -math.inf, 1.0: math.inf}.get(p, math.nan)


def erfcinv(q: float) -> float:
    if 0 < q < 1e-300:
        # Halving so small a number could round it. The root of log(erfc(x)) = log(q) is a fixed point.
        x = 26.0
        for _ in range(8):
            x = math.sqrt(math.log(erfcx(x)) - math.log(q))
        return x
    return math.nan if q < 0 else 0 - normcdfinv(q / 2) / math.sqrt(2)


def erfinv(y: float) -> float:
    if not abs(y) < 0.5:
        return math.copysign(erfcinv(1 - abs(y)), y)
    x = y * _SQRT_PI / 2
    for _ in range(5):
        x -= (math.erf(x) - y) * _SQRT_PI / 2 * math.exp(x * x)
    return math.copysign(x, y)


def lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def tgamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


def _power_series(order: int, x: float, sign: int) -> tuple[float, float]:
    """J (`sign` is -1) or I (1), and the same sum with weights H(k) + H(k + order) that Y needs."""
    # The terms grow to about exp(x) before they cancel.
    with localcontext(prec=40 + int(x)):
        half = Decimal(x) / 2
        term = math.prod((half / k for k in range(1, order + 1)), start=Decimal(1))
        weight = sum(Decimal(1) / k for k in range(1, order + 1))
        plain = weighted = Decimal(0)
        for k in range(1, 30 + 2 * int(x)):
            plain = plain + term
            weighted = weighted + term * weight
            term *= sign * half * half / (k * (k + order))
            weight += Decimal(1) / k + Decimal(1) / (k + order)
        return float(plain), float(weighted)


def _hankel_terms(order: int, x: float) -> Iterator[float]:
    return itertools.accumulate(
        range(1, 40), lambda term, k: term * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k) / x, initial=1.0
    )


def _hankel(order: int, x: float) -> complex:
    """J + iY, of order 0 or 1, for a positive x."""
    if x > _FAR:
        series = sum(term * 1j**k for k, term in enumerate(_hankel_terms(order, x)))
        wave = complex(math.cos(x), math.sin(x)) * (1 - 1j) * (-1j) ** order
        return series * wave / _SQRT_PI / math.sqrt(x)
    first_kind, weighted = _power_series(order, x, -1)
    logarithm = math.log(x) - math.log(2) + euler_gamma
    return complex(first_kind, (2 * logarithm * first_kind - weighted) / math.pi - 2 / math.pi * order / x)


def _raise_order(zeroth: float, first: float, order: int, x: float) -> float:
    for k in range(1, order + 1):
        if math.isinf(first):
            return first
        zeroth, first = first, 2 * k / x * first - zeroth
    return zeroth


def jn(order: int, x: float) -> float:
    if order < 0 or math.isnan(x):
        return math.nan
    if math.copysign(1, x) < 0:
        return (-1) ** order * jn(order, -x)
    if x <= order:
        return _power_series(order, x, -1)[0]
    return 0.0 if math.isinf(x) else _raise_order(_hankel(0, x).real, _hankel(1, x).real, order, x)


def yn(order: int, x: float) -> float:
    if order < 0 or not x >= 0:
        return math.nan
    if x in (0, math.inf):
        return -math.inf if x == 0 else 0.0
    return _raise_order(_hankel(0, x).imag, _hankel(1, x).imag, order, x)


def bessel_i(order: int, x: float) -> float:
    if math.copysign(1, x) < 0:
        return (-1) ** order * bessel_i(order, -x)
    if x <= _FAR:
        return _power_series(order, x, 1)[0]
    if not x < 1000:
        return x * math.inf
    series = math.fsum(term * (-1) ** k for k, term in enumerate(_hankel_terms(order, x)))
    return float(Decimal(x).exp() * Decimal(series / math.sqrt(2 * math.pi * x)))
