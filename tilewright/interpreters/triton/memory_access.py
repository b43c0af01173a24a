"""One access to memory: every kind of pointer comes down to an address and a mask for each element."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.errors import KernelError
from tilewright.interpreters.triton.machine import Machine, first_position
from tilewright.interpreters.triton.marks import any_unset, mark_of, marked, plain
from tilewright.interpreters.triton.memory import OutOfBounds, Part
from tilewright.interpreters.triton.sanitizer import Kind
from tilewright.interpreters.triton.values import Value, unsigned
from tilewright.syntax.diagnostics import source_position


class Targets(NamedTuple):
    """Where each element of an access goes, and whether it is live."""

    addresses: Value
    mask: Value = None


class Ordering(NamedTuple):
    """How an atomic access orders the accesses around it."""

    acquires: bool
    releases: bool


class Access:
    """The live elements of one execution of a memory op, checked and located."""

    def __init__(self, op: Operation, machine: Machine, targets: Targets, dtype: np.dtype, verb: str) -> None:
        self._op = op
        self._machine = machine
        self._targets = targets
        self._dtype = dtype
        self._verb = verb
        self._shape = np.shape(targets.addresses)
        self._live = np.full(self._shape, True if targets.mask is None else targets.mask, np.bool_)
        self._addresses = self._of_live(targets.addresses)
        self._check_overflow()
        self._check_origin()
        try:
            self._parts = self._locate(self._addresses)
        except OutOfBounds as outside:
            raise self._out_of_bounds(self._position_of(outside.index)) from None

    def load(self, other: Value = None, ordering: Ordering | None = None) -> Value:
        self._check_races(None, ordering)
        loaded = self._spread(self._read(self._parts, self._addresses.size), other)
        if not (sanitizer := self._machine.sanitizer):
            return loaded
        filler = sanitizer.number_of(self._op) if other is None else mark_of(other, "unset")
        from_filler = marked(loaded, unset=None if filler is None else filler * ~self._live)
        return marked(loaded, unset=any_unset(from_filler, self._unset_elements()))

    def store(self, value: Value) -> None:
        self._check_set(value)
        words = unsigned(self._of_live(value))
        if self._machine.sanitizer:
            self._check_races(words != unsigned(self._read(self._parts, words.size)), None)
        self._machine.memory.write(self._parts, words)

    def update(
        self, function: Callable[..., Value], operands: tuple[Value, ...], ordering: Ordering
    ) -> Value:
        """Replace each element in turn by `function` of it and the operands. Gives the old ones."""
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

    def _position_of(self, index: int) -> tuple[int, ...]:
        return tuple(map(int, np.argwhere(self._live)[index]))

    def _fault(self, position: tuple[int, ...], predicate: str) -> KernelError:
        origin = mark_of(self._targets.addresses, "origin")
        argument = int(origin[position]) - 1 if origin is not None and origin[position] > 0 else None
        address = int(np.asarray(self._targets.addresses)[position])
        place = self._machine.memory.describe(address, self._dtype.itemsize, argument)
        return self._machine.fault(self._op, f"{self._verb} of {place} {predicate}", position)

    def _report(self, kind: Kind, position: tuple[int, ...], predicate: str) -> None:
        assert self._machine.sanitizer
        self._machine.sanitizer.report(kind, self._op, self._fault(position, predicate))

    def _out_of_bounds(self, position: tuple[int, ...]) -> KernelError:
        predicate = "is outside the array"
        if self._machine.sanitizer:
            self._report("out of bounds", position, predicate)
        return self._fault(position, predicate)

    def _check_origin(self) -> None:
        if (origin := mark_of(self._targets.addresses, "origin")) is None:
            return
        for number in np.unique(origin[origin > 0]).tolist():
            buffer = self._machine.memory.arguments[number - 1].buffer
            inside = buffer.holds(plain(self._targets.addresses), self._dtype.itemsize)
            if (outside := self._live & (origin == number) & ~inside).any():
                raise self._out_of_bounds(first_position(outside))

    def _check_overflow(self) -> None:
        if (lost := mark_of(self._targets.addresses, "lost")) is None:
            return
        if self._machine.sanitizer:
            if (wrapped := self._live & (lost != 0)).any():
                self._report("offset overflow", first_position(wrapped), "has an offset that overflowed i32")
            return
        unbounded = plain(self._targets.addresses) + lost
        for axis in range(lost.ndim):
            is_strided = not np.diff(unbounded, 2, axis).any()
            if is_strided and (wrapped := self._live & (lost != lost.take([0], axis))).any():
                reason = "has an offset that overflows i32 in the middle of the tile; compute it in i64"
                raise self._fault(first_position(wrapped), reason)

    def _unset_elements(self) -> Value:
        """Marked where it is unknown whether the element is live, or what its address is."""
        in_address = mark_of(self._targets.addresses, "unset")
        live_addresses = marked(self._live, unset=None if in_address is None else in_address * self._live)
        return marked(self._live, unset=any_unset(live_addresses, self._targets.mask))

    def _check_set(self, *values: Value) -> None:
        if not (sanitizer := self._machine.sanitizer):
            return
        for what, unset in (
            ("a value", any_unset(*values)),
            ("an address or mask", any_unset(self._unset_elements())),
        ):
            if unset is not None and (spoiled := self._live & (unset != 0)).any():
                position = first_position(spoiled)
                load = sanitizer.load_numbered(int(np.broadcast_to(unset, self._shape)[position]))
                source = f"a masked-off element of the load at {source_position(load)}, which has no `other`"
                self._report("unset value", position, f"takes {what} from {source}")

    def _check_races(self, changes: np.ndarray | None, ordering: Ordering | None) -> None:
        if not self._machine.sanitizer:
            return
        races = self._machine.sanitizer.races
        program_id = self._machine.program_id
        for buffer, elements, offsets in self._parts:
            if buffer not in self._machine.memory.buffers:
                continue
            conflict = races.record(
                self._op,
                program_id,
                buffer,
                offsets,
                self._dtype.itemsize,
                changes=None if changes is None else changes[elements],
                is_atomic=ordering is not None,
            )
            if conflict:
                index, earlier = conflict
                other = f"the {'write' if earlier.is_write else 'read'} by program {earlier.program_id}"
                place = source_position(earlier.op)
                position = self._position_of(int(np.arange(self._addresses.size)[elements][index]))
                self._report("race", position, f"is not ordered with {other} at {place}")
        # An atomic orders what follows it, not itself: it might as well have come first.
        if ordering and ordering.acquires:
            races.acquire(program_id, self._addresses)
        if ordering and ordering.releases:
            races.release(program_id, self._addresses)


def _turns(addresses: np.ndarray) -> list[np.ndarray]:
    """Groups of elements with distinct addresses. Elements that collide come in later groups, in order."""
    order = np.argsort(addresses, kind="stable")
    ascending = addresses[order]
    turn = np.arange(order.size) - np.searchsorted(ascending, ascending)
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])
