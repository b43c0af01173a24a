"""Which tiles exist in memory, and which are computed inside the loop of the op that uses them.

An op that runs a loop over a tile is a root. Every lane-wise op whose result goes to just one root is fused
into that loop, loads included; so is index arithmetic that costs less to repeat than to keep. A result that
several ops use is computed in the loop of the first, if that goes over all of it, and kept for the others.
"""

from collections import Counter, defaultdict
from math import prod
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import is_flow, operations
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.tiles import lengths_of, squeezed

MOVERS = (tt.ExpandDimsOp, tt.ReshapeOp, tt.BroadcastOp)

# Bounds both our recursion and the size of LLVM's basic blocks, in which its time is not linear.
_MOST_FUSED_OPS = 192
_MOST_REPEATED_COST = 8
_MOST_TRACED_COST = 400
_DIVISION_COST = 16
# These read each lane of their operands once, in order, so that they need not be in memory.
_STREAMING = (ViewAccessOp, tt.ReduceOp, tt.ScanOp, tt.AssertOp, tt.HistogramOp)


class _Demand(NamedTuple):
    root: Operation | None
    """The one loop that wants a value, or None if there are several or it wants each lane many times."""
    takes_reads: bool = False


_SHARED = _Demand(None)


def is_tile(value: SSAValue) -> bool:
    return bool(shape_of(value.type))


def is_generator(op: Operation) -> bool:
    """Whether each lane of the result follows from its place alone."""
    if isinstance(op, arith.ConstantOp):
        return arith.constant_value(op.result) is not None
    return isinstance(op, tt.SplatOp | tt.MakeRangeOp)


def is_lane_wise(op: Operation) -> bool:
    return op.name in elementwise.RULES or isinstance(op, (tts.ReadOp, tt.BroadcastOp)) or is_generator(op)


def has_runs(view: tts.ViewOp) -> bool:
    """Whether the indices are piecewise affine along the axis that is vectorised."""
    axes = squeezed(range(len(view.shape)), view.shape)
    return bool(axes) and axes[-1] in view.runs


class Fusion:
    def __init__(self, function: Operation) -> None:
        self.fused: set[Operation] = set()
        """The ops that emit nothing where they stand."""
        self.kept: dict[Operation, list[SSAValue]] = defaultdict(list)
        """The fused results that each root's loop also leaves in memory, the last first."""
        self.aliases: set[Operation] = set()
        """The reshapes that give another name to their operand's memory."""
        self.reads: dict[Operation, list[tts.ReadOp]] = defaultdict(list)
        """The loads in each root's loop."""
        self.sizes: Counter[Operation] = Counter()
        """How many ops are fused into each root."""
        self.costs: dict[SSAValue, int] = {}
        """For tiles that follow from scalars and lane numbers alone: the cost of a lane."""
        self.in_memory: set[SSAValue] = set()
        """The tiles whose memory some op reads whole, and not through a cursor."""
        self._writes_before: dict[Operation, int] = {}
        self._demands: dict[SSAValue, _Demand] = {}
        self._first_demands: dict[SSAValue, tuple[int, _Demand]] = {}
        ops = operations(function)
        self._positions = {op: position for position, op in enumerate(ops)}
        self._place_now = 0
        self._survey(ops)
        for op in reversed(ops):
            self._place_now = self._positions[op]
            self._place(op)

    def _survey(self, ops: list[Operation]) -> None:
        writes = 0
        for op in ops:
            self._writes_before[op] = writes
            writes += not (is_pure(op) or is_flow(op) or (isinstance(op, tts.ReadOp) and not op.is_volatile))
            if not (op.results and is_tile(op.results[0])):
                continue
            tiles = list(filter(is_tile, op.operands))
            is_free = is_generator(op) or (isinstance(op, MOVERS) and not regroups(op))
            if (is_free or op.name in elementwise.RULES) and all(tile in self.costs for tile in tiles):
                own = 0 if is_free else _DIVISION_COST if "div" in op.name or "rem" in op.name else 1
                if (cost := own + sum(self.costs[tile] for tile in tiles)) <= _MOST_TRACED_COST:
                    self.costs[op.results[0]] = cost

    def _want_in_memory(self, value: SSAValue) -> None:
        self.in_memory.add(value)
        self._note_if_first(value, _SHARED)

    def _note_if_first(self, value: SSAValue, demand: _Demand) -> None:
        position = self._positions[demand.root] if demand.root else self._place_now
        first, earlier = self._first_demands.setdefault(value, (position, demand))
        if position < first or (position == first and earlier.takes_reads):
            self._first_demands[value] = position, demand

    def _want(self, value: SSAValue, demand: _Demand) -> None:
        self._note_if_first(value, demand)
        earlier = self._demands.setdefault(value, demand)
        if earlier != demand:
            self._demands[value] = _Demand(demand.root) if earlier.root is demand.root else _SHARED

    def _place(self, op: Operation) -> None:
        if isinstance(op, tts.ViewOp):
            self.fused.add(op)
        elif op.results and is_tile(op.results[0]) and (is_lane_wise(op) or isinstance(op, MOVERS)):
            self._place_lane_wise(op, op.results[0])
        else:
            self._place_root(op)

    def _place_lane_wise(self, op: Operation, result: SSAValue) -> None:
        demand, must_exist = self._demands.get(result), result in self.in_memory
        if isinstance(op, tt.ExpandDimsOp | tt.ReshapeOp) and (must_exist or regroups(op)):
            self.aliases.add(op)
            self._want_in_memory(op.src)
        elif must_exist:
            self._keep(op, result)
        elif self.costs.get(result, _MOST_TRACED_COST) <= _MOST_REPEATED_COST or (
            not demand and result in self.costs
        ):
            self.fused.add(op)
        elif demand and (isinstance(op, MOVERS) or self._joins(op, demand)):
            self.fused.add(op)
            self._want_operands(op, demand)
        else:
            self._keep(op, result)

    def _keep(self, op: Operation, result: SSAValue) -> None:
        """Put `result` in memory: from the loop of its first user if possible, or else from its own."""
        _, demand = self._first_demands.get(result, (0, _SHARED))
        root = demand.root
        # A store skips the lanes that are switched off, and a carried tile is computed in its own place.
        may_share = demand.takes_reads and not isinstance(root, tts.WriteOp) and result not in self.costs
        is_plain = not isinstance(op, MOVERS) and not any(is_flow(use.operation) for use in result.uses)
        if root and may_share and is_plain and self._joins(op, demand):
            self.fused.add(op)
            self.kept[root].append(result)
        else:
            demand = _Demand(op, True)
        self._want_operands(op, demand)

    def _joins(self, op: Operation, demand: _Demand) -> bool:
        root = demand.root
        if root is None or root.parent is not op.parent or self.sizes[root] >= _MOST_FUSED_OPS:
            return False
        if isinstance(op, tts.ReadOp):
            if (
                not demand.takes_reads
                or op.is_volatile
                or self._writes_before[op] != self._writes_before[root]
            ):
                return False
            # A store tests that it does not overlap its loads, and indices have no cheap bounds.
            if isinstance(root, tts.WriteOp) and (view_of(op).indices or view_of(root).indices):
                return False
            self.reads[root].append(op)
        self.sizes[root] += 1
        return True

    def _want_operands(self, op: Operation, demand: _Demand) -> None:
        if isinstance(op, tts.ReadOp):
            self._want_view(op, demand)
            if demand.root is op:
                self.reads[op].append(op)
        for operand in filter(is_tile, op.operands):
            self._want(operand, demand if _size(operand) == _size(op.results[0]) else _SHARED)

    def _want_view(self, access: Operation, demand: _Demand) -> None:
        view = view_of(access)
        for operand in filter(is_tile, (*view.indices, *view.masks)):
            is_traced = operand in view.indices and has_runs(view) and operand in self.costs
            # Runs are found from scalars, so such an index is computed only where they are too short.
            if is_traced and block_of(operand) is access.parent and shape_of(operand.type)[view.runs[-1]] > 1:
                continue
            self._want(operand, demand if _size(operand) == prod(view.shape) else _SHARED)

    def _place_root(self, op: Operation) -> None:
        if isinstance(op, ViewAccessOp):
            self._want_view(op, _Demand(op))
        if isinstance(op, tts.ReadOp):
            self.reads[op].append(op)
        has_pure_body = isinstance(op, tt.ReduceOp) and all(map(is_pure, op.walk()))
        demand = _Demand(op, has_pure_body or isinstance(op, tts.WriteOp))
        for position, operand in enumerate(op.operands):
            if not is_tile(operand):
                continue
            if isinstance(op, _STREAMING) or (is_flow(op) and op.regions):
                self._want(operand, demand)
            elif isinstance(op, tt.DotOp) and position == 2:
                self._want_accumulator(op, operand)
            else:
                self._want_in_memory(operand)

    def _want_accumulator(self, dot: tt.DotOp, accumulator: SSAValue) -> None:
        # What is fused here is repeated for each register of the product.
        self.sizes[dot] = _MOST_FUSED_OPS - 4
        self._want(accumulator, _Demand(dot))


def _size(value: SSAValue) -> int:
    return prod(shape_of(value.type))


def regroups(op: Operation) -> bool:
    return isinstance(op, tt.ReshapeOp) and lengths_of(op.src) != lengths_of(op.result)


def block_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent
