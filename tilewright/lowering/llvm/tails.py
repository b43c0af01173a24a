"""Where the rest of a tile's rows is padding.

Blocks are powers of two and data is not. Past the bounds of its loads a row repeats one value, and so does
all that is computed from it. Such a tile is computed, and kept in memory, only until its tail has begun.
"""

from collections.abc import Sequence
from itertools import permutations

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width, element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm.code import Index
from tilewright.lowering.llvm.fusion import MOVERS, is_generator, is_tile, regroups
from tilewright.lowering.llvm.program import Program
from tilewright.lowering.llvm.tiles import lengths_of, squeezed

_FEWEST_GRAINS = 4
_I32_END = 1 << 31
# For a lane number on the left: how far past the bound the answer stops changing.
_SETTLES_AFTER = {"slt": 0, "sge": 0, "sle": 1, "sgt": 1}


def sweep_end(program: Program, root: Operation, tiles: Sequence[SSAValue]) -> Index | None:
    """Where the loop of `root` over `tiles` may stop, as each row goes on with its last lane from there.

    The tiles that the loop leaves in memory get an entry in `program.tails`.
    """
    # No loop takes more lanes at once than this, so a vector read at a tail's start lies within what is kept.
    code, grain, (*_, length) = program.code, 4 * program.target.lanes, (1, *lengths_of(tiles[0]))
    left = [*program.fusion.kept.get(root, ()), *(tile for tile in tiles if tile.owner is root)]
    if length % grain or length < _FEWEST_GRAINS * grain or not program.fusion.in_memory.isdisjoint(left):
        return None
    finder = _Finder(program, root, length)
    if not all(map(finder.visit, [*tiles, *left])):
        return None
    latest: Index = 1
    for start in finder.starts:
        latest = code.fold("smax", latest, start)
    tail = code.least(code.fold("and", code.add(latest, grain - 1), -grain), length)
    if tail == length:
        return None
    program.tails.update(dict.fromkeys(left, tail))
    return code.least(code.add(tail, grain), length) if left else tail


class _Finder:
    def __init__(self, program: Program, root: Operation, length: int) -> None:
        self._program, self._root, self._length = program, root, length
        self._seen: set[SSAValue] = set()
        self.starts: dict[Index, None] = {}

    def visit(self, value: SSAValue) -> bool:
        """Whether `value` has a tail, which then starts no later than the last of `starts`."""
        program, op = self._program, value.owner
        if value in self._seen or not is_tile(value) or not lengths_of(value):
            return True
        self._seen.add(value)
        if not isinstance(op, Operation):
            return False
        if not program.is_inline(value) and op is not self._root:
            return self._starts_at(program.tails.get(value))
        if isinstance(op, tts.ReadOp):
            view = view_of(op)
            upper = program.index(squeezed(view.upper, view.shape)[-1])
            return self._starts_at(upper) and (not op.other or self.visit(op.other))
        if is_generator(op):
            return not isinstance(op, tt.MakeRangeOp)
        if _spreads_along_rows(op):
            return True
        if op.name == "arith.cmpi" and self._starts_at(self._settling_lane(op)):
            return True
        return all(map(self.visit, op.operands))

    def _starts_at(self, start: Index | None) -> bool:
        if start is not None:
            self.starts[start] = None
        return start is not None

    def _settling_lane(self, comparison: Operation) -> Index | None:
        """For `first + lane < bound` and its like, in `i32`."""
        code, (counter, bounds) = self._program.code, map(_unmoved, comparison.operands)
        predicate = comparison.predicate_name  # type: ignore[attr-defined]
        if predicate not in _SETTLES_AFTER or bit_width(element_of(counter.type)) != 32:
            return None
        first, bound = self._first_count(counter), self._scalar(bounds)
        if first is None or bound is None:
            return None
        lane = code.add(code.sub(bound, first), _SETTLES_AFTER[predicate])
        never_wraps = [code.test("sle", -_I32_END, first), code.test("sle", first, _I32_END - self._length)]
        return code.choose(code.all_of(never_wraps), lane, self._length)

    def _first_count(self, tile: SSAValue) -> Index | None:
        """What the rows of `tile` start with, if they count up in ones."""
        op = tile.owner
        if isinstance(op, tt.MakeRangeOp):
            return op.start.value.data
        if isinstance(op, Operation) and op.name == "arith.addi":
            for counter, shift in permutations(map(_unmoved, op.operands)):
                if isinstance(counter.owner, tt.MakeRangeOp) and (by := self._scalar(shift)) is not None:
                    return self._program.code.add(counter.owner.start.value.data, by)
        return None

    def _scalar(self, tile: SSAValue) -> Index | None:
        if isinstance(tile.owner, tt.SplatOp):
            return self._program.index(tile.owner.src)
        known = arith.constant_value(tile)
        return None if known is None else int(known)


def _spreads_along_rows(op: Operation) -> bool:
    return (
        isinstance(op, tt.BroadcastOp) and squeezed(shape_of(op.src.type), shape_of(op.result.type))[-1] == 1
    )


def _unmoved(value: SSAValue) -> SSAValue:
    """The tile that `value` shows with the same rows."""
    while isinstance(op := value.owner, MOVERS) and not (regroups(op) or _spreads_along_rows(op)):
        value = op.src
    return value
