"""Where each on-chip buffer can lie, within the chip's capacities.

Two buffers that share bytes must be kept apart in time, which costs a flag and some overlap of work. So each
memory is first filled from end to end, going round again only when it is full: what fits side by side shares
nothing, and what does share was used longest ago. If that leaves no hole large enough, buffers are packed
tightly.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilewright.analysis.pto.liveness import Lifetime, Liveness
from tilewright.analysis.pto.origins import Origins, callees_first
from tilewright.dialects import pto
from tilewright.errors import CompileError
from tilewright.syntax.diagnostics import error_at, source_position

_MOST_BUFFERS_LISTED = 24


@dataclass(eq=False)
class Buffer:
    op: Operation
    size: int
    lifetime: Lifetime
    pinned: int | None = None
    address: int = 0

    def __str__(self) -> str:
        name = next((f"%{result.name_hint}" for result in self.op.results if result.name_hint), self.op.name)
        position = source_position(self.op)
        return f"{name} ({self.size} bytes{f', line {position.line}' if position else ''})"


class Shortage(NamedTuple):
    """A memory that is too small at `op`, where `live` are in use."""

    op: Operation
    space: str
    needed: int
    limit: int
    live: list[Buffer]

    def error(self) -> CompileError:
        op, space, needed, limit, live = self
        listed = [str(buffer) for buffer in sorted(live, key=lambda buffer: -buffer.size)]
        if len(listed) > _MOST_BUFFERS_LISTED:
            listed[_MOST_BUFFERS_LISTED:] = [f"{len(listed) - _MOST_BUFFERS_LISTED} more"]
        is_below_scratch = limit == pto.A3_SCRATCH_START
        scratch = " below the scratch area that row broadcasts and conversions use" * is_below_scratch
        return error_at(
            op,
            f"overflows {space} memory by {needed - limit} bytes: it needs {needed}, "
            f"and {pto.arch_of(op)} has {limit}{scratch}. Live here: {', '.join(listed)}",
        )


class Plan(NamedTuple):
    buffers: list[Buffer]
    """Those that had no address, each with one."""
    shortage: Shortage | None = None


def _lowest_hole(size: int, start: int, neighbours: Iterable[Buffer], alignment: int) -> int:
    for other in sorted(neighbours, key=lambda other: other.address):
        if start + size <= other.address:
            break
        start = max(start, -(-(other.address + other.size) // alignment) * alignment)
    return start


def _place_in_turn(
    buffers: list[Buffer], pinned: list[Buffer], limit: int, alignment: int, spread: bool
) -> None:
    """In order of first use. With `spread`, each buffer goes after the one before it while there is room."""
    cursor = 0
    live: list[Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.lifetime.first):
        live = [other for other in live if other.lifetime.last >= buffer.lifetime.first]
        neighbours = live + [other for other in pinned if other.lifetime.overlaps(buffer.lifetime)]
        buffer.address = _lowest_hole(buffer.size, cursor, neighbours, alignment)
        if buffer.address + buffer.size > limit:
            buffer.address = _lowest_hole(buffer.size, 0, neighbours, alignment)
        cursor = buffer.address + buffer.size if spread else 0
        live.append(buffer)


def _pack(buffers: list[Buffer], pinned: list[Buffer], alignment: int, key: Callable[[Buffer], int]) -> None:
    """Each buffer as low as it can go, those with the largest key first."""
    placed = list(pinned)
    for buffer in sorted(buffers, key=key, reverse=True):
        neighbours = (other for other in placed if other.lifetime.overlaps(buffer.lifetime))
        buffer.address = _lowest_hole(buffer.size, 0, neighbours, alignment)
        placed.append(buffer)


def _top(buffers: list[Buffer]) -> int:
    return max((buffer.address + buffer.size for buffer in buffers), default=0)


def _plan_space(
    space: str, everything: list[Buffer], limit: int, liveness: Liveness, tight: bool
) -> Shortage | None:
    pinned = [buffer for buffer in everything if buffer.pinned is not None]
    buffers = [buffer for buffer in everything if buffer.pinned is None]
    for buffer in pinned:
        buffer.address = buffer.pinned or 0
    alignment = pto.alignment(space)
    changes = [0] * (len(liveness.ops) + 1)
    for buffer in everything:
        changes[buffer.lifetime.first] += buffer.size
        changes[buffer.lifetime.last + 1] -= buffer.size
    demand = list(accumulate(changes))
    needed = max(demand)
    # Pinned buffers may overlap each other, so with them the demand is no lower bound.
    if needed <= limit or pinned:
        attempts: list[Callable[[], None]] = [
            lambda: _place_in_turn(buffers, pinned, limit, alignment, spread=True),
            lambda: _place_in_turn(buffers, pinned, limit, alignment, spread=False),
            lambda: _pack(buffers, pinned, alignment, lambda buffer: buffer.size),
            lambda: _pack(
                buffers, pinned, alignment, lambda b: b.size * (b.lifetime.last - b.lifetime.first + 1)
            ),
        ]
        tops = []
        for attempt in attempts:
            attempt()
            tops.append(_top(buffers))
            if tops[-1] <= limit and not tight:
                return None
        if (needed := min(tops)) <= limit:
            attempts[tops.index(needed)]()
            return None
    highest = max(demand)
    peaks = [position for position, size in enumerate(demand) if size == highest]
    peak = next((at for at in peaks if isinstance(liveness.ops[at], pto.Instruction)), peaks[0])
    live = [buffer for buffer in everything if buffer.lifetime.overlaps(Lifetime(peak, peak))]
    return Shortage(liveness.ops[peak], space, needed, limit, live)


def _collect(liveness: Liveness, tops: dict[str, dict[str, int]]) -> dict[str, list[Buffer]]:
    spaces: dict[str, list[Buffer]] = defaultdict(list)
    for op in liveness.ops:
        if isinstance(op, pto.ReserveBufferOp):
            base = None if op.base is None else op.base.value.data
            size = -(-op.size.value.data // pto.BLOCK_BYTES) * pto.BLOCK_BYTES
            spaces[op.space.data].append(Buffer(op, size, liveness.whole, base))
        elif isinstance(op, func.CallOp):
            for space, top in tops.get(op.callee.string_value(), {}).items():
                spaces[space].append(Buffer(op, top, liveness.span(op), 0))
        elif isinstance(op, pto.AllocTileOp | pto.PointerCastOp | memref.AllocOp | memref.AllocaOp):
            value = op.results[0]
            if pto.space_of(value.type) == "gm":
                raise error_at(op, "cannot allocate global memory: pass it as an argument")
            tile = pto.tile_of(value)
            padding = tile.size // tile.rows if tile.compact == "row_plus_one" else 0
            size = -(-(tile.size + padding) // pto.alignment(tile.space)) * pto.alignment(tile.space)
            lifetime = liveness.lifetimes.get(value, liveness.span(op))
            if not isinstance(op, pto.AllocTileOp | pto.PointerCastOp) or op.addr is None:
                spaces[tile.space].append(Buffer(op, size, lifetime))
            elif (address := pto.constant_of(op.addr)) is not None:
                spaces[tile.space].append(Buffer(op, size, liveness.whole, address))
    return spaces


def _plan(module: ModuleOp, tight: bool) -> Plan:
    arch = pto.arch_of(module)
    origins = Origins(module)
    # For each function, how far up each memory it and its callees reach.
    tops: dict[str, dict[str, int]] = {}
    planned: list[Buffer] = []
    headroom_so_far = 0
    for function in callees_first(module):
        liveness = Liveness(function, origins)
        calls = any(isinstance(inner, func.CallOp) for inner in liveness.ops)
        instructions = (each for each in liveness.ops if isinstance(each, pto.Instruction))
        own_headroom = max((each.headroom(arch) for each in instructions), default=0)
        headroom_so_far = max(headroom_so_far, own_headroom)
        headroom = headroom_so_far if calls else own_headroom
        spaces = _collect(liveness, tops)
        for space, buffers in spaces.items():
            limit = pto.capacity(arch, space) - headroom * (space == "vec")
            if shortage := _plan_space(space, buffers, limit, liveness, tight):
                return Plan([], shortage)
            planned += [buffer for buffer in buffers if buffer.pinned is None]
        tops[function.sym_name.data] = {space: _top(buffers) for space, buffers in spaces.items()}
    return Plan(planned)


def plan_memory(module: ModuleOp) -> Plan:
    plan = _plan(module, tight=False)
    if plan.shortage and any(isinstance(op, func.CallOp) for op in module.walk()):
        # A callee that has spread out may have left its caller no room.
        return _plan(module, tight=True)
    return plan
