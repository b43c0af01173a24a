"""Facts about each element that travel with a value, for finding faults.

A `Marked` array computes like any other, and loops and calls carry it without knowing. The functions here
wrap an op's action so that its result gets the marks that follow from those of its operands.
"""

from functools import reduce

import numpy as np
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of
from tilewright.interpreters.triton.values import Action, Value


class Marked(np.ndarray):
    lost: Value = None
    """What `i32` overflow has taken from the integer or address: unbounded arithmetic gives the sum."""
    unset: Value = None
    """The number of the load that left the element unset, being masked off with no `other`; else zero."""
    origin: Value = None
    """For an address, one more than the place of the argument that it was derived from; else zero."""


_UNTRACEABLE = -1
"""The origin of a number made from addresses, such as a distance: it may lead to any argument."""

_KINDS = ("lost", "unset", "origin")


def mark_of(value: Value, kind: str) -> Value:
    """The array of marks, or None where no element has any."""
    return getattr(value, kind) if isinstance(value, Marked) else None


def plain(value: Value) -> Value:
    return np.asarray(value) if isinstance(value, Marked) else value


def marked(value: Value, **marks: Value) -> Value:
    """`value` with just these marks, each broadcast to its shape."""
    present = {kind: mark for kind, mark in marks.items() if mark is not None and np.any(mark)}
    if not present:
        return plain(value)
    result = np.asarray(value).view(Marked)
    for kind, mark in present.items():
        setattr(result, kind, np.broadcast_to(mark, result.shape))
    return result


def _or_zero(value: Value, kind: str) -> Value:
    mark = mark_of(value, kind)
    return np.zeros(np.shape(value), np.int64) if mark is None else mark


def any_unset(*values: Value) -> Value:
    marks = [mark for value in values if (mark := mark_of(value, "unset")) is not None]
    return reduce(np.maximum, marks) if marks else None


def displaced(base: Value, offsets: Value, size: int) -> Value:
    """The addresses `offsets` elements of `size` bytes past `base`."""
    addresses = plain(base) + np.asarray(offsets).astype(np.int64) * size
    if not isinstance(base, Marked) and not isinstance(offsets, Marked):
        return addresses
    lost = _or_zero(base, "lost") + _or_zero(offsets, "lost") * size
    origin = np.where(_or_zero(offsets, "origin"), _UNTRACEABLE, _or_zero(base, "origin"))
    return marked(addresses, lost=lost, unset=any_unset(base, offsets), origin=origin)


_UNBOUNDED: dict[str, Action] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.shli": np.left_shift,
    **dict.fromkeys(("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast"), lambda x: x),
}
_WRAPPING_CASTS = ("arith.extui", "arith.trunci")
_ABSORBING = {"arith.andi": 0, "arith.muli": 0, "arith.ori": -1}


def moving_marks(action: Action, count: int) -> Action:
    """For an action that only moves the elements of its first `count` operands."""

    def move(*operands: Value) -> Value:
        results = action(*map(plain, operands))
        moved = operands[:count]
        rest = [plain(operand) for operand in operands[count:]]
        if not any(isinstance(operand, Marked) for operand in moved):
            return results
        marks = {kind: action(*(_or_zero(operand, kind) for operand in moved), *rest) for kind in _KINDS}
        if isinstance(results, tuple):
            return [marked(x, **{kind: marks[kind][i] for kind in _KINDS}) for i, x in enumerate(results)]
        return marked(results, **marks)

    return move


def _selecting_marks(action: Action) -> Action:
    def select(condition: Value, a: Value, b: Value) -> Value:
        result = action(plain(condition), a, b)
        if isinstance(result, tuple) or not any(isinstance(x, Marked) for x in (condition, a, b)):
            return result
        marks = {kind: np.where(condition, _or_zero(a, kind), _or_zero(b, kind)) for kind in _KINDS}
        marks["unset"] = np.maximum(marks["unset"], _or_zero(condition, "unset") * (plain(a) != plain(b)))
        return marked(result, **marks)

    return select


def _unset_elements(op: Operation, operands: tuple[Value, ...]) -> Value:
    unset = any_unset(*operands)
    if unset is not None and op.name in _ABSORBING:
        for operand in operands:
            absorbs = plain(operand) == np.array(_ABSORBING[op.name]).astype(operand.dtype)
            unset = unset * ~(absorbs & (_or_zero(operand, "unset") == 0))
    return unset


def _origins(op: Operation, operands: tuple[Value, ...]) -> Value:
    """An address that is cast to an integer and moved by plain numbers still belongs to its argument."""
    if all(mark_of(operand, "origin") is None for operand in operands) or op.name == "arith.cmpi":
        return None
    first, *others = origins = [_or_zero(operand, "origin") for operand in operands]
    if op.name in ("tt.ptr_to_int", "tt.int_to_ptr"):
        return first
    if op.name == "arith.addi":
        return np.where(np.all(origins, 0), _UNTRACEABLE, sum(origins))
    if op.name == "arith.subi":
        return np.where(others[0], _UNTRACEABLE, first)
    return np.any(origins, 0) * _UNTRACEABLE


def elementwise_marks(op: Operation, action: Action, *, scalars_overflow: bool) -> Action:
    """For an op that works element by element. Scalars may wrap legally, unless `scalars_overflow`."""
    if op.name == "arith.select":
        return _selecting_marks(action)
    result_type = op.results[0].type
    if isinstance(element_of(result_type), tt.PointerType) and op.name == "tt.bitcast":
        return lambda pointer: pointer
    unbounded = _UNBOUNDED.get(op.name)
    width = str(element_of(result_type))
    if width not in ("i32", "i64", "index") or not (
        scalars_overflow or result_type != element_of(result_type)
    ):
        unbounded = None
    may_overflow = unbounded is not None and width == "i32" and "ext" not in op.name

    def compute(*operands: Value) -> Value:
        if not may_overflow and not any(isinstance(operand, Marked) for operand in operands):
            return action(*operands)
        result = action(*map(plain, operands))
        lost = None
        if unbounded and (may_overflow or any(mark_of(x, "lost") is not None for x in operands)):
            exact = [plain(x).astype(np.int64) for x in operands]
            exact = [x if (mark := mark_of(y, "lost")) is None else x + mark for x, y in zip(exact, operands)]
            lost = unbounded(*exact) - result
            if op.name in _WRAPPING_CASTS:
                # These wrap by definition. Only a loss that no reading of the sign bit explains is a fault.
                lost = lost * (scalars_overflow and (exact[0] + (1 << 32)) >> 33 != 0)
        return marked(result, lost=lost, unset=_unset_elements(op, operands), origin=_origins(op, operands))

    return compute


def dot_marks(action: Action) -> Action:
    """An unset element spoils the row or column of the product that it takes part in."""

    def multiply(a: Value, b: Value, accumulator: Value, *scales: Value) -> Value:
        result = action(*map(plain, (a, b, accumulator, *scales)))
        if not any(isinstance(operand, Marked) for operand in (a, b, accumulator)):
            return result
        rows = _or_zero(a, "unset").max(-1, keepdims=True)
        columns = _or_zero(b, "unset").max(-2, keepdims=True)
        if rows.shape[-2] != result.shape[-2] or columns.shape[-1] != result.shape[-1]:
            rows = rows.max()
            columns = columns.max()
        return marked(result, unset=np.maximum(np.maximum(rows, columns), _or_zero(accumulator, "unset")))

    return multiply


reshaped = moving_marks(np.reshape, 1)


def converted(value: Value, dtype: np.dtype) -> Value:
    return marked(plain(value).astype(dtype), unset=mark_of(value, "unset"))
