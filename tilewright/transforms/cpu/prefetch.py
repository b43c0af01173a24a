"""Fetching the tile that an access will want next, while the processor is busy with this one."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import TypeGuard

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.cpu.layouts import element_bytes
from tilewright.analysis.cpu.vector_shapes import weight_of
from tilewright.analysis.flow import dependents, operations
from tilewright.dialects import cpu, tt
from tilewright.dialects.cpu.accesses import Term
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.transforms.cpu.grid import program_of
from tilewright.transforms.cpu.hoisting import Hoister
from tilewright.transforms.cpu.kernel_pass import KernelPass

# Smaller tiles are not worth the bookkeeping, and larger ones would push each other out of the cache.
_TILE_BYTES = range(256, (256 << 10) + 1)
_MOST_ACCESSES_PER_BLOCK = 12
_DENSE_STRIDES = (1, 2, 3, 4)
_FEWEST_ROWS_TO_HOST = 32
_LEAD_BYTES = 2048
"""More than a core can have on its way from memory."""


@dataclass
class _Stream:
    """An access whose rows are contiguous, and whose tile moves from one run of its loop to the next."""

    access: cpu.AccessOp
    loop: cpu.LoopOp
    corner: list[Term]
    """The terms that are the same in the whole loop."""
    strides: list[Index] | None
    """For each axis of the loop, if that is all there is to the other terms."""

    @property
    def size(self) -> int:
        return element_bytes(self.access.values[0].type)

    @property
    def place(self) -> Operation:
        """The op that holds the loop, in the block that runs it each time."""
        parent = self.loop.parent_op()
        return parent if isinstance(parent, cpu.MemoizeOp) else self.loop

    def position(self, b: TileBuilder) -> SSAValue:
        return reduce(b.add, (b.mul(b.index(index), stride) for index, stride in self.corner))

    def next_position(self, b: TileBuilder) -> SSAValue:
        position = self.position(b)
        return b.add(position, b.make(cpu.ForecastOp, [position], INDEX))


def _is_long_product(op: Operation) -> TypeGuard[cpu.MatmulOp]:
    """A short one would ask for a whole tile at once, and processors drop most of such a burst."""
    return isinstance(op, cpu.MatmulOp) and shape_of(op.result.type)[-2] >= _FEWEST_ROWS_TO_HOST


def is_worth_prefetching(access: cpu.AccessOp, loop: cpu.LoopOp) -> bool:
    size = element_bytes(access.values[0].type)
    return bool(loop.shape) and prod(loop.shape) * size in _TILE_BYTES and element_bytes(access.unit) == size


def _stream(access: cpu.AccessOp, loop: cpu.LoopOp) -> _Stream | None:
    if isinstance(access.prev_op, cpu.PrefetchOp) or not is_worth_prefetching(access, loop):
        return None
    corner = [term for term in access.terms if not loop.is_ancestor(term[0].owner)]
    strides: dict[SSAValue, Index] = {}
    inner = [term for term in access.terms if term not in corner]
    for index, stride in inner:
        op = index.owner
        if index in loop.indices:
            strides[index] = stride
        elif (
            isinstance(op, arith.MuliOp)
            and op.lhs in loop.indices
            and stride == 1
            and not loop.is_ancestor(op.rhs.owner)
        ):
            strides[op.lhs] = op.rhs
    if not corner or strides.get(loop.indices[-1], 1) not in _DENSE_STRIDES:
        return None
    is_regular = len(strides) == len(inner) and strides.get(loop.indices[-1]) == 1
    return _Stream(
        access, loop, corner, [strides.get(index, 0) for index in loop.indices] if is_regular else None
    )


def _position_ahead(stream: _Stream) -> SSAValue:
    """A few rows on, and past the last row in the next tile.

    The rows of two whole tiles push each other out of the cache, if their pitch is a power of two.
    """
    loop = stream.loop
    b = TileBuilder(stream.loop)
    next_position = stream.next_position(b)
    lead = -(-_LEAD_BYTES // (loop.shape[-1] * stream.size))
    if stream.strides is None or len(loop.shape) != 2 or lead >= loop.shape[0]:
        return next_position
    pitch = b.index(stream.strides[0])
    rows = b.index(loop.upper[0])
    rows_ahead = b.binary(arith.MinSIOp, rows, lead)
    rows_within = b.sub(rows, rows_ahead)
    within = b.add(stream.position(b), b.mul(pitch, rows_ahead))
    beyond = b.sub(next_position, b.mul(pitch, rows_within))
    b = TileBuilder(stream.access)
    return b.select(b.compare("slt", loop.indices[0], rows_within), within, beyond)


def _in_own_loop(stream: _Stream) -> None:
    access = stream.access
    loop = stream.loop
    terms = [(_position_ahead(stream), 1), *(term for term in access.terms if term not in stream.corner)]
    along_row = dependents(loop.indices[-1:], within=loop)
    masks = [mask for mask in access.masks if mask not in along_row]
    TileBuilder(access).insert(cpu.PrefetchOp.at(access.source, terms, masks))


def _in_other_loop(stream: _Stream, host: cpu.LoopOp, is_earlier: bool) -> None:
    assert stream.strides is not None
    b = TileBuilder(host)
    terms = [(stream.position(b) if is_earlier else stream.next_position(b), 1)]
    b = b.at_start(host.block)
    for index, stride in zip(host.indices, stream.strides):
        terms.append((index, stride) if isinstance(stride, int) else (b.mul(index, stride), 1))
    b.insert(cpu.PrefetchOp.at(stream.access.source, terms))


def _in_matmul(stream: _Stream, host: cpu.MatmulOp, is_earlier: bool) -> None:
    assert stream.strides is not None
    b = TileBuilder(host)
    position = stream.position(b) if is_earlier else stream.next_position(b)
    start = b.add(
        b.cast(b.make(tt.PtrToIntOp, [stream.access.source], i64), INDEX), b.mul(position, stream.size)
    )
    rows, columns = map(b.index, stream.loop.upper)
    if isinstance(memo := stream.place, cpu.MemoizeOp) and not is_earlier:
        # After a tile that was kept, the next is likely to have been kept too.
        rows = b.select(memo.is_new, rows, 0)
    region = start, rows, b.index_mul(stream.strides[0], stream.size), b.mul(columns, stream.size)
    host.operands = [*host.operands, *map(b.index, region)]


class _Block:
    """Shares out the streams of one block among its ops that only compute."""

    def __init__(self, block: Block, hoister: Hoister) -> None:
        self._hoister = hoister
        self._positions = {op: position for position, op in enumerate(block.ops)}
        self._matmuls = [op for op in block.ops if _is_long_product(op)]
        loops = (op for op in block.ops if isinstance(op, cpu.LoopOp))
        self._loops: dict[tuple[int, ...], list[cpu.LoopOp]] = defaultdict(list)
        for loop in loops:
            if not any(
                isinstance(op, cpu.LoadOp | cpu.StoreOp | cpu.AtomicRMWOp | cpu.AtomicCASOp)
                for op in loop.block.ops
            ):
                self._loops[loop.shape].append(loop)
        self._guests: Counter[Operation] = Counter()

    def prefetch(self, stream: _Stream) -> None:
        host = self._idlest(stream) if stream.strides is not None else None
        if host is None:
            _in_own_loop(stream)
            return
        self._guests[host] += 1
        is_earlier = self._positions[host] < self._positions[stream.place]
        if isinstance(host, cpu.MatmulOp):
            _in_matmul(stream, host, is_earlier)
        else:
            _in_other_loop(stream, host, is_earlier)

    def _idlest(self, stream: _Stream) -> cpu.LoopOp | cpu.MatmulOp | None:
        assert stream.strides is not None
        needed = [stream.access.source, *(index for index, _ in stream.corner), *stream.strides]
        hosts: list = self._loops[stream.loop.shape]
        if len(stream.loop.shape) == 2 and self._matmuls:
            hosts = self._matmuls
            needed += stream.loop.upper
        if isinstance(stream.place, cpu.MemoizeOp):
            hosts = [
                host
                for host in self._matmuls
                if host in hosts and self._positions[host] > self._positions[stream.place]
            ]
        values = [value for value in needed if isinstance(value, SSAValue)]
        ranked = sorted(
            hosts, key=lambda host: (self._guests[host] + 1) / (1 + sum(map(weight_of, operations(host))))
        )
        return next(
            (host for host in ranked[:2] if all(self._hoister.is_available(each, host) for each in values)),
            None,
        )


@dataclass(frozen=True)
class PrefetchPass(KernelPass):
    """Ask for an access's next tile in a nearby op that only computes, or else for its next rows as it goes.

        cpu.loop (%i < 64, %j < 32) do {             %step = cpu.forecast %offset
          cpu.load %x[%offset, %i * 4096, %j]   ->   %next = arith.addi %offset, %step
                                                     cpu.loop (%i < 64, %j < 32) do {
                                                       cpu.prefetch %x[%next, %i * 4096, %j]

    Hardware sees neither the short rows of a tile nor, during a loop that only computes, the rows to come.
    """

    name = "cpu-prefetch"

    def run_on(self, function: Operation) -> None:
        if (program := program_of(function)) is None:
            return
        grid = program.parent_op()
        assert grid is not None
        hoister = Hoister(function)
        streams: dict[Block | None, list[_Stream]] = defaultdict(list)
        for op in operations(function):
            loop = op.parent_op()
            if (
                isinstance(op, cpu.LoadOp | cpu.StoreOp)
                and isinstance(loop, cpu.LoopOp)
                and (stream := _stream(op, loop))
                and not all(hoister.is_available(index, grid) for index, _ in stream.corner)
            ):
                streams[stream.place.parent].append(stream)
        for block, found in streams.items():
            assert block is not None
            hosts = _Block(block, hoister)
            for stream in found[:_MOST_ACCESSES_PER_BLOCK]:
                hosts.prefetch(stream)
