"""What differs from one program of a launch to the next, and which programs may wait for others."""

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import blocks_of, controls, dependents, is_flow, operations
from tilewright.dialects import tt


def is_per_program(op: Operation) -> bool:
    """Whether `op` has to run once for each program, even on the same operands."""
    is_shared = (
        isinstance(op, (tt.LoadOp, tt.StoreOp, tt.AssertOp))
        or is_pure(op)
        or is_flow(op)
        or op.next_op is None
    )
    return isinstance(op, tt.GetProgramIdOp) or not is_shared


def varying_values(function: Operation) -> set[SSAValue]:
    """The values that may differ between programs that run in step."""
    seeds: list[SSAValue] = []
    for op in filter(is_per_program, operations(function)):
        seeds += op.results
        parent = op.parent_op()
        while parent is not None and parent is not function:
            seeds += () if is_flow(parent) else parent.results
            parent = parent.parent_op()
    return dependents(seeds)


def waiting_loop(function: Operation) -> Operation | None:
    """A loop that may end only once another program has written to memory, if there is one."""
    for loop in operations(function):
        if isinstance(loop, scf.WhileOp):
            inside = operations(loop)
            changing = dependents(
                value
                for op in (loop, *inside)
                if isinstance(op, (scf.WhileOp, scf.ForOp))
                for block in blocks_of(op)
                for value in block.args
            )
            polls = [op.results[0] for op in inside if _is_poll(op, changing)]
            if controls(loop)[0] in dependents(polls):
                return loop
    return None


def _is_poll(op: Operation, changing: set[SSAValue]) -> bool:
    if isinstance(op, tt.LoadOp):
        return op.is_volatile or op.operands[0] not in changing
    return bool(op.results) and is_per_program(op) and not isinstance(op, tt.GetProgramIdOp)
