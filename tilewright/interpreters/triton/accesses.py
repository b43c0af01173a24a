"""The `tt` ops that form pointers, and the loads and stores through them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tt.types import accessed_type, is_block_pointer
from tilewright.dtypes import FLOATS
from tilewright.interpreters.triton.atomics import update_of
from tilewright.interpreters.triton.machine import Machine, Rules
from tilewright.interpreters.triton.marks import displaced, plain, reshaped
from tilewright.interpreters.triton.memory_access import Access, Ordering, Targets
from tilewright.interpreters.triton.values import Action, Value, dtype_of, result_dtype, signed

RULES = Rules()


class Window(NamedTuple):
    """A block pointer, or a descriptor. All but the base are in elements."""

    base: Value
    sizes: Sequence[int]
    strides: Sequence[int]
    offsets: Sequence[int] = ()
    pads_with_nan: bool = False

    def targets(self, indices: Sequence[Value], checked_axes: Iterable[int], size: int) -> Targets:
        """The elements at every combination of the `indices` along each axis."""
        grid = np.ix_(*indices)
        mask: Value = np.True_
        for axis in checked_axes:
            mask = mask & (grid[axis] >= 0) & (grid[axis] < self.sizes[axis])
        offsets = sum(i * stride for i, stride in zip(grid, self.strides))
        return Targets(displaced(self.base, offsets, size), mask)

    def block(self, shape: Sequence[int], checked_axes: Iterable[int], size: int) -> Targets:
        return self.targets(_ranges(self.offsets, shape), checked_axes, size)


def _ranges(starts: Iterable[Value], shape: Sequence[int]) -> list[np.ndarray]:
    return [int(start) + np.arange(size) for start, size in zip(starts, shape)]


def _in_lists(values: Sequence[Value], count: int) -> list[list[int]]:
    return np.reshape([int(value) for value in values], (count, -1)).tolist()


def pointee_size(pointer: SSAValue, op: Operation) -> int:
    return dtype_of(accessed_type(pointer.type), op).itemsize


def polling(is_volatile: bool) -> Ordering | None:
    """A volatile load is how kernels wait for a flag."""
    return Ordering(acquires=True, releases=False) if is_volatile else None


def _padding(with_nan: bool, dtype: np.dtype) -> Value:
    return np.array(np.nan if with_nan and dtype in FLOATS.values() else 0).astype(dtype)


@RULES.of("tt.addptr")
def _addptr(op: tt.AddPtrOp, machine: Machine) -> Action:
    size = pointee_size(op.ptr, op)
    return lambda pointer, offsets: displaced(pointer, signed(offsets), size)


@RULES.of("tt.make_tensor_ptr")
def _make_tensor_ptr(op: tt.MakeTensorPtrOp, machine: Machine) -> Action:
    def action(base: Value, *layout: Value) -> Window:
        sizes, strides, offsets = _in_lists(layout, 3)
        return Window(base, sizes, strides, offsets)

    return action


@RULES.of("tt.advance")
def _advance(op: tt.AdvanceOp, machine: Machine) -> Action:
    def action(window: Window, *steps: Value) -> Window:
        return window._replace(offsets=np.add(window.offsets, steps).astype(np.int32).tolist())

    return action


def _pointer_targets(op: tt.LoadOp | tt.StoreOp) -> Action:
    """What gives the op's elements from its pointer and mask."""
    if not is_block_pointer(op.ptr.type):
        return Targets
    shape = shape_of(accessed_type(op.ptr.type))
    checked = op.checked_axes
    size = pointee_size(op.ptr, op)

    def targets(window: Window, mask: Value) -> Targets:
        addresses, inside = window.block(shape, checked, size)
        return Targets(addresses, inside if mask is None else inside & mask)

    return targets


@RULES.of("tt.load")
def _load(op: tt.LoadOp, machine: Machine) -> Action:
    targets = _pointer_targets(op)
    dtype = result_dtype(op)
    ordering = polling(op.is_volatile)
    padding = None if op.padding is None else _padding(op.pads_with_nan, dtype)

    def action(pointer: Value, mask: Value = None, other: Value = padding) -> Value:
        return Access(op, machine, targets(pointer, mask), dtype, "load").load(other, ordering)

    return action


@RULES.of("tt.store")
def _store(op: tt.StoreOp, machine: Machine) -> Action:
    targets = _pointer_targets(op)
    dtype = dtype_of(op.value.type, op)

    def action(pointer: Value, value: Value, mask: Value = None) -> None:
        Access(op, machine, targets(pointer, mask), dtype, "store").store(value)

    return action


@RULES.of("tt.make_tensor_descriptor")
def _make_descriptor(op: tt.MakeTensorDescOp, machine: Machine) -> Action:
    def action(base: Value, *layout: Value) -> Window:
        sizes, strides = _in_lists(layout, 2)
        return Window(base, sizes, strides, pads_with_nan=op.pads_with_nan)

    return action


def _descriptor_access(op: Value, machine: Machine, tile: SSAValue, verb: str) -> Action:
    """What gives the access from the descriptor and the op's indices."""
    block = shape_of(op.desc.type.block)
    shape = shape_of(tile.type)
    dtype = dtype_of(tile.type, op)
    picks_rows = isinstance(op, tt.DescriptorGatherOp | tt.DescriptorScatterOp)

    def access(window: Window, *starts: Value) -> Access:
        if picks_rows:
            indices = [plain(starts[0]).astype(np.int64), *_ranges(starts[1:], block[1:])]
        else:
            indices = _ranges(starts, block)
        addresses, mask = window.targets(indices, range(len(block)), dtype.itemsize)
        # The tile may lack the block's leading axes of size one.
        return Access(op, machine, Targets(reshaped(addresses, shape), mask.reshape(shape)), dtype, verb)

    return access


@RULES.of("tt.descriptor_load", "tt.descriptor_gather")
def _descriptor_load(op: tt.DescriptorLoadOp | tt.DescriptorGatherOp, machine: Machine) -> Action:
    access = _descriptor_access(op, machine, op.result, "load")
    dtype = result_dtype(op)
    return lambda window, *starts: access(window, *starts).load(_padding(window.pads_with_nan, dtype))


@RULES.of("tt.descriptor_store")
def _descriptor_store(op: tt.DescriptorStoreOp, machine: Machine) -> Action:
    access = _descriptor_access(op, machine, op.src, "store")
    return lambda window, tile, *starts: access(window, *starts).store(tile)


@RULES.of("tt.descriptor_scatter")
def _descriptor_scatter(op: tt.DescriptorScatterOp, machine: Machine) -> Action:
    access = _descriptor_access(op, machine, op.src, "store")
    return lambda window, rows, column, tile: access(window, rows, column).store(tile)


@RULES.of("tt.descriptor_reduce")
def _descriptor_reduce(op: tt.DescriptorReduceOp, machine: Machine) -> Action:
    assert isinstance(op.desc.type, tt.TensorDescType)
    access = _descriptor_access(op, machine, op.src, "atomic update")
    kind = op.kind_name
    if op.desc.type.is_unsigned and kind in ("min", "max"):
        kind = f"u{kind}"
    update = update_of(op, kind, dtype_of(op.src.type, op))
    relaxed = Ordering(acquires=False, releases=False)
    return lambda window, tile, *starts: access(window, *starts).update(update, (tile,), relaxed)
