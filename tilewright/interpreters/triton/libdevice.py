"""The meaning of libdevice's functions.

Those that IEEE 754 defines are computed on exact fractions and rounded once. The rest are computed in `f64`.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from tilewright.analysis.libdevice import SYMBOLS, Function
from tilewright.interpreters.triton import floats
from tilewright.interpreters.triton import libdevice_special as special
from tilewright.interpreters.triton.values import Value, unsigned

Meaning = Callable[..., Value]


def _dtype(name: str) -> np.dtype:
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


def _each(function: Meaning, result: type = np.float64) -> Meaning:
    """`function` on every element, which it gets as Python numbers."""
    return lambda *xs: np.asarray(np.frompyfunc(function, len(xs), 1)(*xs), result)


def _to_integer(x: Value, result: str) -> Value:
    """On a GPU, NaN gives zero only where both types have 32 bits."""
    signless = np.dtype(f"i{_dtype(result).itemsize}")
    of_nan = signless.type(np.iinfo(signless).min if 8 in (x.itemsize, signless.itemsize) else 0)
    return np.where(np.isnan(x), of_nan, floats.float_to_integer(x, signless, result[0] == "i"))


def _round_half_away(x: Value) -> Value:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _cube_root(x: Value) -> Value:
    # In `f64`, the C library's is off by up to three units.
    return np.cbrt(x.astype(np.longdouble)).astype(np.float64)


def _sinpi(x: Value) -> Value:
    turn = np.fmod(x, 2)
    whole = np.rint(turn)
    return np.where(turn == whole, 0 * x, np.sin(np.pi * (turn - whole)) * (1 - 2 * (whole % 2)))


def _cospi(x: Value) -> Value:
    return _sinpi(0.5 - np.abs(np.fmod(x, 2))) + 0.0


def _remainder(x: float, y: float) -> float:
    return math.nan if y == 0 or math.isinf(x) else math.remainder(x, y)


def _norm(*sides: Value, reciprocal: bool = False) -> Value:
    # NaN goes first, or it could meet an overflow and be lost.
    ordered = np.sort(sides, axis=0)[::-1].astype(np.longdouble)
    norm = reduce(np.hypot, ordered)
    # Where `longdouble` is `f64`, a norm may overflow although its reciprocal is not yet zero.
    inverse = np.where(np.isinf(norm), 0.25 / reduce(np.hypot, ordered / 4), 1 / norm)
    return (inverse if reciprocal else norm).astype(np.float64)


def _logb(x: Value) -> Value:
    return np.select([x == 0, ~np.isfinite(x)], [-np.inf, np.abs(x)], np.frexp(x)[1] - 1)


def _high_word_only(x: Value) -> Value:
    return (unsigned(x) >> 32 << 32).view(np.float64)


_SAME_IN_NUMPY = "fabs floor ceil trunc rint sqrt exp exp2 expm1 log log2 log10 log1p copysign fmod ldexp"
_TRIGONOMETRIC = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_SPECIAL = ("erfcx", "erfinv", "erfcinv", "normcdf", "normcdfinv", "lgamma", "tgamma", "jn", "yn")

_IN_DOUBLE: dict[str, Meaning] = {
    **{name: getattr(np, name) for name in (*_SAME_IN_NUMPY.split(), *_TRIGONOMETRIC)},
    **{name: getattr(np, name) for name in ("isnan", "isinf", "isfinite", "signbit")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in (*_TRIGONOMETRIC, "tan2")},
    **{name: _each(getattr(special, name)) for name in _SPECIAL},
    **{f"j{order}": _each(partial(special.jn, order)) for order in (0, 1)},
    **{f"y{order}": _each(partial(special.yn, order)) for order in (0, 1)},
    **{f"cyl_bessel_i{order}": _each(partial(special.bessel_i, order)) for order in (0, 1)},
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), partial(_norm, reciprocal=True)),
    **dict.fromkeys(("rsqrt", "rsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(("pow", "powi"), np.power),
    "fast_pow": lambda x, y: np.exp2(y * np.log2(x)),
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "nearbyint": np.rint,
    "round": _round_half_away,
    "scalbn": np.ldexp,
    "cbrt": _cube_root,
    "rcbrt": lambda x: 1 / _cube_root(x),
    "exp10": lambda x: np.power(10.0, x),
    "sinpi": _sinpi,
    "cospi": _cospi,
    "fdim": lambda x, y: np.where(x <= y, 0.0, x - y),
    "remainder": _each(_remainder),
    "saturate": lambda x: np.where(x > 0, np.minimum(x, 1), 0.0),
    "logb": _logb,
    "ilogb": lambda x: np.nan_to_num(_logb(x), nan=-(2**31), neginf=-(2**31), posinf=2**31 - 1),
    "llrint": lambda x: _to_integer(np.rint(x), "i64"),
    "llround": lambda x: _to_integer(_round_half_away(x), "i64"),
    "high_word": lambda x: unsigned(x) >> 32,
    "low_word": lambda x: unsigned(x) & 0xFFFFFFFF,
    "from_words": lambda high, low: (high.astype(np.uint64) << 32 | low).view(np.float64),
    "rcp64h": lambda x: _high_word_only(1 / _high_word_only(x)),
}


def _permute_bytes(low: int, high: int, selectors: int) -> int:
    source = (high << 32 | low).to_bytes(8, "little")
    return int.from_bytes(bytes(source[selectors >> 4 * i & 7] for i in range(4)), "little")


def _on_integers(function: Function) -> Meaning | None:
    """The meaning of an integer function, on Python's unbounded integers."""
    bits = int(function.operands[0][1:])
    bias = (function.operands[0][0] == "i") << 23
    meanings: dict[str, Meaning] = {
        "abs": abs,
        "brev": lambda x: int(f"{x:0{bits}b}"[::-1], 2),
        "clz": lambda x: bits - x.bit_length(),
        "ffs": lambda x: (x & -x).bit_length(),
        "popc": int.bit_count,
        "byte_perm": _permute_bytes,
        "hadd": lambda x, y: (x + y) // 2,
        "rhadd": lambda x, y: (x + y + 1) // 2,
        "mul24": lambda x, y: ((x + bias) % 2**24 - bias) * ((y + bias) % 2**24 - bias),
        "mulhi": lambda x, y: x * y >> bits,
        "sad": lambda x, y, z: abs(x - y) + z,
    }
    if function.operation not in meanings:
        return None
    return _each(lambda *xs: meanings[function.operation](*xs) % 2**64, np.uint64)


def _round_exact(exact: Fraction, dtype: np.dtype, rounding: str) -> float:
    """The number of type `dtype` that stands for `exact`, which is not zero."""
    info = np.finfo(dtype)
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    spacing = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    outward = rounding == ("ru" if exact > 0 else "rd")
    to_whole: Meaning = round if rounding == "rn" else math.ceil if outward else math.floor
    rounded = to_whole(size / spacing) * spacing
    if rounded > float(info.max):
        rounded = math.inf if outward or rounding == "rn" else float(info.max)
    return float(rounded) if exact > 0 else -float(rounded)


def _square_root(x: Value) -> Value:
    if not isinstance(x, Fraction):
        return np.sqrt(x)
    # A root that is not exact lies strictly between two multiples of the last place, as their midpoint does.
    scaled = int(x * 4**1200)
    root = math.isqrt(scaled)
    return (root + Fraction(root * root != scaled, 2)) / 2**1200


_ARITHMETIC: dict[str, Meaning] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "rcp": lambda x: 1 / x,
    "sqrt": _square_root,
    "fma": lambda x, y, z: x * y + z,
    "convert": operator.pos,
}


def _correctly_rounded(function: Function, *operands: float) -> float:
    compute = _ARITHMETIC[function.operation]
    try:
        exact = compute(*map(Fraction, operands))
    except (ValueError, OverflowError, ZeroDivisionError):
        # The result is infinite, zero or NaN, and only the sign of a finite operand bears on it.
        return compute(*(np.float64(math.copysign(1, x) if x and math.isfinite(x) else x) for x in operands))
    if exact:
        return _round_exact(exact, _dtype(function.result), function.rounding)
    if function.rounding == "rd" and function.operation in ("add", "sub", "fma"):
        # A sum of zero has the negative sign in this mode, unless both terms are +0.
        *left, right = operands
        return -(-math.prod(left) + (right if function.operation == "sub" else -right))
    return compute(*map(np.float64, operands))


def _meaning(function: Function) -> Meaning:
    operation = function.operation
    result = _dtype(function.result)
    if operation == "bitcast":
        return lambda x: x.view(result)
    if operation == "nextafter":
        return np.nextafter
    if operation == "convert" and result.kind != "f":
        to_whole = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}[function.rounding]
        return lambda x: _to_integer(to_whole(x), function.result)
    if operation in _ARITHMETIC:
        return _each(partial(_correctly_rounded, function))
    return _on_integers(function) or (
        lambda *xs: _IN_DOUBLE[operation](*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in xs))
    )


def _call(function: Function, *operands: Value) -> Value:
    return _meaning(function)(*(x.view(_dtype(name)) for x, name in zip(operands, function.operands)))


FUNCTIONS: dict[str, Meaning] = {symbol: partial(_call, function) for symbol, function in SYMBOLS.items()}
"""By symbol. Operands are arrays of one shape, and the caller converts the result to its type."""
