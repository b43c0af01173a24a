"""Reducing in each trip of a loop, where a GPU kernel would carry a whole tile and reduce it afterwards."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation, OpResult, SSAValue

from tilewright.analysis.flow import Slot, channels
from tilewright.analysis.reductions import combiner_of, identity_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.cpu.transposes import is_turned

# Combining the lanes of a vector costs about as much as carrying a row of this length.
_SHORTEST_ROW = 128


@rewrites(tt.ReduceOp)
def _reduce_in_loop(b: TileBuilder, reduce: tt.ReduceOp) -> SSAValue | None:
    total = reduce.srcs[0]
    combiner = combiner_of(reduce)
    if not (
        combiner and isinstance(total, OpResult) and isinstance(total.op, scf.ForOp) and total.has_one_use()
    ):
        return None
    (channel,) = channels(total.op)
    slot = Slot(channel, total.index)
    initial, updated = slot.sources
    held = slot.argument
    last = update = updated.owner
    mask = None
    if isinstance(update, arith.SelectOp) and update.operands[2] is held and updated.has_one_use():
        mask, updated = update.operands[:2]
        update = updated.owner
    if not (type(update) is type(combiner) and held in update.operands):
        return None
    assert held is not None and isinstance(last, Operation)
    term = update.operands[update.operands[0] is held]
    shape = shape_of(total.type)
    is_private = updated.has_one_use() and held.uses.get_length() == (1 if mask is None else 2)
    is_cheaper = reduce.axis.value.data < len(shape) - 1 or shape[-1] >= _SHORTEST_ROW or is_turned(term)
    if not (is_private and is_cheaper):
        return None

    def reduced(b: TileBuilder, tile: SSAValue) -> SSAValue:
        return b.insert(reduce.clone({total: tile})).results[0]

    start = reduced(b.before(total.op), initial)
    small = add_slot(channel, start.type, start)
    b = b.located(last).before(last)
    assert small.argument is not None
    term = term if mask is None else b.select(mask, term, identity_of(combiner))
    feed(small, [start, b.binary(type(combiner), small.argument, reduced(b, term))])
    return small.result


@dataclass(frozen=True)
class ReduceInLoopPass(KernelPass):
    """Reduce in each trip a tile that a loop carries only to reduce it afterwards.

    total = zeros((M, N))                  total = sum(zeros((M, N)), 1)
    for ...: total += term          ->     for ...: total += sum(term, 1)
    total = sum(total, 1)
    """

    name = "cpu-reduce-in-loop"

    def run_on(self, function: Operation) -> None:
        if apply_patterns(function, _reduce_in_loop):
            remove_dead_code(function)
