"""Reductions, scans and maps, given their body as a function of whole arrays.

Operands are only ever combined with their neighbours, left with right, so a body need not commute.
"""

from collections.abc import Callable, Sequence

import numpy as np

from tilewright.interpreters.triton.marks import moving_marks
from tilewright.interpreters.triton.values import Value

Body = Callable[..., Sequence[Value]]

_pick = moving_marks(lambda x, index: x[index], 1)
_swap = moving_marks(lambda x, axis: np.moveaxis(x, *axis), 1)
_append = moving_marks(lambda a, b: np.concatenate((a, b)), 2)
_spread = moving_marks(np.broadcast_to, 1)


def _apply(body: Body, operands: Sequence[Value]) -> list[Value]:
    """A result may be a constant, which is a scalar however many elements the operands have."""
    shape = operands[0].shape
    return [x if x.shape == shape else _spread(x, shape) for x in body(*operands)]


def _elements(tensors: Sequence[Value], index: Value) -> list[Value]:
    return [_pick(x, index) for x in tensors]


def reduce(body: Body, operands: Sequence[Value], axis: int) -> list[Value]:
    parts = [_swap(x, (axis, 0)) for x in operands]
    while (size := len(parts[0])) > 1:
        pairs = _apply(body, _elements(parts, np.s_[: size - 1 : 2]) + _elements(parts, np.s_[1::2]))
        parts = list(map(_append, pairs, _elements(parts, np.s_[-1:]))) if size % 2 else pairs
    return _elements(parts, 0)


def scan(body: Body, operands: Sequence[Value], axis: int, reverse: bool) -> list[Value]:
    direction = np.s_[:: -1 if reverse else 1]
    parts = _elements([_swap(x, (axis, 0)) for x in operands], direction)
    distance = 1
    while distance < len(parts[0]):
        later = _apply(body, _elements(parts, np.s_[:-distance]) + _elements(parts, np.s_[distance:]))
        parts = list(map(_append, _elements(parts, np.s_[:distance]), later))
        distance *= 2
    return [_swap(x, (0, axis)) for x in _elements(parts, direction)]


_flatten = moving_marks(np.ravel, 1)


def _interleave(parts: Sequence[Value], shape: tuple[int, ...]) -> Value:
    return moving_marks(lambda *arrays: np.stack(arrays, -1).reshape(shape), len(parts))(*parts)


def map_elements(body: Body, operands: Sequence[Value], pack: int) -> list[Value]:
    """The body takes `pack` neighbouring elements of each operand in turn, and gives its results likewise."""
    results = _apply(body, [_pick(_flatten(x), np.s_[i::pack]) for x in operands for i in range(pack)])
    return [_interleave(results[i : i + pack], operands[0].shape) for i in range(0, len(results), pack)]


def element_by_element(body: Body) -> Body:
    """Lift a body that works on scalars only, because it branches or touches memory."""

    def lifted(*operands: Value) -> list[Value]:
        shape = operands[0].shape
        rows = [body(*_elements(operands, index)) for index in np.ndindex(shape)]
        return [_interleave(column, shape) for column in zip(*rows)]

    return lifted
