"""Loops that wait for another program."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerType, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import (
    STRUCTURED_OPS,
    blocks_of,
    channels,
    controls,
    dependents,
    is_flow,
    operations,
    terminator,
)
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.shapes import bit_width, element_of, with_element
from tilewright.dialects.tt.types import is_float
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.masks import any_element

_ATOMICS = (tts.AtomicRMWOp, tts.AtomicCASOp)
_IDEMPOTENT_KINDS = ("exch", "and", "or", "min", "max", "umin", "umax")


def _waits(loop: scf.WhileOp) -> bool:
    """Whether its condition depends on an atomic, a volatile load, or a load from one place."""
    moving = dependents((value for block in blocks_of(loop) for value in block.args), within=loop)
    polls = [
        op.result
        for op in operations(loop)
        if isinstance(op, _ATOMICS)
        or (isinstance(op, tts.ReadOp) and (op.is_volatile or op.view not in moving))
    ]
    return controls(loop)[0] in dependents(polls, within=loop)


def _is_idempotent(op: Operation, changing: set[SSAValue]) -> bool:
    """Whether running `op` a second time leaves memory as the first did."""
    if is_pure(op) or is_flow(op) or isinstance(op, tts.ReadOp | tt.AssertOp | cpu.WaitOp):
        return True
    if isinstance(op, tts.AtomicRMWOp) and op.kind not in _IDEMPOTENT_KINDS:
        return arith.constant_value(op.value) == 0
    return isinstance(op, (tts.WriteOp, *_ATOMICS)) and changing.isdisjoint(op.operands)


def _state(loop: scf.WhileOp) -> list[int] | None:
    """The positions of the carried values that steer the loop. While they stay the same, it does nothing new.

    None if a trip may do something new even then.
    """
    inside = operations(loop)
    carried = loop.before_region.block.args
    read = [op.result for op in inside if isinstance(op, (tts.ReadOp, *_ATOMICS))]
    changing = dependents([*carried, *read], within=loop)
    if not all(_is_idempotent(op, changing) for op in inside):
        return None
    steering = {value for op in (loop, *inside) if isinstance(op, STRUCTURED_OPS) for value in controls(op)}
    state = [value for value in carried if steering & dependents([value], within=loop)]
    if any(isinstance(element_of(value.type), tt.PointerType) for value in state):
        return None
    return [value.index for value in state]


def _differs(b: TileBuilder, old: SSAValue, new: SSAValue) -> SSAValue:
    if is_float(old.type):
        bits = with_element(old.type, IntegerType(bit_width(old.type)))
        old, new = (b.make(arith.BitcastOp, [value], bits) for value in (old, new))
    return any_element(b, b.compare("ne", old, new))


def _report_trips(loop: scf.WhileOp) -> None:
    state = _state(loop)
    entering, passing = channels(loop)
    end = terminator(loop.after_region.block)
    zero = TileBuilder(loop).constant(0, i64)
    b = TileBuilder(loop).before(end)

    def passed_on(value: SSAValue | None) -> SSAValue:
        assert value is not None
        return add_slot(passing, value.type, value).targets[0]

    trips_slot, idle_slot = (add_slot(entering, i64, zero) for _ in range(2))
    trips = b.add(passed_on(trips_slot.argument), 1)
    idle = zero if state is None else b.add(passed_on(idle_slot.argument), 1)
    for position in state or ():
        old = passed_on(loop.before_region.block.args[position])
        idle = b.select(_differs(b, old, end.operands[position]), zero, idle)
    feed(trips_slot, [zero, trips])
    feed(idle_slot, [zero, idle])
    b.insert(cpu.WaitOp.create(operands=[trips, idle]))


@dataclass(frozen=True)
class ReportWaitsPass(KernelPass):
    """Let a loop that may wait for another program count its trips, and the last ones that changed nothing.

        scf.while : () -> () {                      scf.while (%trips = %zero, %idle = %zero) {
          %held = tts.atomic_cas ...        ->        ...
          ...                                       } do {
        } do {                                        cpu.wait %trips_and_one, %idle_and_one

    From these the launcher knows when to start more threads, and when no program can go on.
    """

    name = "cpu-report-waits"

    def run_on(self, function: Operation) -> None:
        for loop in operations(function):
            if isinstance(loop, scf.WhileOp) and _waits(loop):
                _report_trips(loop)
