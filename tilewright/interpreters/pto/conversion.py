"""What `tcvt`, and a scaled move out of the accumulator, do to each element."""

from collections.abc import Callable

import ml_dtypes
import numpy as np


def _round_to_odd(values: np.ndarray) -> np.ndarray:
    whole = np.trunc(values)
    return np.where((whole == values) | (whole % 2 == 1), whole, whole + np.sign(values))


_TO_WHOLE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ROUND": lambda values: np.trunc(values + np.copysign(0.5, values)),
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "TRUNC": np.trunc,
    "ODD": _round_to_odd,
}


def _to_integers(values: np.ndarray, dtype: np.dtype, saturate: bool) -> np.ndarray:
    limits = np.iinfo(dtype if saturate else np.int64)
    if values.dtype.kind in "iu":
        own = np.iinfo(values.dtype)
        return np.clip(values, max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
    whole = np.where(np.isnan(values), 0, np.clip(values, limits.min, np.nextafter(2.0**63, 0))).astype(
        np.int64
    )
    return np.where(values >= limits.max, limits.max, whole).astype(dtype)


def convert(values: np.ndarray, dtype: np.dtype, rounding: str, saturate: bool) -> np.ndarray:
    """With no rounding, a float is cut to an integer, and rounded to the nearest float."""
    to_whole = _TO_WHOLE.get(rounding, np.rint)
    from_integers = values.dtype.kind in "iu"
    if dtype.kind in "iu":
        to_whole = np.trunc if rounding in ("NONE", "ODD") else to_whole
        return _to_integers(values if from_integers else to_whole(values.astype(np.float64)), dtype, saturate)
    exact = values.astype(np.float64)
    if values.dtype == dtype:
        return to_whole(exact).astype(dtype)
    info = ml_dtypes.finfo(dtype)
    if saturate:
        exact = np.clip(exact, float(info.min), float(info.max))
    if rounding not in _TO_WHOLE:
        return (values.astype(np.float32) if from_integers and dtype == np.float32 else exact).astype(dtype)
    # Round to a whole number of units in the last place.
    unit = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
    return np.where(np.isfinite(exact), to_whole(exact / unit) * unit, exact).astype(dtype)


def quantise(values: np.ndarray, dtype: np.dtype, parameters: np.ndarray) -> np.ndarray:
    """A parameter packs a 19-bit float scale at bit 13, a shift at 32, an offset at 37 and a sign at 46."""
    fields = parameters.view(np.int64)
    if dtype == np.int16:
        return _to_integers(values >> (fields >> 32 & 15) + 1, dtype, saturate=True)
    scaled = values.astype(np.float32) * (fields & 0xFFFFE000).astype(np.uint32).view(np.float32)
    if dtype.kind not in "iu":
        return convert(scaled, dtype, "RINT", saturate=True) if dtype != np.float32 else scaled
    offset = ((fields >> 37 & 511) ^ 256) - 256
    lowest = -128 * (fields >> 46 & 1)
    return np.clip(np.rint(scaled + offset), lowest, lowest + 255).astype(np.int64).astype(dtype)
