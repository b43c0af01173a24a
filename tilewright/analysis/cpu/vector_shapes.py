"""Whether a loop can take several elements at once, and how many it should."""

from math import prod
from typing import cast

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import dependents, operations
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.reductions import combiner_of
from tilewright.dialects import cpu, tt
from tilewright.dialects.shapes import bit_width, shape_of
from tilewright.dialects.upstream import arith

_ON_VECTORS = (
    *(cpu.GetOp, cpu.SetOp, cpu.LoadOp, cpu.StoreOp, cpu.PrefetchOp, cpu.LockOp, cpu.UnlockOp),
    *(cpu.ReduceOp, cpu.ScanOp, cpu.YieldOp, tt.AssertOp, arith.ConstantOp),
)
_MATH_WEIGHT = 12
_MOST_WEIGHT_TO_UNROLL = 10
_MOST_WEIGHT_FOR_A_ROW = 24
_MOST_WEIGHT_FOR_A_LINE = 24


def weight_of(op: Operation) -> int:
    """About how many instructions a vector takes, before or after `math` is expanded."""
    if op.name.startswith("math."):
        return _MATH_WEIGHT
    return 0 if isinstance(op, arith.ConstantOp | cpu.YieldOp | cpu.SegmentOp) else 1


def has_whole_vectors_only(loop: cpu.LoopOp) -> bool:
    return any(isinstance(op, cpu.ReduceOp | cpu.ScanOp) and combiner_of(op) is None for op in loop.block.ops)


def _works_on_vectors(op: Operation, loop: cpu.LoopOp) -> bool:
    if op.parent is not loop.block and not isinstance(op, arith.ConstantOp | cpu.YieldOp):
        return is_elementwise(op)
    return type(op) in _ON_VECTORS or is_elementwise(op)


def _is_plain_in(access: cpu.AccessOp, index: SSAValue, derived: set[SSAValue]) -> bool:
    """Whether `index` moves `access` by a known stride, or not at all."""
    return all(each is index or each not in derived for each, _ in access.terms)


def _keeps_apart(loop: cpu.LoopOp, index: SSAValue, ops: list[Operation]) -> bool:
    """Whether neighbours along `index` read nothing that the other has set."""
    derived = None
    for op in ops:
        if isinstance(op, cpu.GetOp) and op.source in loop.outputs:
            derived = derived or dependents([index], within=loop)
            if not _is_plain_in(op, index, derived) or all(each is not index for each, _ in op.terms):
                return False
    return True


def is_adjacent(access: cpu.AccessOp, index: SSAValue, loop: cpu.LoopOp) -> bool:
    return (index, 1) in access.terms and _is_plain_in(access, index, dependents([index], within=loop))


def row_totals(loop: cpu.LoopOp) -> list[int]:
    """The positions of the outputs that are one whole row, which each row of `loop` reads and sets."""
    if len(loop.shape) != 2:
        return []
    along_row = [(loop.indices[1], 1)]
    return [
        position
        for position, output in enumerate(loop.outputs)
        if position >= len(loop.initial)
        and prod(shape_of(output.type)) == loop.shape[1]
        and {type(use.operation) for use in output.uses} == {cpu.GetOp, cpu.SetOp}
        and all(cast(cpu.AccessOp, use.operation).terms == along_row for use in output.uses)
    ]


def vector_shape(loop: cpu.LoopOp, lanes: int) -> tuple[int, ...] | None:
    """How many elements to take along each of the last axes. None to take them one by one."""
    ops = operations(loop)
    if not loop.shape or not all(_works_on_vectors(op, loop) for op in ops):
        return None
    length = loop.shape[-1]
    index = loop.indices[-1]
    locks = [op for op in ops if isinstance(op, cpu.LockOp)]
    if (
        length == 1
        or not _keeps_apart(loop, index, ops)
        or not all(is_adjacent(op, index, loop) and not op.masks for op in locks)
    ):
        return None
    if has_whole_vectors_only(loop):
        return (min(length & -length, lanes),) if length % 2 == 0 else None
    is_one_step = length.bit_count() == 1 and lanes <= length <= 4 * lanes
    if is_one_step and row_totals(loop) and sum(map(weight_of, ops)) <= _MOST_WEIGHT_FOR_A_ROW:
        return (length,)
    lanes = _lanes_per_step(ops, length, lanes)
    block = [min(1 << (length - 1).bit_length(), lanes)]
    if not locks and not any(isinstance(op, cpu.ReduceOp | cpu.ScanOp) for op in ops):
        _take_short_axes(loop, ops, block, lanes)
    return tuple(block)


def _lanes_per_step(ops: list[Operation], length: int, lanes: int) -> int:
    """Narrow elements fill a register only together. Several sums in flight hide the latency of one."""
    weight = sum(map(weight_of, ops))
    # With only four lanes, a step would be mostly its addresses and its branch.
    least = lanes if lanes > 4 else lanes * (4 if weight <= _MOST_WEIGHT_FOR_A_LINE else 2)
    widths = [
        bit_width(op.values[0].type if op.values else op.results[0].type)
        for op in ops
        if isinstance(op, cpu.AccessOp) and (op.values or op.results)
    ]
    if all(isinstance(op, cpu.AccessOp | arith.ConstantOp | arith.CmpiOp | arith.MuliOp) for op in ops):
        return least * 32 // min(max(max(widths, default=32), 8), 32)
    if any(isinstance(op, cpu.ReduceOp) for op in ops) and weight <= _MOST_WEIGHT_TO_UNROLL:
        vectors = length // lanes
        return max(least, lanes * (4 if vectors >= 32 else 2 if vectors >= 4 else 1))
    return least


def _take_short_axes(loop: cpu.LoopOp, ops: list[Operation], block: list[int], lanes: int) -> None:
    """Add earlier axes to `block` while a vector has room, and all accesses to memory stay regular."""
    accesses = [op for op in ops if isinstance(op, cpu.LoadOp | cpu.StoreOp)]
    room = lanes // block[0]
    for axis in reversed(range(len(loop.shape) - 1)):
        if room == 1 or not block[0] == loop.shape[axis + 1] == loop.upper[axis + 1]:
            return
        for index in loop.indices[axis : axis + 2]:
            derived = dependents([index], within=loop) if accesses else set()
            if not _keeps_apart(loop, index, ops) or not all(
                _is_plain_in(op, index, derived) for op in accesses
            ):
                return
        block.insert(0, min(1 << (loop.shape[axis] - 1).bit_length(), room))
        room //= block[0]
