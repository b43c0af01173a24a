"""The `tts` ops: views, and triton-shared's structured pointers."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from tilewright.dialects import tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tt.types import is_block_pointer
from tilewright.interpreters.triton.accesses import Window, pointee_size, polling
from tilewright.interpreters.triton.machine import Machine, Rules
from tilewright.interpreters.triton.marks import displaced, plain
from tilewright.interpreters.triton.memory_access import Access, Targets
from tilewright.interpreters.triton.values import Action, Value, dtype_of, result_dtype, signed
from tilewright.syntax.diagnostics import error_at

RULES = Rules()

_Held = dict[SSAValue | None, Value]
"""What each operand of an op holds."""


def _held(op: Value, operands: Sequence[Value]) -> _Held:
    return dict(zip(op.operands, operands))


def _integers(entries: Iterable[SSAValue | int], held: _Held) -> list[int]:
    return [entry if isinstance(entry, int) else int(held[entry]) for entry in entries]


def _positions(shape: Sequence[int]) -> Sequence[np.ndarray]:
    """Each element's index along each axis."""
    return np.indices(shape, np.int64, sparse=True)


@RULES.of("tts.view")
def _view(op: tts.ViewOp, machine: Machine) -> Action:
    base = op.base
    shape = op.shape
    indices = op.indices
    masks = op.masks
    lists = ([op.offset], op.strides, op.lower, op.upper)
    positions = _positions(shape)
    size = pointee_size(base, op) if base else 1
    machine.memory.follows_raw_addresses |= not base

    def action(*operands: Value) -> Targets:
        held = _held(op, operands)
        (offset,), strides, lower, upper = (_integers(entries, held) for entries in lists)
        if not all(0 <= low <= high <= bound for low, high, bound in zip(lower, upper, shape)):
            raise machine.fault(op, f"the bounds {lower} to {upper} do not lie in order within {list(shape)}")
        offsets = sum((i * stride for i, stride in zip(positions, strides)), np.full(shape, offset))
        addresses = displaced(held.get(base, np.int64(0)), offsets, size)
        for index in indices:
            addresses = displaced(addresses, signed(plain(held[index])), size)
        conditions: list[Value] = [(low <= i) & (i < high) for i, low, high in zip(positions, lower, upper)]
        conditions += [plain(held[mask]) for mask in masks]
        return Targets(addresses, reduce(np.logical_and, conditions, np.True_))

    return action


@RULES.of("tts.read")
def _read(op: tts.ReadOp, machine: Machine) -> Action:
    dtype = result_dtype(op)
    ordering = polling(op.is_volatile)
    return lambda view, other=None: Access(op, machine, view, dtype, "load").load(other, ordering)


@RULES.of("tts.write")
def _write(op: tts.WriteOp, machine: Machine) -> Action:
    dtype = dtype_of(op.value.type, op)
    return lambda view, value: Access(op, machine, view, dtype, "store").store(value)


@RULES.of("tts.make_tptr")
def _make_tptr(op: tts.MakeTensorPtrOp, machine: Machine) -> Action:
    positions = _positions(op.sizes.get_values())
    size = pointee_size(op.base, op)

    def action(*operands: Value) -> Value:
        held = _held(op, operands)
        strides, offsets, bounds = (_integers(each, held) for each in (op.strides, op.offsets, op.shape))
        if is_block_pointer(op.result.type):
            return Window(displaced(held[op.base], sum(offsets), size), bounds, strides, [0] * len(strides))
        terms = (offset + i * stride for offset, i, stride in zip(offsets, positions, strides))
        wrapped = (np.fmod(term, bound) if bound else term for term, bound in zip(terms, bounds))
        return displaced(held[op.base], sum(wrapped), size)

    return action


@RULES.of("tts.make_gather_scatter_tptr")
def _make_gather_scatter_tptr(op: tts.MakeGatherScatterTensorPtrOp, machine: Machine) -> Action:
    axis = op.gather_scatter_dim.value.data
    size = pointee_size(op.base, op)

    def action(*operands: Value) -> Targets:
        held = _held(op, operands)
        positions = list(_positions(op.sizes.get_values()))
        along_axis = positions[axis].shape
        positions[axis] = plain(held[op.gather_scatter_offset]).astype(np.int64).reshape(along_axis)
        steps = sum(i * stride for i, stride in zip(positions, _integers(op.strides, held)))
        addresses = displaced(held[op.base], sum(_integers(op.offsets, held)) + steps, size)
        mask = held.get(op.gather_scatter_mask)
        return Targets(addresses, None if mask is None else plain(mask).reshape(along_axis))

    return action


def _prefix_targets(op: tts.LoadOp | tts.StoreOp, tile: SSAValue, held: _Held) -> Targets:
    """The elements of a `tts.load` or `tts.store`, whose mask is the length of a prefix of each axis."""
    pointer = held[op.ptr]
    shape = shape_of(tile.type)
    source = op.ptr.owner
    if isinstance(pointer, Window):
        pointer = pointer.block(shape, (), dtype_of(tile.type, op).itemsize).addresses
    addresses, vector = pointer if isinstance(pointer, Targets) else (pointer, None)
    lengths = dict(enumerate(op.mask_dims))
    # On an axis with a mask vector, a length of zero stands for the vector.
    if vector is not None and isinstance(source, tts.MakeGatherScatterTensorPtrOp):
        lengths = {
            axis: n for axis, n in lengths.items() if (axis, n) != (source.gather_scatter_dim.value.data, 0)
        }
    prefixes = [_positions(shape)[axis] < n for axis, n in zip(lengths, _integers(lengths.values(), held))]
    return Targets(addresses, reduce(np.logical_and, prefixes, np.True_ if vector is None else vector))


@RULES.of("tts.load")
def _load(op: tts.LoadOp, machine: Machine) -> Action:
    dtype = result_dtype(op)

    def action(*operands: Value) -> Value:
        held = _held(op, operands)
        targets = _prefix_targets(op, op.result, held)
        return Access(op, machine, targets, dtype, "load").load(held.get(op.other))

    return action


@RULES.of("tts.store")
def _store(op: tts.StoreOp, machine: Machine) -> Action:
    dtype = dtype_of(op.value.type, op)

    def action(*operands: Value) -> None:
        held = _held(op, operands)
        Access(op, machine, _prefix_targets(op, op.value, held), dtype, "store").store(held[op.value])

    return action


@RULES.of("tts.gather", "tts.scatter")
def _unstructured(op: tts.GatherOp | tts.ScatterOp, machine: Machine) -> Action:
    dtype = dtype_of((op.result if isinstance(op, tts.GatherOp) else op.value).type, op)

    def action(*operands: Value) -> Value:
        held = _held(op, operands)
        targets = Targets(displaced(held[op.ptr], signed(held[op.offset]), dtype.itemsize), held.get(op.mask))
        if isinstance(op, tts.GatherOp):
            return Access(op, machine, targets, dtype, "load").load(held.get(op.other))
        return Access(op, machine, targets, dtype, "store").store(held[op.value])

    return action


@RULES.of("tts.get_structured_state")
def _structured_state(op: tts.GetStructuredStateOp, machine: Machine) -> Action:
    if any(result.uses for result in op.results[1:]):
        raise error_at(op, "gives offsets and strides that only triton-shared's own analysis defines")
    unused = [None] * (len(op.results) - 1)
    return lambda value: [value, *unused] if unused else value
