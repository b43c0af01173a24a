"""Raising block pointers and tensor descriptors to plain pointer arithmetic and masks.

Each is held as its scalar parts, also where it is carried, chosen, passed in or returned.
"""

import math
from collections.abc import Sequence

from xdsl.dialects import cf, func, ub
from xdsl.dialects.builtin import AnyFloat, IntegerType, i1, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import STRUCTURED_OPS, blocks_of, slots
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, with_element
from tilewright.dialects.tt.types import is_block_pointer
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.rewriting.conversion import (
    PackOp,
    UnpackOp,
    cancel_unpack,
    convert_argument,
    convert_slot,
    pack,
    unpack,
)
from tilewright.rewriting.edits import in_place_of
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.pointers.addresses import update_signature
from tilewright.transforms.pointers.windows import Window, part_types, positions
from tilewright.transforms.undefined import zeros


def _parts(b: TileBuilder, value: SSAValue) -> Sequence[SSAValue]:
    """Any other value is its own one part."""
    types = part_types(value.type)
    return [value] if types is None else unpack(b, value, types)


@rewrites(tt.FuncOp, func.FuncOp)
def _raise_arguments(b: TileBuilder, function: Operation) -> Rewritten:
    arguments = [value for block in blocks_of(function) for value in block.args if part_types(value.type)]
    if not arguments:
        return None
    for argument in arguments:
        convert_argument(b, argument, part_types(argument.type) or [])
    update_signature(function)
    return function


@rewrites(tt.ReturnOp, func.ReturnOp, cf.BranchOp)
def _raise_exit(b: TileBuilder, op: Operation) -> Rewritten:
    if not any(map(part_types, op.operand_types)):
        return None
    op.operands = [part for value in op.operands for part in _parts(b, value)]
    function = op.parent_op()
    assert function is not None
    update_signature(function)
    return op


@rewrites(*STRUCTURED_OPS)
def _raise_carried(b: TileBuilder, op: Operation) -> Rewritten:
    carried = [(slot, types) for slot in slots(op) if (types := part_types(slot.targets[0].type))]
    for slot, types in reversed(carried):
        convert_slot(b, slot, types)
    return op if carried else None


@rewrites(ub.PoisonOp)
def _raise_poison(b: TileBuilder, op: ub.PoisonOp) -> Rewritten:
    types = part_types(op.result.type)
    return None if types is None else pack(b, [zeros(b, type) for type in types], op.result.type)


@rewrites(tt.MakeTensorPtrOp)
def _raise_block_pointer(b: TileBuilder, op: tt.MakeTensorPtrOp) -> Rewritten:
    return pack(b, op.operands, op.results[0].type)


@rewrites(tt.MakeTensorDescOp)
def _raise_descriptor(b: TileBuilder, op: tt.MakeTensorDescOp) -> Rewritten:
    base, *numbers = op.operands
    pads_with_nan = b.constant(op.pads_with_nan, i1)
    return pack(b, [base, *(b.cast(number, i64) for number in numbers), pads_with_nan], op.results[0].type)


@rewrites(tt.AdvanceOp)
def _raise_advance(b: TileBuilder, op: tt.AdvanceOp) -> Rewritten:
    pointer, *steps = op.operands
    parts = _parts(b, pointer)
    return pack(b, [*parts[: -len(steps)], *map(b.add, parts[-len(steps) :], steps)], pointer.type)


@rewrites(arith.SelectOp)
def _raise_select(b: TileBuilder, op: arith.SelectOp) -> Rewritten:
    if part_types(op.result.type) is None:
        return None
    pairs = zip(_parts(b, op.lhs), _parts(b, op.rhs))
    return pack(b, [b.select(op.cond, *pair) for pair in pairs], op.result.type)


def _insert_in_place_of(b: TileBuilder, old: Operation, new: Operation) -> Sequence[SSAValue]:
    return b.insert(in_place_of(old, new)).results


@rewrites(tt.LoadOp, tt.StoreOp)
def _raise_block_access(b: TileBuilder, op: tt.LoadOp | tt.StoreOp) -> Rewritten:
    if not is_block_pointer(op.operands[0].type):
        return None
    type = op.results[0].type if isinstance(op, tt.LoadOp) else op.value.type
    shape = shape_of(type)
    window = Window.of(_parts(b, op.ptr), len(shape))
    coordinates = [positions(b, start, size) for start, size in zip(window.rest, shape)]
    pointers, mask = window.pointers_and_mask(b, coordinates, op.checked_axes)
    if isinstance(op, tt.StoreOp):
        return _insert_in_place_of(b, op, tt.StoreOp(pointers, op.value, mask))
    is_padded = mask is not None and op.pads_with_nan and isinstance(element_of(type), AnyFloat)
    other = b.constant(math.nan, type) if is_padded else None
    return _insert_in_place_of(b, op, tt.LoadOp(pointers, mask, other, volatile=op.is_volatile))


def _described(b: TileBuilder, op: Operation) -> tuple[Window, SSAValue, SSAValue]:
    """The window, the pointers and the mask of an access through a descriptor."""
    descriptor = op.operands[0].type
    assert isinstance(descriptor, tt.TensorDescType)
    block = shape_of(descriptor.block)
    window = Window.of(_parts(b, op.operands[0]), len(block))
    if isinstance(op, (tt.DescriptorGatherOp, tt.DescriptorScatterOp)):
        coordinates = [b.cast(op.operands[1], i64), positions(b, op.operands[2], block[1])]
    else:
        coordinates = [positions(b, start, size) for start, size in zip(op.operands[-len(block) :], block)]
    pointers, mask = window.pointers_and_mask(b, coordinates, range(len(block)))
    assert mask is not None
    return window, pointers, mask


@rewrites(tt.DescriptorLoadOp, tt.DescriptorGatherOp)
def _raise_descriptor_load(b: TileBuilder, op: Operation) -> Rewritten:
    window, pointers, mask = _described(b, op)
    element = element_of(op.results[0].type)
    other = None
    if isinstance(element, AnyFloat):
        padding = b.select(window.rest[0], b.constant(math.nan, element), b.constant(0, element))
        other = b.splat(padding, shape_of(pointers.type))
    (tile,) = _insert_in_place_of(b, op, tt.LoadOp(pointers, mask, other))
    return b.reshape(tile, shape_of(op.results[0].type))


@rewrites(tt.DescriptorStoreOp, tt.DescriptorScatterOp)
def _raise_descriptor_store(b: TileBuilder, op: Operation) -> Rewritten:
    _, pointers, mask = _described(b, op)
    value = b.reshape(
        op.operands[3 if isinstance(op, tt.DescriptorScatterOp) else 1], shape_of(pointers.type)
    )
    return _insert_in_place_of(b, op, tt.StoreOp(pointers, value, mask))


@rewrites(tt.DescriptorReduceOp)
def _raise_descriptor_reduce(b: TileBuilder, op: tt.DescriptorReduceOp) -> Rewritten:
    _, pointers, mask = _described(b, op)
    value = b.reshape(op.operands[1], shape_of(pointers.type))
    descriptor = op.operands[0].type
    assert isinstance(descriptor, tt.TensorDescType)
    kind = op.kind_name
    is_float = isinstance(element_of(value.type), AnyFloat)
    if kind in ("inc", "dec") or (is_float and kind in ("and", "or", "xor")):
        raise error_at(op, f"cannot reduce {element_of(value.type)} values with '{kind}'")
    if kind not in ("min", "max"):
        _insert_in_place_of(b, op, tt.AtomicRMWOp("fadd" if is_float else kind, pointers, value, mask))
    elif not is_float:
        integer_kind = f"u{kind}" if descriptor.is_unsigned else kind
        _insert_in_place_of(b, op, tt.AtomicRMWOp(integer_kind, pointers, value, mask))
    else:
        # Floats order as their bits do: as signed integers above zero, and in reverse as unsigned ones below.
        integer = IntegerType(bit_width(value.type))
        bits = b.make(tt.BitcastOp, [value], with_element(value.type, integer))
        cells = b.make(tt.BitcastOp, [pointers], with_element(value.type, tt.PointerType(integer)))
        for sign, integer_kind in (("sge", kind), ("slt", "umax" if kind == "min" else "umin")):
            has_sign = b.binary(arith.AndIOp, mask, b.compare(sign, bits, 0))
            _insert_in_place_of(b, op, tt.AtomicRMWOp(integer_kind, cells, bits, has_sign))
    return []


RAISE_BLOCK_POINTERS = PatternSet(
    _raise_arguments,
    _raise_exit,
    _raise_carried,
    _raise_poison,
    _raise_block_pointer,
    _raise_descriptor,
    _raise_advance,
    _raise_select,
    _raise_block_access,
    _raise_descriptor_load,
    _raise_descriptor_store,
    _raise_descriptor_reduce,
    cancel_unpack,
)


@rewrites(PackOp, UnpackOp)
def refuse_unraised(b: TileBuilder, op: PackOp | UnpackOp) -> Rewritten:
    """After the patterns above, a conversion that is still needed marks an op that they cannot raise."""
    if isinstance(op, UnpackOp):
        source = op.whole.owner if isinstance(op.whole.owner, Operation) else op
        raise error_at(source, "cannot give a block pointer or a tensor descriptor")
    if (use := op.whole.first_use) is not None:
        raise error_at(use.operation, "cannot take a block pointer or a tensor descriptor")
    return None
