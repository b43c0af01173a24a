"""What each libdevice symbol names: an operation, its types and its rounding."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from tilewright.syntax.diagnostics import error_at


class Function(NamedTuple):
    operation: str
    operands: tuple[str, ...]
    """Element types as MLIR spells them, with `u32` and `u64` for integers that count as unsigned."""
    result: str
    rounding: str = "rn"
    """To nearest, toward zero, down or up: `rn`, `rz`, `rd` or `ru`."""


# These exist as `name` for f64 and `namef` for f32. In their signatures, T is that type.
_FLOAT_FAMILIES = {
    "T T": """fabs floor ceil trunc round rint nearbyint sqrt rsqrt cbrt rcbrt exp exp2 exp10 expm1
        log log2 log10 log1p logb sin cos tan sinpi cospi asin acos atan sinh cosh tanh asinh acosh atanh
        erf erfc erfcx erfinv erfcinv normcdf normcdfinv lgamma tgamma
        j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1""",
    "T T T": "atan2 copysign fdim fmod remainder hypot rhypot nextafter pow",
    "T T T T": "fma norm3d rnorm3d",
    "T T T T T": "norm4d rnorm4d",
    "T i32 T": "ldexp scalbn powi",
    "i32 T T": "jn yn",
    "T i32": "ilogb",
    "T i64": "llrint llround",
}

# By operation, the signature of each symbol: operands first, then the result.
_IRREGULAR = {
    "abs": {"abs": "i32 i32", "llabs": "i64 i64"},
    "brev": {"brev": "u32 u32", "brevll": "u64 u64"},
    "clz": {"clz": "u32 i32", "clzll": "u64 i32"},
    "ffs": {"ffs": "u32 i32", "ffsll": "u64 i32"},
    "popc": {"popc": "u32 i32", "popcll": "u64 i32"},
    "byte_perm": {"byte_perm": "u32 u32 u32 u32"},
    "hadd": {"hadd": "i32 i32 i32", "uhadd": "u32 u32 u32"},
    "rhadd": {"rhadd": "i32 i32 i32", "urhadd": "u32 u32 u32"},
    "mul24": {"mul24": "i32 i32 i32", "umul24": "u32 u32 u32"},
    "mulhi": {
        "mulhi": "i32 i32 i32",
        "umulhi": "u32 u32 u32",
        "mul64hi": "i64 i64 i64",
        "umul64hi": "u64 u64 u64",
    },
    "sad": {"sad": "i32 i32 i32 i32", "usad": "u32 u32 u32 u32"},
    "isnan": {"isnanf": "f32 i32", "isnand": "f64 i32"},
    "isinf": {"isinff": "f32 i32", "isinfd": "f64 i32"},
    "isfinite": {"finitef": "f32 i32", "isfinited": "f64 i32"},
    "signbit": {"signbitf": "f32 i32", "signbitd": "f64 i32"},
    "bitcast": {
        "int_as_float": "i32 f32",
        "uint_as_float": "u32 f32",
        "float_as_int": "f32 i32",
        "float_as_uint": "f32 u32",
        "longlong_as_double": "i64 f64",
        "double_as_longlong": "f64 i64",
    },
    "convert": {"int2double_rn": "i32 f64", "uint2double_rn": "u32 f64"},
    "high_word": {"double2hiint": "f64 i32"},
    "low_word": {"double2loint": "f64 i32"},
    "from_words": {"hiloint2double": "u32 u32 f64"},
    "rcp64h": {"rcp64h": "f64 f64"},
    "rsqrt_rn": {"frsqrt_rn": "f32 f32"},
    "saturate": {"saturatef": "f32 f32"},
    "div": {"fast_fdividef": "f32 f32 f32"},
    "fast_pow": {"fast_powf": "f32 f32 f32"},
}

_HAVE_FAST_VARIANTS = ("sin", "cos", "tan", "exp", "exp10", "log", "log2", "log10")
_ROUNDED_ARITHMETIC = {"add": 2, "sub": 2, "mul": 2, "div": 2, "rcp": 1, "sqrt": 1}
_C_TYPES = {"float": "f32", "double": "f64", "int": "i32", "uint": "u32", "ll": "i64", "ull": "u64"}


def _rounded_variants() -> Iterator[tuple[str, str, list[str]]]:
    """The stem, operation and signature of the symbols that end in a rounding mode."""
    for letter, fma, element in (("f", "fmaf", "f32"), ("d", "fma", "f64")):
        yield fma, "fma", [element] * 4
        for operation, arity in _ROUNDED_ARITHMETIC.items():
            yield letter + operation, operation, [element] * (arity + 1)
    conversions = [("double", "float"), ("ll", "double"), ("ull", "double")]
    for integer in ("int", "uint", "ll", "ull"):
        conversions += [("float", integer), ("double", integer), (integer, "float")]
    for source, target in conversions:
        yield f"{source}2{target}", "convert", [_C_TYPES[source], _C_TYPES[target]]


def _catalogue() -> dict[str, Function]:
    symbols = {}

    def declare(name: str, operation: str, types: list[str], rounding: str = "rn") -> None:
        symbols[f"__nv_{name}"] = Function(operation, tuple(types[:-1]), types[-1], rounding)

    for signature, names in _FLOAT_FAMILIES.items():
        for name in names.split():
            declare(f"{name}f", name, signature.replace("T", "f32").split())
            declare(name, name, signature.replace("T", "f64").split())
    for name in _HAVE_FAST_VARIANTS:
        declare(f"fast_{name}f", name, ["f32", "f32"])
    for operation, signatures in _IRREGULAR.items():
        for name, signature in signatures.items():
            declare(name, operation, signature.split())
    for stem, operation, types in _rounded_variants():
        for rounding in ("rn", "rz", "rd", "ru"):
            declare(f"{stem}_{rounding}", operation, types, rounding)
    return symbols


SYMBOLS = _catalogue()


def _element_name(value: SSAValue) -> str:
    return str(value.type.element_type if isinstance(value.type, TensorType) else value.type)


def called_function(op: Operation, symbol: str) -> Function:
    """The function that a `tt.extern_elementwise` calls, or the refusal of the call."""
    if symbol not in SYMBOLS:
        raise error_at(op, f"calls {symbol!r}, which is not a libdevice function that Tilewright knows")
    function = SYMBOLS[symbol]
    expected = f"({', '.join(function.operands)}) -> {function.result}".replace("u", "i")
    found = f"({', '.join(map(_element_name, op.operands))}) -> {_element_name(op.results[0])}"
    if found != expected:
        raise error_at(op, f"calls {symbol!r} as {found}, but it is {expected}")
    return function
