"""Happens-before for the pipes of one block's cores."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.ir import Operation

# For each lane, how many of its accesses are known to have finished.
Clock = list[int]


class Lane:
    """One pipe of one core."""

    def __init__(self, index: int, lanes: int, core: str, pipe: str, overlaps_itself: bool) -> None:
        self.index = index
        self.core = core
        self.pipe = pipe
        self.ops: list[Operation] = []
        self.clock: Clock = [0] * lanes
        self._overlaps_itself = overlaps_itself

    def start(self, op: Operation) -> None:
        if not self._overlaps_itself:
            self.finish()
        self.ops.append(op)

    def finish(self) -> None:
        self.clock[self.index] = len(self.ops)

    def signal(self) -> Clock:
        """What is known to whoever waits for a signal that this lane sends now."""
        clock = self.clock.copy()
        clock[self.index] = len(self.ops)
        return clock

    def learn(self, clock: Clock) -> None:
        self.clock = list(map(max, self.clock, clock))


def sparse_zeros(count: int) -> np.ndarray:
    """Counters that cost only the pages that are touched. NumPy's own would be cleared in huge pages."""
    return np.frombuffer(mmap.mmap(-1, 4 * max(count, 1), access=mmap.ACCESS_COPY), np.int32)


class History:
    """For each piece of one memory, the last read and the last write by each lane."""

    def __init__(self, pieces: int) -> None:
        self._pieces = pieces
        self._last: dict[tuple[Lane, bool], np.ndarray] = {}
        self._newest: dict[tuple[Lane, bool], int] = {}

    def unordered(self, lane: Lane, where: Any, writes: bool) -> Iterator[tuple[Lane, Operation, bool]]:
        """The accesses that conflict with one by `lane`, and may not have finished. Each says if it wrote."""
        clock = lane.clock
        for key, newest in self._newest.items():
            other, wrote = key
            known = clock[other.index]
            if newest > known and (writes or wrote) and (count := self._last[key][where].max()) > known:
                yield other, other.ops[count - 1], wrote

    def record(self, lane: Lane, where: Any, writes: bool) -> None:
        key = lane, writes
        if key not in self._last:
            self._last[key] = sparse_zeros(self._pieces)
        self._last[key][where] = self._newest[key] = len(lane.ops)
