"""Telling the ops on numbers, which become linalg, from those on pointers."""

from collections.abc import Callable
from functools import wraps

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Attribute, Operation

from tilewright.analysis.origins import is_pointer
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Kind, Pattern, Rewritten
from tilewright.syntax.diagnostics import error_at


def _require_lowerable(op: Operation, type: Attribute) -> None:
    if isinstance(type, TensorType) and (op.name.startswith("tt.") or isinstance(op, arith.ConstantOp)):
        if not type.shape.data and not isinstance(op, arith.ConstantOp):
            raise error_at(op, f"has a {type}, with no axes: use a scalar")
        # Triton has no tiles of `index`, and xDSL's named linalg ops do not take them.
        if isinstance(type.element_type, IndexType):
            raise error_at(op, f"cannot be lowered to linalg with a {type}")


def rewrites_numbers(*kinds: Kind) -> Callable[[Callable[..., Rewritten]], Pattern]:
    """Like `rewrites`, but an op that takes or gives pointers is left to pointer analysis."""

    def decorate(lower: Callable[..., Rewritten]) -> Pattern:
        @wraps(lower)
        def unless_on_pointers(b: TileBuilder, op: Operation) -> Rewritten:
            for value in (*op.operands, *op.results):
                if is_pointer(value.type):
                    return None
                _require_lowerable(op, value.type)
            return lower(b, op)

        return rewrites(*kinds)(unless_on_pointers)

    return decorate
