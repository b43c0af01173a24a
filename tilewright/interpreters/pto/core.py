"""One core: its memories, its pipes and its flags, with the checks on every access."""

from collections.abc import Callable, Iterable
from typing import Any

from xdsl.ir import Operation

from tilewright.analysis.pto.cycles import Work
from tilewright.dialects import pto
from tilewright.interpreters.pto.clocks import NOW, Clock, Timeline
from tilewright.interpreters.pto.hazards import Kind, Report, hazard, mention
from tilewright.interpreters.pto.memory import GlobalRef, Memory, TileRef, on_chip_memory

# The producer of a pipe, in so far as it writes to this core's memory.
PRODUCER = "the other end of the pipe"
TIMELINES_PER_CORE = len(pto.PIPES) + 1
# These may start an instruction before the last is done with its memory. The cube's are taken not to.
_OVERLAPPING_PIPES = ("PIPE_V", "PIPE_MTE2", "PIPE_MTE3")


Handler = Callable[..., Any]
"""Runs an op. Takes the core, then the op's operands."""


class Core:
    def __init__(self, arch: str, kind: str | None, number: int, cores: int, report: Report) -> None:
        self.arch = arch
        self.kind = kind
        # A block's cube core is number 0, and its vector cores follow.
        self.subblock = max(number - 1, 0)
        self.name = (
            "" if cores == 1 else "the cube core" if kind == "cube" else f"vector core {self.subblock}"
        )
        # The block's cores of the other kind.
        self.partners: list[Core] = []
        self._report = report
        self.timelines = {
            pipe: Timeline(
                number * TIMELINES_PER_CORE + index,
                cores * TIMELINES_PER_CORE,
                self.name,
                pipe,
                overlaps_itself=pipe in _OVERLAPPING_PIPES and not pto.finishes_in_order(arch, pipe),
            )
            for index, pipe in enumerate((*pto.PIPES, PRODUCER))
        }
        self._memories: dict[str, Memory] = {}
        self._flags: dict[tuple[str, str, int], tuple[Operation, Clock]] = {}
        self._last_waits: dict[tuple[str, str, int], Operation] = {}
        self._tokens: dict[int, Clock] = {}
        self._token_holders: dict[int, Operation] = {}
        self._is_vector_pipe_drained = True

    def report(self, kind: Kind, op: Operation, reason: str) -> None:
        self._report(hazard(kind, op, reason))

    def memory(self, space: str) -> Memory:
        if space not in self._memories:
            self._memories[space] = on_chip_memory(f"{space} memory", pto.capacity(self.arch, space))
        return self._memories[space]

    def start(self, op: Operation, pipes: Iterable[str]) -> list[Timeline]:
        timelines = [self.timelines[pipe] for pipe in pipes]
        for timeline in timelines:
            timeline.start(op)
        return timelines

    def spend(self, pipe: str, work: Work, holds_scalar_unit: bool = False) -> tuple[int, int]:
        """Keep a pipe busy, from when it is free and the scalar unit has got this far. Gives the cycles."""
        clock = self.timelines[pipe].clock
        scalar = self.timelines["PIPE_S"].clock
        start = max(clock[NOW], scalar[NOW])
        clock[NOW] = start + work.cycles + work.start_up * self._is_vector_pipe_drained
        if pipe == "PIPE_V":
            self._is_vector_pipe_drained = work.drains
        scalar[NOW] = clock[NOW] if holds_scalar_unit or pipe == "PIPE_S" else scalar[NOW] + 1
        return start, clock[NOW]

    def is_usable(self, op: Operation, ref: TileRef) -> bool:
        """Check a tile's place and shape. Says whether its bytes exist."""
        if ref.checked:
            return True
        tile = ref.tile
        if ref.address is None:
            self.report("overflow", op, "uses a tile that has no address yet")
            return False
        inside = 0 <= ref.address <= len(ref.memory.data) - ref.extent
        if fault := pto.placement_fault(self.arch, tile.space, ref.address, ref.extent):
            self.report(
                "misalignment" if ref.address % pto.BLOCK_BYTES else "overflow",
                op,
                f"has a tile{f', from {mention(ref.placed_by)},' if ref.placed_by else ''} that is {fault}",
            )
        pitch = max(ref.strides) * ref.dtype.itemsize
        if tile.slayout == "none_box" and pitch % pto.BLOCK_BYTES:
            lines = "rows" if tile.blayout == "row_major" else "columns"
            self.report(
                "misalignment", op, f"has a tile whose {lines} are {pitch} bytes, not a multiple of 32"
            )
        any_rows = tile.slayout == "row_major" and (
            tile.rows == 1 or (tile.space, tile.blayout) == ("vec", "col_major")
        )
        if tile.cols % tile.box[1] or (tile.rows % tile.box[0] and not any_rows):
            self.report(
                "misalignment",
                op,
                "has a tile of {}x{}, not whole fractals of {}x{}".format(*tile.shape, *tile.box),
            )
        if not all(0 < valid <= size for valid, size in zip(ref.valid, tile.shape)):
            self.report(
                "bad shape",
                op,
                "has a tile of {}x{} whose valid shape is {}x{}".format(*tile.shape, *ref.valid),
            )
        ref.checked = inside
        return inside

    def is_inside(self, op: Operation, ref: GlobalRef, first: int, last: int) -> bool:
        size = len(ref.memory.data) // ref.dtype.itemsize
        if not (inside := first >= 0 and last < size):
            self.report(
                "overflow",
                op,
                f"reaches element {first if first < 0 else last} of {ref.memory.name}, which has {size}",
            )
        return inside

    def touch(
        self,
        op: Operation,
        timelines: list[Timeline],
        accesses: list[tuple[Memory, Any, bool]],
        commutes: bool = False,
    ) -> None:
        """Record one op's accesses: each a memory, the pieces of it, and whether they are written.

        A write that `commutes` gives the same result before or after another core's write to the same place.
        """
        for memory, where, writes in accesses:
            for timeline in timelines:
                for other, earlier, wrote in memory.history.unordered(timeline, where, writes):
                    if not (commutes and writes and wrote and other.core != timeline.core):
                        self.report("race", op, _race(memory, timeline, writes, other, earlier, wrote))
        for memory, where, writes in accesses:
            for timeline in timelines:
                memory.history.record(timeline, where, writes)

    def learn(self, pipe: str, clock: Clock) -> None:
        # The scalar unit issues all instructions, so when it waits, every pipe does.
        for each in pto.PIPES if pipe == "PIPE_S" else (pipe,):
            self.timelines[each].learn(clock)

    def barrier(self, pipe: str) -> None:
        if pipe != "PIPE_ALL":
            self.timelines[pipe].finish()
        else:
            self.learn("PIPE_S", list(map(max, *(self.timelines[each].signal() for each in pto.PIPES))))

    def flag(self, op: pto.FlagOp, route: tuple[str, str], event: int) -> None:
        key = *route, event
        if not 0 <= event < pto.EVENT_IDS:
            self.report("overflow", op, f"has the event id {event}, and there are only {pto.EVENT_IDS}")
        elif op.SETS:
            if key in self._flags:
                earlier = mention(self._flags[key][0])
                self.report("leftover flag", op, f"sets {_flag(key)} again: nothing has waited for {earlier}")
            self._flags[key] = op, self.timelines[route[0]].signal()
        elif key in self._flags:
            self.learn(route[1], self._flags.pop(key)[1])
            self._last_waits[key] = op
        else:
            taken = f": {mention(self._last_waits[key])} took the last set" if key in self._last_waits else ""
            self.report("flag deadlock", op, f"waits for {_flag(key)}, which is not set{taken}")

    def require_clear(self, op: Operation, route: tuple[str, str]) -> None:
        """The header of `op` uses event 0 on `route` itself."""
        if (key := (*route, 0)) in self._flags:
            earlier = mention(self._flags[key][0])
            self.report("leftover flag", op, f"uses {_flag(key)} itself: nothing has waited for {earlier}")

    def token(self, op: pto.BufferTokenOp) -> None:
        token = op.buf_id.value.data
        if isinstance(op, pto.RlsBufOp):
            self._tokens[token] = self.timelines[op.pipe].signal()
            self._token_holders.pop(token, None)
            return
        if token in self._token_holders:
            self.report(
                "flag deadlock",
                op,
                f"waits for token {token}, which {mention(self._token_holders[token])} holds",
            )
        self._token_holders[token] = op
        if token in self._tokens:
            self.learn(op.pipe, self._tokens[token])

    def finish(self) -> None:
        for key, (op, _) in self._flags.items():
            self.report(
                "leftover flag", op, f"sets {_flag(key)}, and the kernel ends with nothing waiting for it"
            )


def _flag(key: tuple[str, str, int]) -> str:
    return "flag {2} from {0} to {1}".format(*key)


def _race(
    memory: Memory, timeline: Timeline, writes: bool, other: Timeline, earlier: Operation, wrote: bool
) -> str:
    now = f"{'writes' if writes else 'reads'} {memory.name} on {timeline.pipe}"
    if other.pipe == PRODUCER:
        return f"{now}, after {mention(earlier)} gave that slot back to the producer"
    then = f"{mention(earlier)} may still be {'writing' if wrote else 'reading'} it on {other.pipe}"
    if other.core != timeline.core:
        return f"{now} of {timeline.core} while {then} of {other.core}, and no signal orders the two cores"
    cure = (
        f"a barrier on {timeline.pipe}"
        if other is timeline
        else f"a flag from {other.pipe} to {timeline.pipe}"
    )
    return f"{now} while {then}; they need {cure} between them"
