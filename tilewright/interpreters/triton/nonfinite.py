"""Following each NaN and infinity from the op that makes it, to report only those that are stored."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.dialects.shapes import shape_of
from tilewright.dtypes import FLOATS
from tilewright.errors import Note
from tilewright.interpreters.triton.machine import Machine
from tilewright.interpreters.triton.marks import mark_of, marks_or_zeros, plain, with_mark
from tilewright.interpreters.triton.values import Action, Value
from tilewright.syntax.diagnostics import source_position

# A mark counts down from this, by births and then by elements, so that the first is the largest.
_FIRST = 1 << 62
_PER_BIRTH = 1 << 32


class Birth(NamedTuple):
    """One execution of an op that made such an element."""

    op: Operation
    machine: Machine
    """As it was then."""
    operands: Sequence[Value]
    result: Value


def _is_float(value: Value) -> bool:
    return value.dtype in FLOATS.values()


def _is_product(op: Operation) -> bool:
    return op.name.startswith("tt.dot")


def _by_result(op: Operation, facts: Sequence[Value]) -> Value:
    """For each element of the result, the largest of the `facts` about the elements that it comes from."""
    if op.name == "tt.dot":
        facts = [facts[0].max(-1, keepdims=True), facts[1].max(-2, keepdims=True), facts[2]]
    elif _is_product(op):
        facts = [fact.max() for fact in facts]
    return reduce(np.maximum, facts)


def _inherited(op: Operation, operands: Sequence[Value]) -> Value:
    return _by_result(op, [marks_or_zeros(operand, "nonfinite") for operand in operands])


def _badness(value: Value) -> Value:
    """0 for a finite element, 1 for an infinity and 2 for a NaN."""
    if not _is_float(value):
        return np.zeros(np.shape(value), np.int64)
    return np.where(np.isnan(plain(value)), 2, np.isinf(plain(value)))


def is_made(op: Operation, operands: Sequence[Value], result: Value) -> Value:
    """An infinity from finite elements, or a NaN from any but NaN: `-inf - -inf` is how softmax fails."""
    return _badness(result) > _by_result(op, [_badness(operand) for operand in operands])


def following(op: Operation, action: Action, machine: Machine) -> Action:
    """For an op that works element by element, or a product."""
    assert machine.sanitizer
    births = machine.sanitizer.births

    def compute(*operands: Value) -> Value:
        result = action(*operands)
        if not _is_float(result):
            # Integers carry the bits of floats through a sort or an atomic. A test of one is no use of it.
            carries = result.dtype != np.bool_ and any(mark_of(x, "nonfinite") is not None for x in operands)
            return with_mark(result, nonfinite=_inherited(op, operands)) if carries else result
        if (is_finite := np.isfinite(plain(result))).all():
            return result
        marks = np.where(is_finite, 0, _inherited(op, operands))
        if not op.name.endswith("bitcast") and (is_new := is_made(op, operands, result) & (marks == 0)).any():
            own = births[machine.program_id]
            first = _FIRST - len(own) * _PER_BIRTH
            marks = np.where(is_new, first - np.arange(is_new.size).reshape(is_new.shape), marks)
            own.append(Birth(op, machine.frozen(), operands, result))
        return with_mark(result, nonfinite=marks)

    return compute


def report(machine: Machine, mark: int, store: Operation, destination: str) -> None:
    """The element with `mark` is put in memory by `store`."""
    assert machine.sanitizer
    number, element = divmod(_FIRST - mark, _PER_BIRTH)
    op, then, operands, result = machine.sanitizer.births[machine.program_id][number]
    place = tuple(map(int, np.unravel_index(element, np.shape(result))))
    causes = () if _is_product(op) else op.operands
    taken = [str(np.broadcast_to(x, np.shape(result))[place]) for x in operands[: len(causes)]]
    name = op.symbol.data.removeprefix("__nv_") if op.name == "tt.extern_elementwise" else op.name
    reason = f"{name}{' of ' * bool(taken)}{' and '.join(taken)} gives {plain(result)[place]}"
    # The ops inside a reduction take many elements at once, in no order that the user knows.
    is_whole = np.shape(result) == shape_of(op.results[0].type)
    stored = Note(f"it reaches {destination} here", source_position(store))
    then.report("not finite", op, reason, place if is_whole else (), causes, [stored])
