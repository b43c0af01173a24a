"""Happens-before for the pipes of one block's cores."""

import mmap
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

# For each timeline, how many of its accesses are known to have finished. The last entry is the cycle by which
# they have, so whatever orders two pipes also makes the one wait for the other.
Clock = list[int]
NOW = -1


class Span(NamedTuple):
    """The cycles for which one instruction keeps a pipe busy."""

    block: int
    core: str
    pipe: str
    start: int
    end: int
    op: Operation


class Timeline:
    """One pipe of one core."""

    def __init__(self, index: int, timelines: int, core: str, pipe: str, overlaps_itself: bool) -> None:
        self.index = index
        self.core = core
        self.pipe = pipe
        self.ops: list[Operation] = []
        self.clock: Clock = [0] * (timelines + 1)
        self._overlaps_itself = overlaps_itself

    def start(self, op: Operation) -> None:
        if not self._overlaps_itself:
            self.finish()
        self.ops.append(op)

    def finish(self) -> None:
        self.clock[self.index] = len(self.ops)

    def signal(self) -> Clock:
        """What is known to whoever waits for a signal that this timeline sends now."""
        clock = self.clock.copy()
        clock[self.index] = len(self.ops)
        return clock

    def learn(self, clock: Clock) -> None:
        self.clock = list(map(max, self.clock, clock))


def sparse_zeros(count: int) -> np.ndarray:
    """Counters that cost only the pages that are touched. NumPy's own would be cleared in huge pages."""
    return np.frombuffer(mmap.mmap(-1, 4 * max(count, 1), access=mmap.ACCESS_COPY), np.int32)


class History:
    """For each piece of one memory, the last read and the last write by each timeline."""

    def __init__(self, pieces: int) -> None:
        self._pieces = pieces
        self._last: dict[tuple[Timeline, bool], np.ndarray] = {}
        self._newest: dict[tuple[Timeline, bool], int] = {}
        self._forgotten: dict[Timeline, int] = {}

    def forget(self, timelines: Iterable[Timeline]) -> None:
        """Let all later accesses overtake those that `timelines` have made so far."""
        self._forgotten |= {timeline: len(timeline.ops) for timeline in timelines}

    def unordered(
        self, timeline: Timeline, where: Any, writes: bool
    ) -> Iterator[tuple[Timeline, Operation, bool]]:
        """The accesses that conflict with one on `timeline` and may still run. Each says if it wrote."""
        clock = timeline.clock
        for key, newest in self._newest.items():
            other, wrote = key
            known = max(clock[other.index], self._forgotten.get(other, 0))
            if newest > known and (writes or wrote) and (count := self._last[key][where].max()) > known:
                yield other, other.ops[count - 1], wrote

    def record(self, timeline: Timeline, where: Any, writes: bool) -> None:
        key = timeline, writes
        if key not in self._last:
            self._last[key] = sparse_zeros(self._pieces)
        self._last[key][where] = self._newest[key] = len(timeline.ops)
