"""How often each op of a kernel at the `cpu` level runs in a launch.

The kernel is walked once, with a few thousand samples side by side. Each sample takes one trip of every loop,
and weighs as much as the trips that it stands for. Only the integers that steer are computed: bounds,
conditions, masks and strides. So the time that this takes does not depend on the size of the launch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.flow import blocks_of, contributors, controls, operations, terminator
from tilewright.dialects import cpu, tt
from tilewright.dialects.shapes import bit_width, has_axes, shape_of
from tilewright.dialects.upstream import arith
from tilewright.interpreters.triton import accesses, elementwise, tiles
from tilewright.interpreters.triton.machine import Machine
from tilewright.interpreters.triton.memory import Memory
from tilewright.interpreters.triton.values import dtype_of
from tilewright.profiling.launches import Group, Tensor

_SAMPLES = 4096
_MOST_WHILE_TRIPS = 512
"""That are followed in all, in one launch."""
_RULES = elementwise.RULES | {
    "arith.constant": tiles.RULES["arith.constant"],
    "tt.addptr": accesses.RULES["tt.addptr"],
}

Samples = Any
"""An array with a number for each sample, one number for all, or None if it is not known."""


@dataclass
class Count:
    runs: float = 0.0
    """In a segment, one run takes a whole vector."""
    elements: float = 0.0
    """The live ones, over all runs. For a matmul, its multiply-adds."""
    lanes: int = 1
    distance: int | None = None
    """For an access, the bytes between neighbouring lanes. None where each has an address of its own."""
    is_distance_constant: bool = True
    tensor: Tensor | None = None


@dataclass
class Counts:
    ops: dict[Operation, Count]
    programs: int
    has_unknown_loops: bool
    """Whether a loop was counted as one trip, because its bounds come from data that the log lacks."""


def count_ops(function: tt.FuncOp, group: Group, threads: int) -> Counts:
    group_size = function.attributes.get("auto_blockify_size")
    walk = _Walk(function, group, threads, 1 if group_size is None else group_size.value.data)  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):
        walk.block(function.body.block, _Weights(np.ones(_SAMPLES), np.ones(_SAMPLES)))
    counted = {op: count for op, count in walk.counts.items() if count.runs}
    return Counts(counted, walk.programs, walk.has_unknown_loops)


@dataclass(frozen=True)
class _Weights:
    """For each sample, what the count would be if all went its way."""

    runs: np.ndarray
    elements: np.ndarray
    lanes: int = 1

    def times(self, factor: Samples) -> "_Weights":
        return _Weights(self.runs * factor, self.elements * factor, self.lanes)


def _steering(op: Operation) -> Sequence[SSAValue]:
    """The values that decide how often something runs, or how its elements lie."""
    if isinstance(op, cpu.AccessOp):
        return [op.source, *op.masks]
    if isinstance(op, scf.ForOp | scf.IfOp | scf.WhileOp):
        return controls(op)
    if isinstance(op, cpu.RampOp):
        return op.dynamic_steps
    return op.operands if isinstance(op, cpu.LoopOp | cpu.SegmentOp | cpu.MatmulOp | cpu.MemoizeOp) else ()


class _Walk:
    def __init__(self, function: tt.FuncOp, group: Group, threads: int, group_size: int) -> None:
        self.counts: dict[Operation, Count] = {}
        self.programs = -(-prod(group.grid) // group_size)
        self.has_unknown_loops = False
        self._grid = group.grid
        self._group_size = group_size
        self._threads = threads
        self._while_trips_left = _MOST_WHILE_TRIPS
        self._random = np.random.default_rng(0)
        self._machine = Machine(group.grid, lambda *printed: None, Memory({}))
        self._tensors = [word for word in group.words if isinstance(word, Tensor)]
        seeds = [value for op in operations(function) for value in _steering(op)]
        self._wanted = {value for value in contributors(function, seeds) if not has_axes(value)}
        self._values: dict[SSAValue, Samples] = {}
        for argument, word in zip(function.body.block.args, group.words):
            if word is not None:
                number = word.address if isinstance(word, Tensor) else word
                self._values[argument] = tiles.number_as(number, dtype_of(argument.type, function))

    def block(self, block: Block, weights: _Weights) -> None:
        runs = float(weights.runs.mean())
        elements = float(weights.elements.mean())
        for op in block.ops:
            count = self.counts.setdefault(op, Count(lanes=weights.lanes))
            count.runs += runs
            if isinstance(op, cpu.AccessOp):
                self._count_access(op, count, weights)
            elif isinstance(op, cpu.MatmulOp):
                count.elements += float((weights.runs * self._multiply_adds(op)).mean())
            else:
                count.elements += elements
            self._compute(op)
            if op.regions:
                self._enter(op, weights)

    def _get(self, value: SSAValue | int, default: Samples = None) -> Samples:
        known = value if isinstance(value, int) else self._values.get(value)
        return default if known is None else known

    def _bind(self, values: Sequence[SSAValue], samples: Sequence[Samples]) -> None:
        self._values.update(zip(values, samples))

    def _yielded(self, block: Block) -> list[Samples]:
        return [self._get(value) for value in terminator(block).operands]

    def _draw(self, bound: Samples) -> np.ndarray:
        """A trip below `bound` for each sample, spread evenly."""
        return ((self._random.permutation(_SAMPLES) + 0.5) / _SAMPLES * bound).astype(np.int64)

    # Values

    def _compute(self, op: Operation) -> None:
        if any(result in self._wanted for result in op.results):
            results = self._results(op, [self._get(operand) for operand in op.operands])
            self._bind(op.results, results or [None] * len(op.results))

    def _results(self, op: Operation, operands: list[Samples]) -> Sequence[Samples] | None:
        if isinstance(op, cpu.RampOp):
            return operands[:1]
        if isinstance(op, cpu.LoadOp):
            return [self._loaded(op)]
        if any(operand is None for operand in operands):
            return None
        if isinstance(op, cpu.ProgramsOp):
            return [np.int64(0), np.int64(self.programs)]
        if isinstance(op, cpu.ProgramOp):
            sizes = [self._grid[axis] for axis in op.order]
            numbers = operands[0] * self._group_size % prod(sizes)
            ids = dict(zip(op.order, np.unravel_index(numbers, sizes, order="F")))
            return [ids[axis].astype(np.int32) for axis in range(3)]
        if isinstance(op, tt.GetNumProgramsOp):
            return [np.int32(self._grid[op.axis_number])]
        return [_RULES[op.name](op, self._machine)(*operands)] if op.name in _RULES else None

    def _tensor_at(self, addresses: Samples) -> Tensor | None:
        if addresses is None:
            return None
        address = int(np.median(addresses))
        holders = [each for each in self._tensors if 0 <= address - each.address < each.span]
        return max(holders, key=lambda each: each.address, default=None)

    def _loaded(self, op: cpu.LoadOp) -> Samples:
        tensor = self._tensor_at(self._get(op.source))
        dtype = dtype_of(op.result.type, op)
        if tensor is None or len(tensor.integers) < dtype.itemsize:
            return None
        if any(self._get(value) is None for value in op.operands):
            return None
        table = np.frombuffer(tensor.integers, dtype, len(tensor.integers) // dtype.itemsize)
        places = (self._get(op.source) - tensor.address) // dtype.itemsize
        places = places + sum(self._get(index).astype(np.int64) * stride for index, stride in op.terms)
        return np.where(self._live(op), table.take(places, mode="clip"), self._get(op.values[0]))

    # Counts

    def _live(self, op: cpu.AccessOp) -> Samples:
        return prod(self._get(mask, True) for mask in op.masks)

    def _count_access(self, op: cpu.AccessOp, count: Count, weights: _Weights) -> None:
        count.elements += float((weights.elements * self._live(op)).mean())
        count.tensor = self._tensor_at(self._get(op.source))
        distance = 0
        for index, stride in op.terms:
            if isinstance(index.owner, cpu.RampOp):
                step = self._get(index.owner.steps[-1])
                count.is_distance_constant &= isinstance(step, int)
            else:
                step = None if _is_vector(index) else 0
            if step is None:
                return
            distance += int(np.median(step)) * stride
        count.distance = abs(distance) * max(bit_width(op.unit) // 8, 1)

    def _multiply_adds(self, op: cpu.MatmulOp) -> Samples:
        *batch, rows, columns = shape_of(op.result.type)
        return float(prod(batch) * op.depth) * self._get(op.rows, rows) * self._get(op.columns, columns)

    # Regions

    def _enter(self, op: Operation, weights: _Weights) -> None:
        if isinstance(op, scf.ForOp):
            self._for(op, weights)
        elif isinstance(op, scf.IfOp):
            self._if(op, weights)
        elif isinstance(op, scf.WhileOp):
            self._while(op, weights)
        elif isinstance(op, cpu.LoopOp):
            self._loop(op, weights)
        elif isinstance(op, cpu.MemoizeOp):
            self.block(op.body.block, weights.times(self._share_of_misses(op, weights)))
        elif not isinstance(op, cpu.SegmentOp):
            for block in blocks_of(op):
                self.block(block, weights)

    def _for(self, op: scf.ForOp, weights: _Weights) -> None:
        body = op.body.block
        start, stop, step = bounds = [self._get(value) for value in controls(op)]
        if any(bound is None for bound in bounds):
            self.has_unknown_loops = True
            self._bind(body.args, [start, *map(self._get, op.iter_args)])
            self.block(body, weights)
            return
        trips = np.maximum(-((start.astype(np.int64) - stop) // np.maximum(step, 1)), 0)
        trip = self._draw(trips)
        counter = (start + trip * step).astype(start.dtype)
        carried = self._carried(op, trip, counter - step) if op.iter_args else []
        self._bind(body.args, [counter, *carried])
        self.block(body, weights.times(trips))

    def _carried(self, op: scf.ForOp, trip: np.ndarray, previous: np.ndarray) -> list[Samples]:
        """What `trip` starts with, where that is set by the trip before alone, or moves by a steady step."""
        body = op.body.block
        self._bind(body.args, [previous, *[None] * len(op.iter_args)])
        for inner in body.ops:
            self._compute(inner)
        carried = []
        for argument, initial, sent in zip(body.args[1:], op.iter_args, terminator(body).operands):
            first = self._get(initial)
            later = self._get(sent)
            if (
                first is not None
                and isinstance(sum_ := sent.owner, arith.AddiOp)
                and argument in sum_.operands
            ):
                step = self._get(sum_.rhs if sum_.lhs is argument else sum_.lhs)
                later = None if step is None else (first + trip * step).astype(first.dtype)
            carried.append(None if first is None or later is None else np.where(trip == 0, first, later))
        return carried

    def _if(self, op: scf.IfOp, weights: _Weights) -> None:
        condition = self._get(op.cond)
        taken = 0.5 if condition is None else condition.astype(float)
        for block, share in zip(blocks_of(op), (taken, 1 - taken)):
            self.block(block, weights.times(share))
        if condition is not None and op.results:
            pairs = zip(*map(self._yielded, blocks_of(op)))
            self._bind(
                op.results, [None if a is None or b is None else np.where(condition, a, b) for a, b in pairs]
            )

    def _while(self, op: scf.WhileOp, weights: _Weights) -> None:
        before, after = blocks_of(op)
        carried = [self._get(value) for value in op.arguments]
        while True:
            self._bind(before.args, carried)
            self.block(before, weights)
            goes_on, *sent = self._yielded(before)
            weights = weights if goes_on is None else weights.times(goes_on)
            if not weights.runs.any():
                return
            self._bind(after.args, sent)
            self.block(after, weights)
            carried = self._yielded(after)
            self._while_trips_left -= 1
            if goes_on is None or self._while_trips_left < 0:
                self.has_unknown_loops = True
                return

    def _loop(self, op: cpu.LoopOp, weights: _Weights) -> None:
        upper = [np.maximum(self._get(bound, size), 0) for bound, size in zip(op.upper, op.shape)]
        self._bind(op.indices, [self._draw(bound) for bound in upper])
        elements = weights.runs * prod(upper)
        segment = next((inner for inner in op.block.ops if isinstance(inner, cpu.SegmentOp)), None)
        if segment is None:
            self.block(op.block, _Weights(elements, elements))
            return
        first_in_vectors = next((axis for axis, lanes in enumerate(op.lanes) if lanes > 1), len(upper) - 1)
        rows = weights.runs * prod(upper[:first_in_vectors]) * (elements > 0)
        cuts = 0
        if segment.length is not None:
            for inner in op.block.ops:
                self._compute(inner)
            # A segment ends wherever one that started there would be one step long.
            cuts = rows * upper[first_in_vectors] * (self._get(segment.length) == 1)
        self.block(op.block, _Weights(rows + cuts, rows + cuts))
        vectors = weights.runs * prod(-(-bound // lanes) for bound, lanes in zip(upper, op.lanes)) + cuts / 2
        self.block(segment.body.block, _Weights(vectors, elements, prod(op.lanes)))

    def _share_of_misses(self, op: cpu.MemoizeOp, weights: _Weights) -> float:
        """Each thread makes the tile once for each key, if the samples have met all the keys."""
        keys = [self._get(key, 0) for key in op.keys]
        distinct = np.unique(np.stack(np.broadcast_arrays(weights.runs * 0, *keys)), axis=1).shape[1]
        if distinct > _SAMPLES // 2:
            return 1.0
        return min(1.0, distinct * self._threads / max(float(weights.runs.mean()), 1.0))


def _is_vector(index: SSAValue) -> bool:
    owner = index.owner
    is_computed = isinstance(owner, Operation) and not isinstance(owner, arith.ConstantOp)
    return is_computed and isinstance(owner.parent_op(), cpu.SegmentOp)
