"""Consecutive integers from the vector unit. The headers' `tci` writes them one by one."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.pto.estimate import is_rare
from tilewright.dialects import pto
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites

_PER_BLOCK = pto.BLOCK_BYTES // i32.size
_PER_REPEAT = pto.REPEAT_BYTES // i32.size


def _window(b: TileBuilder, row: SSAValue, start: int, length: int) -> SSAValue:
    if length == pto.tile_of(row).cols:
        return row
    return b.insert(pto.SubsetOp(row, [b.index(0), b.index(start)], (1, length))).result


def _continue(b: TileBuilder, row: SSAValue, done: int) -> None:
    """The first `done` elements of `row` count up. Each step doubles them."""
    while (length := min(done, pto.tile_of(row).cols - done)) > 0:
        b.insert(
            pto.TAddSOp(_window(b, row, 0, length), b.constant(done, i32), _window(b, row, done, length))
        )
        done += length


def _first_repeat(b: TileBuilder) -> SSAValue:
    row = b.insert(pto.AllocTileOp(pto.TileBufType.of("vec", i32, 1, _PER_REPEAT))).result
    row.name_hint = "counts"
    for place in range(_PER_BLOCK):
        b.insert(pto.TSetValOp(b.index(place), b.constant(place, i32), row))
    _continue(b, row, _PER_BLOCK)
    return row


@rewrites(pto.TCIOp)
def count_by_doubling(b: TileBuilder, op: pto.TCIOp, seeds: dict[Block, SSAValue]) -> list[SSAValue] | None:
    tile = pto.tile_of(op.dst)
    if tile.element != i32 or tile.valid != (1, tile.cols) or tile.rows != 1 or op.descending.value.data:
        return None
    outer: Operation = op
    while (
        outer.parent
        and not is_rare(outer.parent)
        and not isinstance(parent := outer.parent_op(), func.FuncOp | None)
    ):
        outer = parent
    assert outer.parent is not None
    if outer.parent not in seeds:
        seeds[outer.parent] = _first_repeat(b.before(outer))
    length = min(tile.cols, _PER_REPEAT)
    b.insert(pto.TAddSOp(_window(b, seeds[outer.parent], 0, length), op.start, _window(b, op.dst, 0, length)))
    _continue(b, op.dst, length)
    return []


@dataclass(frozen=True)
class ExpandCountsPass(ModulePass):
    """Replace `tci` by additions to the numbers 0 to 63, of which the scalar unit writes eight, once.

    ```mlir
    pto.tci ins(%start) outs(%row)  // 1x128
    // becomes
    pto.tadds ins(%counts, %start) outs(%first_half)
    pto.tadds ins(%first_half, %c64) outs(%second_half)
    ```
    """

    name = "pto-expand-counts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, count_by_doubling.given(seeds={}))
