"""Finding accesses by two programs to one byte that no atomic puts in order.

A program's life is cut into epochs by its releasing atomics. Each program knows a set of epochs to be
over: those published at the addresses that it has acquired. Sets of epochs are the bits of an integer.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.interpreters.triton.memory import Buffer

ProgramId = tuple[int, int, int]


class Touch(NamedTuple):
    """One execution of a memory op."""

    op: Operation
    program_id: ProgramId
    epoch: int
    is_atomic: bool
    is_write: bool


class Conflict(NamedTuple):
    index: int
    earlier: Touch


@dataclass
class _Clock:
    epoch: int
    over: int = 0


class _History:
    """For each byte, the numbers of the touches that later ones can race with; zero for none."""

    def __init__(self, size: int) -> None:
        self.write, self.read, self.read_by_another = (np.zeros(size, np.int32) for _ in range(3))


class RaceDetector:
    def __init__(self) -> None:
        self._touches: dict[int, Touch] = {}
        self._epochs = 0
        self._clocks: dict[ProgramId, _Clock] = defaultdict(lambda: _Clock(self._new_epoch()))
        self._published: dict[int, int] = defaultdict(int)
        self._histories: dict[Buffer, _History] = {}

    def _new_epoch(self) -> int:
        self._epochs += 1
        return self._epochs

    def acquire(self, program_id: ProgramId, addresses: np.ndarray) -> None:
        for address in set(addresses.tolist()):
            self._clocks[program_id].over |= self._published.get(address, 0)

    def release(self, program_id: ProgramId, addresses: np.ndarray) -> None:
        clock = self._clocks[program_id]
        clock.over |= 1 << clock.epoch
        clock.epoch = self._new_epoch()
        for address in set(addresses.tolist()):
            known = self._published[address]
            self._published[address] = known | clock.over if known else clock.over

    def record(
        self,
        op: Operation,
        program_id: ProgramId,
        buffer: Buffer,
        offsets: np.ndarray,
        size: int,
        *,
        changes: np.ndarray | None,
        is_atomic: bool,
    ) -> Conflict | None:
        """Note a read, or a write that `changes` some lanes.

        Programs often store the same value, so a write that changes nothing only races with one that does.
        """
        if buffer not in self._histories:
            self._histories[buffer] = _History(buffer.data.size)
        history, number = self._histories[buffer], len(self._touches) + 1
        touch = Touch(op, program_id, self._clocks[program_id].epoch, is_atomic, changes is not None)
        self._touches[number] = touch
        places = offsets[:, None] + np.arange(size)
        if changes is None:
            conflict = self._conflict(touch, history.write[places])
            self._note_read(history, places, number)
            return conflict
        conflict = None
        for earlier in (history.write, history.read, history.read_by_another):
            conflict = conflict or self._conflict(touch, earlier[places] * changes[:, None])
        self._note_read(history, places[~changes], number)
        # A program that repeats another's write may read it back.
        history.write[places[changes | (history.write[offsets] != 0)]] = number
        return conflict

    def _note_read(self, history: _History, places: np.ndarray, number: int) -> None:
        readers, program_id = history.read[places], self._touches[number].program_id
        others = [n for n in np.unique(readers).tolist() if n and self._touches[n].program_id != program_id]
        displaced = np.isin(readers, others)
        history.read_by_another[places[displaced]] = readers[displaced]
        history.read[places] = number

    def _conflict(self, touch: Touch, numbers: np.ndarray) -> Conflict | None:
        over = self._clocks[touch.program_id].over
        for number in filter(None, np.unique(numbers).tolist()):
            earlier = self._touches[number]
            in_order = earlier.program_id == touch.program_id or over >> earlier.epoch & 1
            if not in_order and not (earlier.is_atomic and touch.is_atomic):
                return Conflict(int((numbers == number).any(axis=1).argmax()), earlier)
        return None
