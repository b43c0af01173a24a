"""How busy a function keeps each pipe, from its IR alone: with whole tiles, and on its likely paths."""

from collections import Counter

from xdsl.dialects import scf
from xdsl.ir import Block, SSAValue

from tilewright.analysis.flow import blocks_of
from tilewright.analysis.pto.cycles import work_of
from tilewright.dialects import pto
from tilewright.dialects.upstream import arith

_TRIPS_IF_UNKNOWN = 4


def is_rare(block: Block) -> bool:
    """Whether `block` is a slow path. Those first drain all pipes, so no flag outside serves them."""
    first = block.first_op
    return (
        isinstance(block.parent_op(), scf.IfOp)
        and isinstance(first, pto.BarrierOp)
        and first.held_pipe == "PIPE_ALL"
    )


def _at_most(value: SSAValue) -> int | None:
    op = value.owner
    if not isinstance(op, arith.MinSIOp | arith.MaxSIOp):
        return pto.constant_of(value)
    known = [bound for bound in map(_at_most, op.operands) if bound is not None]
    if isinstance(op, arith.MinSIOp):
        return min(known, default=None)
    return max(known) if len(known) == 2 else None


def _trips(loop: scf.ForOp) -> int:
    stop = _at_most(loop.ub)
    step = pto.constant_of(loop.step)
    if stop is None or not step:
        return _TRIPS_IF_UNKNOWN
    return max(-(((pto.constant_of(loop.lb) or 0) - stop) // step), 0)


def busy_cycles(block: Block, arch: str) -> Counter[str]:
    """For one run of `block`, by pipe."""
    busy: Counter[str] = Counter()
    for op in block.ops:
        if isinstance(op, pto.Instruction):
            # Most instructions wait at a barrier for the one before, which then cannot hide their start-up.
            work = work_of(op, arch)
            busy[op.pipes(arch)[-1]] += work.start_up + work.cycles
        elif op.regions:
            inner = [busy_cycles(each, arch) for each in blocks_of(op) if not is_rare(each)]
            if isinstance(op, scf.IfOp):
                busy += max([Counter[str](), *inner], key=lambda each: each.total())
                continue
            trips = _trips(op) if isinstance(op, scf.ForOp) else _TRIPS_IF_UNKNOWN
            busy.update({pipe: trips * cycles for pipe, cycles in sum(inner, Counter()).items()})
    return busy
