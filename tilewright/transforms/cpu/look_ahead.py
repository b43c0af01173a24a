"""Prefetching where the next address is in memory, and so cannot be guessed from the last ones."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.cpu.runs import has_runs
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import captured_values, operations, traced
from tilewright.dialects import cpu, tt
from tilewright.rewriting import TileBuilder
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.cpu.prefetch import is_worth_prefetching

_MOST_COPIED_OPS = 96
_MOST_ACCESSES = 4
_REPEATABLE = (cpu.LoadOp, cpu.GetOp, cpu.SetOp, cpu.LoopOp, cpu.ProgramOp)


class _NextTrip:
    """Computes, in one trip of a loop, values of the trip that follows. The last trip follows itself."""

    def __init__(self, trips: scf.ForOp) -> None:
        self._trips = trips
        self._body = trips.body.block
        self._positions = {op: position for position, op in enumerate(operations(trips))}
        self._first_check = next(
            (at for op, at in self._positions.items() if isinstance(op, tt.AssertOp)), len(self._positions)
        )
        first = self._body.first_op
        assert first is not None
        self._start = TileBuilder(first)
        self._copies: dict[SSAValue, SSAValue] = {}

    def _inputs(self, value: SSAValue) -> list[SSAValue]:
        op = value.owner
        if op not in self._positions:
            return []
        assert isinstance(op, Operation)
        return [*op.operands, *captured_values(op)]

    def _makers(self, values: list[SSAValue]) -> list[Operation]:
        owners = {value.owner for value in traced(values, self._inputs)}
        return sorted(self._positions.keys() & owners, key=self._positions.__getitem__)

    def _loads(self, makers: list[Operation]) -> list[Operation]:
        return [op for op in makers if any(isinstance(inner, cpu.LoadOp) for inner in op.walk())]

    def _is_safe_early(self, load: Operation) -> bool:
        """The next trip does the same, if no assertion and nothing in memory decides where it reads."""
        inputs = [*load.operands, *captured_values(load)]
        inside = [op for op in operations(load) if isinstance(op, cpu.LoadOp)]
        is_chained = len(inside) > 1 or self._loads(self._makers(inputs))
        return self._positions[load] < self._first_check and not is_chained

    def prefetch(self, access: cpu.AccessOp, loop: cpu.LoopOp) -> bool:
        places = [access.source, *(index for index, _ in access.terms)]
        behind = traced(places, self._inputs)
        makers = self._makers(places)
        ops = [op for maker in makers for op in maker.walk()]
        loads = self._loads(makers)
        counter, *carried = self._body.args
        if (
            not loads
            or counter not in behind
            or not behind.isdisjoint([*carried, *loop.outputs])
            or len(ops) > _MOST_COPIED_OPS
            or not all(isinstance(op, _REPEATABLE) or (is_pure(op) and not op.regions) for op in ops)
            or not all(map(self._is_safe_early, loads))
        ):
            return False
        if counter not in self._copies:
            b = self._start
            trips = self._trips
            has_more = b.compare("ugt", b.sub(trips.ub, counter), trips.step)
            self._copies[counter] = b.select(has_more, b.add(counter, trips.step), counter)
        for op in makers:
            if op.results[0] not in self._copies:
                place = TileBuilder(access) if op.parent is loop.block else self._start
                place.located(op).insert(op.clone(self._copies))
        source, *indices = (self._copies.get(value, value) for value in places)
        terms = [(index, stride) for index, (_, stride) in zip(indices, access.terms)]
        TileBuilder(access).insert(cpu.PrefetchOp.at(source, terms))
        return True


@dataclass(frozen=True)
class LookAheadPass(KernelPass):
    """Load the next trip's indices early, and prefetch the rows that they select.

        scf.for %i ... {                          scf.for %i ... {
          %page = cpu.load %table[%i]               %next = cpu.load %table[%i + 1]
          cpu.loop (%j < 1024) do {        ->       %page = cpu.load %table[%i]
            cpu.load %x[%page * 1024, %j]           cpu.loop (%j < 1024) do {
                                                      cpu.prefetch %x[%next * 1024, %j]

    The loop may be that over programs.
    """

    name = "cpu-look-ahead"

    def run_on(self, function: Operation) -> None:
        ops = operations(function)
        # What such a kernel waits for may be that an index can be read.
        if any(isinstance(op, scf.WhileOp | cpu.FenceOp) for op in ops):
            return
        for trips in ops:
            if isinstance(trips, scf.ForOp) and (accesses := _streaming_accesses(trips)):
                following = _NextTrip(trips)
                for access, loop in accesses[:_MOST_ACCESSES]:
                    following.prefetch(access, loop)


def _streaming_accesses(trips: scf.ForOp) -> list[tuple[cpu.AccessOp, cpu.LoopOp]]:
    return [
        (op, loop)
        for loop in trips.body.ops
        if isinstance(loop, cpu.LoopOp)
        for op in loop.block.ops
        if isinstance(op, cpu.LoadOp | cpu.StoreOp) and is_worth_prefetching(op, loop) and has_runs(op, loop)
    ]
