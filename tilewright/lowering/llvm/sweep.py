"""Loops over a tile whose body holds loads and a store.

A row is taken in segments. Where every access is within bounds and contiguous, a loop with no masks runs.
Where all loads are past their end, one with no loads runs. Any other vector takes masks and gathers.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.ir import Operation

from tilewright.lowering.llvm.access import Access, Segment
from tilewright.lowering.llvm.code import Condition, Index, Value
from tilewright.lowering.llvm.cursor import Cursor, Reader
from tilewright.lowering.llvm.program import Program
from tilewright.lowering.llvm.tiles import Column, Point

# A larger body hides the cost of finding each row's segments, and is not worth another copy.
_MOST_OPS_COPIED_FOR_WHOLE_TILES = 24

Segments = dict[Access, Segment]


class Step(NamedTuple):
    """One vector of a sweep."""

    cursor: Cursor
    store_segment: Segment | None = None


class Sweep:
    """Each of `rows` and `along` yields once for every copy of the loop body that it needs."""

    def __init__(
        self,
        program: Program,
        root: Operation,
        lengths: Sequence[int],
        lanes: int,
        store: Access | None = None,
    ) -> None:
        self._program, self._code, self._root = program, program.code, root
        self._lengths, self._lanes, self._store = tuple(lengths), lanes, store
        self.loads = [Access(program, read) for read in program.fusion.reads.get(root, ())]
        self._accesses = [*self.loads, *([store] if store else [])]
        self._is_whole = False

    def steps(self, *, end: Index | None = None, is_rare: bool = False) -> Iterator[Step]:
        for row in self.rows(is_rare=is_rare):
            yield from self.along(row, end=end, is_rare=is_rare)

    def rows(self, *, is_rare: bool = False) -> Iterator[Point]:
        """Code that `is_rare` gets no fast paths."""
        for is_whole in self._code.branches(not is_rare and self._is_tile_whole()):
            self._is_whole = is_whole
            bounds: list[tuple[Index, Index]] = [(0, length) for length in self._lengths[:-1]]
            if self._store and not self._is_whole:
                bounds = [(axis.lower, axis.upper) for axis in self._store.axes[:-1]]
            with self._code.loops(bounds) as row:
                yield row

    def along(self, row: Point, *, end: Index | None = None, is_rare: bool = False) -> Iterator[Step]:
        code = self._code
        if not self._lengths:
            yield self._step((), {})
            return
        begin: Index = 0
        end = self._lengths[-1] if end is None else end
        if self._store and not self._is_whole:
            last = self._store.axes[-1]
            begin, end = code.fold("and", last.lower, -self._lanes), last.upper
        if self._is_whole or is_rare or not self._segments(row, 0):
            yield from self._loop(row, begin, end, self._segments(row, 0) if self._is_whole else {})
            return
        position = code.variable(begin)
        with code.repeat(lambda: code.compare("slt", position.get(), end)):
            start = position.get()
            segments = self._segments(row, start)
            length = code.least(code.sub(end, start), *(segment.length for segment in segments.values()))
            length = code.fold("and", length, -self._lanes)
            for is_fast in code.branches(code.test("slt", 0, length)):
                if is_fast:
                    position.set(stop := code.add(start, length))
                    yield from self._loop(row, start, stop, segments)
                    continue
                for is_dead in code.branches(self._are_loads_over(self._point(row, start))):
                    position.set(end if is_dead else code.add(start, self._lanes))
                    if is_dead:
                        yield from self._loop(row, start, end, None)
                    else:
                        yield self._step(self._point(row, start), {})

    def along_tail(self, row: Point, start: Index) -> Iterator[Step]:
        """The rest of a row that is constant from `start` on. LLVM computes its one vector once."""
        with self._code.loop(start, self._lengths[-1], self._lanes):
            yield Step(self._cursor(self._point(row, start), None))

    def _point(self, row: Point, start: Index) -> Point:
        return (*row, Column(start, self._lanes))

    def _loop(self, row: Point, start: Index, stop: Index, segments: Segments | None) -> Iterator[Step]:
        with self._code.loop(start, stop, self._lanes) as position:
            yield self._step(self._point(row, position), segments)

    def _cursor(self, point: Point, segments: Segments | None) -> Cursor:
        """Without `segments`, every load is switched off."""
        readers: dict[Operation, Reader] = {
            load.op: load.other if segments is None else partial(load.read, segment=segments.get(load))
            for load in self.loads
        }
        return Cursor(self._program, point, readers)

    def _step(self, point: Point, segments: Segments | None) -> Step:
        program, cursor = self._program, self._cursor(point, segments)
        for forecast in program.prefetches.hosted.get(self._root, ()):
            forecast.fetch_at(point)
        for value in reversed(program.fusion.kept.get(self._root, ())):
            program.buffers[value].store(point, cursor.at(value, point))
        return Step(cursor, segments.get(self._store) if segments and self._store else None)

    def _segments(self, row: Point, start: Index) -> Segments:
        if self._lanes == 1:
            return {}
        cursor = Cursor(self._program, self._point(row, start))
        return {access: segment for access in self._accesses if (segment := access.segment(cursor))}

    def _is_tile_whole(self) -> Condition:
        """Whether every row is one segment of each access that has segments."""
        code = self._code
        if not self._lengths:
            return False
        segments = self._segments((0,) * (len(self._lengths) - 1), 0)
        if not segments or not all(access.has_like_rows() for access in segments):
            return False
        lengths = [code.test("sle", self._lengths[-1], segment.length) for segment in segments.values()]
        whole = code.all_of([*lengths, *(access.has_all_rows() for access in segments)])
        is_small = self._program.fusion.sizes[self._root] <= _MOST_OPS_COPIED_FOR_WHOLE_TILES
        return whole if not isinstance(whole, Value) or (is_small and len(self._lengths) > 1) else False

    def _are_loads_over(self, point: Point) -> Condition:
        return not self._store and self._code.all_of(load.is_past_end(point) for load in self.loads)


def sweep(program: Program, root: Operation, lengths: Sequence[int], store: Access | None = None) -> Sweep:
    """A sweep in the CPU's own vectors."""
    return Sweep(program, root, lengths, program.target.lanes_along(lengths[-1]) if lengths else 1, store)
