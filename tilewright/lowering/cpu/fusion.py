"""Which ops share a loop, and which tiles exist in memory.

An elementwise op or a load is pending until a store, a reduction or another op that runs a loop wants its
result, and then joins that loop. The loop stays open, and later ops join it too if they share a value with
it. A result that is wanted after its loop has closed becomes an output. Index arithmetic and views are
repeated in each loop.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.analysis.aliasing import Aliasing
from tilewright.analysis.cpu.hazards import conflicting, is_plain_read, updates_in_step
from tilewright.analysis.cpu.layouts import lengths_of
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import blocks_of, is_flow, operations
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.reductions import combiner_of
from tilewright.analysis.views import view_of
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.shapes import element_of, has_axes
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.lowering.cpu.views import (
    combined_axis,
    has_plain_body,
    is_along_rows,
    is_generator,
    is_view,
    lengths_swept,
    renames,
    tile_inputs,
    unrenamed,
)

MOST_SPREAD_COST = 6
"""Under a view an element may be wanted many times, so a costlier one is read from memory."""
_MOST_REPEATED_COST = 48
_DIVISION_COST = 8
# LLVM's time is not linear in the size of a basic block.
_MOST_MEMBERS = 128


@dataclass(eq=False)
class Group:
    """The ops of one loop."""

    lengths: tuple[int, ...]
    members: list[Operation] = field(default_factory=list)
    outputs: dict[SSAValue, Attribute] = field(default_factory=dict)
    """The values that it leaves in memory, each with the type that is asked for first."""
    before: Operation | None = None
    """Where the loop stands, once it has closed."""
    followers: list[Operation] = field(default_factory=list)
    """Scalar ops on its reductions, which move to after it."""

    def accesses(self) -> Iterator[Operation]:
        return (op for op in self.members if isinstance(op, ViewAccessOp))

    def asserts(self) -> bool:
        return any(type(op) is tt.AssertOp for op in self.members)


class Handover(NamedTuple):
    """A tile operand of an op that stays. With no `group`, `source` comes from another such op."""

    user: Operation
    position: int
    source: SSAValue
    group: Group | None


@dataclass
class _Frame:
    """How far planning has come in one block."""

    op: Operation
    open: Group | None = None
    waiting: set[Operation | Block] = field(default_factory=set)
    """The ops that cannot run before the open group has closed, and its reductions."""
    reads: dict[Operation, None] = field(default_factory=dict)
    """Those that are pending."""


def _is_deferred(op: Operation) -> bool:
    if type(op) is tt.MapElementwiseOp:
        return op.pack.value.data == 1 and has_plain_body(op)
    return is_elementwise(op) or type(op) is tt.GatherOp or is_plain_read(op)


def _is_division(op: Operation) -> bool:
    return op.name.startswith(("arith.div", "arith.rem"))


def _runs_a_loop(op: Operation) -> bool:
    if type(op) is tt.MapElementwiseOp:
        return op.pack.value.data == 1
    return isinstance(op, ViewAccessOp | tt.ReduceOp | tt.ScanOp | tt.AssertOp)


def _shares_its_loop(op: Operation) -> bool:
    """Along a row, a body with no identity needs whole vectors, which a loop with loads may not have."""
    if isinstance(op, tt.ReduceOp | tt.ScanOp):
        if isinstance(op, tt.ScanOp):
            return is_along_rows(op) and not op.is_reversed and combiner_of(op) is not None
        return combiner_of(op) is not None if is_along_rows(op) else has_plain_body(op)
    return type(op) in (tts.WriteOp, tt.AssertOp)


def _is_on_tiles(op: Operation) -> bool:
    if isinstance(op, ViewAccessOp):
        return bool(view_of(op).shape)
    return any(map(has_axes, op.results)) or any(map(has_axes, op.operands))


def _inputs_in_step(op: Operation) -> list[SSAValue]:
    """Those that `op` reads at its own point."""
    if isinstance(op, tt.GatherOp):
        return [unrenamed(op.indices)]
    lengths = lengths_swept(op)
    return [value for value in tile_inputs(op) if lengths_of(value) == lengths]


class Fusion:
    def __init__(self, function: Operation, *, fuses: bool) -> None:
        self.groups: list[Group] = []
        """Each comes after those whose outputs it reads."""
        self.costs: dict[SSAValue, int] = {}
        """The values that are computed wherever they are wanted, with the cost of an element."""
        self.group_of: dict[SSAValue, Group] = {}
        self.handovers: list[Handover] = []
        self.scalar_accesses: list[Operation] = []
        self.absorbed: list[Operation] = []
        """The ops that the loops replace."""
        self._fuses = fuses
        self._aliasing = Aliasing(function)
        self._positions: dict[Operation, int] = {}
        self._frames: dict[Block | None, _Frame] = {}
        self._pending: set[Operation | Block] = set()
        self._from_memory: set[SSAValue] = set()
        self._plan_regions(function)

    def _plan_regions(self, parent: Operation) -> None:
        for block in blocks_of(parent):
            frame = self._frames[block] = _Frame(parent)
            for op in block.ops:
                frame.op = op
                self._positions[op] = len(self._positions)
                if not self._fuses:
                    self._close(frame)
                self._visit(op, frame)
            self._close(frame)

    def _visit(self, op: Operation, frame: _Frame) -> None:
        if frame.waiting and any(operand.owner in frame.waiting for operand in op.operands):
            frame.waiting.add(op)
        if type(op) is tts.ViewOp or renames(op):
            self.absorbed.append(op)
        elif not _is_on_tiles(op):
            self._visit_scalar(op, frame)
        elif is_generator(op) or is_view(op):
            self._visit_view(op, frame)
        elif _is_deferred(op):
            self._visit_deferred(op, frame)
        elif _runs_a_loop(op):
            self._visit_root(op, frame)
        else:
            self._visit_other(op, frame)

    def _visit_scalar(self, op: Operation, frame: _Frame) -> None:
        if isinstance(op, ViewAccessOp):
            self.scalar_accesses.append(op)
        if is_plain_read(op):
            if op in frame.waiting or self._must_follow(op, frame, guards=True):
                self._close(frame)
        elif op.regions or not is_pure(op) or op.next_op is None:
            self._visit_other(op, frame)
        elif frame.open is not None and op in frame.waiting:
            frame.open.followers.append(op)

    def _visit_view(self, op: Operation, frame: _Frame) -> None:
        self.absorbed.append(op)
        inputs = tile_inputs(op)
        cost = sum(self._spread(value, op, frame) for value in inputs) + isinstance(op, tt.JoinOp)
        if isinstance(op, tt.ReduceOp):
            cost = (cost + 1) * lengths_swept(op)[combined_axis(op)]
        self.costs.update(dict.fromkeys(op.results, cost))
        if any(not self.is_repeated_under(op, value) or value in self._from_memory for value in inputs):
            self._from_memory.update(op.results)

    def is_repeated_under(self, user: Operation, value: SSAValue) -> bool:
        """Whether `user`, which wants `value` at other points than its own, computes it there."""
        is_cheap = self.costs.get(value, _MOST_REPEATED_COST) <= MOST_SPREAD_COST
        return is_cheap and not isinstance(user, tt.ReshapeOp | tt.GatherOp)

    def _spread(self, value: SSAValue, user: Operation, frame: _Frame) -> int:
        """Make `value` available at any of its points, and give the cost of one."""
        if self.is_repeated_under(user, value):
            return self.costs[value]
        group = self._in_memory(value)
        if group is not None and group is frame.open:
            frame.waiting.add(user)
        return 1

    def _spread_inputs(self, op: Operation, frame: _Frame) -> None:
        if isinstance(op, tt.GatherOp):
            self._spread(unrenamed(op.src), op, frame)
        elif isinstance(op, ViewAccessOp):
            for value in tile_inputs(op):
                if lengths_of(value) != lengths_swept(op):
                    self._spread(value, op, frame)

    def _visit_deferred(self, op: Operation, frame: _Frame) -> None:
        self.absorbed.append(op)
        if (
            self._fuses
            and is_elementwise(op)
            and not op.regions
            and self._from_memory.isdisjoint(inputs := tile_inputs(op))
        ):
            own = _DIVISION_COST if _is_division(op) or op.name.startswith("math.") else 1
            cost = own + sum(self.costs.get(value, _MOST_REPEATED_COST) for value in inputs)
            is_float = isinstance(element_of(op.results[0].type), AnyFloat)
            if cost <= (MOST_SPREAD_COST if is_float else _MOST_REPEATED_COST):
                self.costs.update(dict.fromkeys(op.results, cost))
                return
        self._spread_inputs(op, frame)
        if is_plain_read(op):
            if self._must_follow(op, frame):
                self._close(frame)
            frame.reads[op] = None
        self._pending.add(op)
        if not self._fuses:
            self._join(op, frame)

    def _visit_root(self, op: Operation, frame: _Frame) -> None:
        self.absorbed.append(op)
        self._spread_inputs(op, frame)
        if isinstance(op, tts.WriteOp):
            self._make_way_for(op, frame)
        if _shares_its_loop(op):
            self._join(op, frame)
            return
        for value in _inputs_in_step(op):
            if value not in self.costs:
                self._in_memory(value)
        self._stop_at(op, frame)
        self._plan_regions(op)
        self._join(op, frame)
        self._close(frame)

    def _visit_other(self, op: Operation, frame: _Frame) -> None:
        """An op that stays, and takes its tiles from memory."""
        for position, operand in enumerate(op.operands):
            if has_axes(operand):
                source = unrenamed(operand)
                # A copy of its own can be updated in place.
                group = (
                    self._repeat(source, frame)
                    if source in self.costs
                    else self._in_memory(source, operand.type)
                )
                if group is not None:
                    group.outputs.setdefault(source, operand.type)
                self.handovers.append(Handover(op, position, source, group))
        self._stop_at(op, frame)
        if not isinstance(op, cpu.LoopOp):
            self._plan_regions(op)

    # The order of accesses

    def _must_follow(self, read: Operation, frame: _Frame, *, guards: bool = False) -> bool:
        """Whether `read` comes after the open group: for its stores, or with `guards` for its assertions."""
        group = frame.open
        return group is not None and bool(
            (guards and group.asserts()) or conflicting(self._aliasing, read, group.accesses())
        )

    def _make_way_for(self, write: tts.WriteOp, frame: _Frame) -> None:
        if earlier := conflicting(self._aliasing, write, frame.reads):
            own = self._slice(write)
            self._flush(
                [read for read in earlier if not (read in own and updates_in_step(read, write))], frame
            )
        if frame.open is not None:
            earlier = conflicting(self._aliasing, write, frame.open.accesses())
            if not all(updates_in_step(access, write) for access in earlier):
                self._close(frame)

    def _stop_at(self, op: Operation, frame: _Frame) -> None:
        """Finish what may not move past `op`."""
        for inner in (op, *operations(op)) if frame.reads else ():
            if isinstance(inner, tts.WriteOp):
                self._flush(conflicting(self._aliasing, inner, frame.reads), frame)
            elif not (
                is_pure(inner) or is_flow(inner) or is_plain_read(inner) or _only_ends_or_checks(inner)
            ):
                self._flush(list(frame.reads), frame)
        self._close(frame)

    def _flush(self, reads: list[Operation], frame: _Frame) -> None:
        for read in reads:
            if read in self._pending:
                self._join(read, frame)

    # Groups

    def _in_memory(self, value: SSAValue, type: Attribute | None = None) -> Group | None:
        """The group that gives `value`, unless it comes from an op that stays."""
        op = value.owner
        if isinstance(op, Operation) and value not in self.group_of:
            frame = self._frames[op.parent]
            if value in self.costs:
                self._keep_quotients(op)
                self.group_of[value] = self._repeat(value, frame)
            elif op in self._pending:
                self._join(op, frame)
                if frame.op.regions and frame.op not in self._pending:
                    self._close(frame)
        if (group := self.group_of.get(value)) is not None:
            group.outputs.setdefault(value, type or value.type)
        return group

    def _keep_quotients(self, op: Operation) -> None:
        """Divisions are repeated so that a loop can be cut where they jump. A tile in memory has no use for
        that, so it shares them, and they stay in their own block."""
        for value in tile_inputs(op) if is_elementwise(op) else ():
            if self.costs.get(value, 0) >= _DIVISION_COST and value not in self.group_of:
                assert isinstance(value.owner, Operation)
                if _is_division(value.owner):
                    self._in_memory(value)
                else:
                    self._keep_quotients(value.owner)

    def _repeat(self, value: SSAValue, frame: _Frame) -> Group:
        if value.owner in frame.waiting:
            self._close(frame)
        self.groups.append(Group(lengths_of(value), before=frame.op))
        return self.groups[-1]

    def _slice(self, root: Operation) -> list[Operation]:
        """`root`, and the ops of its block that are pending for it, in order."""
        found = {root}
        stack = [root]
        while stack:
            for value in _inputs_in_step(stack.pop()):
                op = value.owner
                if op in self._pending and op not in found and op.parent is root.parent:
                    assert isinstance(op, Operation)
                    found.add(op)
                    stack.append(op)
        return sorted(found, key=self._positions.__getitem__)

    def _join(self, root: Operation, frame: _Frame) -> None:
        ops = self._slice(root)
        for start in range(0, len(ops), _MOST_MEMBERS):
            self._place(ops[start : start + _MOST_MEMBERS], frame)

    def _place(self, ops: list[Operation], frame: _Frame) -> None:
        self._pending.difference_update(ops)
        own = set(ops)
        inputs = [
            value
            for op in ops
            for value in _inputs_in_step(op)
            if value.owner not in own and value not in self.costs
        ]
        group = self._group_for(ops, inputs, frame)
        group.members = sorted([*group.members, *ops], key=self._positions.__getitem__)
        for value in inputs:
            if self.group_of.get(value) is not group:
                self._in_memory(value)
        for op in ops:
            frame.reads.pop(op, None)
            self.group_of.update(dict.fromkeys(op.results, group))
            if isinstance(op, tt.ReduceOp) or (isinstance(op, tt.ScanOp) and not is_along_rows(op)):
                group.outputs.update((result, result.type) for result in op.results)
            if isinstance(op, tt.ReduceOp):
                frame.waiting.add(op)
        if group is not frame.open:
            self.groups.append(group)

    def _group_for(self, ops: list[Operation], inputs: list[SSAValue], frame: _Frame) -> Group:
        lengths = lengths_swept(ops[-1])
        if (group := frame.open) is not None and frame.waiting.isdisjoint(ops):
            shares = any(self.group_of.get(value) is group for value in inputs)
            if not shares and lengths == group.lengths:
                taken = {value for member in group.members for value in _inputs_in_step(member)}
                shares = not taken.isdisjoint(inputs)
            if shares and len(group.members) + len(ops) <= _MOST_MEMBERS:
                return group
            # A tile of another shape that is only being fetched need not end the open loop.
            if not shares and lengths != group.lengths and _is_deferred(ops[-1]) and not group.asserts():
                return Group(lengths, before=frame.op)
        self._close(frame)
        frame.open = Group(lengths)
        return frame.open

    def _close(self, frame: _Frame) -> None:
        if frame.open is not None:
            frame.open.before = frame.op
            self.groups.append(frame.open)
            frame.open = None
            frame.waiting.clear()


def _only_ends_or_checks(op: Operation) -> bool:
    return op.next_op is None or type(op) is tt.AssertOp
