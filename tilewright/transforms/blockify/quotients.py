"""Cutting a line of programs wherever a quotient of their ids changes.

Within each piece the quotient is then one scalar for all lanes, and the remainder rises with the lane. So an
address that is made of the two keeps a stride on the lane axis.
"""

from functools import reduce

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.id_splits import QUOTIENT_OF, IdSplits
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op
from tilewright.transforms.blockify.lines import Line, open_pieces


def cut_at_quotients(b: TileBuilder, line: Line, splits: IdSplits, size: int) -> tuple[TileBuilder, Line]:
    """Build the loop over the pieces of `line`, and give the kernel the quotients that the loop works out."""
    if not splits.axes:
        return b, line
    quotients: dict[Operation, SSAValue] = {}

    def room(b: TileBuilder, lane: SSAValue) -> SSAValue:
        values: dict[SSAValue, SSAValue] = {}
        rooms = []
        for op in splits.recipe:
            if isinstance(op, tt.GetProgramIdOp):
                values[op.result] = line.id_at(b, op.axis_number, lane)
                continue
            twin = b.located(op).insert(op.clone(values))
            if op in splits.axes:
                dividend, divisor = twin.operands
                quotients[op] = b.binary(QUOTIENT_OF.get(type(op), type(op)), dividend, divisor)
                moves = b.compare("ne", line.step[splits.axes[op]], 0)
                rooms.append(b.select(moves, _lanes_with_one_quotient(b, dividend, divisor, size), size))
        return reduce(lambda left, right: b.binary(arith.MinSIOp, left, right), rooms)

    b, lane, length = open_pieces(b, b.constant(0, i32), line.length, room)
    for op, value in quotients.items():
        if type(op) in QUOTIENT_OF:
            at_op = TileBuilder(op)
            value = at_op.sub(op.operands[0], at_op.mul(value, op.operands[1]))
        replace_op(op, value)
    return b, Line({axis: line.id_at(b, axis, lane) for axis in line.first}, line.step, length)


def _lanes_with_one_quotient(b: TileBuilder, dividend: SSAValue, divisor: SSAValue, size: int) -> SSAValue:
    """How many dividends in a row, from one to `size`, are sure to have the quotient of this one."""
    before_multiple = b.sub(b.sub(divisor, 1), b.binary(arith.RemSIOp, dividend, divisor))
    before_overflow = b.sub((1 << (bit_width(dividend.type) - 1)) - 1, dividend)
    further = b.binary(arith.MinSIOp, b.binary(arith.MinSIOp, before_multiple, before_overflow), size - 1)
    is_plain = b.binary(arith.AndIOp, b.compare("sge", dividend, 0), b.compare("sgt", divisor, 0))
    return b.select(is_plain, b.add(b.cast(further, i32), 1), 1)
