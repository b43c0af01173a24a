"""One access to memory: every kind of pointer comes down to an address and a mask for each lane."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.errors import KernelError
from tilewright.interpreters.triton.machine import Machine, first_lane
from tilewright.interpreters.triton.marks import any_unset, mark_of, marked, plain
from tilewright.interpreters.triton.memory import OutOfBounds, Part
from tilewright.interpreters.triton.sanitizer import Kind
from tilewright.interpreters.triton.values import Value, unsigned
from tilewright.syntax.diagnostics import source_position


class Lanes(NamedTuple):
    addresses: Value
    mask: Value = None


class Ordering(NamedTuple):
    """How an atomic access orders the accesses around it."""

    acquires: bool
    releases: bool


class Access:
    """The live lanes of one execution of a memory op, checked and located."""

    def __init__(self, op: Operation, machine: Machine, lanes: Lanes, dtype: np.dtype, verb: str) -> None:
        self._op, self._machine, self._lanes, self._dtype, self._verb = op, machine, lanes, dtype, verb
        self._shape = np.shape(lanes.addresses)
        self._live = np.full(self._shape, True if lanes.mask is None else lanes.mask, np.bool_)
        self._addresses = self._of_live(lanes.addresses)
        self._check_overflow()
        self._check_origin()
        try:
            self._parts = self._locate(self._addresses)
        except OutOfBounds as outside:
            raise self._out_of_bounds(self._lane_of(outside.index)) from None

    def load(self, other: Value = None, ordering: Ordering | None = None) -> Value:
        self._check_races(None, ordering)
        loaded = self._spread(self._read(self._parts, self._addresses.size), other)
        if not (sanitizer := self._machine.sanitizer):
            return loaded
        filler = sanitizer.number_of(self._op) if other is None else mark_of(other, "unset")
        from_filler = marked(loaded, unset=None if filler is None else filler * ~self._live)
        return marked(loaded, unset=any_unset(from_filler, self._unset_lanes()))

    def store(self, value: Value) -> None:
        self._check_set(value)
        words = unsigned(self._of_live(value))
        if self._machine.sanitizer:
            self._check_races(words != unsigned(self._read(self._parts, words.size)), None)
        self._machine.memory.write(self._parts, words)

    def update(
        self, function: Callable[..., Value], operands: tuple[Value, ...], ordering: Ordering
    ) -> Value:
        """Replace each element by `function` of it and the operands, lane after lane. Gives the old ones."""
        self._check_set(*operands)
        operands = tuple(map(self._of_live, operands))
        old = np.empty(self._addresses.size, self._dtype)
        changes = np.empty(old.size, np.bool_)
        for turn in _turns(self._addresses):
            parts = self._locate(self._addresses[turn])
            old[turn] = self._read(parts, turn.size)
            words = unsigned(function(old[turn], *(operand[turn] for operand in operands)))
            changes[turn] = words != unsigned(old[turn])
            self._machine.memory.write(parts, words)
        self._check_races(changes, ordering)
        return self._spread(old, None)

    def _of_live(self, value: Value) -> np.ndarray:
        return (np.asarray(value) if np.shape(value) == self._shape else np.full(self._shape, value))[
            self._live
        ]

    def _spread(self, values: np.ndarray, other: Value) -> np.ndarray:
        result = np.full(self._shape, 0 if other is None else other, self._dtype)
        result[self._live] = values
        return result

    def _locate(self, addresses: np.ndarray) -> list[Part]:
        return self._machine.memory.locate(addresses, self._dtype.itemsize, writing=self._verb != "load")

    def _read(self, parts: list[Part], count: int) -> np.ndarray:
        words = self._machine.memory.read(parts, count, self._dtype.itemsize)
        return words != 0 if self._dtype == np.bool_ else words.view(self._dtype)

    def _lane_of(self, index: int) -> tuple[int, ...]:
        return tuple(map(int, np.argwhere(self._live)[index]))

    def _fault(self, lane: tuple[int, ...], predicate: str) -> KernelError:
        origin = mark_of(self._lanes.addresses, "origin")
        position = int(origin[lane]) - 1 if origin is not None and origin[lane] > 0 else None
        address = int(np.asarray(self._lanes.addresses)[lane])
        place = self._machine.memory.describe(address, self._dtype.itemsize, position)
        return self._machine.fault(self._op, f"{self._verb} of {place} {predicate}", lane)

    def _report(self, kind: Kind, lane: tuple[int, ...], predicate: str) -> None:
        assert self._machine.sanitizer
        self._machine.sanitizer.report(kind, self._op, self._fault(lane, predicate))

    def _out_of_bounds(self, lane: tuple[int, ...]) -> KernelError:
        predicate = "is outside the array"
        if self._machine.sanitizer:
            self._report("out of bounds", lane, predicate)
        return self._fault(lane, predicate)

    def _check_origin(self) -> None:
        if (origin := mark_of(self._lanes.addresses, "origin")) is None:
            return
        for number in np.unique(origin[origin > 0]).tolist():
            buffer = self._machine.memory.arguments[number - 1].buffer
            inside = buffer.holds(plain(self._lanes.addresses), self._dtype.itemsize)
            if (outside := self._live & (origin == number) & ~inside).any():
                raise self._out_of_bounds(first_lane(outside))

    def _check_overflow(self) -> None:
        if (lost := mark_of(self._lanes.addresses, "lost")) is None:
            return
        if self._machine.sanitizer:
            if (wrapped := self._live & (lost != 0)).any():
                self._report("offset overflow", first_lane(wrapped), "has an offset that overflowed i32")
            return
        unbounded = plain(self._lanes.addresses) + lost
        for axis in range(lost.ndim):
            is_strided = not np.diff(unbounded, 2, axis).any()
            if is_strided and (wrapped := self._live & (lost != lost.take([0], axis))).any():
                reason = "has an offset that overflows i32 in the middle of the tile; compute it in i64"
                raise self._fault(first_lane(wrapped), reason)

    def _unset_lanes(self) -> Value:
        """Marked where it is unknown whether the lane is live, or what its address is."""
        in_address = mark_of(self._lanes.addresses, "unset")
        live_addresses = marked(self._live, unset=None if in_address is None else in_address * self._live)
        return marked(self._live, unset=any_unset(live_addresses, self._lanes.mask))

    def _check_set(self, *values: Value) -> None:
        if not (sanitizer := self._machine.sanitizer):
            return
        for what, unset in (
            ("a value", any_unset(*values)),
            ("an address or mask", any_unset(self._unset_lanes())),
        ):
            if unset is not None and (spoiled := self._live & (unset != 0)).any():
                lane = first_lane(spoiled)
                load = sanitizer.load_numbered(int(np.broadcast_to(unset, self._shape)[lane]))
                source = f"a masked-off lane of the load at {source_position(load)}, which has no `other`"
                self._report("unset value", lane, f"takes {what} from {source}")

    def _check_races(self, changes: np.ndarray | None, ordering: Ordering | None) -> None:
        if not self._machine.sanitizer:
            return
        races, program_id = self._machine.sanitizer.races, self._machine.program_id
        for buffer, lanes, offsets in self._parts:
            if buffer not in self._machine.memory.buffers:
                continue
            conflict = races.record(
                self._op,
                program_id,
                buffer,
                offsets,
                self._dtype.itemsize,
                changes=None if changes is None else changes[lanes],
                is_atomic=ordering is not None,
            )
            if conflict:
                index, earlier = conflict
                other = f"the {'write' if earlier.is_write else 'read'} by program {earlier.program_id}"
                lane = self._lane_of(int(np.arange(self._addresses.size)[lanes][index]))
                self._report("race", lane, f"is not ordered with {other} at {source_position(earlier.op)}")
        # An atomic orders what follows it, not itself: it might as well have come first.
        if ordering and ordering.acquires:
            races.acquire(program_id, self._addresses)
        if ordering and ordering.releases:
            races.release(program_id, self._addresses)


def _turns(addresses: np.ndarray) -> list[np.ndarray]:
    """Groups of lanes with distinct addresses. Lanes that collide come in later groups, in order."""
    order = np.argsort(addresses, kind="stable")
    ascending = addresses[order]
    turn = np.arange(order.size) - np.searchsorted(ascending, ascending)
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
