"""When each tile in memory dies, and which are computed straight into the tile that a loop carries."""

from collections import defaultdict

from xdsl.dialects import scf, tensor
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import tt
from tilewright.lowering.llvm.fusion import Fusion, block_of, is_lane_wise, is_tile


def receivers(end: Operation) -> tuple[SSAValue, ...]:
    """The values that take what a `scf.yield` or `scf.condition` sends."""
    parent = end.parent_op()
    if isinstance(parent, scf.WhileOp):
        return (parent.after_region if isinstance(end, scf.ConditionOp) else parent.before_region).block.args
    assert parent is not None
    return parent.body.block.args[1:] if isinstance(parent, scf.ForOp) else parent.results


def sent_by(end: Operation) -> tuple[SSAValue, ...]:
    return tuple(end.operands)[isinstance(end, scf.ConditionOp) :]


class Lifetimes:
    def __init__(self, function: Operation, fusion: Fusion) -> None:
        self.dying: dict[Operation, list[SSAValue]] = defaultdict(list)
        """The results whose memory is free after each op."""
        self.in_place: dict[SSAValue, SSAValue] = {}
        """The results that are computed in the memory of the value that will receive them."""
        self._fusion, self._kept = fusion, {value for values in fusion.kept.values() for value in values}
        self._sources: dict[SSAValue, frozenset[SSAValue]] = {}
        self._last_users: dict[SSAValue, Operation] = {}
        ops = operations(function)
        self._positions = {op: position for position, op in enumerate(ops)}
        for op in ops:
            self._visit(op)
        for op in ops:
            if isinstance(op, scf.YieldOp | scf.ConditionOp):
                for value, receiver in zip(sent_by(op), receivers(op)):
                    if (
                        is_tile(value)
                        and value not in self.in_place
                        and self._may_overwrite(value, receiver, op)
                    ):
                        self.in_place[value] = receiver
        for value, user in self._last_users.items():
            if isinstance(value.owner, Operation) and value not in self.in_place:
                self.dying[user].append(value)

    def sources(self, value: SSAValue) -> frozenset[SSAValue]:
        """The tiles in memory that reading `value` reads."""
        return self._sources.get(value, frozenset([value] if is_tile(value) else []))

    def _visit(self, op: Operation) -> None:
        operands = [*op.operands]
        for kept in self._fusion.kept.get(op, ()):
            assert isinstance(kept.owner, Operation)
            operands += kept.owner.operands
        sources = frozenset[SSAValue]().union(*map(self.sources, operands))
        if op in self._fusion.fused or op in self._fusion.aliases:
            if op.results[0] not in self._kept:
                self._sources[op.results[0]] = sources
            return
        for source in sorted(sources, key=self._order):
            block = block_of(source)
            user = op if block is None else block.find_ancestor_op_in_block(op)
            assert user is not None
            self._last_users[source] = user
        self._last_users.update(dict.fromkeys(filter(is_tile, op.results), op))

    def _order(self, value: SSAValue) -> int:
        return self._positions[value.owner] if isinstance(value.owner, Operation) else -1

    def _may_overwrite(self, value: SSAValue, receiver: SSAValue, end: Operation) -> bool:
        op = value.owner
        if not isinstance(op, Operation) or op.parent is not end.parent or value in self._sources:
            return False
        if isinstance(op, tt.DotOp):
            reordered = [op.a, op.b]
        elif isinstance(op, tensor.InsertOp | tensor.InsertSliceOp):
            reordered = [op.operands[0], *([] if op.operands[1] is receiver else [op.operands[1]])]
        elif is_lane_wise(op):
            # A source as large as the result is under no broadcast, so a lane is read, then written.
            reordered = []
        else:
            return False
        last_user = self._last_users.get(receiver) if block_of(receiver) is end.parent else None
        is_dead = last_user is None or self._positions[last_user] <= self._positions[op]
        return is_dead and not any(receiver in self.sources(operand) for operand in reordered)
