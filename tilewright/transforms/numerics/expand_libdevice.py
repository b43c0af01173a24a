"""Triton's library calls and its own elementwise ops, as `arith` and `math`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add, methodcaller, mul, sub, truediv

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f64, i1, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from tilewright.analysis.libdevice import Function, called_function
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics import bessel, bitwise, composed, directed, error_functions, exact, gamma
from tilewright.transforms.numerics.expression import MATH_OPS, Expr, at_most, fma, operands_of, where
from tilewright.transforms.numerics.ptx.expand import expand_inline_ptx
from tilewright.transforms.numerics.scaled_dot import expand_scaled_dot

Formula = Callable[..., Expr]

_SAME_IN_MATH = """floor ceil trunc round rsqrt exp exp2 expm1 log log2 log10 log1p erf copysign
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"""
_MATH_NAMES = {name: name for name in _SAME_IN_MATH.split()}
_MATH_NAMES |= {"rint": "roundeven", "nearbyint": "roundeven", "clz": "ctlz", "popc": "ctpop"}
_NEWER_IN_MATH = {name: name for name in ("cbrt", "erfc", "isfinite", "isinf", "isnan")}
_NEWER_IN_MATH |= {"pow": "powf", "powi": "fpowi"}
"""Ops that not every target has, or has as exactly as the formulas below."""
_ERROR_FUNCTIONS = ("erfc", "erfcx", "erfinv", "erfcinv", "normcdf", "normcdfinv")


def _math(name: str, x: Expr, *others: Expr) -> Expr:
    return x.math(name, *others)


def _high_word_only(x: Expr) -> Expr:
    return (x.bits() & -1 << 32).as_float()


def _ilogb(x: Expr) -> Expr:
    exponent = (exact.frexp(x)[1] - 1).to(i32)
    return where(abs(x) > 0, where(exact.is_infinite(x), 2**31 - 1, exponent), -(2**31))


_FORMULAS: dict[str, Formula] = {
    **{name: partial(_math, math_name) for name, math_name in _MATH_NAMES.items()},
    **{name: getattr(error_functions, name) for name in _ERROR_FUNCTIONS},
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), composed.norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), composed.reciprocal_norm),
    **dict.fromkeys(("ldexp", "scalbn"), exact.ldexp),
    **dict.fromkeys(("abs", "fabs"), abs),
    "brev": bitwise.reverse_bits,
    "ffs": bitwise.find_first_set,
    "byte_perm": bitwise.permute_bytes,
    "isnan": Expr.is_nan,
    "isinf": exact.is_infinite,
    "isfinite": exact.is_finite,
    "signbit": exact.has_sign_bit,
    "logb": exact.logb,
    "ilogb": _ilogb,
    "nextafter": exact.nextafter,
    "remainder": exact.remainder,
    "fmod": lambda x, y: x.apply(arith.RemfOp, y),
    "fdim": lambda x, y: where(x <= y, 0, x - y),
    "saturate": lambda x: where(x > 0, at_most(x, 1), 0),
    "llrint": lambda x: exact.gpu_integer(x.math("roundeven"), i64),
    "llround": lambda x: exact.gpu_integer(x.math("round"), i64),
    "high_word": lambda x: x.bits() >> 32,
    "low_word": Expr.bits,
    "from_words": lambda high, low: (high.to(i64) << 32 | low.to(i64, signed=False)).as_float(),
    "rcp64h": lambda x: _high_word_only(1 / _high_word_only(x)),
    "cbrt": composed.cube_root,
    "rcbrt": lambda x: 1 / composed.cube_root(x),
    "exp10": lambda x: x.like(10).math("powf", x),
    "pow": composed.power,
    "powi": composed.integer_power,
    "fast_pow": lambda x, y: (y * x.math("log2")).math("exp2"),
    "sinpi": composed.sinpi,
    "cospi": composed.cospi,
    "lgamma": gamma.lgamma,
    "tgamma": gamma.tgamma,
}

# These take their last operand as an `f64`, whatever the type of the call.
_IN_DOUBLE: dict[str, Formula] = {
    **{f"j{order}": partial(bessel.first_kind, order) for order in (0, 1)},
    **{f"y{order}": partial(bessel.second_kind, order) for order in (0, 1)},
    **{f"cyl_bessel_i{order}": partial(bessel.modified, order) for order in (0, 1)},
    "jn": bessel.jn,
    "yn": bessel.yn,
    "rsqrt_rn": methodcaller("math", "rsqrt"),
}

_BY_SIGNEDNESS: dict[str, Formula] = {
    "hadd": partial(bitwise.halving_add, upward=False),
    "rhadd": partial(bitwise.halving_add, upward=True),
    "mul24": bitwise.product_of_24_bits,
    "mulhi": bitwise.high_product,
    "sad": bitwise.add_distance,
}

# To nearest, and in any other direction.
_BY_ROUNDING: dict[str, tuple[Formula, Formula]] = {
    "add": (add, directed.add),
    "sub": (sub, lambda a, b, rounding: directed.add(a, -b, rounding)),
    "mul": (mul, directed.multiply),
    "div": (truediv, directed.divide),
    "rcp": (partial(truediv, 1), lambda x, rounding: directed.divide(x.like(1), x, rounding)),
    "sqrt": (methodcaller("math", "sqrt"), directed.square_root),
    "fma": (fma, directed.multiply_add),
}


def _convert(function: Function, x: Expr, element: Attribute) -> Expr:
    (source,) = function.operands
    target = function.result
    rounding = function.rounding
    if target[0] != "f":
        whole = directed.to_whole(x, rounding)
        return exact.gpu_integer(whole, element, signed=target[0] == "i")
    if rounding == "rn":
        return x.to(element, signed=source[0] != "u")
    if source[0] == "f":
        return directed.narrow(x, element, rounding)
    return directed.from_integer(x, element, rounding, signed=source[0] == "i")


def _called(function: Function, operands: Sequence[Expr], element: Attribute) -> Expr:
    name = function.operation
    if name == "bitcast":
        return operands[0].apply(arith.BitcastOp, to=element)
    if name == "convert":
        return _convert(function, operands[0], element)
    if name in _BY_ROUNDING:
        nearest, other = _BY_ROUNDING[name]
        return nearest(*operands) if function.rounding == "rn" else other(*operands, function.rounding)
    if name in _BY_SIGNEDNESS:
        return _BY_SIGNEDNESS[name](*operands, signed=function.result[0] == "i")
    if name in _IN_DOUBLE:
        return _IN_DOUBLE[name](*operands[:-1], operands[-1].to(f64)).to(element)
    return _FORMULAS[name](*operands).to(element, signed=False)


@rewrites(tt.ExternElementwiseOp)
def _expand_call(b: TileBuilder, op: tt.ExternElementwiseOp) -> Rewritten:
    return _called(called_function(op, op.symbol.data), operands_of(b, op), element_of(op.result.type)).value


@rewrites(tt.ExternElementwiseOp)
def _call_as_math(b: TileBuilder, op: tt.ExternElementwiseOp) -> Rewritten:
    name = called_function(op, op.symbol.data).operation
    if name not in _NEWER_IN_MATH:
        return None
    type = with_element(op.result.type, i1) if name.startswith("is") else op.result.type
    result = b.make(MATH_OPS[_NEWER_IN_MATH[name]], op.operands, type)
    return b.cast(result, element_of(op.result.type))


@rewrites(tt.ClampFOp)
def _expand_clamp(b: TileBuilder, op: tt.ClampFOp) -> Rewritten:
    if op.propagates_nan:
        return b.binary(arith.MinimumfOp, b.binary(arith.MaximumfOp, op.x, op.min), op.max)
    return b.binary(arith.MinnumfOp, b.binary(arith.MaxnumfOp, op.x, op.min), op.max)


@rewrites(tt.MulhiUIOp)
def _expand_high_product(b: TileBuilder, op: tt.MulhiUIOp) -> Rewritten:
    return bitwise.high_product(*operands_of(b, op)).value


@rewrites(tt.PreciseDivFOp, tt.ApproxDivFOp)
def _expand_division(b: TileBuilder, op: Operation) -> Rewritten:
    return b.binary(arith.DivfOp, *op.operands)


@rewrites(tt.PreciseSqrtOp)
def _expand_square_root(b: TileBuilder, op: tt.PreciseSqrtOp) -> Rewritten:
    return _math("sqrt", *operands_of(b, op)).value


_EXPANSIONS = (
    _expand_call,
    expand_inline_ptx,
    _expand_clamp,
    _expand_high_product,
    _expand_division,
    _expand_square_root,
    expand_scaled_dot,
)
LIBDEVICE = PatternSet(*(pattern.keeping_attributes() for pattern in _EXPANSIONS))
_LIBDEVICE_AS_MATH = PatternSet(_call_as_math.keeping_attributes(), LIBDEVICE)


@dataclass(frozen=True)
class ExpandLibdevicePass(ModulePass):
    """Replace libdevice calls, inline PTX, `tt.clampf`, `tt.mulhiui`, the precise ops and `tt.dot_scaled` by
    `arith`, `math` and `tt.dot`. Unknown symbols, and PTX that does more than compute, are refused.

    ```mlir
    %y = tt.extern_elementwise %x {symbol = "__nv_tanhf", ...} : (f32) -> f32
    // becomes
    %y = math.tanh %x : f32
    ```
    """

    name = "tt-expand-libdevice"

    keep_math: bool = False
    """Write every function that `math` has as that one op."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, _LIBDEVICE_AS_MATH if self.keep_math else LIBDEVICE)
