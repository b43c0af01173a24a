"""Rewrite the ops that a chip has only in another form."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from tilewright.dialects import pto
from tilewright.transforms.pto.rewriting import located_at


class _QuantiseWithScratch(RewritePattern):
    """The a3 headers quantise by way of 32-bit integers, and want a tile for them."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.TQuantOp, rewriter: PatternRewriter, /) -> None:
        if op.tmp is None:
            source = pto.tile_of(op.src)
            scratch = pto.AllocTileOp(pto.TileBufType.of("vec", source.element, *source.shape))
            quantise = pto.TQuantOp(op.src, op.fp, op.dst, offset=op.offset, tmp=scratch.result)
            rewriter.replace(op, located_at(op, [scratch, quantise]))


class _MoveAsRows(RewritePattern):
    """a5 copies row by row, and a column-major tile's rows are not aligned. Its columns are."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.TMovOp, rewriter: PatternRewriter, /) -> None:
        views = []
        for value in (op.src, op.dst):
            tile = pto.tile_of(value)
            if (tile.space, *tile.layout) != ("vec", "col_major", "none_box") or None in tile.valid:
                return
            if not isinstance(value.type, pto.TileBufType) or isinstance(value.owner, pto.SubsetOp):
                return
            views.append((value, tile._replace(rows=tile.cols, cols=tile.rows, valid=tile.valid[::-1])))
        source, destination = (
            pto.TReshapeOp(value, pto.TileBufType(tile._replace(blayout="row_major")))
            for value, tile in views
        )
        move = pto.TMovOp(source.result, destination.result)
        rewriter.replace(op, located_at(op, [source, destination, move]))


@dataclass(frozen=True)
class LegalizePass(ModulePass):
    """On a3, give `tquant` a scratch tile. On a5, `tmov` column-major vector tiles as row-major views."""

    name = "pto-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pattern = _MoveAsRows() if pto.arch_of(op) == "a5" else _QuantiseWithScratch()
        PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(op)
