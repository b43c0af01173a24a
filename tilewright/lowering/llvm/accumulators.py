"""Reducing in each trip of a loop, where a GPU kernel would carry a whole tile and reduce it afterwards.

total = zeros((M, N))                  total = sum(zeros((M, N)), 1)
for ...: total += term          ->     for ...: total += sum(term, 1)
total = sum(total, 1)
"""

import math

from xdsl.dialects import scf
from xdsl.ir import Operation, OpResult, SSAValue

from tilewright.analysis.flow import Slot, channels
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm.transposes import is_turned
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op
from tilewright.rewriting.loop_carried import add_slot, feed

IDENTITIES = {
    **{"arith.addf": -0.0, "arith.mulf": 1.0, "arith.maxnumf": math.nan, "arith.minnumf": math.nan},
    **{"arith.maximumf": -math.inf, "arith.minimumf": math.inf},
    **{"arith.addi": 0, "arith.muli": 1, "arith.ori": 0, "arith.xori": 0, "arith.andi": -1},
}
# Combining the lanes of a vector costs about as much as carrying a row of this length.
_SHORTEST_ROW = 128


def plain_combiner(reduce: tt.ReduceOp) -> str | None:
    """The name of the one op in the body, if it is among `IDENTITIES`."""
    *ops, end = reduce.body.block.ops
    if len(ops) != 1 or ops[0].name not in IDENTITIES or tuple(end.operands) != ops[0].results:
        return None
    return ops[0].name if set(ops[0].operands) == set(reduce.body.block.args) else None


def reduce_in_loop(reduce: tt.ReduceOp) -> None:
    total, combiner = reduce.srcs[0], plain_combiner(reduce)
    if not (
        combiner and isinstance(total, OpResult) and isinstance(total.op, scf.ForOp) and total.has_one_use()
    ):
        return
    (channel,) = channels(total.op)
    slot = Slot(channel, total.index)
    (initial, updated), held, mask = slot.sources, slot.argument, None
    last = update = updated.owner
    if isinstance(update, arith.SelectOp) and update.operands[2] is held and updated.has_one_use():
        mask, updated = update.operands[:2]
        update = updated.owner
    if not (isinstance(update, Operation) and update.name == combiner and held in update.operands):
        return
    assert held is not None and isinstance(last, Operation)
    term, shape = update.operands[update.operands[0] is held], shape_of(total.type)
    is_private = updated.has_one_use() and held.uses.get_length() == (1 if mask is None else 2)
    is_cheaper = reduce.axis.value.data < len(shape) - 1 or shape[-1] >= _SHORTEST_ROW or is_turned(term)
    if not (is_private and is_cheaper):
        return

    def reduced(b: TileBuilder, tile: SSAValue) -> SSAValue:
        return b.insert(reduce.clone({total: tile})).results[0]

    start = reduced(TileBuilder(reduce).before(total.op), initial)
    small, b = add_slot(channel, start.type, start), TileBuilder(last)
    assert small.argument is not None and small.result is not None
    term = term if mask is None else b.select(mask, term, IDENTITIES[combiner])
    feed(small, [start, b.binary(type(update), small.argument, reduced(b, term))])
    replace_op(reduce, small.result)
