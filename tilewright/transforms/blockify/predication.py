"""Making a kernel's effects and control flow safe to run for several programs at once.

Accesses are masked by the programs that are live, a branch that differs runs both ways, and what has no wide
form goes into a loop over the programs. After that, widening is local to each op.
"""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.effects import is_speculable
from tilewright.analysis.flow import (
    STRUCTURED_OPS,
    blocks_of,
    captured_values,
    channels,
    controls,
    terminator,
)
from tilewright.analysis.uniformity import is_per_program
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import i32_array
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import if_else, moved_body
from tilewright.rewriting.conversion import convert_slot, pack
from tilewright.transforms.blockify.batch import packed_results, request_wide, spread, wide_type
from tilewright.transforms.blockify.program_loop import loop_over_programs
from tilewright.transforms.blockify.programs import Programs
from tilewright.transforms.blockify.widening import has_wide_form, slice_positions
from tilewright.transforms.masks import any_element
from tilewright.transforms.undefined import zeros


def predicate(b: TileBuilder, block: Block, programs: Programs) -> None:
    """Change the ops of `block` in place: backwards, so that a loop over programs can copy earlier ones."""
    for op in reversed(list(block.ops)[:-1]):
        here = b.before(op).located(op)
        if _runs_per_program(op, programs):
            loop_over_programs(here, op, programs)
        elif isinstance(op, scf.IfOp) and programs.differ_in(op.cond):
            _run_both_branches(here, op, programs)
        elif type(op) in STRUCTURED_OPS:
            _run_in_step(here, op, programs)
        elif isinstance(op, tt.AtomicRMWOp) or any(map(programs.differ_in, op.operands)):
            _mask(here, op, programs)


def _runs_per_program(op: Operation, programs: Programs) -> bool:
    if type(op) in STRUCTURED_OPS:
        return not isinstance(op, scf.IfOp) and any(map(programs.differ_in, controls(op)))
    if op.regions and any(map(programs.differ_in, captured_values(op))):
        return True
    if is_per_program(op):
        return not isinstance(op, (tt.GetProgramIdOp, tt.AtomicRMWOp))
    if not any(map(programs.differ_in, op.operands)):
        return False
    return not has_wide_form(op) or any(map(programs.differ_in, slice_positions(op)))


def _mask(b: TileBuilder, op: Operation, programs: Programs) -> None:
    """Keep the programs that are not live, whose operands may be anything, from doing harm."""

    def live_like(value: SSAValue) -> SSAValue:
        return b.splat(pack(b, [programs.live], i1), shape_of(value.type))

    if isinstance(op, tt.GatherOp):
        op.operands[1] = b.select(live_like(op.indices), op.indices, 0)
    elif isinstance(op, tt.AssertOp):
        op.operands[0] = b.binary(arith.OrIOp, op.condition, b.logical_not(live_like(op.condition)))
    elif isinstance(op, (tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp)):
        mask = live_like(op.ptr) if op.mask is None else b.binary(arith.AndIOp, op.mask, live_like(op.ptr))
        if isinstance(op, tt.LoadOp):
            op.operands = [op.ptr, mask, op.other or zeros(b, op.result.type)]
            op.properties["operandSegmentSizes"] = i32_array(1, 1, 1)
        else:
            op.operands = [op.ptr, op.value, mask]


def _run_in_step(b: TileBuilder, op: Operation, programs: Programs) -> None:
    """Control flow that all programs take alike stays. A carried value widens if any source of it does."""
    for block in blocks_of(op):
        predicate(b, block, programs)
    for channel in channels(op):
        for slot in channel.slots:
            if (target := slot.targets[0]) in programs.varying:
                convert_slot(b, slot, [wide_type(op, target.type, programs.size)])


def _run_both_branches(b: TileBuilder, op: scf.IfOp, programs: Programs) -> None:
    """Each runs with the programs that take it, and each program gets the results of its own."""
    taken = request_wide(b, op, op.cond, programs.size)
    yields = []
    for block, condition in zip(blocks_of(op), (taken, b.logical_not(taken))):
        live = b.binary(arith.AndIOp, programs.live, condition)
        yields.append(_run_branch(b, op, block, replace(programs, live=live, is_divergent=True)))
    conditions = [spread(b, taken, shape_of(result.type)) for result in op.results]
    b.replace(op, *packed_results(b, op, [b.select(*choice) for choice in zip(conditions, *yields)]))


def _run_branch(b: TileBuilder, op: scf.IfOp, block: Block, programs: Programs) -> Sequence[SSAValue]:
    """Move the ops of `block` before `op`, and return the wide forms of what it yields."""
    is_harmless = all(map(is_speculable, list(block.ops)[:-1]))
    predicate(b, block, programs)
    end = terminator(block)
    end.operands = [request_wide(b.before(end), op, value, programs.size) for value in end.operands]
    assert block.parent is not None
    body = moved_body(block.parent)
    if is_harmless:
        return body(b)
    # A branch that no program takes is skipped: its loops and shared accesses have no mask to stop them.
    is_taken = any_element(b, programs.live)
    return if_else(b, is_taken, body, lambda b: [zeros(b, type) for type in end.operand_types]).results
