"""What the cores of one block share: the pipes and the signals between them."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.analysis.pto.cycles import Work, work_of
from tilewright.dialects import pto
from tilewright.interpreters.pto.clocks import Clock, Span, sparse_zeros
from tilewright.interpreters.pto.core import PRODUCER, Core
from tilewright.interpreters.pto.hazards import failure, mention
from tilewright.interpreters.pto.instructions import as_operand
from tilewright.interpreters.pto.memory import POISON, GlobalRef, Memory, TileRef


class Waiting(NamedTuple):
    """Why a core cannot go on yet."""

    op: Operation
    reason: str
    is_over: Callable[[], object]


@dataclass
class _Queue:
    """One direction of a pipe."""

    slots: GlobalRef | None = None
    # For each core, the pushes that it has made, with what it knew at each.
    pushes: dict[Core, list[tuple[pto.TPushOp, Clock]]] = field(default_factory=lambda: defaultdict(list))
    # Where in global memory the producer has the slots.
    filled: GlobalRef | None = None
    pops: Counter[Core] = field(default_factory=Counter)
    frees: dict[Core, list[Clock]] = field(default_factory=lambda: defaultdict(list))


class PipeEnd(NamedTuple):
    queues: dict[int, _Queue]
    slot_buffer: GlobalRef | None
    consumer_buffers: dict[int, int]


class Block:
    def __init__(
        self, index: int, count: int, cores: list[Core], compute: bool, log: list[Span] | None
    ) -> None:
        """With a `log`, instructions take time, and each is noted there."""
        self._log = log
        self.index = index
        self.count = count
        self.cores = cores
        for core in cores:
            core.partners = [other for other in cores if other.kind != core.kind]
        self._compute = compute
        self._work: dict[Hashable, tuple[str, Work, bool]] = {}
        self._queues: dict[tuple[int, int], dict[int, _Queue]] = defaultdict(lambda: defaultdict(_Queue))
        self._opened: Counter[tuple[Core, int]] = Counter()
        # For a sender, a receiver and an id: the signals that have not been awaited.
        self._signals: dict[tuple[Core, Core, int], deque[tuple[Operation, Clock]]] = defaultdict(deque)

    def spend(self, op: pto.Instruction, core: Core, *given: Any) -> None:
        """Let `op` take its time. `given` starts with its tiles and views."""
        if self._log is None:
            return
        operands = tuple(map(as_operand, given))
        key = op, tuple(each.valid for each in operands if isinstance(each, pto.TileOperand))
        if key not in self._work:
            work = work_of(op, core.arch, dict(zip(op.named_operands(), operands)))
            detour = op.detour(core.arch)
            self._work[key] = op.pipes(core.arch)[-1], work, detour is not None and detour.per != "tile"
        pipe, work, holds_scalar_unit = self._work[key]
        self._log.append(Span(self.index, core.name, pipe, *core.spend(pipe, work, holds_scalar_unit), op))

    def _others(self, core: Core) -> list[Core]:
        """The cores of the other kind. A block with one core plays both parts."""
        return core.partners or [core]

    def _far_end(self, op: pto.TransferOp, core: Core) -> list[Core]:
        """On a5, a pipe that is not split has only the first vector core at its end."""
        alone = core.arch == "a5" and op.split.value.data == pto.NO_SPLIT
        if alone and core.subblock:
            core.report(
                "pipe deadlock", op, f"runs on {core.name}, which a5 leaves out of a pipe that is not split"
            )
        return self._others(core)[: 1 if alone else None]

    def open(self, op: pto.PipeInitOp, core: Core, *operands: GlobalRef | int) -> PipeEnd:
        flag = op.flag_base.value.data if op.flag_base is not None else 0
        self._opened[core, flag] += 1
        slot_buffer = next((each for each in operands if isinstance(each, GlobalRef)), None)
        addresses = [each for each in operands if isinstance(each, int)]
        return PipeEnd(
            self._queues[flag, self._opened[core, flag]],
            slot_buffer,
            dict(zip(op.consumer_buffers, addresses)),
        )

    def _slot(self, op: pto.TransferOp, core: Core, end: PipeEnd, tile: TileRef, number: int) -> GlobalRef:
        """This core's share of a slot, as a view."""
        size = op.end.slot_size.value.data
        count = op.end.slot_num.value.data
        queue = end.queues[op.direction]
        if end.slot_buffer:
            second_ring = op.end.direction == pto.BOTH_WAYS and op.direction == pto.VECTOR_TO_CUBE
            memory = end.slot_buffer.memory
            start = end.slot_buffer.offset + second_ring * count * size
        else:
            # On a5 a slot has room for each vector core's share. It stands in for the consumer's memory here.
            size *= 2
            queue.slots = queue.slots or GlobalRef(
                Memory("a pipe", np.full(count * size, POISON, np.uint8), 1), 0, tile.dtype
            )
            memory = queue.slots.memory
            start = 0
        rows, cols = tile.valid
        split = op.split.value.data if core.kind == "vector" else pto.NO_SPLIT
        if (moved := rows * cols * tile.dtype.itemsize * (2 if split else 1)) > size:
            core.report("overflow", op, f"moves {moved} bytes through a slot of {size}")
        slot = GlobalRef(memory, start + number % count * size, tile.dtype, (rows, cols), (cols, 1))
        if split == pto.SPLIT_COLUMNS:
            return slot._replace(strides=(2 * cols, 1)).moved(core.subblock * cols)
        return slot.moved(core.subblock * rows * cols * (split == pto.SPLIT_ROWS))

    def _claim(self, op: Operation, core: Core, slot: GlobalRef) -> None:
        """Nothing orders one block against another, so each needs slots of its own."""
        memory = slot.memory
        pieces = slot.pieces(slot.indices())
        if memory.slot_owners is None:
            memory.slot_owners = sparse_zeros(len(memory.data) // memory.grain)
        owners = memory.slot_owners[pieces]
        if (others := owners[(owners != 0) & (owners != self.index + 1)]).size:
            other = int(others[0]) - 1
            core.report(
                "race",
                op,
                f"in block {self.index} uses bytes of {memory.name} that {mention(memory.slot_users[other])} "
                f"uses in block {other}; offset each block's slot buffer with pto.addptr",
            )
        memory.slot_owners[pieces] = self.index + 1
        memory.slot_users[self.index] = op

    def push(self, op: pto.TPushOp, core: Core, tile: TileRef, end: PipeEnd) -> Iterator[Waiting]:
        queue = end.queues[op.direction]
        consumers = self._far_end(op, core)
        number = len(queue.pushes[core])
        count = op.end.slot_num.value.data
        # On a3 a pop frees its slot, and the producer hears of it in batches.
        batch = count if count <= 2 else count // 2
        needed = (
            number + 1 - count if not end.slot_buffer else (number + batch - count) * (number % batch == 0)
        )
        if number >= count and needed > 0:
            yield Waiting(
                op, "a free slot", lambda: all(len(queue.frees[each]) >= needed for each in consumers)
            )
            for frees in (queue.frees[each][needed - 1 : needed] for each in consumers):
                for clock in frees:
                    core.learn(op.pipes(core.arch)[0], clock)
        timelines = core.start(op, op.pipes(core.arch))
        self.spend(op, core, tile)
        slot = self._slot(op, core, end, tile, number)
        if core.is_usable(op, tile) and core.is_inside(op, slot, *slot.bounds()):
            core.touch(op, timelines, [(tile.memory, tile.pieces(), False)])
            self._claim(op, core, slot)
            if self._compute and not (core.subblock and op.split.value.data == pto.NO_SPLIT):
                slot.elements()[slot.indices()] = tile.read()
        queue.filled = end.slot_buffer
        queue.pushes[core].append((op, timelines[0].signal()))

    def pop(self, op: pto.TPopOp, core: Core, tile: TileRef, end: PipeEnd) -> Iterator[Waiting]:
        queue = end.queues[op.direction]
        producers = self._far_end(op, core)
        number = queue.pops[core]
        (pipe,) = op.pipes(core.arch)
        yield Waiting(op, "a tile", lambda: all(len(queue.pushes[each]) > number for each in producers))
        for _, clock in (push for each in producers for push in queue.pushes[each][number : number + 1]):
            core.learn("PIPE_S" if end.slot_buffer else pipe, clock)
        queue.pops[core] += 1
        skipped = number % op.end.local_slots * op.end.slot_size.value.data
        tile.move(op, core.memory(tile.tile.space), end.consumer_buffers[op.direction] + skipped)
        if not end.slot_buffer and (earlier := number - op.end.local_slots) >= 0:
            for clock in queue.frees[core][earlier : earlier + 1]:
                core.learn(pipe, clock)
        timelines = core.start(op, (pipe,))
        self.spend(op, core, tile)
        slot = self._slot(op, core, end, tile, number)
        if core.is_usable(op, tile) and core.is_inside(op, slot, *slot.bounds()):
            core.touch(op, timelines, [(tile.memory, tile.pieces(), True)])
            self._claim(op, core, slot)
            if self._compute:
                tile.write(slot.elements()[slot.indices()])
        if end.slot_buffer:
            queue.frees[core].append(timelines[0].signal())
            filled = queue.filled or end.slot_buffer
            if filled.memory is end.slot_buffer.memory and (gap := end.slot_buffer.offset - filled.offset):
                push = mention(queue.pushes[producers[0]][0][0])
                core.report(
                    "race", op, f"has its slots {gap} bytes from those of {push}, in block {self.index}"
                )

    def free(self, op: pto.TFreeOp, core: Core, end: PipeEnd) -> None:
        if end.slot_buffer:
            return
        queue = end.queues[op.direction]
        (pipe,) = op.pipes(core.arch)
        number = len(queue.frees[core])
        size = op.end.slot_size.value.data
        if number >= queue.pops[core]:
            core.report("leftover tile", op, "frees a slot that has not been popped")
            return
        producer = core.timelines[PRODUCER]
        producer.learn(core.timelines[pipe].signal())
        start = end.consumer_buffers[op.direction] + number % op.end.local_slots * size
        memory = core.memory(pto.CONSUMER_SPACES[op.direction])
        if 0 <= start < len(memory.data):
            pieces = slice(start // pto.BLOCK_BYTES, -(-(start + size) // pto.BLOCK_BYTES))
            core.touch(op, core.start(op, (PRODUCER,)), [(memory, pieces, True)])
        queue.frees[core].append(producer.signal())

    def signal(self, op: pto.SyncSetOp, core: Core, event: int) -> None:
        receivers = self._others(core)
        if core.arch == "a5" and core.kind == "cube" and not op.reaches_both_on_a5:
            receivers = receivers[event // pto.SECOND_VECTOR_CORE :][:1]
        elif core.arch == "a3" and op.ffts_mode.value.data != 2:
            if op.ffts_mode.value.data == 0 and self.count > 1:
                raise failure(op, "signals other blocks, which the ascend engine runs one at a time")
            receivers = [other for other in self.cores if other.kind == core.kind]
        for receiver in receivers:
            self._signals[core, receiver, event % pto.SECOND_VECTOR_CORE].append(
                (op, core.timelines[op.pipe.data].signal())
            )

    def wait(self, op: pto.SyncWaitOp, core: Core, event: int) -> Iterator[Waiting]:
        others = self._others(core)
        if core.arch == "a5" and core.kind == "cube":
            others = others[event // pto.SECOND_VECTOR_CORE :][:1]
        groups = (others, [other for other in self.cores if other.kind == core.kind])

        def arrived() -> list[deque[tuple[Operation, Clock]]]:
            choices = (
                [self._signals[each, core, event % pto.SECOND_VECTOR_CORE] for each in group]
                for group in groups
            )
            return next((signals for signals in choices if signals and all(signals)), [])

        yield Waiting(op, f"signal {event}", arrived)
        for signals in arrived():
            core.learn(op.pipe.data if core.arch == "a5" else "PIPE_S", signals.popleft()[1])

    def finish(self) -> None:
        for core in self.cores:
            core.finish()
        for (_, receiver, event), signals in self._signals.items():
            for op, _ in list(signals)[:1]:
                receiver.report(
                    "leftover flag",
                    op,
                    f"sends signal {event}, and the kernel ends with nothing waiting for it",
                )
        for queue in (queue for queues in self._queues.values() for queue in queues.values()):
            for producer, pushes in list(queue.pushes.items()):
                for push, _ in pushes[-1:]:
                    if any(queue.pops[each] < len(pushes) for each in self._far_end(push, producer)):
                        producer.report("leftover tile", push, "pushes a tile that is never popped")
