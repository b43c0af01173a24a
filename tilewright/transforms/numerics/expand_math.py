"""The `math` dialect as plain arithmetic, which runs on whole vectors as no library call does."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, f64
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics import (
    bitwise,
    composed,
    error_functions,
    exact,
    exponentials,
    integer_turns,
    trigonometry,
)
from tilewright.transforms.numerics.expression import MATH_OPS, Expr, operands_of, where
from tilewright.transforms.numerics.formats import is_narrow

_FOR_ANY_TYPE: dict[str, Callable[..., Expr]] = {
    "absf": exact.absolute,
    "copysign": exact.copysign,
    "floor": exact.floor,
    "ceil": exact.ceil,
    "trunc": exact.trunc,
    "round": exact.round_half_away,
    "roundeven": exact.roundeven,
    "isnan": Expr.is_nan,
    "isinf": exact.is_infinite,
    "isfinite": exact.is_finite,
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": lambda x: 1 / x.math("sqrt"),
    "fpowi": composed.integer_power,
    "erfc": error_functions.erfc,
    "absi": lambda x: where(x < 0, -x, x),
    "ctpop": bitwise.count_ones,
    "ctlz": bitwise.count_leading_zeros,
    "cttz": bitwise.count_trailing_zeros,
}

_EXPONENTIAL = "exp exp2 expm1 log log2 log1p sinh cosh tanh asinh acosh atanh"
_FOR_F64: dict[str, Callable[..., Expr]] = {
    **{name: getattr(exponentials, name) for name in _EXPONENTIAL.split()},
    "log10": exponentials.log_base_ten,
}
_FOR_F32: dict[str, Callable[..., Expr]] = {
    **_FOR_F64,
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    "cbrt": exponentials.cbrt,
    "erf": exponentials.erf,
    "powf": exponentials.power,
}
_WITHOUT_FMA = _FOR_F32 | {"sin": integer_turns.sin, "cos": integer_turns.cos, "tan": integer_turns.tan}


@rewrites(*(MATH_OPS[name] for name in (*_FOR_ANY_TYPE, *_FOR_F32)))
def _expand(b: TileBuilder, op: Operation, keep: Collection[str], doubles: bool) -> Rewritten:
    name = op.name.removeprefix("math.")
    if name in keep:
        return None
    operands = operands_of(b, op)
    if name in _FOR_ANY_TYPE and not is_narrow(operands[0].element):
        return _FOR_ANY_TYPE[name](*operands).value
    if doubles and operands[0].element == f64 and name in _FOR_F64:
        return _FOR_F64[name](*operands).value
    formulas = _FOR_F32 if "fma" in keep else _WITHOUT_FMA
    return formulas[name](*operands).value if name in formulas and operands[0].element == f32 else None


def math_patterns(keep: Collection[str], *, doubles: bool = False) -> PatternSet:
    """A formula may use other `math` ops, so these are to be applied repeatedly."""
    return PatternSet(_expand.given(keep=keep, doubles=doubles))


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Replace `math` ops by arithmetic without branches. Transcendental functions of `f64` stay, and so does
    `math.sqrt`. Narrow floats must have been widened.

    ```mlir
    %y = math.rsqrt %x : f32
    // becomes
    %root = math.sqrt %x : f32
    %y = arith.divf %one, %root : f32
    ```
    """

    name = "tt-expand-math"

    keep: tuple[str, ...] = ("absf", "fma", "floor", "ceil", "trunc", "round", "roundeven", "copysign")
    """The ops that the target has. Without `fma`, `f32` formulas use no wider type, and errors grow."""
    doubles: bool = False
    """Whether to expand the exponentials, logarithms and hyperbolic functions of `f64` too."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, math_patterns(self.keep, doubles=self.doubles), repeatedly=True)
