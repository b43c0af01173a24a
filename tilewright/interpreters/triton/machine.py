"""The state of one launch, which the rule of every op may consult."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilewright.errors import KernelError, Note
from tilewright.interpreters.triton.memory import Memory
from tilewright.interpreters.triton.races import ProgramId
from tilewright.interpreters.triton.sanitizer import Finding, Kind, Sanitizer
from tilewright.interpreters.triton.values import Action, Value
from tilewright.interpreters.triton.variables import Activation, Index, Trace
from tilewright.syntax.diagnostics import call_chain

Printer = Callable[[str, Sequence[int], Sequence[np.ndarray], bool], None]


@dataclass
class Machine:
    grid: tuple[int, int, int]
    print_values: Printer
    memory: Memory
    sanitizer: Sanitizer | None = None
    program_id: ProgramId = (0, 0, 0)
    stacks: dict[ProgramId, list[Activation]] = field(default_factory=lambda: defaultdict(list))
    """Of the programs that have started and not ended."""

    @property
    def stack(self) -> list[Activation]:
        return self.stacks[self.program_id]

    def frozen(self) -> "Machine":
        """A copy in which the running program's values stay as they are now."""
        stack = [activation._replace(frame=list(activation.frame)) for activation in self.stack]
        return replace(self, stacks={self.program_id: stack})

    def fault(
        self,
        op: Operation,
        reason: str,
        position: Index = (),
        causes: Sequence[SSAValue] | None = None,
        notes: Sequence[Note] = (),
    ) -> KernelError:
        """An error at `op` in the running program, to be raised. By default all operands are its `causes`."""
        where = f", tile element {list(position)}" if position else ""
        variables = Trace(op, self.stack).variables(
            op.operands if causes is None else causes, position, self.memory
        )
        calls = [activation.call for activation in reversed(self.stack) if activation.call]
        chain = [place for each in (op, *calls) for place in call_chain(each)]
        notes = [
            *([Note(f"where {', '.join(variables)}")] if variables else []),
            *(Note("called from here", caller) for caller in chain[1:]),
            *notes,
        ]
        return KernelError(
            f"{reason} (program {self.program_id}{where})", next(iter(chain), None), notes=notes
        )

    def is_news(self, kind: Kind, op: Operation) -> bool:
        """Whether the sanitizer is on, and has no such finding yet."""
        return self.sanitizer is not None and (kind, op) not in self.sanitizer.findings

    def report(
        self,
        kind: Kind,
        op: Operation,
        reason: str,
        position: Index = (),
        causes: Sequence[SSAValue] | None = None,
        notes: Sequence[Note] = (),
        *,
        is_legal: bool = False,
    ) -> None:
        """Give the sanitizer a finding. One that `is_legal` is only a warning, unless it is strict."""
        if self.sanitizer and self.is_news(kind, op):
            error = self.fault(op, f"{kind}: {reason}", position, causes, notes)
            self.sanitizer.findings[kind, op] = Finding(
                kind, error, is_legal and not self.sanitizer.is_strict
            )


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
