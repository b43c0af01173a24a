"""What differs from one program of a launch to the next, and which programs may wait for others."""

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import blocks_of, controls, dependents, is_flow, operations
from tilewright.analysis.origins import Bases
from tilewright.dialects import tt


def is_per_program(op: Operation) -> bool:
    """Whether `op` has to run once for each program, even on the same operands."""
    if _only_passes_values(op):
        return False
    # No element mask reaches into the body of a reduction or a scan.
    if op.regions and not all(is_pure(inner) or _only_passes_values(inner) for inner in operations(op)):
        return True
    is_shared = isinstance(op, (tt.LoadOp, tt.StoreOp, tt.AssertOp)) or is_pure(op)
    return isinstance(op, tt.GetProgramIdOp) or not is_shared


def _only_passes_values(op: Operation) -> bool:
    return op.next_op is None or is_flow(op)


def varying_values(function: Operation) -> set[SSAValue]:
    """The values that may differ between programs that run in step."""
    return dependents(result for op in operations(function) if is_per_program(op) for result in op.results)


def waiting_loop(function: Operation) -> Operation | None:
    """A loop that may end only once another program has written to memory, if there is one."""
    ops = operations(function)
    if not (loops := [op for op in ops if isinstance(op, scf.WhileOp)]):
        return None
    bases = Bases(function)
    written = {
        bases.base(op.ptr) for op in ops if isinstance(op, (tt.StoreOp, tt.AtomicRMWOp, tt.AtomicCASOp))
    }

    def is_poll(op: Operation, changing: set[SSAValue]) -> bool:
        if isinstance(op, tt.LoadOp):
            return op.is_volatile or op.ptr not in changing or bases.base(op.ptr) in written
        return is_per_program(op) and not isinstance(op, tt.GetProgramIdOp)

    for loop in loops:
        inside = operations(loop)
        arguments = (value for op in (loop, *inside) for block in blocks_of(op) for value in block.args)
        changing = dependents(arguments, within=loop)
        polls = [result for op in inside if is_poll(op, changing) for result in op.results]
        if controls(loop)[0] in dependents(polls, within=loop):
            return loop
    return None
