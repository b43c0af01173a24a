"""Tidying in linear time: folding, common subexpressions, values carried for nothing, and dead code."""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsolatedFromAbove, IsTerminator

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import Slot, blocks_of, channels, controls, is_flow, operations, slots_by_target
from tilewright.analysis.origins import Origins
from tilewright.dialects import tt, tts
from tilewright.rewriting.edits import erase, replace_op
from tilewright.rewriting.loop_carried import remove_slots
from tilewright.transforms.canonicalization import FOLDS


def _is_needless_if_unused(op: Operation) -> bool:
    if is_pure(op):
        return True
    if isinstance(op, (tt.LoadOp, tts.ReadOp)):
        return not op.is_volatile
    # A `while` loop stays: it may be there only to wait.
    return type(op) in (scf.ForOp, scf.IfOp) or (op.next_op is None and op.has_trait(IsTerminator))


class _Simplifier:
    """One walk in program order, so that each op sees operands that are already as simple as they get."""

    def __init__(self) -> None:
        self._rewriter = PatternRewriter(InsertPoint.at_start(Block()))
        self._known: dict[Hashable, Operation] = {}

    def simplify_regions(self, parent: Operation) -> None:
        outer = self._known
        if parent.has_trait(IsolatedFromAbove):
            self._known = {}
        for block in blocks_of(parent):
            count = len(self._known)
            op = block.first_op
            while op is not None:
                op = self._simplify(op)
            while len(self._known) > count:
                self._known.popitem()
        self._known = outer

    def _simplify(self, op: Operation) -> Operation | None:
        """Simplify `op`, and return the op to go on from: the first that folding has added, if any."""
        if op.regions:
            self.simplify_regions(op)
        elif op.results and is_pure(op):
            previous = op.prev_op
            block = op.parent
            assert block is not None
            self._rewriter.has_done_action = False
            FOLDS.match_and_rewrite(op, self._rewriter)
            if self._rewriter.has_done_action:
                return block.first_op if previous is None else previous.next_op
            key = (type(op), *op.operands, *op.properties.items(), *op.result_types)
            twin = self._known.setdefault(key, op)
            if twin is not op:
                following = op.next_op
                replace_op(op, *twin.results)
                return following
        return op.next_op


def _terminators(op: Operation) -> list[Operation]:
    ends = (block.last_op for block in blocks_of(op))
    return [end for end in ends if end is not None and end.has_trait(IsTerminator)]


def remove_dead_code(root: Operation) -> None:
    """Remove the ops and carried values that no side effect depends on."""
    ops = operations(root)
    if slot_of := slots_by_target(ops):
        _remove_unreached(root, ops, slot_of)
        return
    # With no carried values, uses form no cycles, and one walk backwards is enough.
    for op in reversed(ops):
        for result in op.results:
            if result.first_use is not None:
                break
        else:
            if op.next_op is not None and _is_needless_if_unused(op) and not _holds_effects(op):
                erase(op)


def _holds_effects(op: Operation) -> bool:
    return bool(op.regions) and not all(map(_is_needless_if_unused, operations(op)))


def _remove_unreached(root: Operation, ops: list[Operation], slot_of: dict[SSAValue, Slot]) -> None:
    live_ops: set[Operation] = {root}
    live_slots: set[Slot] = set()
    pending = [op for op in ops if not _is_needless_if_unused(op)]
    pending += _terminators(root)

    def need(values: list[SSAValue]) -> None:
        while values:
            value = values.pop()
            if (slot := slot_of.get(value)) is not None and slot not in live_slots:
                live_slots.add(slot)
                values += slot.sources
            owner = value.op if type(value) is OpResult else value.owner.parent_op()
            if owner is not None and owner not in live_ops:
                pending.append(owner)

    while pending:
        op = pending.pop()
        if op in live_ops:
            continue
        live_ops.add(op)
        if (parent := op.parent_op()) is not None and parent not in live_ops:
            pending.append(parent)
        pending += _terminators(op) if op.regions else ()
        if not is_flow(op):
            need(list(op.operands))
        elif op.regions:
            need(controls(op))

    for op in ops:
        if op in live_ops:
            for channel in channels(op) if op.regions else ():
                if dead := {slot.index for slot in channel.slots if slot not in live_slots}:
                    remove_slots(channel, dead)
        elif op.parent_op() in live_ops:
            erase(op)


def clean_up(root: Operation) -> None:
    for target, origin in Origins(root).origins.items():
        target.replace_all_uses_with(origin)
    remove_dead_code(root)
    _Simplifier().simplify_regions(root)
    remove_dead_code(root)


@dataclass(frozen=True)
class CleanupPass(ModulePass):
    """Fold, share and remove what can be, in `tt` and `tts` code.

    It applies the ops' canonicalisation patterns in one walk, merges equal pure ops, and drops dead code and
    values that loops and branches carry for nothing.

    ```mlir
    %xs = tt.splat %x : i32 -> tensor<4xi32>
    %ys = tt.splat %y : i32 -> tensor<4xi32>
    %sums = arith.addi %xs, %ys : tensor<4xi32>
    // becomes
    %sum = arith.addi %x, %y : i32
    %sums = tt.splat %sum : i32 -> tensor<4xi32>
    ```
    """

    name = "tt-cleanup"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        clean_up(op)
