"""Ops that only move elements. They work on any dtype, so they move the sanitizer's marks too."""

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.interpreters.triton.machine import Machine, Rules, first_position
from tilewright.interpreters.triton.values import Action, Value, unsigned

RULES = Rules()

_MOVED_OPERANDS = {"tt.gather": 1, "tensor.extract": 1, "tensor.extract_slice": 1}
_MOVED_OPERANDS |= {"tensor.insert": 2, "tensor.insert_slice": 2}


def moved_operands(op: Value) -> int:
    """How many of the leading operands are moved. The rest say where to."""
    return _MOVED_OPERANDS.get(op.name, len(op.operands))


RULES.add_actions(
    {
        "tt.cat": lambda a, b: np.concatenate((a, b)),
        "tt.join": lambda a, b: np.stack((a, b), axis=-1),
        "tt.split": lambda x: (x[..., 0], x[..., 1]),
    }
)


@RULES.of("tt.splat", "tt.broadcast", "tensor.splat")
def _broadcast(op: Value, machine: Machine) -> Action:
    shape = shape_of(op.results[0].type)
    return lambda x: np.full(shape, x)


@RULES.of("tt.reshape", "tt.expand_dims", "tt.unsplat", "tensor.expand_shape", "tensor.collapse_shape")
def _reshape(op: Value, machine: Machine) -> Action:
    shape = shape_of(op.results[0].type)
    return lambda x: np.reshape(x, shape)


@RULES.of("tt.trans")
def _transpose(op: tt.TransOp, machine: Machine) -> Action:
    order = op.order.get_values()
    return lambda x: x.transpose(order)


@RULES.of("tt.gather")
def _gather(op: tt.GatherOp, machine: Machine) -> Action:
    axis = op.axis.value.data

    def action(source: Value, indices: Value) -> Value:
        # Real kernels gather with garbage in elements that they discard, so only the sanitizer objects.
        indices = unsigned(indices).astype(np.uint64)
        size = source.shape[axis]
        if machine.sanitizer and (outside := indices >= size).any():
            reason = f"gather index {indices[outside][0]} is outside an axis of size {size}"
            machine.report("out of bounds", op, reason, first_position(outside), [op.indices])
        return np.take_along_axis(source, np.minimum(indices, size - 1).astype(np.int64), axis)

    return action


def _window(op: Value, machine: Machine, tensor: Value, dynamic: tuple[Value, ...]) -> Value:
    """The NumPy index of the element or slice that a `tensor` op names."""
    if op.name.endswith("_slice"):
        remaining = map(int, dynamic)
        starts, sizes, steps = (
            [next(remaining) if entry == DYNAMIC_INDEX else entry for entry in static.get_values()]
            for static in (op.static_offsets, op.static_sizes, op.static_strides)
        )
    else:
        starts = list(map(int, dynamic))
        sizes = [1] * tensor.ndim
        steps = [1] * tensor.ndim
    for start, size, step, bound in zip(starts, sizes, steps, tensor.shape):
        if start < 0 or step < 1 or start + (size - 1) * step >= bound:
            raise machine.fault(op, f"'{op.name}' at {starts} leaves a tensor of shape {tensor.shape}")
    return (
        *(slice(start, start + size * step, step) for start, size, step in zip(starts, sizes, steps)),
        ...,
    )


@RULES.of("tensor.extract", "tensor.extract_slice")
def _extract(op: Value, machine: Machine) -> Action:
    shape = shape_of(op.results[0].type)
    return lambda tensor, *dynamic: tensor[_window(op, machine, tensor, dynamic)].reshape(shape)


@RULES.of("tensor.insert", "tensor.insert_slice")
def _insert(op: Value, machine: Machine) -> Action:
    def action(part: Value, tensor: Value, *dynamic: Value) -> Value:
        result = np.array(tensor)
        target = result[_window(op, machine, tensor, dynamic)]
        target[...] = np.reshape(part, target.shape)
        return result

    return action
