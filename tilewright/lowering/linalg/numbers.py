"""Telling the ops on numbers, which become linalg, from those on pointers."""

from collections.abc import Callable
from functools import wraps

from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Attribute, Operation

from tilewright.analysis.offsets import BATCHED_SCALAR
from tilewright.analysis.origins import is_pointer
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.edits import extra_attributes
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


def users_attributes(op: Operation) -> dict[str, Attribute]:
    return {name: value for name, value in extra_attributes(op).items() if name != BATCHED_SCALAR}


def _main_op(op: Operation, older: Operation | None) -> Operation | None:
    """Of the ops that have been built between `older` and `op`: the last with a body, or else the last."""
    built = []
    while (previous := op.prev_op) is not older and previous is not None:
        built.append(op := previous)
    return max(built, key=lambda new: bool(new.regions), default=None)


def rewrites_numbers(*kinds: Kind) -> Callable[[Callable[..., Rewritten]], Pattern]:
    """Like `rewrites`, but an op that takes or gives pointers is left to pointer analysis.

    A user's attributes go to the op that does the work.
    """

    def decorate(lower: Callable[..., Rewritten]) -> Pattern:
        @wraps(lower)
        def unless_on_pointers(b: TileBuilder, op: Operation) -> Rewritten:
            for value in (*op.operands, *op.results):
                if is_pointer(value.type):
                    return None
                if type(value.type) is TensorType:
                    _require_lowerable(op, value.type)
            older = op.prev_op
            lowered = lower(b, op)
            if op.attributes and lowered is not None and (main := _main_op(op, older)) is not None:
                main.attributes |= users_attributes(op)
            return lowered

        return rewrites(*kinds)(unless_on_pointers)

    return decorate
