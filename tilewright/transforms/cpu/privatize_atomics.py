"""Summing in the thread what its programs add to one place."""

from dataclasses import dataclass
from math import prod

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import Slot, channels, operations, terminator
from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width, has_axes
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import if_else
from tilewright.rewriting.edits import erase
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.transforms.cpu.grid import program_of
from tilewright.transforms.cpu.hoisting import Hoister
from tilewright.transforms.cpu.kernel_pass import KernelPass

_MOST_ELEMENTS = 1 << 16


def _final_additions(grid: scf.ForOp, hoister: Hoister) -> list[tts.AtomicRMWOp]:
    found: list[tts.AtomicRMWOp] = []
    for op in reversed(list(grid.body.block.ops)[:-1]):
        if isinstance(op, tts.AtomicRMWOp) and _is_plain_addition(op):
            view = view_of(op)
            assert view.base is not None
            if (found and view.element != view_of(found[0]).element) or not hoister.is_available(
                view.base, grid
            ):
                break
            found.append(op)
        elif not all(map(is_pure, op.walk())):
            break
    return found[::-1]


def _is_plain_addition(op: tts.AtomicRMWOp) -> bool:
    view = view_of(op)
    is_strided = view.base is not None and not view.indices and not any(map(has_axes, view.masks))
    is_wide = bit_width(view.element) >= 32 and prod(view.shape) <= _MOST_ELEMENTS
    return op.kind in ("add", "fadd") and not op.result.uses and is_strided and is_wide


class _Total:
    """What one op has yet to add to memory, and the operands of its view that may change meanwhile."""

    def __init__(self, op: tts.AtomicRMWOp, grid: scf.ForOp, moving: list[SSAValue]) -> None:
        self._op = op
        self.moving = {part: _carried(grid, part.type, 0) for part in moving}
        self.sum = _carried(grid, op.value.type, -0.0 if op.kind == "fadd" else 0)
        for part, slot in self.moving.items():
            feed(slot, [slot.sources[0], part])

    def flush(self, b: TileBuilder, target: int) -> list[SSAValue]:
        """`target` picks the carried values: in the loop, or after it."""
        b = b.located(self._op)
        held = {part: slot.targets[target] for part, slot in self.moving.items()}
        view = b.insert(view_of(self._op).clone(held))
        b.insert(self._op.clone({self._op.view: view.results[0], self._op.value: self.sum.targets[target]}))
        return []


def _carried(grid: scf.ForOp, type: Attribute, start: float) -> Slot:
    (channel,) = channels(grid)
    return add_slot(channel, type, TileBuilder(grid).constant(start, type))


@dataclass(frozen=True)
class PrivatizeAtomicsPass(KernelPass):
    """Sum the atomic additions that end a program in its thread, for as long as they go to one place.

        for program:                            for program:
            atomic_add(p[place], x)      ->         if place != held: atomic_add(p[held], total); total = 0
                                                    total += x; held = place
                                                atomic_add(p[held], total)

    That is as if programs had paused before their additions. Each reaches memory before those that came after
    it in its program, so any `sem` holds.
    """

    name = "cpu-privatize-atomics"

    def run_on(self, function: Operation) -> None:
        program = program_of(function)
        ops = operations(function)
        # A program that waits for the addition of an earlier one would wait for ever.
        if program is None or any(isinstance(op, scf.WhileOp) for op in ops):
            return
        grid = program.parent_op()
        assert isinstance(grid, scf.ForOp)
        if any(isinstance(op, tts.AtomicRMWOp) for op in grid.body.ops):
            hoister = Hoister(function)
            if additions := _final_additions(grid, hoister):
                _privatize(grid, additions, hoister)


def _privatize(grid: scf.ForOp, additions: list[tts.AtomicRMWOp], hoister: Hoister) -> None:
    moving = [
        [part for part in view_of(op).operands if not hoister.is_available(part, grid)] for op in additions
    ]
    totals = [_Total(op, grid, list(dict.fromkeys(parts))) for op, parts in zip(additions, moving)]
    b = TileBuilder(additions[-1]).before(terminator(grid.body.block))
    has_begun = b.compare("ne", grid.body.block.args[0], grid.lb)
    moves = b.constant(0, i1)
    flushes = []
    for total in reversed(totals):
        for part, slot in total.moving.items():
            moves = b.binary(arith.OrIOp, moves, b.compare("ne", part, slot.targets[0]))
        flushes.append(b.binary(arith.AndIOp, moves, has_begun))
    for op, total, must_flush in zip(additions, totals, reversed(flushes)):
        if arith.constant_value(must_flush) != 0:
            if_else(b, must_flush, lambda inside, total=total: total.flush(inside, 0))
        feed(
            total.sum,
            [total.sum.sources[0], b.select(must_flush, op.value, b.add(total.sum.targets[0], op.value))],
        )
    after = b.after(grid)
    for total in totals:
        total.flush(after, 1)
    for op in additions:
        erase(op)
