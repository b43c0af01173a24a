"""One access to memory: every kind of pointer comes down to an address and a mask for each element."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.errors import KernelError, Note
from tilewright.interpreters.triton import nonfinite
from tilewright.interpreters.triton.machine import Machine, first_position
from tilewright.interpreters.triton.marks import any_unset, mark_of, marked, plain
from tilewright.interpreters.triton.memory import OutOfBounds, Part
from tilewright.interpreters.triton.overflow import Overflow
from tilewright.interpreters.triton.sanitizer import Kind
from tilewright.interpreters.triton.values import Value, unsigned
from tilewright.interpreters.triton.variables import Index, Trace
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
        self._check_mask()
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
        self._check_finite(value)
        self._check_chosen(value)
        words = unsigned(self._of_live(value))
        if self._machine.sanitizer:
            changes = words != unsigned(self._read(self._parts, words.size))
            self._check_races(changes, None)
            self._check_collisions(words, changes)
        self._machine.memory.write(self._parts, words)

    def update(
        self, function: Callable[..., Value], operands: tuple[Value, ...], ordering: Ordering
    ) -> Value:
        """Replace each element in turn by `function` of it and the operands. Gives the old ones."""
        self._check_set(*operands)
        self._check_finite(operands[-1])
        self._check_chosen(operands[-1])
        operands = tuple(map(self._of_live, operands))
        old = np.empty(self._addresses.size, self._dtype)
        changes = np.empty(old.size, np.bool_)
        for turn in _turns(self._addresses):
            parts = self._locate(self._addresses[turn])
            old[turn] = self._read(parts, turn.size)
            taken = [old[turn], *(operand[turn] for operand in operands)]
            words = unsigned(function(*taken))
            self._check_update_is_finite(taken, words.view(self._dtype), turn)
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

    def _position_of(self, index: int) -> Index:
        return tuple(map(int, np.argwhere(self._live)[index]))

    def _place(self, position: Index) -> str:
        origin = mark_of(self._targets.addresses, "origin")
        argument = int(origin[position]) - 1 if origin is not None and origin[position] > 0 else None
        address = int(np.asarray(self._targets.addresses)[position])
        return self._machine.memory.describe(address, self._dtype.itemsize, argument)

    @property
    def _addressing(self) -> list[SSAValue]:
        """The operands that say where the access goes, and not what it carries."""
        carried = [getattr(self._op, name, None) for name in ("value", "src", "other")]
        return [operand for operand in self._op.operands if operand not in carried]

    def _fault(self, position: Index, predicate: str) -> KernelError:
        reason = f"{self._verb} of {self._place(position)} {predicate}"
        return self._machine.fault(self._op, reason, position, self._addressing)

    def _report(
        self,
        kind: Kind,
        position: Index,
        predicate: str,
        causes: Sequence[SSAValue] = (),
        *,
        notes: Sequence[Note] = (),
        is_legal: bool = False,
    ) -> None:
        reason = f"{self._verb} of {self._place(position)} {predicate}"
        self._machine.report(
            kind, self._op, reason, position, causes or self._addressing, notes, is_legal=is_legal
        )

    def _out_of_bounds(self, position: Index) -> KernelError:
        predicate = "is outside the array"
        self._report("out of bounds", position, predicate)
        return self._fault(position, predicate)

    def _check_origin(self) -> None:
        if (origin := mark_of(self._targets.addresses, "origin")) is None:
            return
        addresses = plain(self._targets.addresses)
        for number in np.unique(origin[origin > 0]).tolist():
            *_, buffer, view = self._machine.memory.arguments[number - 1]
            own = self._live & (origin == number)
            if (outside := own & ~buffer.holds(addresses, self._dtype.itemsize)).any():
                raise self._out_of_bounds(first_position(outside))
            if view and (outside := own & ~view.holds(addresses, self._dtype.itemsize)).any():
                predicate = f"is in its storage, but is no element of the array of {view} that was passed"
                self._report("outside the view", first_position(outside), predicate, is_legal=True)

    def _check_mask(self) -> None:
        flipped = mark_of(self._targets.mask, "flipped")
        if flipped is None or not self._machine.is_news("mask overflow", self._op):
            return
        position = first_position(np.broadcast_to(flipped, self._shape))
        overflow = Overflow(self._machine, self._op, [self._op.mask], position)  # type: ignore[attr-defined]
        predicate = (
            f"is masked {'on' if self._live[position] else 'off'} only because {overflow.type} overflowed"
        )
        self._report(
            "mask overflow", position, predicate, notes=overflow.notes, is_legal=overflow.may_be_meant
        )

    def _check_chosen(self, value: Value) -> None:
        """A mask that went into `tl.where`, or into arithmetic. The sign of a hash is used so too."""
        flipped = mark_of(value, "flipped")
        if flipped is None or not self._machine.is_news("mask overflow", self._op):
            return
        if (spoiled := self._live & (flipped != 0)).any():
            position = first_position(spoiled)
            overflow = Overflow(self._machine, self._op, self._op.operands, position)
            predicate = f"takes a value from a condition that an overflow of {overflow.type} has changed"
            self._report(
                "mask overflow", position, predicate, self._op.operands, notes=overflow.notes, is_legal=True
            )

    def _check_overflow(self) -> None:
        if (lost := mark_of(self._targets.addresses, "lost")) is None:
            return
        if self._machine.sanitizer:
            if (wrapped := self._live & (lost != 0)).any() and self._machine.is_news(
                "offset overflow", self._op
            ):
                position = first_position(wrapped)
                overflow = Overflow(self._machine, self._op, self._op.operands[:1], position)
                predicate = f"has an offset that overflowed {overflow.type}"
                # Bytes and halves wrap on purpose too often, as when a table is indexed by a code.
                is_legal = overflow.type != "i32"
                self._report("offset overflow", position, predicate, notes=overflow.notes, is_legal=is_legal)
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
                self._report("unset value", position, f"takes {what} from {source}", self._op.operands)

    def _check_finite(self, value: Value) -> None:
        if (marks := mark_of(value, "nonfinite")) is not None and (marks := marks * self._live).any():
            position = first_position(marks == marks.max())
            nonfinite.report(self._machine, int(marks[position]), self._op, self._place(position))

    def _check_update_is_finite(self, operands: list[Value], new: Value, elements: np.ndarray) -> None:
        sanitizer = self._machine.sanitizer
        if not (sanitizer and sanitizer.follows_nonfinite):
            return
        if (made := nonfinite.is_made(self._op, operands, new)).any():
            first = int(made.argmax())
            predicate = f"adds {operands[1][first]!s} to {operands[0][first]!s}, which gives {new[first]!s}"
            self._report("not finite", self._position_of(elements[first]), predicate, self._op.operands)

    def _check_collisions(self, words: np.ndarray, changes: np.ndarray) -> None:
        """Which of the elements at one address wins is not defined."""
        if not self._machine.is_news("colliding store", self._op):
            return
        order = np.argsort(self._addresses, kind="stable")
        collides = np.diff(self._addresses[order]) == 0
        earlier = order[:-1][collides]
        later = order[1:][collides]
        values = words.view(self._dtype)
        if (differs := words[earlier] != words[later]).any():
            first, second = (each[differs.argmax()] for each in (earlier, later))
            predicate = f"writes {values[second]!s}, where tile element {{}} writes {values[first]!s}"
        elif changes[later].any() and self._updates(second := later[changes[later].argmax()]):
            first = earlier[changes[later].argmax()]
            predicate = "updates the same old value as tile element {}, so one update is lost"
        else:
            return
        predicate = predicate.format(list(self._position_of(first)))
        self._report(
            "colliding store", self._position_of(second), predicate, self._op.operands, is_legal=True
        )

    def _updates(self, index: int) -> bool:
        """Whether the live element stores what it has computed from a load of its own address."""
        if not isinstance(self._op, tt.StoreOp):
            return False
        trace = Trace(self._op, self._machine.stack)
        return any(
            trace.number(element._replace(value=load.ptr)) == self._addresses[index]
            for element in trace.behind([self._op.value], self._position_of(index))
            if isinstance(load := element.value.owner, tt.LoadOp)
        )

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
            if conflict and self._machine.is_news("race", self._op):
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
