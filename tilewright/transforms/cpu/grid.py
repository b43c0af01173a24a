"""The loop over programs, and the order in which it takes them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.constants import literal
from tilewright.analysis.flow import blocks_of, operations
from tilewright.analysis.views import view_of
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.cpu.syntax import array
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop
from tilewright.rewriting.edits import replace_op
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.pointers.addresses import update_signature

_GPU_ORDER = (0, 1, 2)
_BLOCKIFY_ORDER = (2, 1, 0)
_CASTS = (arith.IndexCastOp, arith.ExtSIOp, arith.ExtUIOp)
_SUMS = (arith.AddiOp, *_CASTS)


class Step(NamedTuple):
    """By how much an integer grows from one program to the next: a number, times some arguments."""

    number: int = 1
    arguments: tuple[SSAValue, ...] = ()


Steps = dict[int, Step]
"""For the grid axes along which that is known."""


def program_of(function: Operation) -> cpu.ProgramOp | None:
    """The op that starts each trip of the grid loop."""
    loops = (op for op in blocks_of(function)[0].ops if isinstance(op, scf.ForOp))
    return next((op for loop in loops for op in loop.body.ops if isinstance(op, cpu.ProgramOp)), None)


def _is_batched(function: Operation) -> bool:
    return "auto_blockify_size" in function.attributes


@dataclass(frozen=True)
class GridLoopPass(KernelPass):
    """Make the kernel run a range of programs.

    %x = tt.get_program_id x     ->     %first, %end = cpu.programs
    ...                                 scf.for %number = %first to %end step %one {
                                          %x, %y, %z = cpu.program %number {order = array<i64: 0, 1, 2>}
                                          ...
    """

    name = "cpu-grid-loop"

    def run_on(self, function: Operation) -> None:
        if program_of(function) is not None:
            return
        *ops, end = blocks_of(function)[0].ops
        order = array(_BLOCKIFY_ORDER if _is_batched(function) else _GPU_ORDER)
        reads = [op for op in operations(function) if isinstance(op, tt.GetProgramIdOp)]

        def body(b: TileBuilder, number: SSAValue) -> list[SSAValue]:
            program = cpu.ProgramOp.create(
                operands=[number], result_types=[i32] * 3, properties={"order": order}
            )
            b.insert(program)
            for op in ops:
                b.move(op)
            for read in reads:
                replace_op(read, program.results[read.axis_number])
            return []

        b = TileBuilder(function).before(end)
        programs = b.insert(cpu.ProgramsOp.create(result_types=[INDEX, INDEX]))
        for_loop(b, programs.first, programs.end, [], body)
        # A launch has no use for a kernel's results.
        end.operands = []
        update_signature(function)


@dataclass(frozen=True)
class OrderGridPass(KernelPass):
    """Run fastest the grid axis that moves the most elements along the rows of their tiles.

        %x, %y, %z = cpu.program %n {order = array<i64: 0, 1, 2>}   ->   {order = array<i64: 1, 0, 2>}
        tts.view %p[%x * %pitch + %y * 64] strides: [%pitch, 1]

    Neighbours in time are then neighbours in memory.
    """

    name = "cpu-order-grid"

    def run_on(self, function: Operation) -> None:
        if (program := reorderable_program(function)) is None:
            return
        votes: Counter[int] = Counter()
        for view, weight, steps in moving_views(function, program):
            for axis, step in steps.items():
                is_along_rows = not step.arguments and (1, step.number) in zip(view.strides, view.shape)
                votes[axis] += weight * is_along_rows
        program.properties["order"] = array(sorted(_GPU_ORDER, key=lambda axis: -votes[axis]))


def reorderable_program(function: Operation) -> cpu.ProgramOp | None:
    # A program may wait for one that a GPU starts earlier, and printed lines keep that order too.
    is_ordered = any(isinstance(op, scf.WhileOp | tt.PrintOp) for op in operations(function))
    return None if is_ordered or _is_batched(function) else program_of(function)


def moving_views(function: Operation, program: cpu.ProgramOp) -> Iterator[tuple[tts.ViewOp, int, Steps]]:
    """Each access's view, how much its order matters, and the steps of its offset."""
    steps: dict[SSAValue | int, Steps] = {value: {axis: Step()} for axis, value in enumerate(program.results)}
    arguments = blocks_of(function)[0].args
    for op in operations(function):
        if isinstance(op, ViewAccessOp):
            view = view_of(op)
            yield (
                view,
                prod(view.shape) * (1 if isinstance(op, tts.ReadOp) else 2),
                steps.get(view.offset, {}),
            )
        elif op.results and any(operand in steps for operand in op.operands):
            steps[op.results[0]] = _steps(op, [steps.get(operand, {}) for operand in op.operands], arguments)


def _steps(op: Operation, operands: list[Steps], arguments: Sequence[SSAValue]) -> Steps:
    if isinstance(op, _SUMS):
        return {axis: step for each in operands for axis, step in each.items()}
    for factor, other in zip(op.operands, reversed(operands)) if isinstance(op, arith.MuliOp) else ():
        while isinstance(factor.owner, _CASTS):
            factor = factor.owner.operands[0]
        if isinstance(number := literal(factor), int):
            return {axis: Step(step.number * number, step.arguments) for axis, step in other.items()}
        if factor in arguments:
            return {axis: Step(step.number, (*step.arguments, factor)) for axis, step in other.items()}
    return {}
