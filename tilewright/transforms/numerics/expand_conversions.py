"""Conversions of narrow floats without the helper routines that compilers otherwise call."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp, f32, f64
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of
from tilewright.dialects.upstream import arith
from tilewright.transforms.numerics import directed
from tilewright.transforms.numerics.encodings import bits_of, decode, encode
from tilewright.transforms.numerics.formats import format_of, is_narrow
from tilewright.transforms.numerics.terms import Term, clamp, operand_terms, rewrite_ops, where


def _to_odd_f32(x: Term) -> Term:
    """An inexact result has its last bit set, so that rounding it again is as good as rounding once."""
    chopped = directed.narrow(x, f32, "rz")
    return where(chopped.to(f64).equals(x), chopped, (chopped.bits() | 1).as_float())


@dataclass(frozen=True)
class ExpandConversionsPass(ModulePass):
    """Replace `tt.fp_to_fp`, and `arith.extf` and `arith.truncf` on narrow floats, by integer arithmetic.

    The 8-bit operands of `tt.dot` are extended to `f32`.
    """

    name = "tt-expand-conversions"

    keep: tuple[str, ...] = ("f16",)
    """The narrow types that the target extends to `f32`, and rounds to nearest from it."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_ops(
            op, {"arith.extf", "arith.truncf", "tt.fp_to_fp", "tt.dot"}, self._expand, repeatedly=False
        )

    def _expand(self, op: Operation) -> Term | None:
        if isinstance(op, tt.DotOp):
            self._extend_factors(op)
            return None
        (x,), target = operand_terms(op), element_of(op.results[0].type)
        is_tritons = isinstance(op, tt.FpToFpOp)
        if not is_tritons and {x.element.name, target.name} - {"f32"} <= {"f64"}:
            return None
        toward_zero = isinstance(op, tt.FpToFpOp) and op.rounds_toward_zero
        if is_narrow(x.element):
            x = self._extend(x)
        if not is_narrow(target):
            return (
                directed.narrow(x, target, "rz")
                if toward_zero and x.element == f64 != target
                else x.to(target)
            )
        if x.element == f64:
            x = _to_odd_f32(x)
        if is_tritons and bit_width(target) == 8:
            x = clamp(x, -format_of(target).largest, format_of(target).largest)
        return self._round(x, target, toward_zero)

    def _extend(self, x: Term) -> Term:
        if x.element.name in self.keep or arith.constant_value(x.value) is not None:
            return x.to(f32)
        return decode(bits_of(x), x.format)

    def _round(self, x: Term, target: Attribute, toward_zero: bool) -> Term:
        if target.name in self.keep and not toward_zero:
            return x.to(target)
        bits = encode(x, format_of(target), toward_zero=toward_zero)
        return bits.to(IntegerType(bit_width(target))).as_float(target)

    def _extend_factors(self, op: tt.DotOp) -> None:
        factors = operand_terms(op)[:2]
        if any(is_narrow(factor.element) and factor.width == 8 for factor in factors):
            for position, factor in enumerate(factors):
                if is_narrow(factor.element):
                    op.operands[position] = self._extend(factor).value
