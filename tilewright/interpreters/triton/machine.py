"""The state of one launch, which the rule of every op may consult."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation

from tilewright.errors import KernelError
from tilewright.interpreters.triton.memory import Memory
from tilewright.interpreters.triton.sanitizer import Sanitizer
from tilewright.interpreters.triton.values import Action, Value
from tilewright.syntax.diagnostics import source_position

Printer = Callable[[str, Sequence[int], Sequence[np.ndarray], bool], None]


@dataclass
class Machine:
    grid: tuple[int, int, int]
    print_values: Printer
    memory: Memory
    sanitizer: Sanitizer | None = None
    program_id: tuple[int, int, int] = (0, 0, 0)

    def fault(self, op: Operation, reason: str, position: tuple[int, ...] = ()) -> KernelError:
        """An error at `op` in the running program, to be raised."""
        where = f", tile element {list(position)}" if position else ""
        return KernelError(f"{reason} (program {self.program_id}{where})", source_position(op))


Rule = Callable[[Value, Machine], Action]
"""Reads an op's attributes once, and gives its action."""


class Rules(dict[str, Rule]):
    """Rules by op name."""

    def of(self, *names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names, rule))
            return rule

        return register

    def add_actions(self, actions: dict[str, Action]) -> None:
        """Register ops that have no attribute to read."""
        self.update({name: _always(action) for name, action in actions.items()})


def _always(action: Action) -> Rule:
    return lambda op, machine: action


def first_position(elements: Value) -> tuple[int, ...]:
    """The index of the first true element."""
    return tuple(map(int, np.unravel_index(np.argmax(elements), np.shape(elements))))
