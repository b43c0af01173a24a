"""PTX's float instructions. An approximate one is computed as well as the exact one would be."""

from collections.abc import Callable
from math import inf, nan
from operator import add, mul, truediv

from xdsl.dialects.builtin import f32

from tilewright.dialects.upstream import arith
from tilewright.transforms.numerics import directed, exact
from tilewright.transforms.numerics.expression import Expr, at_most, fma, where
from tilewright.transforms.numerics.formats import is_narrow
from tilewright.transforms.numerics.ptx.step import FLOATS, Formula, Rules, Step

RULES = Rules()

_MATH_NAMES = {"sin": "sin", "cos": "cos", "tanh": "tanh", "lg2": "log2", "ex2": "exp2", "rsqrt": "rsqrt"}


def flushed(step: Step, x: Expr) -> Expr:
    """With `.ftz`, a subnormal number is a zero of its sign."""
    if not step.take("ftz"):
        return x
    return where(abs(x) < x.format.smallest_normal, x * 0.0, x)


def limited(step: Step, x: Expr) -> Expr:
    """With `.sat` or `.relu`."""
    if step.take("sat"):
        return where(x > 0, at_most(x, 1), 0)
    return where(x <= 0, 0, x) if step.take("relu") else x


def _arithmetic(opcodes: str, count: int) -> Callable[[Formula], Formula]:
    """For a formula that leaves flushing and limiting to this."""

    def register(formula: Formula) -> Formula:
        @RULES.formula(opcodes, FLOATS, count)
        def whole(step: Step, *operands: Expr) -> Expr:
            return limited(step, flushed(step, formula(step, *(flushed(step, x) for x in operands))))

        return formula

    return register


def _rounded(step: Step, nearest: Formula, otherwise: Formula, *operands: Expr) -> Expr:
    rounding = step.rounding() or "rn"
    if rounding == "rn":
        return nearest(*operands)
    if is_narrow(operands[0].element):
        raise step.refusal()
    return otherwise(*operands, rounding)


@_arithmetic("add sub", 2)
def _add(step: Step, a: Expr, b: Expr) -> Expr:
    return _rounded(step, add, directed.add, a, b if step.opcode == "add" else -b)


@_arithmetic("mul", 2)
def _multiply(step: Step, a: Expr, b: Expr) -> Expr:
    return _rounded(step, mul, directed.multiply, a, b)


def _fused(*operands: Expr) -> Expr:
    if not is_narrow(operands[0].element):
        return fma(*operands)
    # In `f32` the product is exact. An inexact sum is made odd, so that rounding it again is harmless.
    a, b, c = (x.to(f32) for x in operands)
    total = fma(a, b, c)
    lost = exact.two_sum(a * b, c)[1]
    chopped = where((lost < 0) ^ (total < 0), total.bits() - 1, total.bits())
    return where(abs(lost) > 0, (chopped | 1).as_float(), total).to(operands[0].element)


@_arithmetic("fma mad", 3)
def _multiply_add(step: Step, a: Expr, b: Expr, c: Expr) -> Expr:
    return _rounded(step, _fused, directed.multiply_add, a, b, c)


@_arithmetic("div", 2)
def _divide(step: Step, a: Expr, b: Expr) -> Expr:
    step.take("approx", "full")
    return _rounded(step, truediv, directed.divide, a, b)


@_arithmetic("rcp", 1)
def _reciprocal(step: Step, a: Expr) -> Expr:
    return _divide(step, a.like(1), a)


@_arithmetic("sqrt", 1)
def _square_root(step: Step, a: Expr) -> Expr:
    step.take("approx")
    return _rounded(step, lambda x: x.math("sqrt"), directed.square_root, a)


@_arithmetic(" ".join(_MATH_NAMES), 1)
def _approximate(step: Step, a: Expr) -> Expr:
    step.take("approx")
    return a.math(_MATH_NAMES[step.opcode])


@_arithmetic("abs neg", 1)
def _change_sign(step: Step, a: Expr) -> Expr:
    return abs(a) if step.opcode == "abs" else -a


@_arithmetic("copysign", 2)
def _copy_sign(step: Step, sign: Expr, size: Expr) -> Expr:
    return size.math("copysign", sign)


@_arithmetic("min max", 2)
def _extreme(step: Step, a: Expr, b: Expr) -> Expr:
    signs = None
    if step.take("xorsign") and step.take("abs"):
        signs = (a.bits() ^ b.bits()).as_float(a.element)
        a = abs(a)
        b = abs(b)
    result = a.apply(arith.MinimumfOp if step.opcode == "min" else arith.MaximumfOp, b)
    if not step.take("NaN"):
        result = where(a.is_nan(), b, where(b.is_nan(), a, result))
    return result if signs is None else where(result.is_nan(), nan, result.math("copysign", signs))


@RULES.formula("testp", "f32 f64", 1)
def _classify(step: Step, a: Expr) -> Expr:
    smallest = a.format.smallest_normal
    tests: dict[str, Callable[[], Expr]] = {
        "finite": lambda: exact.is_finite(a),
        "infinite": lambda: exact.is_infinite(a),
        "number": lambda: ~a.is_nan(),
        "notanumber": a.is_nan,
        "normal": lambda: a.equals(0) | (abs(a) >= smallest) & (abs(a) < inf),
        "subnormal": lambda: a.differs(0) & (abs(a) < smallest),
    }
    if not (name := step.take(*tests)):
        raise step.refusal()
    return tests[name]()
