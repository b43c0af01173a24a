"""Fused multiply-adds, on a processor that has none."""

from dataclasses import dataclass

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Operation, SSAValue

from tilewright.dialects.shapes import element_of
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.numerics.exact import two_sum
from tilewright.transforms.numerics.expression import MATH_OPS, Expr, operands_of, where


def _sum_rounded_to_odd(a: Expr, b: Expr) -> Expr:
    """An inexact sum is never a tie for a narrower type, so it can be rounded again."""
    total, lost = two_sum(a, b)
    bits = total.bits()
    toward_zero = bits - ((bits ^ lost.bits()) >> 63)
    return where(lost.compare("one", 0), (toward_zero | 1).as_float(), total)


@rewrites(MATH_OPS["fma"])
def _widen(b: TileBuilder, op: Operation, exact: bool) -> SSAValue | None:
    if element_of(op.results[0].type) != f32:
        return None
    left, right, addend = (operand.to(f64) for operand in operands_of(b, op))
    product = left * right
    return (_sum_rounded_to_odd(product, addend) if exact else product + addend).to(f32).value


@dataclass(frozen=True)
class WidenFmaPass(KernelPass):
    """Compute an `f32` fused multiply-add in `f64`, where the product is exact.

        %y = math.fma %a, %b, %c : f32     ->     %0 = arith.mulf (arith.extf %a), (arith.extf %b) : f64
                                                  %y = arith.truncf (arith.addf %0, (arith.extf %c))

    On a processor that lacks the instruction, LLVM would call `fmaf` for each lane.
    """

    name = "cpu-widen-fma"

    exact: bool = True
    """If not, a sum next to a tie may be rounded the wrong way, and it takes a third of the instructions."""

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _widen.given(exact=self.exact))
