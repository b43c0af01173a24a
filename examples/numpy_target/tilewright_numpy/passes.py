"""What must change in the IR before NumPy can say it."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites


@rewrites(arith.DivSIOp)
def divide_exactly(b: TileBuilder, op: arith.DivSIOp) -> SSAValue:
    remainder = b.binary(arith.RemSIOp, op.lhs, op.rhs)
    return b.binary(arith.FloorDivSIOp, b.sub(op.lhs, remainder), op.rhs)


class FloorDivisionPass(ModulePass):
    """Triton's division rounds towards zero and NumPy's down. They agree once the remainder is gone.

        %q = arith.divsi %a, %b

    becomes

        %r = arith.remsi %a, %b
        %m = arith.subi %a, %r
        %q = arith.floordivsi %m, %b
    """

    name = "numpy-floor-division"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, divide_exactly)
