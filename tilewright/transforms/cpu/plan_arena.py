"""Giving each tile its place in the thread's arena."""

from collections import defaultdict
from dataclasses import dataclass, field
from heapq import heappop, heappush
from math import prod

from xdsl.dialects.builtin import IntAttr, TensorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from tilewright.analysis.cpu.layouts import LINE_BYTES, PADDING_BYTES, size_in_bytes, whole_lines
from tilewright.analysis.cpu.memo_tables import MemoTable
from tilewright.analysis.flow import Channel, blocks_of, channels, operations
from tilewright.dialects import cpu
from tilewright.dialects.cpu.syntax import integer
from tilewright.dialects.shapes import has_axes, shape_of
from tilewright.dialects.upstream import arith
from tilewright.limits import MAX_ARENA_BYTES
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.cpu.kernel_pass import KernelPass


@dataclass(eq=False)
class _Buffer:
    """Tiles that take one place in turn, from the op at `start` to the op at `end`."""

    start: int
    end: int
    tiles: list[SSAValue] = field(default_factory=list)


def _block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def _may_overwrite(op: Operation, old: SSAValue, new: SSAValue) -> bool:
    """Whether `op` is a loop that has read each element of `old` when it sets that of `new`."""
    if (
        not isinstance(op, cpu.LoopOp)
        or old in op.operands
        or size_in_bytes(old.type) != size_in_bytes(new.type)
    ):
        return False
    uses = [use.operation for use in op.outputs[op.results.index(new)].uses]
    if len(uses) != 1 or not isinstance(last := uses[0], cpu.SetOp):
        return False
    if not prod(shape_of(old.type)) == prod(shape_of(new.type)) == prod(op.shape):
        return False
    gets = {use.operation for use in old.uses if op.is_ancestor(use.operation)}
    earlier = last.prev_op
    while earlier is not None and gets:
        if earlier in gets and isinstance(earlier, cpu.GetOp) and earlier.terms == last.terms:
            gets.remove(earlier)
        earlier = earlier.prev_op
    return not gets


class _Planner:
    def __init__(self, function: Operation) -> None:
        self._ops = operations(function)
        self._starts = {op: position for position, op in enumerate(self._ops)}
        self._ends = dict(self._starts)
        for op in reversed(self._ops):
            if (parent := op.parent_op()) in self._ends:
                self._ends[parent] = max(self._ends[parent], self._ends[op])
        self._buffers: dict[SSAValue, _Buffer] = {}
        self._last_users: dict[SSAValue, list[Operation]] = {}
        self._read_last: dict[Operation, list[SSAValue]] = defaultdict(list)

    def plan(self, function: Operation) -> list[_Buffer]:
        self._plan_regions(function)
        for op, tiles in self._read_last.items():
            for old in tiles:
                self._reuse(op, old)
        return list(dict.fromkeys(self._buffers.values()))

    def _users(self, tile: SSAValue) -> list[Operation]:
        """For each use, the op of the tile's own block that holds it. The last come last."""
        if tile not in self._last_users:
            block = _block_of(tile)
            assert block is not None
            users = filter(None, (block.find_ancestor_op_in_block(use.operation) for use in tile.uses))
            self._last_users[tile] = sorted(users, key=self._starts.__getitem__)
        return self._last_users[tile]

    def _last_use(self, tile: SSAValue) -> int:
        return max((self._ends[user] for user in self._users(tile)[-1:]), default=-1)

    def _place(self, tile: SSAValue, buffer: _Buffer) -> None:
        self._buffers[tile] = buffer
        buffer.tiles.append(tile)
        buffer.end = max(buffer.end, self._last_use(tile))
        if (users := self._users(tile)) and isinstance(users[-1], cpu.LoopOp):
            self._read_last[users[-1]].append(tile)

    def _merge(self, kept: _Buffer, other: _Buffer) -> None:
        kept.start = min(kept.start, other.start)
        kept.end = max(kept.end, other.end)
        kept.tiles += other.tiles
        self._buffers.update(dict.fromkeys(other.tiles, kept))

    def _copy(self, user: Operation, position: int, buffer: _Buffer | None = None) -> _Buffer:
        """Give `user` a copy of its operand."""
        tile = user.operands[position]
        self._users(tile)
        copy = TileBuilder(user).insert(cpu.CopyOp.create(operands=[tile], result_types=[tile.type]))
        user.operands[position] = copy.result
        self._starts[copy] = self._ends[copy] = self._starts[user]
        self._place(copy.result, buffer := buffer or _Buffer(self._starts[user], self._ends[user]))
        return buffer

    def _consume(self, op: Operation, position: int) -> _Buffer:
        """The place of an operand that `op` overwrites."""
        tile = op.operands[position]
        users = self._users(tile)
        is_last = (
            tile in self._buffers
            and _block_of(tile) is op.parent
            and users[-1] is op
            and users.count(op) == 1
        )
        return self._buffers[tile] if is_last else self._copy(op, position)

    def _plan_regions(self, parent: Operation) -> None:
        for block in blocks_of(parent):
            for op in list(block.ops):
                if op.regions or any(map(has_axes, op.results)):
                    self._plan_op(op)

    def _plan_op(self, op: Operation) -> None:
        if carried := channels(op):
            self._plan_control_flow(op, carried)
            return
        updated: list[SSAValue] = []
        if isinstance(op, cpu.LoopOp):
            updated = op.initial
        elif isinstance(op, cpu.MatmulOp) and op.c is not None:
            updated = [op.c]
        first = 0 if isinstance(op, cpu.LoopOp) else 4
        for position, result in enumerate(filter(has_axes, op.results)):
            if position < len(updated):
                self._place(result, self._consume(op, first + position))
            elif not isinstance(op, arith.ConstantOp | cpu.MemoizeOp) and not _is_memoized(result):
                self._place(result, _Buffer(self._starts[op], self._ends[op]))
        self._plan_regions(op)

    def _plan_control_flow(self, op: Operation, carried: list[Channel]) -> None:
        homes: list[dict[int, _Buffer]] = [{} for _ in carried]
        for channel, home in zip(carried, homes):
            sender, first = channel.senders[0]
            for slot in channel.slots:
                if has_axes(slot.targets[0]):
                    fresh = _Buffer(self._starts[op], self._ends[op])
                    buffer = home[slot.index] = (
                        self._consume(op, first + slot.index) if sender is op else fresh
                    )
                    buffer.end = max(buffer.end, self._ends[op])
                    for target in slot.targets:
                        self._place(target, buffer)
        self._plan_regions(op)
        for channel, home in zip(carried, homes):
            for sender, first in channel.senders:
                if sender is not op:
                    self._send(sender, {first + index: buffer for index, buffer in home.items()}, homes)

    def _send(self, end: Operation, places: dict[int, _Buffer], homes: list[dict[int, _Buffer]]) -> None:
        """Have the tiles that end a block made in the places that take them, or else copy them there."""
        taken = {buffer for home in homes for buffer in home.values()}
        for position, home in places.items():
            own = self._buffers.get(end.operands[position])
            if own is not None and own not in taken and self._is_free_for(home, own, end):
                self._merge(home, own)
        unsent = [at for at, home in places.items() if self._buffers.get(end.operands[at]) is not home]
        # All at once, as tiles may swap places.
        overwritten = {places[position] for position in unsent}
        for position in unsent:
            if self._buffers.get(end.operands[position]) in overwritten:
                self._copy(end, position)
        for position in unsent:
            self._copy(end, position, places[position])

    def _is_free_for(self, home: _Buffer, own: _Buffer, end: Operation) -> bool:
        block = end.parent
        assert block is not None and block.first_op is not None
        first = own.tiles[0]
        maker = self._ops[own.start]
        if block.find_ancestor_op_in_block(maker) is None:
            return False
        for tile in home.tiles:
            if _block_of(tile) is block and self._last_use(tile) >= own.start:
                is_read_here = self._users(tile)[-1] is maker is first.owner
                if not (is_read_here and _may_overwrite(maker, tile, first)):
                    return False
        return True

    def _reuse(self, loop: Operation, old: SSAValue) -> None:
        """Let an output take the place of an input that dies, which keeps less in the cache."""
        before = self._buffers[old]
        for new in loop.results:
            after = self._buffers.get(new)
            if after is None or not before.start < after.start == self._starts[loop]:
                continue
            if before.end == self._ends[loop] and _may_overwrite(loop, old, new):
                self._merge(before, after)
                return


def _is_memoized(tile: SSAValue) -> bool:
    return any(isinstance(use.operation, cpu.YieldOp) for use in tile.uses)


def _assign_offsets(buffers: list[_Buffer]) -> int:
    """A new tile takes the place of the last dead one of its size. Gives the size of all."""
    free: dict[int, list[int]] = defaultdict(list)
    live: list[tuple[int, int, int]] = []
    total = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.start):
        while live and live[0][0] < buffer.start:
            _, size, offset = heappop(live)
            free[size].append(offset)
        # The spare line keeps tiles of one size from all meeting in the same cache sets.
        size = whole_lines(size_in_bytes(buffer.tiles[0].type)) + LINE_BYTES
        if not free[size]:
            free[size].append(total)
            total += size
        if total > MAX_ARENA_BYTES:
            owner = buffer.tiles[0].owner
            op = owner if isinstance(owner, Operation) else owner.parent_op()
            assert op is not None
            raise error_at(op, f"brings the live tiles past the limit of {MAX_ARENA_BYTES >> 20} MiB")
        offset = free[size].pop()
        heappush(live, (buffer.end, size, offset))
        for tile in buffer.tiles:
            _retype(tile, offset)
    return total


def _retype(tile: SSAValue, offset: int) -> None:
    assert isinstance(tile.type, TensorType)
    type = TensorType(tile.type.element_type, tile.type.shape, cpu.ArenaAttr(IntAttr(offset)))
    if isinstance(loop := tile.owner, cpu.LoopOp):
        Rewriter.replace_value_with_new_type(loop.outputs[loop.results.index(tile)], type)
    Rewriter.replace_value_with_new_type(tile, type)


@dataclass(frozen=True)
class PlanArenaPass(KernelPass):
    """Give each tile an offset in the thread's arena, and copy those that cannot be updated in place.

        %t = cpu.loop ... : tensor<64xf32>     ->     %t = cpu.loop ... : tensor<64xf32, #cpu.arena<320>>

    What control flow carries has one place, and is computed there if the old value is dead by then.
    """

    name = "cpu-plan-arena"

    def run_on(self, function: Operation) -> None:
        size = _assign_offsets(_Planner(function).plan(function))
        for op in operations(function):
            if isinstance(op, cpu.MemoizeOp):
                op.properties["table"] = integer(size)
                size += MemoTable.of(op).size
        function.attributes["cpu.arena_size"] = integer(size and size + PADDING_BYTES)
