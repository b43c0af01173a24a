"""The sums of products that can stay in an accumulator of the cube core."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import slot_of, slots, terminator
from tilewright.dialects import tt
from tilewright.dialects.upstream import arith


class Sum(NamedTuple):
    position: int
    """That of the operand which the products are added to."""
    values: list[SSAValue]
    """What the accumulator holds in turn. The last is the op's result."""


def untransposed(value: SSAValue) -> SSAValue:
    """The cube core transposes an operand for free."""
    return value.owner.src if isinstance(value.owner, tt.TransOp) else value


def is_zero(value: SSAValue) -> bool:
    return arith.constant_value(value) == 0


def next_sum(value: SSAValue) -> SSAValue | None:
    """What `value` is added into, if that is its only use: the two can then share an accumulator."""
    use = value.get_unique_use()
    block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    if use is None or use.operation.parent is not block:
        return None
    user = use.operation
    if isinstance(user, tt.DotOp) and use.index == 2:
        return user.result
    is_carried = isinstance(user, scf.ForOp) and use.index >= 3 and _accumulates(user, use.index - 3)
    return user.results[use.index - 3] if is_carried else None


def _accumulates(loop: scf.ForOp, slot: int) -> bool:
    """Whether all that `loop` does with a carried value is to add products to it."""
    first: SSAValue = loop.body.block.args[slot + 1]
    last = first
    while (following := next_sum(last)) is not None:
        last = following
    return last is not first and last.has_one_use() and terminator(loop.body.block).operands[slot] is last


def is_finished(total: SSAValue) -> bool:
    """Whether no further product is added to `total` in its accumulator."""
    user = total.get_user_of_unique_use()
    if isinstance(user, scf.YieldOp) and isinstance(loop := user.parent_op(), scf.ForOp):
        return not _accumulates(loop, user.operands.index(total))
    return next_sum(total) is None


def sums_of(op: Operation) -> Iterator[Sum]:
    if isinstance(op, tt.DotOp):
        yield Sum(2, [op.result])
    elif isinstance(op, scf.ForOp):
        yield from (Sum(3 + slot.index, slot.targets) for slot in slots(op) if _accumulates(op, slot.index))


def is_in_accumulator(value: SSAValue) -> bool:
    if (slot := slot_of(value)) is None:
        return isinstance(value.owner, tt.DotOp)
    loop = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    return isinstance(loop, scf.ForOp) and _accumulates(loop, slot.index)
