"""How values flow through `scf.for`, `scf.while` and `scf.if`.

The three ops differ only in where a value enters and where it arrives. A `Slot` names one such path, so that
analyses and rewrites are written once for all of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region, SSAValue

STRUCTURED_OPS = (scf.ForOp, scf.WhileOp, scf.IfOp)
"""Code that sees every op tests `type(op) in` such tuples: `isinstance` is slow on abstract classes."""


@dataclass(frozen=True)
class Channel:
    """Parallel lists of operands that feed parallel lists of block arguments and results."""

    op: Operation
    senders: tuple[tuple[Operation, int], ...]
    """Each sending op, with the position of its first sent operand. The first sender runs first."""
    block: Block | None
    """The block whose arguments receive the values."""
    reaches_results: bool

    @property
    def first_argument(self) -> int:
        return 1 if isinstance(self.op, scf.ForOp) else 0

    @property
    def slots(self) -> list["Slot"]:
        sender, first = self.senders[0]
        return [Slot(self, index) for index in range(len(sender.operands) - first)]


@dataclass(frozen=True)
class Slot:
    """One position of a channel: each of its targets holds the value of one of its sources."""

    channel: Channel
    index: int

    @property
    def sources(self) -> list[SSAValue]:
        return [sender.operands[first + self.index] for sender, first in self.channel.senders]

    @property
    def argument(self) -> SSAValue | None:
        block = self.channel.block
        return None if block is None else block.args[self.channel.first_argument + self.index]

    @property
    def result(self) -> SSAValue | None:
        return self.channel.op.results[self.index] if self.channel.reaches_results else None

    @property
    def targets(self) -> list[SSAValue]:
        return [target for target in (self.argument, self.result) if target is not None]


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def channels(op: Operation) -> list[Channel]:
    """The channels of a structured control-flow op. Any other op has none."""
    if isinstance(op, scf.ForOp):
        body = op.body.block
        return [Channel(op, ((op, 3), (terminator(body), 0)), body, True)]
    if isinstance(op, scf.WhileOp):
        before = op.before_region.block
        after = op.after_region.block
        return [
            Channel(op, ((op, 0), (terminator(after), 0)), before, False),
            Channel(op, ((terminator(before), 1),), after, True),
        ]
    if isinstance(op, scf.IfOp) and op.results:
        return [Channel(op, tuple((terminator(region.block), 0) for region in op.regions), None, True)]
    return []


def slots(op: Operation) -> list[Slot]:
    return [slot for channel in channels(op) for slot in channel.slots]


def controls(op: Operation) -> list[SSAValue]:
    """The values that decide which regions of a structured op run, and how often."""
    if isinstance(op, scf.WhileOp):
        return [terminator(op.before_region.block).operands[0]]
    return list(op.operands[:3])


def is_flow(op: Operation) -> bool:
    """Whether `op` is a structured op or ends one of its blocks, and so only passes values along."""
    return type(op.parent_op() if type(op) in (scf.YieldOp, scf.ConditionOp) else op) in STRUCTURED_OPS


def blocks_of(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def operations(parent: Operation | Region) -> list[Operation]:
    """The ops inside `parent`, in order. Unlike `walk`, the list stays valid while they are rewritten."""
    found: list[Operation] = []

    def collect(regions: Iterable[Region]) -> None:
        for region in regions:
            for block in region.blocks:
                child = block.first_op
                while child is not None:
                    found.append(child)
                    if child.regions:
                        collect(child.regions)
                    child = child.next_op

    collect([parent] if isinstance(parent, Region) else parent.regions)
    return found


def captured_values(op: Operation) -> list[SSAValue]:
    """The values from outside `op` that are used inside it."""
    return [value for inner in operations(op) for value in inner.operands if not op.is_ancestor(value.owner)]


def _influenced(user: Operation, position: int) -> Iterator[SSAValue]:
    if not is_flow(user):
        yield from user.results
        for block in blocks_of(user):
            yield from block.args
        parent = user.parent_op()
        if user.next_op is None and parent is not None:
            yield from parent.results
        return
    op = user if isinstance(user, STRUCTURED_OPS) else user.parent_op()
    assert op is not None
    for channel in channels(op):
        for sender, first in channel.senders:
            if sender is user and position >= first:
                yield from Slot(channel, position - first).targets
                return
    yield from op.results
    for block in blocks_of(op):
        yield from block.args


def dependents(seeds: Iterable[SSAValue], within: Operation | None = None) -> set[SSAValue]:
    """`seeds` and every value that they can change, as data or by steering the op that yields it.

    Uses that are not `within` the given op are not followed.
    """
    found = set(seeds)
    pending = list(found)
    while pending:
        for use in pending.pop().uses:
            if within is not None and not within.is_ancestor(use.operation):
                continue
            for value in _influenced(use.operation, use.index):
                if value not in found:
                    found.add(value)
                    pending.append(value)
    return found


def slots_by_target(ops: Iterable[Operation]) -> dict[SSAValue, Slot]:
    return {target: slot for op in ops if op.regions for slot in slots(op) for target in slot.targets}


def slot_of(value: SSAValue) -> Slot | None:
    """The slot that `value` is a target of."""
    op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    return None if op is None else next((slot for slot in slots(op) if value in slot.targets), None)


def traced(seeds: Iterable[SSAValue], sources_of: Callable[[SSAValue], Iterable[SSAValue]]) -> set[SSAValue]:
    """`seeds`, their sources, the sources of those, and so on."""
    found = set()
    pending = list(seeds)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += sources_of(value)
    return found


def operands_behind(value: SSAValue) -> Sequence[SSAValue]:
    """The operands of the op that gives `value`. An argument has none."""
    return value.owner.operands if isinstance(value.owner, Operation) else ()


def contributors(root: Operation, seeds: Iterable[SSAValue]) -> set[SSAValue]:
    """`seeds` and every value under `root` that they are computed from."""
    carried = slots_by_target(operations(root))
    return traced(seeds, lambda value: carried[value].sources if value in carried else operands_behind(value))


class ForwardAnalysis(ABC):
    """An optimistic analysis in program order.

    A slot is first assumed to hold whatever its first source holds. Where another source disagrees, the
    assumption is weakened and the walk is repeated. Assumptions only weaken, so the walks end.
    """

    def solve(self, root: Operation) -> None:
        self._settled = False
        while not self._settled:
            self._settled = True
            for block in blocks_of(root):
                self._walk(block)

    @abstractmethod
    def visit(self, op: Operation) -> None:
        """Work out the results of an op that is not structured control flow."""

    @abstractmethod
    def arrive(self, slot: Slot, target: SSAValue) -> None:
        """Work out a target of `slot` from its first source and the present assumption."""

    @abstractmethod
    def weaken(self, slot: Slot) -> bool:
        """Make the assumption about `slot` fit all of its sources. Return whether it had to change."""

    def _walk(self, block: Block) -> None:
        for op in block.ops:
            if type(op) in STRUCTURED_OPS:
                self._walk_structured(op)
                continue
            self.visit(op)
            for inner in blocks_of(op) if op.regions else ():
                self._walk(inner)

    def _walk_structured(self, op: Operation) -> None:
        op_slots = slots(op)
        for block in blocks_of(op):
            for slot in op_slots:
                if slot.channel.block is block and slot.argument is not None:
                    if len(slot.channel.senders) == 1:
                        self.weaken(slot)
                    self.arrive(slot, slot.argument)
            self._walk(block)
        for slot in op_slots:
            if self.weaken(slot) and slot.argument is not None:
                self._settled = False
            if slot.result is not None:
                self.arrive(slot, slot.result)
