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
    element: int
    """Among the elements that were recorded."""
    earlier: Touch


@dataclass
class _Clock:
    epoch: int
    over: int = 0


class _Kind(NamedTuple):
    changes: bool
    is_atomic: bool


_PLAIN_WRITE = _Kind(changes=True, is_atomic=False)


class _History:
    """For each byte, the numbers of the last touches of one kind by two programs; zero for none."""

    def __init__(self, size: int) -> None:
        self.last, self.last_by_another = np.zeros((2, size), np.int32)


class RaceDetector:
    def __init__(self) -> None:
        self._touches: dict[int, Touch] = {}
        self._epochs = 0
        self._clocks: dict[ProgramId, _Clock] = defaultdict(lambda: _Clock(self._new_epoch()))
        self._published: dict[int, int] = defaultdict(int)
        self._histories: dict[Buffer, dict[_Kind, _History]] = defaultdict(dict)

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
        """Note a read, or a write that `changes` some elements.

        Programs often store the same value, so a write that changes nothing only races with one that does.
        """
        number = len(self._touches) + 1
        histories = self._histories[buffer]
        touch = Touch(op, program_id, self._clocks[program_id].epoch, is_atomic, changes is not None)
        self._touches[number] = touch
        places = offsets[:, None] + np.arange(size)
        changing = np.zeros(offsets.size, np.bool_) if changes is None else changes
        conflict = None
        for kind, history in histories.items():
            if not (kind.is_atomic and is_atomic) and (kind.changes or touch.is_write):
                exposed = changing[:, None] if touch.is_write else True
                for numbers in (history.last, history.last_by_another):
                    conflict = conflict or self._conflict(touch, numbers[places] * exposed)
        self._note(buffer, _Kind(False, is_atomic), places[~changing], number)
        if touch.is_write and not is_atomic and _PLAIN_WRITE in histories:
            # A program that repeats another's write may read it back.
            changing = changing | (histories[_PLAIN_WRITE].last[offsets] != 0)
        self._note(buffer, _Kind(True, is_atomic), places[changing], number)
        return conflict

    def _note(self, buffer: Buffer, kind: _Kind, places: np.ndarray, number: int) -> None:
        if not places.size:
            return
        if kind not in self._histories[buffer]:
            self._histories[buffer][kind] = _History(buffer.data.size)
        history = self._histories[buffer][kind]
        program_id = self._touches[number].program_id
        # Plain writes are in order with each other, or have been reported, so the last stands for all.
        if kind != _PLAIN_WRITE:
            earlier = history.last[places]
            numbers = filter(None, np.unique(earlier).tolist())
            displaced = np.isin(earlier, [n for n in numbers if self._touches[n].program_id != program_id])
            history.last_by_another[places[displaced]] = earlier[displaced]
        history.last[places] = number

    def _conflict(self, touch: Touch, numbers: np.ndarray) -> Conflict | None:
        over = self._clocks[touch.program_id].over
        for number in filter(None, np.unique(numbers).tolist()):
            earlier = self._touches[number]
            if earlier.program_id != touch.program_id and not over >> earlier.epoch & 1:
                return Conflict(int((numbers == number).any(axis=1).argmax()), earlier)
        return None
