"""The power of two that a scalar integer is sure to be a multiple of, whether or not it has wrapped."""

from xdsl.dialects import scf
from xdsl.ir import Block, SSAValue

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith

_DEEPEST_SEARCH = 6
_RESIZES = (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp)


def trailing_zeros_of(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else 64


def trailing_zeros(value: SSAValue, depth: int = _DEEPEST_SEARCH) -> int:
    """How many of the lowest bits of `value` are zero, at least."""
    if (number := arith.constant_value(value)) is not None:
        return trailing_zeros_of(int(number))
    if depth == 0:
        return 0
    op = value.owner
    if isinstance(op, Block):
        loop = op.parent_op()
        if isinstance(loop, scf.ForOp) and value is op.args[0]:
            return min(trailing_zeros(each, depth - 1) for each in (loop.lb, loop.step))
    if isinstance(op, (arith.AddiOp, arith.SubiOp, *_RESIZES)):
        return min(trailing_zeros(operand, depth - 1) for operand in op.operands)
    if isinstance(op, arith.MuliOp):
        return min(sum(trailing_zeros(operand, depth - 1) for operand in op.operands), bit_width(value.type))
    return 0
