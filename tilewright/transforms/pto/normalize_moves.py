"""On a5, copy column-major vector tiles as the row-major tiles that have the same bytes.

Its vector unit copies row by row, and the rows of a column-major tile are not aligned.
"""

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


class _MoveAsRows(RewritePattern):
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
        rewriter.replace_op(op, located_at(op, [source, destination, move]))


@dataclass(frozen=True)
class NormalizeMovesPass(ModulePass):
    """On a5, rewrite a `tmov` between column-major vector tiles as one between row-major views of them."""

    name = "pto-normalize-moves"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if pto.arch_of(op) == "a5":
            PatternRewriteWalker(_MoveAsRows(), apply_recursively=False).rewrite_module(op)
