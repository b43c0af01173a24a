"""Skewing a loop in which the cube core and the vector cores would otherwise take turns.

In attention the cube core sends scores, gets weights back, and sends their product with the values. With
that last stage put off by one iteration, each core finds its next tile waiting.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.kernels import functions_by_core
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import captured_values, dependents, operations, terminator
from tilewright.dialects import ascend, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop, if_else, repeated
from tilewright.rewriting.edits import replace_op

_TRANSFERS = (ascend.SendOp, ascend.ReceiveOp)
# The sends and receives of one iteration. Those in brackets are put off.
_ON_CUBE = re.compile("S+(R+S+)")
_ON_VECTOR = re.compile("R+S+(R+)")


class _Stages(NamedTuple):
    loop: scf.ForOp
    early: list[Operation]
    late: list[Operation]
    late_slots: list[int]
    handed_on: list[SSAValue]
    """What the late stage needs of the early one."""


def _inputs(op: Operation) -> list[SSAValue]:
    return [*op.operands, *captured_values(op)]


def _only_loads(op: Operation) -> bool:
    return (
        is_pure(op)
        or bool(op.regions)
        or op.next_op is None
        or (isinstance(op, tts.ReadOp) and not op.is_volatile)
    )


def _stages(loop: scf.ForOp, is_cube: bool) -> _Stages | None:
    body = loop.body.block
    *ops, end = body.ops
    transfers = [op for op in ops if isinstance(op, _TRANSFERS)]
    spelled = "".join("S" if isinstance(op, ascend.SendOp) else "R" for op in transfers)
    match = (_ON_CUBE if is_cube else _ON_VECTOR).fullmatch(spelled)
    if not match or not all(op in transfers or _only_loads(op) for op in operations(loop)):
        return None
    late: set[Operation] = set(transfers[match.start(1) :])
    put_off = dependents((result for op in late for result in op.results), within=loop)
    late |= {op for op in ops if not put_off.isdisjoint(_inputs(op))}
    for op in reversed(ops):
        users = {
            body.find_ancestor_op_in_block(use.operation) for result in op.results for use in result.uses
        }
        if op not in transfers and users <= late:
            late.add(op)
    early = [op for op in ops if op not in late]
    own = {*body.args, *(result for op in early for result in op.results)} - put_off
    handed_on = [*dict.fromkeys(each for op in ops if op in late for each in _inputs(op) if each in own)]
    # The cube core can keep no tile from one iteration to the next but a sum, and no core a view.
    kept = [*handed_on, *loop.results]
    if any(isinstance(each.type, tts.ViewType) or (is_cube and shape_of(each.type)) for each in kept):
        return None
    if not late.isdisjoint(transfers[: match.start(1)]):
        return None
    late_slots = [index for index, value in enumerate(end.operands) if value in put_off]
    return _Stages(loop, early, [op for op in ops if op in late], late_slots, handed_on)


def _skew(stages: _Stages) -> None:
    loop, early, late, late_slots, handed_on = stages
    counter, *arguments = loop.body.block.args
    yielded = terminator(loop.body.block).operands
    count = len(arguments)
    b = TileBuilder(loop)
    start, stop, step = (b.cast(bound, INDEX) for bound in (loop.lb, loop.ub, loop.step))

    def run_early(b: TileBuilder, at: SSAValue, carried: Sequence[SSAValue]) -> list[SSAValue]:
        values = repeated(b, early, {counter: b.cast(at, counter.type), **dict(zip(arguments, carried))})
        passed = [
            old if index in late_slots else values.get(new, new)
            for index, (old, new) in enumerate(zip(carried, yielded))
        ]
        return [*passed, *(values[each] for each in handed_on)]

    def run_late(b: TileBuilder, state: Sequence[SSAValue]) -> dict[int, SSAValue]:
        values = repeated(b, late, {**dict(zip(arguments, state)), **dict(zip(handed_on, state[count:]))})
        return {index: values.get(yielded[index], yielded[index]) for index in late_slots}

    def iterate(b: TileBuilder, at: SSAValue, *state: SSAValue) -> list[SSAValue]:
        following = run_early(b, at, state[:count])
        finished = run_late(b, state)
        return [finished.get(index, value) for index, value in enumerate(following)]

    def run(b: TileBuilder) -> list[SSAValue]:
        state = for_loop(
            b, b.add(start, step), stop, run_early(b, start, loop.iter_args), iterate, step
        ).results
        finished = run_late(b, state)
        return [finished.get(index, value) for index, value in enumerate(state[:count])]

    replace_op(loop, *if_else(b, b.compare("slt", start, stop), run, lambda b: loop.iter_args).results)


@dataclass(frozen=True)
class RunAheadPass(ModulePass):
    """In a loop with two products in a chain, put the second off by an iteration, if the schedule says so.

    ```mlir
    scf.for %i { first(%i)  second(%i) }
    // becomes, on each core
    first(%start)
    scf.for %i { first(%i)  second(%i - 1) }
    second(%last)
    ```
    """

    name = "ascend-run-ahead"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        schedule = ascend.recorded(op, ascend.SCHEDULE, ascend.Schedule)
        parts = functions_by_core(op)
        if len(parts) == 1 or (schedule and not schedule.runs_ahead):
            return
        # Every core has the same loops of transfers, and all or none of them must skew each.
        loops = [
            dict.fromkeys(each.parent_op() for each in operations(part) if isinstance(each, _TRANSFERS))
            for part in parts.values()
        ]
        for alike in zip(*loops):
            found = [
                stages
                for core, loop in zip(parts, alike)
                if isinstance(loop, scf.ForOp) and (stages := _stages(loop, core == "cube"))
            ]
            for stages in found if len(found) == len(parts) else ():
                _skew(stages)
