"""Packing an operand once for all the programs of a thread that share it."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.analysis.aliasing import Aliasing, may_overlap
from tilewright.analysis.cpu.layouts import size_in_bytes
from tilewright.analysis.cpu.memo_tables import MOST_TABLES
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import captured_values, operations
from tilewright.dialects import cpu
from tilewright.dialects.cpu.syntax import integer
from tilewright.dialects.shapes import has_axes
from tilewright.rewriting import TileBuilder
from tilewright.transforms.cpu.grid import program_of
from tilewright.transforms.cpu.hoisting import Hoister
from tilewright.transforms.cpu.kernel_pass import KernelPass

_MOST_KEYS = 12
_MOST_MAKERS = 16
_MOST_SLOTS = 1 << 13
_LEAST_TILE_BYTES = 512
_ON_TILES = (cpu.LoopOp, cpu.GetOp, cpu.SetOp, cpu.ReduceOp, cpu.YieldOp, cpu.PrefetchOp)
_ATOMICS = (cpu.AtomicRMWOp, cpu.AtomicCASOp)


class _Sources:
    """What a tile is made from, if that is only scalars and memory that the kernel does not write."""

    def __init__(self, function: Operation, ops: list[Operation]) -> None:
        self._aliasing = Aliasing(function)
        writes = (op for op in ops if isinstance(op, (cpu.StoreOp, *_ATOMICS)))
        self._written = {self._aliasing.storages(op.source) for op in writes}

    def _is_repeatable(self, op: Operation) -> bool:
        if isinstance(op, cpu.LoadOp):
            storages = self._aliasing.storages(op.source)
            return not any(may_overlap(storages, written) for written in self._written)
        return isinstance(op, _ON_TILES) or is_pure(op)

    def of(self, tile: SSAValue) -> tuple[list[Operation], list[SSAValue]] | None:
        """The ops that make the tile, each before those that it needs, and the scalars that they take."""
        makers: list[Operation] = []
        scalars: dict[SSAValue, None] = {}
        pending = [tile]
        while pending:
            op = pending.pop().owner
            if op in makers:
                continue
            if (
                not isinstance(op, Operation)
                or len(makers) == _MOST_MAKERS
                or not all(map(self._is_repeatable, op.walk()))
            ):
                return None
            makers.append(op)
            for value in (*op.operands, *captured_values(op)):
                if has_axes(value):
                    pending.append(value)
                else:
                    scalars[value] = None
        return makers, list(scalars)


def _private_to(root: Operation, makers: list[Operation]) -> list[Operation]:
    """`root`, and the makers beside it that nothing else needs, in order."""
    own = [root]
    op = root.prev_op
    left = sum(maker.parent is root.parent for maker in makers) - 1
    while op is not None and left:
        if op in makers:
            left -= 1
            users = (use.operation for result in op.results for use in result.uses)
            if all(any(each.is_ancestor(user) for each in own) for user in users):
                own.insert(0, op)
        op = op.prev_op
    return own


def _wrap(tile: SSAValue, body: list[Operation], keys: list[SSAValue], table_bytes: int) -> None:
    b = TileBuilder(body[-1])
    block = Block()
    slots = integer(max(min(table_bytes // size_in_bytes(tile.type), _MOST_SLOTS), 1))
    memo = cpu.MemoizeOp.create(
        operands=keys, result_types=[tile.type, i1], properties={"slots": slots}, regions=[Region(block)]
    )
    tile.replace_all_uses_with(b.insert(memo).result)
    for op in body:
        b.at_end(block).move(op)
    b.at_end(block).insert(cpu.YieldOp.create(operands=[tile]))


@dataclass(frozen=True)
class MemoizePass(KernelPass):
    """Keep the operands of products, by the scalars that select them, if no store reaches their memory.

        %b = cpu.loop ... %w[%offset, ...]   ->   %b, %_ = cpu.memoize %offset {slots = 1024} do {
        %c = cpu.matmul %a, %b, ...                 %0 = cpu.loop ... %w[%offset, ...]
                                                    cpu.yield %0

    Whatever order the programs take their tiles in, a thread then loads, converts and packs each of them
    once, and its products read one contiguous stream.
    """

    name = "cpu-memoize"

    mebibytes: int = 48
    """For all the tables of a thread. Only the part that is used is touched."""

    def run_on(self, function: Operation) -> None:
        ops = operations(function)
        program = program_of(function)
        operands = dict.fromkeys(tile for op in ops if isinstance(op, cpu.MatmulOp) for tile in (op.a, op.b))
        # Such a kernel may wait for what another launch writes.
        kinds = set(map(type, ops))
        may_wait = cpu.FenceOp in kinds or (scf.WhileOp in kinds and not kinds.isdisjoint(_ATOMICS))
        if program is None or not operands or may_wait:
            return
        grid = program.parent_op()
        assert grid is not None
        sources = _Sources(function, ops)
        hoister = Hoister(function)
        found = []
        for tile in operands:
            if size_in_bytes(tile.type) < _LEAST_TILE_BYTES or (made := sources.of(tile)) is None:
                continue
            makers, scalars = made
            body = _private_to(makers[0], makers)
            keys = [scalar for scalar in scalars if not hoister.is_available(scalar, grid)]
            loads = any(isinstance(inner, cpu.LoadOp) for op in body for inner in op.walk())
            is_fresh = len(makers[0].results) == 1 and not getattr(makers[0], "initial", ())
            if (
                loads
                and is_fresh
                and len(keys) <= _MOST_KEYS
                and not any(isinstance(op, cpu.MatmulOp) for op in makers)
            ):
                found.append((tile, body, keys))
        for tile, body, keys in found[:MOST_TABLES]:
            _wrap(tile, body, keys, (self.mebibytes << 20) // len(found))
