"""Which pointers may reach the same memory, given what a launch has found out about its arguments."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import blocks_of
from tilewright.analysis.roots import pointer_roots

STORAGES = "cpu.storages"
"""On a function: a number for each argument. Those with different numbers share no memory that is written."""

Storages = frozenset[int] | None
"""The storages that a pointer may reach, or None for any memory at all."""


def storages_attribute(numbers: Sequence[int]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, numbers)


def may_overlap(first: Storages, second: Storages) -> bool:
    return first is None or second is None or not first.isdisjoint(second)


class Aliasing:
    def __init__(self, function: Operation) -> None:
        given = function.attributes.get(STORAGES)
        numbers = given.get_values() if isinstance(given, DenseArrayBase) else ()
        self._numbers: dict[SSAValue, int] = dict(zip(blocks_of(function)[0].args, numbers))
        self._known: dict[SSAValue | None, Storages] = {None: None}

    def storages(self, pointer: SSAValue | None) -> Storages:
        """A raw address has no pointer."""
        if pointer not in self._known:
            assert pointer is not None
            roots = pointer_roots(pointer)
            is_traced = all(root in self._numbers for root in roots)
            self._known[pointer] = frozenset(self._numbers[root] for root in roots) if is_traced else None
        return self._known[pointer]
