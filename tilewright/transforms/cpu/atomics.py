"""Atomic additions of floats, which no processor has an instruction for."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerType, UnitAttr, f32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.aliasing import Aliasing, may_overlap
from tilewright.analysis.cpu.runs import has_runs
from tilewright.analysis.cpu.vector_shapes import is_adjacent
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import operations
from tilewright.dialects import cpu
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import while_loop
from tilewright.transforms.cpu.kernel_pass import KernelPass

_SHORTEST_LOCKED_ROW = 4


def _sum(b: TileBuilder, old: SSAValue, term: SSAValue) -> SSAValue:
    if bit_width(old.type) >= 32 or isinstance(old.type, IntegerType):
        return b.add(old, term)
    return b.cast(b.add(b.cast(old, f32), b.cast(term, f32)), old.type)


@rewrites(cpu.AtomicRMWOp)
def _swap_until_done(b: TileBuilder, op: cpu.AtomicRMWOp) -> SSAValue | None:
    type = op.result.type
    if op.kind.data != "fadd" or bit_width(type) >= 32:
        return None
    bits = IntegerType(bit_width(type))

    def attempt(b: TileBuilder, expected: SSAValue) -> Sequence[SSAValue]:
        values = [expected, _sum(b, expected, op.values[0])]
        found = b.insert(cpu.AtomicCASOp.at(op.source, op.terms, op.masks, values, type)).result
        return [
            b.compare("ne", *(b.make(arith.BitcastOp, [each], bits) for each in (found, expected))),
            found,
        ]

    guess = b.insert(cpu.LoadOp.at(op.source, op.terms, op.masks, [b.constant(0, type)], type)).result
    return while_loop(b, [guess], attempt, lambda b, found: [found]).results[0]


@dataclass(frozen=True)
class ExpandAtomicsPass(KernelPass):
    """Add narrow floats atomically by compare-and-swap.

    %old = cpu.atomic_rmw %p[%i] with %x {kind = "fadd"} : bf16    ->    scf.while ... cpu.atomic_cas ...
    """

    name = "cpu-expand-atomics"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _swap_until_done)


def _goes_along_a_row(op: cpu.AccessOp) -> bool:
    loop = op.parent_op()
    if not isinstance(loop, cpu.LoopOp) or not loop.shape:
        return False
    return loop.shape[-1] >= _SHORTEST_LOCKED_ROW and has_runs(op, loop)


def _loop_around(op: Operation) -> Operation:
    loop = op.parent_op()
    return loop if isinstance(loop, cpu.LoopOp) else op


@rewrites(cpu.AtomicRMWOp)
def _add_under_lock(b: TileBuilder, op: cpu.AtomicRMWOp, locked: set[Operation]) -> SSAValue | None:
    if op not in locked:
        return None
    place = op.source, op.terms
    type = op.result.type
    loop = op.parent_op()
    # Such a loop cannot take vectors. Nothing in it may wait or fail while it holds the lock.
    keeps = (
        isinstance(loop, cpu.LoopOp)
        and _goes_along_a_row(op)
        and not is_adjacent(op, loop.indices[-1], loop)
        and all(
            each is op or isinstance(each, cpu.GetOp | cpu.SetOp) or is_pure(each) for each in loop.block.ops
        )
    )
    b.insert(cpu.LockOp.at(*place, op.masks, keeps=UnitAttr()) if keeps else cpu.LockOp.at(*place))
    old = b.insert(cpu.LoadOp.at(*place, op.masks, [b.constant(0, type)], type)).result
    b.insert(cpu.StoreOp.at(*place, op.masks, [_sum(b, old, op.values[0])]))
    if not keeps:
        b.insert(cpu.UnlockOp.at(*place))
    return old


@dataclass(frozen=True)
class LockAtomicsPass(KernelPass):
    """Add whole rows under a lock, with plain vectors, where a compare-and-swap would take an element.

        cpu.atomic_rmw %p[%row, %j] with %x {kind = "fadd"}    ->    cpu.lock %p[%row, %j]
                                                                     %old = cpu.load %p[%row, %j] ...
                                                                     cpu.store %p[%row, %j] with %sum
                                                                     cpu.unlock %p[%row, %j]

    All atomics that may reach that memory must then take the lock, so they must all be additions. Where a
    flat index is taken apart, the elements are added one by one, and a lock is kept until the page changes.
    """

    name = "cpu-lock-atomics"

    def run_on(self, function: Operation) -> None:
        atomics = [op for op in operations(function) if isinstance(op, cpu.AtomicRMWOp | cpu.AtomicCASOp)]
        aliasing = Aliasing(function)
        by_storage = defaultdict(list)
        for op in atomics:
            by_storage[aliasing.storages(op.source)].append(op)
        locked: set[Operation] = set()
        for storages, ops in by_storage.items():
            is_alone = sum(may_overlap(storages, other) for other in by_storage) == 1
            only_adds = all(isinstance(op, cpu.AtomicRMWOp) and op.kind.data in ("add", "fadd") for op in ops)
            if storages is not None and is_alone and only_adds and any(map(_goes_along_a_row, ops)):
                locked.update(ops)
        if locked and any(isinstance(op, cpu.FenceOp) for op in operations(function)):
            # A volatile load may see a sum without its lock, and must then see all that came before it.
            for start in dict.fromkeys(_loop_around(op) for op in atomics if op in locked):
                TileBuilder(start).insert(cpu.FenceOp.create())
        if locked:
            apply_patterns(function, _add_under_lock.given(locked=locked))
