"""The `math` dialect as plain arithmetic, which runs on whole vectors where a library call takes one lane."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.transforms.numerics import (
    bitwise,
    composed,
    error_functions,
    exact,
    exponentials,
    integer_turns,
    trigonometry,
)
from tilewright.transforms.numerics.formats import is_narrow
from tilewright.transforms.numerics.terms import Term, operand_terms, rewrite_ops, where

_FOR_ANY_TYPE: dict[str, Callable[..., Term]] = {
    "absf": exact.absolute,
    "copysign": exact.copysign,
    "floor": exact.floor,
    "ceil": exact.ceil,
    "trunc": exact.trunc,
    "round": exact.round_half_away,
    "roundeven": exact.roundeven,
    "isnan": Term.is_nan,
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

_EXPONENTIAL = "exp exp2 expm1 log log2 log1p cbrt sinh cosh tanh asinh acosh atanh erf"
_FOR_F32: dict[str, Callable[..., Term]] = {
    **{name: getattr(exponentials, name) for name in _EXPONENTIAL.split()},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
    "log10": exponentials.log_base_ten,
    "powf": exponentials.power,
}
_WITHOUT_FMA = _FOR_F32 | {"sin": integer_turns.sin, "cos": integer_turns.cos, "tan": integer_turns.tan}


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Replace `math` ops by arithmetic without branches. Transcendental functions of `f64` stay, and so does
    `math.sqrt`. Narrow floats must have been widened.
    """

    name = "tt-expand-math"

    keep: tuple[str, ...] = ("absf", "fma", "floor", "ceil", "trunc", "round", "roundeven", "copysign")
    """The ops that the target has. Without `fma`, `f32` formulas use no wider type, and errors grow."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names = {f"math.{name}" for name in (*_FOR_ANY_TYPE, *_FOR_F32) if name not in self.keep}
        rewrite_ops(op, names, self._expand)

    def _expand(self, op: Operation) -> Term | None:
        name, operands = op.name.removeprefix("math."), operand_terms(op)
        if name in _FOR_ANY_TYPE and not is_narrow(operands[0].element):
            return _FOR_ANY_TYPE[name](*operands)
        formulas = _FOR_F32 if "fma" in self.keep else _WITHOUT_FMA
        return formulas[name](*operands) if name in formulas and operands[0].element == f32 else None
