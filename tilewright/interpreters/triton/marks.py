"""Facts about each element that travel with a value, for finding faults.

A `Marked` array computes like any other, and loops and calls carry it without knowing. The functions here
wrap an op's action so that its result gets the marks that follow from those of its operands.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of
from tilewright.interpreters.triton.values import Action, Value, unsigned
from tilewright.syntax.diagnostics import is_from


class Marked(np.ndarray):
    lost: Value = None
    """What `i32` overflow has taken from the integer or address: unbounded arithmetic gives the sum."""
    unset: Value = None
    """The number of the load that left the element unset, being masked off with no `other`; else zero."""
    origin: Value = None
    """For an address, one more than the place of the argument that it was derived from; else zero."""
    flipped: Value = None
    """Whether a condition would be the opposite without an overflow, or a number comes from such a one."""
    nonfinite: Value = None
    """For a NaN or an infinity, where the program made it, as `nonfinite.py` counts; else zero."""


_UNTRACEABLE = -1
"""The origin of a number made from addresses, such as a distance: it may lead to any argument."""

_KINDS = ("lost", "unset", "origin", "flipped", "nonfinite")


def mark_of(value: Value, kind: str) -> Value:
    """The array of marks, or None where no element has any."""
    return getattr(value, kind) if isinstance(value, Marked) else None


def _kinds_on(values: Sequence[Value]) -> list[str]:
    return [kind for kind in _KINDS if any(mark_of(value, kind) is not None for value in values)]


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


def with_mark(value: Value, **marks: Value) -> Value:
    """`value` with these marks beside those that it has."""
    return marked(value, **{kind: mark_of(value, kind) for kind in _KINDS} | marks)


def marks_or_zeros(value: Value, kind: str) -> Value:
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
    lost = marks_or_zeros(base, "lost") + marks_or_zeros(offsets, "lost") * size
    origin = np.where(marks_or_zeros(offsets, "origin"), _UNTRACEABLE, marks_or_zeros(base, "origin"))
    return marked(addresses, lost=lost, unset=any_unset(base, offsets), origin=origin)


_UNBOUNDED: dict[str, Action] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.shli": np.left_shift,
    **dict.fromkeys(("arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast"), lambda x: x),
}
_MONOTONIC = ("arith.minsi", "arith.maxsi", "arith.divsi")
"""These cannot overflow, but pass a loss on."""
_WRAPPING_CASTS = ("arith.extui", "arith.trunci")
_ABSORBING = {"arith.andi": 0, "arith.muli": 0, "arith.ori": -1}


def moving_marks(action: Action, count: int) -> Action:
    """For an action that only moves the elements of its first `count` operands."""

    def move(*operands: Value) -> Value:
        results = action(*map(plain, operands))
        moved = operands[:count]
        rest = [plain(operand) for operand in operands[count:]]
        if not (kinds := _kinds_on(moved)):
            return results
        marks = {kind: action(*(marks_or_zeros(operand, kind) for operand in moved), *rest) for kind in kinds}
        if isinstance(results, tuple):
            return [marked(x, **{kind: marks[kind][i] for kind in kinds}) for i, x in enumerate(results)]
        return marked(results, **marks)

    return move


def _selecting_marks(action: Action) -> Action:
    def select(condition: Value, a: Value, b: Value) -> Value:
        result = action(plain(condition), a, b)
        if isinstance(result, tuple) or not any(isinstance(x, Marked) for x in (condition, a, b)):
            return result
        kinds = {"unset", *_kinds_on((a, b))}
        marks = {
            kind: np.where(condition, marks_or_zeros(a, kind), marks_or_zeros(b, kind)) for kind in kinds
        }
        marks["unset"] = np.maximum(
            marks["unset"], marks_or_zeros(condition, "unset") * (plain(a) != plain(b))
        )
        if result.dtype == np.bool_:
            marks["flipped"] = _flipped(action, (condition, a, b), result)
        elif (flipped := mark_of(condition, "flipped")) is not None:
            marks["flipped"] = np.logical_or(
                marks.get("flipped", False), (flipped != 0) & (plain(a) != plain(b))
            )
        return marked(result, **marks)

    return select


def _unset_elements(op: Operation, operands: tuple[Value, ...]) -> Value:
    unset = any_unset(*operands)
    if unset is not None and op.name in _ABSORBING:
        for operand in operands:
            absorbs = plain(operand) == np.array(_ABSORBING[op.name]).astype(operand.dtype)
            unset = unset * ~(absorbs & (marks_or_zeros(operand, "unset") == 0))
    return unset


def _origins(op: Operation, operands: tuple[Value, ...]) -> Value:
    """An address that is cast to an integer and moved by plain numbers still belongs to its argument."""
    if all(mark_of(operand, "origin") is None for operand in operands) or op.name == "arith.cmpi":
        return None
    first, *others = origins = [marks_or_zeros(operand, "origin") for operand in operands]
    if op.name in ("tt.ptr_to_int", "tt.int_to_ptr"):
        return first
    if op.name == "arith.addi":
        return np.where(np.all(origins, 0), _UNTRACEABLE, sum(origins))
    if op.name == "arith.subi":
        return np.where(others[0], _UNTRACEABLE, first)
    return np.any(origins, 0) * _UNTRACEABLE


def _exact(value: Value) -> Value:
    """What unbounded arithmetic gives."""
    wide = plain(value).astype(np.int64)
    return wide if (lost := mark_of(value, "lost")) is None else wide + lost


def _is_either_reading(exact: Value, bits: int) -> Value:
    """Whether the low bits, read as signed or as unsigned, are all of it."""
    return (exact + (1 << bits)) >> (bits + 1) == 0


def _flipped(action: Action, operands: Sequence[Value], result: Value) -> Value:
    if "flipped" not in _kinds_on(operands):
        return None
    marks = [marks_or_zeros(operand, "flipped") != 0 for operand in operands]
    if result.dtype != np.bool_:
        return reduce(np.logical_or, marks)
    if any(operand.dtype != np.bool_ for operand in operands):
        return None
    return action(*(plain(operand) ^ mark for operand, mark in zip(operands, marks))) != result


def _flipped_comparison(op: Value, action: Action, operands: Sequence[Value], result: Value) -> Value:
    if "lost" not in _kinds_on(operands):
        return None
    exact = [_exact(x) for x in operands]
    if not op.predicate_name.startswith("s") and (bits := 8 * operands[0].itemsize) < 64:
        exact = [
            np.where(_is_either_reading(x, bits), unsigned(plain(y)), x) for x, y in zip(exact, operands)
        ]
    return action(*exact) != result


def _unbounded_action(op: Operation, action: Action, sanitizes: bool) -> Action | None:
    """The op on unbounded integers, if its result is to keep what they lose."""
    result_type = op.results[0].type
    width = str(element_of(result_type))
    if not sanitizes:
        is_tile_of_offsets = width in ("i32", "i64", "index") and result_type != element_of(result_type)
        return _UNBOUNDED.get(op.name) if is_tile_of_offsets else None
    if op.name not in (*_UNBOUNDED, *_MONOTONIC) or is_from(op, "triton/language/random.py"):
        return None
    narrowest = min(bit_width(value.type) for value in (*op.operands, *op.results))
    # Narrow integers are mostly data, which these ops pack and unpack.
    if narrowest == 1 or (narrowest < 32 and op.name in (*_WRAPPING_CASTS, "arith.shli")):
        return None
    return _UNBOUNDED.get(op.name, action)


def elementwise_marks(op: Operation, action: Action, *, sanitizes: bool) -> Action:
    """For an op that works element by element. Unless it `sanitizes`, only tiles of `i32` may not wrap."""
    if op.name == "arith.select":
        return _selecting_marks(action)
    result_type = op.results[0].type
    if isinstance(element_of(result_type), tt.PointerType) and op.name == "tt.bitcast":
        return lambda pointer: pointer
    unbounded = _unbounded_action(op, action, sanitizes)
    may_overflow = bool(unbounded) and bit_width(result_type) < 64 and "ext" not in op.name
    may_overflow &= op.name not in _MONOTONIC

    def compute(*operands: Value) -> Value:
        if not may_overflow and not any(isinstance(operand, Marked) for operand in operands):
            return action(*operands)
        result = action(*map(plain, operands))
        lost = flipped = None
        if unbounded and (may_overflow or any(mark_of(x, "lost") is not None for x in operands)):
            exact = [_exact(x) for x in operands]
            lost = unbounded(*exact) - result
            if op.name in _WRAPPING_CASTS:
                # These wrap by definition. Only a loss that no reading of the sign bit explains is a fault.
                lost = lost * (sanitizes and ~_is_either_reading(exact[0], 32))
        if sanitizes and op.name == "arith.cmpi" and operands[0].dtype != np.bool_:
            flipped = _flipped_comparison(op, action, operands, result)
        elif sanitizes:
            flipped = _flipped(action, operands, result)
        unset = _unset_elements(op, operands)
        return marked(result, lost=lost, unset=unset, origin=_origins(op, operands), flipped=flipped)

    return compute


def dot_marks(action: Action) -> Action:
    """An unset element spoils the row or column of the product that it takes part in."""

    def multiply(a: Value, b: Value, accumulator: Value, *scales: Value) -> Value:
        result = action(*map(plain, (a, b, accumulator, *scales)))
        if not any(isinstance(operand, Marked) for operand in (a, b, accumulator)):
            return result
        rows = marks_or_zeros(a, "unset").max(-1, keepdims=True)
        columns = marks_or_zeros(b, "unset").max(-2, keepdims=True)
        if rows.shape[-2] != result.shape[-2] or columns.shape[-1] != result.shape[-1]:
            rows = rows.max()
            columns = columns.max()
        return marked(
            result, unset=np.maximum(np.maximum(rows, columns), marks_or_zeros(accumulator, "unset"))
        )

    return multiply


reshaped = moving_marks(np.reshape, 1)


def converted(value: Value, dtype: np.dtype) -> Value:
    return marked(plain(value).astype(dtype), unset=mark_of(value, "unset"))
