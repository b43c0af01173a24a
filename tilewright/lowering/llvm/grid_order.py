"""The order in which programs run: neighbours in time should be neighbours in memory."""

from collections import Counter
from math import prod

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.dialects.upstream import arith

_GPU_ORDER = (0, 1, 2)
_SUMS = ("arith.addi", "arith.index_cast", "arith.extsi", "arith.extui")

Steps = dict[int, int]
"""By how much an integer grows from one program to the next, for the grid axes where that is a constant."""


def fastest_first(function: Operation) -> list[int]:
    """The grid's axes. The first is the one that moves the most lanes along the rows of their tiles."""
    ops = operations(function)
    # A program may wait for one that a GPU starts earlier, and printed lines keep that order too.
    if any(isinstance(op, scf.WhileOp | tt.PrintOp) for op in ops):
        return list(_GPU_ORDER)
    steps: dict[SSAValue | int, Steps] = {}
    votes: Counter[int] = Counter()
    for op in ops:
        if isinstance(op, ViewAccessOp):
            view = view_of(op)
            weight = prod(view.shape) * (1 if isinstance(op, tts.ReadOp) else 2)
            for axis, step in steps.get(view.offset, {}).items():
                votes[axis] += weight * ((1, step) in zip(view.strides, view.shape))
        elif op.results:
            steps[op.results[0]] = _steps(op, [steps.get(operand, {}) for operand in op.operands])
    return sorted(_GPU_ORDER, key=lambda axis: -votes[axis])


def _steps(op: Operation, operands: list[Steps]) -> Steps:
    if isinstance(op, tt.GetProgramIdOp):
        return {op.axis_number: 1}
    if op.name in _SUMS:
        return {axis: step for each in operands for axis, step in each.items()}
    if op.name == "arith.muli":
        for known, other in zip(op.operands, reversed(operands)):
            if (factor := arith.constant_value(known)) is not None:
                return {axis: step * int(factor) for axis, step in other.items()}
    return {}
