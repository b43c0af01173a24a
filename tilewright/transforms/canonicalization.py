"""The ops' canonicalisation patterns: integer constants and identities, and less work on repeated elements.

Stock `canonicalize` finds them through the `HasFolds` trait, and `tt-cleanup` applies the same set.
"""

from xdsl.dialects import tensor
from xdsl.dialects.builtin import IndexType, TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from tilewright.analysis.constants import (
    FOLDED_BINARY_OPS,
    exact_constant,
    fold_binary,
    fold_comparison,
    literal,
)
from tilewright.analysis.kinds import Arithmetic
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width, element_of, shape_of, tile_type
from tilewright.dialects.traits import Rearranges
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.builder import SIGNED_RESIZES
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.patterns import Rewritten

_REPEATERS = (tt.SplatOp, tt.BroadcastOp, tt.ReshapeOp)


@rewrites(*FOLDED_BINARY_OPS)
def fold_integer_binary(b: TileBuilder, op: Operation) -> Rewritten:
    lhs, rhs = op.operands
    folded = fold_binary(type(op), literal(lhs), literal(rhs))
    return None if folded is None else b.value(folded, lhs.type)


@rewrites(*SIGNED_RESIZES)
def fold_resize(b: TileBuilder, op: Operation) -> Rewritten:
    """Sign extension, truncation and `index_cast`. One that follows a widening starts from its source."""
    source = op.operands[0]
    type = op.results[0].type
    if isinstance(number := literal(source), int):
        return b.constant(number, type)
    if not isinstance(earlier := source.owner, (arith.ExtSIOp, arith.IndexCastOp)):
        return None
    origin = earlier.operands[0]
    is_widening = 1 < bit_width(origin.type) <= bit_width(source.type)
    return b.cast(origin, element_of(type)) if is_widening and bit_width(type) > 1 else None


@rewrites(arith.CmpiOp)
def fold_integer_comparison(b: TileBuilder, op: arith.CmpiOp) -> Rewritten:
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    holds = fold_comparison(predicate, *map(literal, op.operands))
    return None if holds is None else b.constant(holds, op.results[0].type)


@rewrites(arith.SelectOp)
def fold_select(b: TileBuilder, op: arith.SelectOp) -> Rewritten:
    condition, chosen, other = op.operands
    holds = arith.constant_value(condition)
    if holds is None:
        return chosen if chosen is other else None
    return chosen if holds else other


@rewrites(Rearranges)
def fold_rearrangements(b: TileBuilder, op: Operation) -> Rewritten:
    """One that changes nothing goes, and two in a row become one."""
    source = op.operands[0]
    type = op.results[0].type
    if source.type == type and not isinstance(op, tt.TransOp):
        return source
    earlier = source.owner
    if isinstance(earlier, tt.SplatOp):
        return b.splat(earlier.operands[0], shape_of(type))
    if isinstance(op, (tt.ReshapeOp, tt.BroadcastOp)) and isinstance(earlier, op.__class__):
        return b.make(op.__class__, earlier.operands, type)
    return None


@rewrites(tensor.ExtractOp, tt.UnsplatOp)
def fold_extract_of_splat(b: TileBuilder, op: Operation) -> Rewritten:
    earlier = op.operands[0].owner
    return earlier.operands[0] if isinstance(earlier, tt.SplatOp) else None


@rewrites(Rearranges, tensor.ExtractOp, tt.UnsplatOp)
def fold_moved_constant(b: TileBuilder, op: Operation) -> Rewritten:
    number = exact_constant(op.operands[0])
    return None if number is None else b.constant(number, op.results[0].type)


@rewrites(tts.ViewOp)
def fold_view_operands(b: TileBuilder, op: tts.ViewOp) -> Rewritten:
    """Constant operands become literals."""
    numbers = (value for value in op.operands if isinstance(value.type, IndexType))
    if not any(arith.constant_value(value) is not None for value in numbers if value not in op.indices):
        return None
    return tts.ViewOp(
        tile_type(op.shape, op.element),
        op.base,
        offset=literal(op.offset),
        strides=[*map(literal, op.strides)],
        lower=[*map(literal, op.lower)],
        upper=[*map(literal, op.upper)],
        indices=op.indices,
        masks=op.masks,
        runs=op.runs,
    )


def _repeated_sources(op: Operation) -> dict[SSAValue, SSAValue]:
    """What each operand that is no constant repeats or reshapes. Empty unless all of them do."""
    sources = {}
    for value in op.operands:
        if (owner := value.owner).__class__ in _REPEATERS:
            assert isinstance(owner, Operation)
            sources[value] = owner.operands[0]
        elif owner.__class__ is not arith.ConstantOp or exact_constant(value) is None:
            return {}
    return sources


@rewrites(Arithmetic)
def compute_before_repeating(b: TileBuilder, op: Operation) -> Rewritten:
    """Arithmetic on values that are all splat, broadcast or reshaped alike is done on their sources."""
    type = op.results[0].type
    if not isinstance(type, TensorType) or len(op.results) > 1 or not (sources := _repeated_sources(op)):
        return None
    moves = {(value.owner.__class__, shape_of(source.type)) for value, source in sources.items()}
    moves.discard((tt.SplatOp, ()))
    if len(moves) > 1:
        return None
    kind, shape = moves.pop() if moves else (tt.SplatOp, ())
    operands = [
        b.broadcast(sources[value], shape)
        if (number := exact_constant(value)) is None
        else b.constant(number, tile_type(shape, element_of(value.type)))
        for value in op.operands
    ]
    early = b.make(op.__class__, operands, tile_type(shape, element_of(type)), **op.properties)
    pass_on_attributes(op, early.owner)
    return (b.reshape if kind is tt.ReshapeOp else b.broadcast)(early, shape_of(type))


FOLDS = PatternSet(
    fold_integer_binary,
    fold_resize,
    fold_integer_comparison,
    fold_select,
    fold_rearrangements,
    fold_extract_of_splat,
    fold_moved_constant,
    fold_view_operands,
    compute_before_repeating,
)


class _FoldBody(RewritePattern):
    """xDSL's own ops cannot take a trait of ours, so the function that holds them brings their folds."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if apply_patterns(op, FOLDS, repeatedly=True, listener=rewriter):
            rewriter.has_done_action = True


def patterns_of(kind: type[Operation]) -> tuple[RewritePattern, ...]:
    return (_FoldBody() if kind is tt.FuncOp else FOLDS,)
