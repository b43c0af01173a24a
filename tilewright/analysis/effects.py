"""Which ops have side effects."""

from functools import cache

from xdsl.dialects import tensor
from xdsl.ir import Operation
from xdsl.traits import NoMemoryEffect

from tilewright.dialects import tt


@cache
def _is_pure_kind(kind: type[Operation]) -> bool:
    # xDSL gives some arith ops no memory trait, and division never traps here.
    return kind.dialect_name() in ("arith", "math") or kind.has_trait(NoMemoryEffect)


def is_pure(op: Operation) -> bool:
    """Whether `op`, its regions aside, does nothing but compute its results."""
    if isinstance(op, tt.ExternElementwiseOp):
        return bool(op.pure.value.data)
    return _is_pure_kind(type(op)) or isinstance(op, (tt.ReduceOp, tt.ScanOp, tt.MapElementwiseOp))


def is_speculable(op: Operation) -> bool:
    """Whether `op` does no harm if it runs where it would not have, on whatever operands."""
    return is_pure(op) and not op.regions and not isinstance(op, (tt.GatherOp, tensor.ExtractOp))
