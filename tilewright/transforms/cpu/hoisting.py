"""Moving scalar arithmetic up, so that earlier ops can use it."""

from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.effects import is_speculable
from tilewright.analysis.flow import blocks_of, operations
from tilewright.dialects.shapes import has_axes


def is_scalar_arithmetic(op: Operation | Block) -> bool:
    return (
        isinstance(op, Operation)
        and is_speculable(op)
        and not any(map(has_axes, (*op.operands, *op.results)))
    )


class Hoister:
    """Knows the ops that are in `function` when it is made."""

    def __init__(self, function: Operation) -> None:
        self._entry = blocks_of(function)[0]
        self._positions: dict[Operation | Block, float] = {self._entry: -1}
        for position, op in enumerate(operations(function)):
            assert op.parent is not None
            self._positions[op] = position
            self._positions.setdefault(op.parent, position - 0.5)
        self._anchors: dict[Operation | Block, Operation | Block] = {}
        """For each op that has moved: the op or the start of the block that it could not pass."""
        self._last_moved: dict[Operation | Block, Operation] = {}

    def _anchor(self, value: SSAValue) -> Operation | Block:
        return self._anchors.get(value.owner, value.owner)

    def hoist(self, value: SSAValue) -> None:
        """Compute `value` as early as its operands allow."""
        stack = [value.owner]
        while stack:
            op = stack[-1]
            if op in self._anchors or not is_scalar_arithmetic(op):
                stack.pop()
                continue
            assert isinstance(op, Operation)
            owners = [each.owner for each in op.operands]
            if earlier := [
                each for each in owners if each not in self._anchors and is_scalar_arithmetic(each)
            ]:
                stack += earlier
                continue
            anchors = [self._entry, *map(self._anchor, op.operands)]
            self._move(op, max(anchors, key=self._positions.__getitem__))

    def _move(self, op: Operation, anchor: Operation | Block) -> None:
        op.detach()
        previous = self._last_moved.get(anchor, anchor)
        if isinstance(previous, Block):
            assert previous.first_op is not None
            previous.insert_op_before(op, previous.first_op)
        else:
            assert previous.parent is not None
            previous.parent.insert_op_after(op, previous)
        self._anchors[op] = anchor
        self._last_moved[anchor] = op

    def is_available(self, value: SSAValue, op: Operation) -> bool:
        """Whether `op` can use `value`, after hoisting it."""
        self.hoist(value)
        anchor = self._anchor(value)
        block = anchor if isinstance(anchor, Block) else anchor.parent
        assert block is not None
        beside = block.find_ancestor_op_in_block(op)
        return beside is not None and self._positions[anchor] < self._positions[beside]
