"""Which ops have side effects."""

from functools import cache

from xdsl.dialects import tensor
from xdsl.ir import Operation
from xdsl.traits import NoMemoryEffect

from tilewright.analysis.kinds import Arithmetic, has_trait
from tilewright.dialects import tt


@cache
def _is_pure_kind(kind: type[Operation]) -> bool:
    # xDSL gives some arith ops no memory trait, and division never traps here.
    only_runs_its_body = kind in (tt.MapElementwiseOp, tt.ReduceOp, tt.ScanOp)
    return has_trait(kind, Arithmetic) or only_runs_its_body or has_trait(kind, NoMemoryEffect)


def is_pure(op: Operation) -> bool:
    """Whether `op`, its regions aside, does nothing but compute its results."""
    return bool(op.pure.value.data) if type(op) is tt.ExternElementwiseOp else _is_pure_kind(type(op))


def is_speculable(op: Operation) -> bool:
    """Whether `op` does no harm if it runs where it would not have, on whatever operands."""
    return is_pure(op) and not op.regions and not isinstance(op, (tt.GatherOp, tensor.ExtractOp))
