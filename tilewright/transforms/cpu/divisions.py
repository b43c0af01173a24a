"""Dividing vectors of integers, which processors have no instruction for."""

from dataclasses import dataclass

from xdsl.dialects.builtin import f64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.constants import literal
from tilewright.dialects import cpu
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cpu.kernel_pass import KernelPass

_WIDEST_EXACT_BITS = 32


@rewrites(arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp)
def _divide_in_floats(b: TileBuilder, op: Operation) -> SSAValue | None:
    dividend, divisor = op.operands
    # LLVM multiplies by the inverse of a constant.
    if (
        not isinstance(op.parent_op(), cpu.SegmentOp)
        or bit_width(dividend.type) > _WIDEST_EXACT_BITS
        or isinstance(literal(divisor), int)
    ):
        return None
    signed = isinstance(op, arith.DivSIOp | arith.RemSIOp)
    ratio = b.binary(arith.DivfOp, *(b.cast(each, f64, signed=signed) for each in op.operands))
    quotient = b.cast(ratio, dividend.type, signed=signed)
    return (
        quotient
        if isinstance(op, arith.DivSIOp | arith.DivUIOp)
        else b.sub(dividend, b.mul(quotient, divisor))
    )


@dataclass(frozen=True)
class DivideInFloatsPass(KernelPass):
    """Divide integers of up to 32 bits as `f64`, in segments. The ratio never rounds up to the next integer.

        %q = arith.divsi %x, %d : i32   ->   %ratio = arith.divf (arith.sitofp %x), (arith.sitofp %d) : f64
                                             %q = arith.fptosi %ratio : f64 to i32

    Divisors must have been made safe.
    """

    name = "cpu-divide-in-floats"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _divide_in_floats)
