"""The table of rules, and the driver that applies one."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from xdsl.ir import Operation, SSAValue

from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op

Lowered = SSAValue | Sequence[SSAValue] | None
"""What replaces the results of an op. `None` leaves the op as it is."""

Rule = Callable[[TileBuilder, Any], Lowered]
"""Builds in front of its op, whose operands have been lowered already."""

_R = TypeVar("_R", bound=Rule)


class Rules(dict[str, Rule]):
    """By the name of the op."""

    def of(self, *kinds: type[Operation]) -> Callable[[_R], _R]:
        def register(rule: _R) -> _R:
            self.update({kind.name: rule for kind in kinds})
            return rule

        return register


def apply_rules(ops: Iterable[Operation], tables: Iterable[Rules]) -> None:
    """Lower `ops`, which are in program order. What a rule builds gets the location of its op.

    A rule moves the ops of a region to their new place, rather than copying them, so they still get their
    turn.
    """
    rules = {name: rule for table in tables for name, rule in table.items()}
    for op in ops:
        rule = rules.get(op.name)
        if rule is None or (lowered := rule(TileBuilder(op), op)) is None:
            continue
        replace_op(op, *([lowered] if isinstance(lowered, SSAValue) else lowered))
