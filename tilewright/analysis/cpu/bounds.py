"""The masks of a loop that only bound one of its indices."""

from xdsl.ir import SSAValue

from tilewright.analysis.constants import literal
from tilewright.dialects import cpu
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith


def bound_in(loop: cpu.LoopOp, mask: SSAValue) -> tuple[int, Index] | None:
    """The axis and the bound, if `mask` says that an index of `loop` is below one."""
    op = mask.owner
    if not isinstance(op, arith.CmpiOp) or op.predicate_name != "slt":
        return None
    index = op.operands[0]
    while isinstance(cast := index.owner, arith.IndexCastOp) and bit_width(index.type) >= 32:
        index = cast.operands[0]
    bound = literal(op.operands[1])
    is_outside = isinstance(bound, int) or (bound.type == INDEX and not loop.is_ancestor(bound.owner))
    return (loop.indices.index(index), bound) if index in loop.indices and is_outside else None
