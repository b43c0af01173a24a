"""Whether the lower bound of a view is zero, as that of a block pointer nearly always is.

It takes arithmetic not to overflow, and divisors to be positive. So what relies on it must check at run time.
"""

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import slots
from tilewright.dialects import tt
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith

_KEEP_SIGNS = (arith.AddiOp, arith.MuliOp, arith.MinSIOp, arith.MaxSIOp, arith.ExtSIOp, arith.IndexCastOp)


def is_zero_barring_overflow(lower: Index) -> bool:
    return lower == 0 if isinstance(lower, int) else _is_at_most(lower, None)


def _is_at_most(value: SSAValue, bound: SSAValue | None) -> bool:
    """No `bound` stands for zero."""
    match op := value.owner:
        case _ if value is bound:
            return True
        case arith.MinSIOp() | arith.MaxSIOp():
            combine = any if isinstance(op, arith.MinSIOp) else all
            return combine(_is_at_most(operand, bound) for operand in op.operands)
        case arith.SubiOp() if bound is None:
            return _is_at_most(op.lhs, op.rhs)
    return arith.constant_value(value) == 0 and (bound is None or _is_non_negative(bound))


def _is_non_negative(value: SSAValue) -> bool:
    seen = {value}
    pending = [value]
    while pending:
        if (earlier := _deciding_sign(pending.pop())) is None:
            return False
        pending += set(earlier) - seen
        seen.update(earlier)
    return True


def _deciding_sign(value: SSAValue) -> list[SSAValue] | None:
    """Values such that `value` is not negative if none of them is. None if there are no such."""
    op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert op is not None
    if (number := arith.constant_value(value)) is not None:
        return [] if number >= 0 else None
    if isinstance(op, tt.GetProgramIdOp | tt.GetNumProgramsOp):
        return []
    if isinstance(op, _KEEP_SIGNS):
        return list(op.operands)
    if isinstance(op, arith.DivSIOp | arith.RemSIOp) or (
        isinstance(op, scf.ForOp) and value is op.body.block.args[0]
    ):
        return [op.operands[0]]
    return next((slot.sources for slot in slots(op) if value in slot.targets), None)
