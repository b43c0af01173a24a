"""Fetching the tile that an access will want next, while the CPU is busy with this one.

Hardware sees neither the short rows of a tile nor, during a loop that only computes, the rows to come. So
each access remembers where it was. Once it has moved by the same step twice, it is expected to do so again.
The lines are asked for in a loop of the same block that only computes, or else in the access's own loop.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, Operation

from tilewright.analysis.flow import operations
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width
from tilewright.lowering.llvm.code import Code, Condition, Index, Value, Variable, constant
from tilewright.lowering.llvm.fusion import Fusion, is_lane_wise, is_tile
from tilewright.lowering.llvm.tiles import Arena, Buffer, Point, lanes_at, lengths_of, squeezed, start_of

_LINE = 64
_SECOND_LEVEL = 2
# Smaller tiles are not worth the bookkeeping, and larger ones would push each other out of the cache.
_TILE_BYTES = range(256, (128 << 10) + 1)
# Bounds the time to plan, and what is added to a loop.
_MOST_ACCESSES_PER_BLOCK = 12


def _prefetch(code: Code, base: Value, offset: Index) -> None:
    """A hint, which never faults."""
    flags = (constant(flag, "i32") for flag in (0, _SECOND_LEVEL, 1))
    code.call("llvm.prefetch.p0", [code.address(base, "i8", offset), *flags])


class _Rows(NamedTuple):
    """Where the rows of the next tile will start, and the offset of their last byte."""

    starts: Buffer
    last: Variable


class Forecast:
    def __init__(self, code: Code, access: Operation) -> None:
        view = view_of(access)
        self._code, self.lengths = code, squeezed(view.shape, view.shape)
        self.element_bytes = (bit_width(view.element) + 7) // 8
        self._step: Index = 0
        self._rows: _Rows | None = None

    def hand_over(self, arena: Arena) -> None:
        """Leave the fetching to another loop."""
        self._rows = _Rows(arena.allocate("ptr", self.lengths[:-1]), self._code.lasting_variable())

    # What the access calls

    def arrive(self, origin: Value, upper: Index) -> None:
        code = self._code
        last_place, last_move, last_step = (code.lasting_variable() for _ in range(3))
        place = code.cast("ptrtoint", origin, "i64")
        move = code.binary("sub", place, last_place.get())
        step = code.select(code.compare("eq", move, last_move.get()), move, last_step.get())
        # One jump, as at the start of a loop, does not end the pattern.
        holds = code.any_of(code.compare("eq", step, each) for each in (move, last_move.get()))
        for variable, value in ((last_place, place), (last_move, move), (last_step, step)):
            variable.set(value)
        self._step = code.select(holds, step, 0)
        if self._rows:
            self._rows.last.set(code.sub(code.mul(upper, self.element_bytes), 1))

    def see_segment(self, point: Point, address: Value, is_live: Condition) -> None:
        code = self._code
        if self._rows:
            with code.when(code.test("eq", start_of(point[-1]), 0)):
                starts, ahead = self._rows.starts, code.address(address, "i8", self._step)
                # A row that is switched off may lie anywhere, and unmapped pages are slow to miss.
                starts.store(point[:-1], code.select(is_live, ahead, starts.address))

    def see_vector(self, address: Value, lanes: int) -> None:
        for offset in range(0, 0 if self._rows else lanes * self.element_bytes, _LINE):
            _prefetch(self._code, address, self._code.add(self._step, offset))

    # What the other loop calls

    def fetch_at(self, point: Point) -> None:
        assert self._rows
        code, first = self._code, self._code.mul(start_of(point[-1]), self.element_bytes)
        start, last = self._rows.starts.load(point[:-1]), self._rows.last.get()
        for offset in range(0, lanes_at(point) * self.element_bytes, _LINE):
            _prefetch(code, start, code.least(code.add(first, offset), last))

    def fetch_part(self, part: Index, parts: int) -> None:
        assert self._rows
        code, rows, last = self._code, prod(self.lengths[:-1]), self._rows.last.get()
        first = code.mul(part, share := -(-rows // parts))
        with code.loop(first, code.least(code.add(first, share), rows)) as row:
            start = self._rows.starts.shaped(rows).load((row,))
            with code.loop(0, last, _LINE) as offset:
                _prefetch(code, start, offset)
            _prefetch(code, start, last)


class Prefetches:
    def __init__(self, function: Operation, fusion: Fusion, code: Code, arena: Arena) -> None:
        self.forecasts: dict[Operation, Forecast] = {}
        self.hosted: dict[Operation, list[Forecast]] = defaultdict(list)
        """What each loop that only computes fetches meanwhile."""
        self._fusion = fusion
        hosts: dict[Block | None, list[Operation]] = defaultdict(list)
        accesses: dict[Block | None, list[Operation]] = defaultdict(list)
        for op in operations(function):
            if isinstance(op, tts.ReadOp | tts.WriteOp) and not isinstance(view_of(op).offset, int):
                accesses[op.parent].append(op)
            elif op not in fusion.fused and not fusion.reads.get(op) and _swept(op):
                hosts[op.parent].append(op)
        for block, ops in accesses.items():
            for op in ops[:_MOST_ACCESSES_PER_BLOCK]:
                forecast = Forecast(code, op)
                if prod(forecast.lengths) * forecast.element_bytes in _TILE_BYTES:
                    self.forecasts[op] = forecast
                    if host := self._idlest(hosts[block], forecast.lengths):
                        forecast.hand_over(arena)
                        self.hosted[host].append(forecast)

    def _idlest(self, hosts: Sequence[Operation], lengths: tuple[int, ...]) -> Operation | None:
        dots = [host for host in hosts if isinstance(host, tt.DotOp) and len(lengths) > 1]
        alike = [host for host in hosts if not isinstance(host, tt.DotOp) and _swept(host) == lengths]
        return min(
            dots or alike,
            key=lambda host: (len(self.hosted[host]) + 1) / (1 if dots else 2 + self._fusion.sizes[host]),
            default=None,
        )


def _swept(op: Operation) -> tuple[int, ...]:
    """The lengths of the tile that `op` computes its way through, if it does."""
    if isinstance(op, tt.ReduceOp | tt.ScanOp | tt.DotOp):
        return lengths_of(op.operands[0])
    is_fill = is_lane_wise(op) and not isinstance(op, tts.ReadOp) and is_tile(op.results[0])
    return lengths_of(op.results[0]) if is_fill else ()
