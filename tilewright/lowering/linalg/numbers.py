"""Telling the ops on numbers, which become linalg, from those on pointers."""

from collections.abc import Callable
from functools import wraps

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Operation

from tilewright.analysis.origins import is_pointer
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.patterns import Kind, Pattern, Rewritten
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.tile_types import require_axes


def _require_lowerable(op: Operation, type: TensorType) -> None:
    is_tritons = op.name.startswith("tt.")
    if is_tritons:
        require_axes(op, type)
    # Triton has no tiles of `index`, and xDSL's named linalg ops do not take them.
    if isinstance(type.element_type, IndexType) and (is_tritons or isinstance(op, arith.ConstantOp)):
        raise error_at(op, f"cannot be lowered to linalg with a {type}")


def rewrites_numbers(*kinds: Kind) -> Callable[[Callable[..., Rewritten]], Pattern]:
    """Like `rewrites`, but an op that takes or gives pointers is left to pointer analysis."""

    def decorate(lower: Callable[..., Rewritten]) -> Pattern:
        @wraps(lower)
        def unless_on_pointers(b: TileBuilder, op: Operation) -> Rewritten:
            for value in (*op.operands, *op.results):
                if is_pointer(value.type):
                    return None
                if type(value.type) is TensorType:
                    _require_lowerable(op, value.type)
            return lower(b, op)

        return rewrites(*kinds)(unless_on_pointers)

    return decorate
