"""Settling what Triton leaves open or says to GPUs only, so that no target has to."""

from xdsl.dialects import ub
from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import with_element
from tilewright.dialects.tt.types import is_plain_pointer, is_tile
from tilewright.dialects.upstream import others
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Rewritten


def zeros(b: TileBuilder, type: Attribute) -> SSAValue:
    """A tile of zeros or of null pointers, for where any value would do."""
    if is_plain_pointer(type):
        return b.make(tt.IntToPtrOp, [b.constant(0, with_element(type, i64))], type)
    return b.constant(0, type)


@rewrites(*others.OPS, tt.GridDependencyWaitOp, tt.GridDependencyLaunchDependentsOp)
def remove_hint(b: TileBuilder, op: Operation) -> Rewritten:
    """Barriers and assumptions go."""
    return []


@rewrites(ub.PoisonOp)
def poison_to_zero(b: TileBuilder, op: ub.PoisonOp) -> Rewritten:
    return zeros(b, op.result.type) if is_tile(op.result.type) else None
