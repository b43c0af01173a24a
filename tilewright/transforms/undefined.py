"""Settling what Triton leaves open or says to GPUs only, so that no target has to."""

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import tt
from tilewright.dialects.shapes import with_element
from tilewright.dialects.tt.types import is_plain_pointer, is_tile
from tilewright.dialects.upstream import others
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op

_NO_OPS = (*others.OPS, tt.GridDependencyWaitOp, tt.GridDependencyLaunchDependentsOp)


def zeros(b: TileBuilder, type: Attribute) -> SSAValue:
    """A tile of zeros or of null pointers, for where any value would do."""
    if is_plain_pointer(type):
        return b.make(tt.IntToPtrOp, [b.constant(0, with_element(type, i64))], type)
    return b.constant(0, type)


def remove_hints_and_poison(root: Operation) -> None:
    """Barriers and assumptions go, and `ub.poison` becomes zero."""
    for op in operations(root):
        if type(op) in _NO_OPS:
            erase(op)
        elif op.name == "ub.poison" and is_tile(op.result_types[0]):
            replace_op(op, zeros(TileBuilder(op), op.result_types[0]))
