"""When each on-chip buffer of a function holds data that matters."""

from collections import defaultdict
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.pto.origins import Loop, Origins, enclosing_ops
from tilewright.dialects import pto


class Lifetime(NamedTuple):
    """Positions in a function's ops, in order. Both ends are included."""

    first: int
    last: int

    def overlaps(self, other: "Lifetime") -> bool:
        return self.first <= other.last and other.first <= self.last


def _core_running(op: Operation, origins: Origins) -> str | None:
    callee = origins.functions.get(op.callee.string_value()) if isinstance(op, func.CallOp) else None
    return (callee and pto.core_kind(callee)) or pto.core_kind(op)


class Liveness:
    """A buffer lives from its first use to its last, and through every loop that it may carry data in.

    The order of the text says nothing about two cores, so one that both kinds use lives throughout.
    """

    def __init__(self, function: func.FuncOp, origins: Origins) -> None:
        self.ops = list(function.walk())
        self._spans: dict[Operation, Lifetime] = {}
        for position in reversed(range(len(self.ops))):
            op = self.ops[position]
            inner = [block.last_op for region in op.regions for block in region.blocks if block.last_op]
            self._spans[op] = Lifetime(position, self._spans[inner[-1]].last if inner else position)
        self.whole = self._spans[function]
        self.lifetimes: dict[SSAValue, Lifetime] = {}
        cores: dict[SSAValue, set[str | None]] = defaultdict(set)
        for op in self.ops:
            if isinstance(op, pto.Instruction | func.CallOp | scf.YieldOp | scf.ConditionOp):
                for value in op.operands:
                    if pto.space_of(value.type) in pto.ON_CHIP_SPACES:
                        for root in origins.roots(value):
                            self._use(root, op)
                            cores[root].add(_core_running(op, origins))
        self.lifetimes |= {root: self.whole for root in self.lifetimes if cores[root] >= {"cube", "vector"}}

    def span(self, op: Operation) -> Lifetime:
        return self._spans[op]

    def _use(self, root: SSAValue, user: Operation) -> None:
        if not isinstance(root.owner, Operation) or root.owner not in self._spans:
            return
        made = self._spans[root.owner]
        span = self._spans[user]
        carried = isinstance(user, scf.YieldOp | scf.ConditionOp)
        for outer in enclosing_ops(user):
            if isinstance(outer, Loop):
                around = self._spans[outer]
                if not around.overlaps(made) or (carried and outer is user.parent_op()):
                    span = around
        known = self.lifetimes.get(root, span)
        self.lifetimes[root] = Lifetime(min(known.first, span.first), max(known.last, span.last))
