"""Cutting a segment of programs wherever a quotient of their ids changes.

Within each piece the quotient is then one scalar for all programs, and the remainder rises from each to the
next. So an address that is made of the two keeps a stride on the program axis.
"""

from functools import reduce

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.id_splits import QUOTIENT_OF, IdSplits
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.transforms.blockify.grid_segments import Segment, open_pieces


def cut_at_quotients(
    b: TileBuilder, segment: Segment, splits: IdSplits, size: int
) -> tuple[TileBuilder, Segment]:
    """Build the loop over the pieces of `segment`, and give the kernel the quotients that it works out."""
    if not splits.axes:
        return b, segment
    quotients: dict[Operation, SSAValue] = {}

    def room(b: TileBuilder, first: SSAValue) -> SSAValue:
        values: dict[SSAValue, SSAValue] = {}
        rooms = []
        for op in splits.recipe:
            if isinstance(op, tt.GetProgramIdOp):
                values[op.result] = segment.id_at(b, op.axis_number, first)
                continue
            twin = b.located(op).insert(op.clone(values))
            if op in splits.axes:
                dividend, divisor = twin.operands
                quotients[op] = b.binary(QUOTIENT_OF.get(type(op), type(op)), dividend, divisor)
                moves = b.compare("ne", segment.step[splits.axes[op]], 0)
                rooms.append(b.select(moves, _programs_with_one_quotient(b, dividend, divisor, size), size))
        return reduce(lambda left, right: b.binary(arith.MinSIOp, left, right), rooms)

    b, first, length = open_pieces(b, b.constant(0, i32), segment.length, room)
    for op, value in quotients.items():
        if type(op) in QUOTIENT_OF:
            at_op = b.before(op).located(op)
            value = at_op.sub(op.operands[0], at_op.mul(value, op.operands[1]))
        b.replace(op, value)
    return b, Segment({axis: segment.id_at(b, axis, first) for axis in segment.first}, segment.step, length)


def _programs_with_one_quotient(b: TileBuilder, dividend: SSAValue, divisor: SSAValue, size: int) -> SSAValue:
    """How many dividends in a row, from one to `size`, are sure to have the quotient of this one."""
    before_multiple = b.sub(b.sub(divisor, 1), b.binary(arith.RemSIOp, dividend, divisor))
    before_overflow = b.sub((1 << (bit_width(dividend.type) - 1)) - 1, dividend)
    further = b.binary(arith.MinSIOp, b.binary(arith.MinSIOp, before_multiple, before_overflow), size - 1)
    is_plain = b.binary(arith.AndIOp, b.compare("sge", dividend, 0), b.compare("sgt", divisor, 0))
    return b.select(is_plain, b.add(b.cast(further, i32), 1), 1)
