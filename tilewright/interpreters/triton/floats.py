"""Conversions that round once, where NumPy's round twice or are undefined."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

from tilewright.interpreters.triton.values import Value, unsigned, wrap


def _round_to_odd(nearest: Value, excess: Value) -> Value:
    """Redo the rounding that gave `nearest` and left `excess`, so that a later, coarser one is exact."""
    is_even_and_inexact = (unsigned(nearest) & 1 == 0) & (excess != 0) & np.isfinite(excess)
    neighbour = np.nextafter(nearest, np.copysign(np.inf, excess).astype(nearest.dtype))
    return np.where(is_even_and_inexact, neighbour, nearest)


def _odd_sum(a: Value, b: Value) -> Value:
    total = a + b
    from_b = total - a
    return _round_to_odd(total, (a - (total - from_b)) + (b - from_b))


def round_float(x: Value, dtype: np.dtype) -> Value:
    """To nearest, ties to even."""
    if dtype.itemsize < 4 and x.dtype == np.float64:
        single = x.astype(np.float32)
        x = _round_to_odd(single, x - single)
    elif x.itemsize < 4:
        x = x.astype(np.float32)
    return x.astype(dtype)


def round_toward_zero(x: Value, dtype: np.dtype) -> Value:
    nearest = round_float(np.where(np.isfinite(x), saturate(x, dtype), x), dtype)
    overshot = np.abs(nearest.astype(np.float64)) > np.abs(x.astype(np.float64))
    inward = (unsigned(nearest) - overshot).view(dtype)
    # Types with no -0 spell NaN with its bits.
    return np.where(np.isnan(inward) & overshot, dtype.type(0), inward)


def saturate(x: Value, dtype: np.dtype) -> Value:
    """`x` as `f64`, no larger than the largest finite value of `dtype`."""
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(x.astype(np.float64), -largest, largest)


def integer_to_float(x: Value, dtype: np.dtype) -> Value:
    if dtype.itemsize >= 4:
        return x.astype(dtype)
    if x.itemsize < 8:
        return round_float(x.astype(np.float64), dtype)
    low = x & 0xFFFFFFFF
    return round_float(_odd_sum((x - low).astype(np.float64), low.astype(np.float64)), dtype)


def float_to_integer(x: Value, dtype: np.dtype, is_signed: bool) -> Value:
    """Toward zero. As on a GPU, what does not fit saturates, and NaN gives zero."""
    bits = 1 if dtype == np.bool_ else 8 * dtype.itemsize
    least, bound = (-(1 << bits - 1), 1 << bits - 1) if is_signed else (0, 1 << bits)
    wide = np.int64 if is_signed else np.uint64
    x = x.astype(np.float64)
    inside = np.where(x < bound, np.maximum(x, float(least)), 0).astype(wide)
    return wrap(np.where(x >= bound, wide(bound - 1), inside), dtype)


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fused_multiply_add(a: Value, b: Value, c: Value) -> Value:
    if a.dtype == np.float64:
        return np.vectorize(_exact_fma, otypes=[np.float64])(a, b, c)
    product = a.astype(np.float64) * b.astype(np.float64)
    return round_float(_odd_sum(product, c.astype(np.float64)), a.dtype)
