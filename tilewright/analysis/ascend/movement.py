"""Ops whose elements are all copies of elements of their first operand, and where each comes from."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.kinds import rearranges
from tilewright.dialects import tt
from tilewright.dialects.shapes import long_axes, shape_of
from tilewright.dialects.tts.index_lists import merged


def is_movement(op: Operation) -> bool:
    return rearranges(op) or isinstance(
        op, tt.UnsplatOp | tt.GatherOp | tensor.ExtractOp | tensor.ExtractSliceOp
    )


class Source(NamedTuple):
    """On one axis of the source, an element comes from `start` plus `step` times its position on `axis`."""

    axis: int | None
    start: int | SSAValue = 0
    step: int | SSAValue = 1


def _matched(sizes: Sequence[int], shape: Sequence[int]) -> list[int | None]:
    """For each of `sizes`, its axis in `shape`, which differs only in axes of length one."""
    axes = iter(long_axes(shape))
    return [next(axes) if size > 1 else None for size in sizes]


def axis_sources(op: Operation) -> list[Source] | None:
    """None for a reshape that splits or merges axes. A gather's own axis is left at zero."""
    old = shape_of(op.operands[0].type)
    new = shape_of(op.results[0].type)
    match op:
        case tt.BroadcastOp():
            return [Source(axis if size > 1 else None) for axis, size in enumerate(old)]
        case tt.TransOp():
            return [Source(list(op.order.get_values()).index(axis)) for axis in range(len(old))]
        case tt.GatherOp():
            return [Source(None if axis == op.axis.value.data else axis) for axis in range(len(old))]
        case tensor.ExtractOp():
            return [Source(None, index) for index in op.indices]
        case tensor.ExtractSliceOp():
            starts = merged(op.static_offsets, op.offsets)
            steps = merged(op.static_strides, op.strides)
            return list(map(Source, _matched(op.static_sizes.get_values(), new), starts, steps))
    if [size for size in old if size > 1] in ([], [size for size in new if size > 1]):
        return list(map(Source, _matched(old, new)))
    return None
