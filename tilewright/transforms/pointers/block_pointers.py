"""Raising block pointers and tensor descriptors to plain pointer arithmetic and masks.

Each is held as its scalar parts, also where it is carried, chosen, passed in or returned.
"""

import math

from xdsl.dialects.builtin import AnyFloat, IntegerType, i1, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove

from tilewright.analysis.flow import Slot, blocks_of, channels, is_flow, operations
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, pass_on_attributes, replace_op
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.pointers.addresses import update_signature
from tilewright.transforms.pointers.windows import Window, part_types, positions
from tilewright.transforms.undefined import zeros

_MAKERS = (tt.MakeTensorPtrOp, tt.MakeTensorDescOp)


def raise_block_pointers(root: Operation) -> None:
    for function in operations(root):
        if (
            function.regions
            and function.has_trait(IsolatedFromAbove)
            and "function_type" in function.properties
        ):
            _Raiser().run(function)


class _Raiser:
    def __init__(self) -> None:
        self._parts: dict[SSAValue, list[SSAValue]] = {}
        self._unfed: list[tuple[Slot, list[Slot]]] = []

    def run(self, function: Operation) -> None:
        arguments = [
            (block, arg) for block in blocks_of(function) for arg in block.args if part_types(arg.type)
        ]
        for block, argument in arguments:
            self._expand_argument(block, argument)
        for op in operations(function):
            if is_flow(op):
                self._expand_slots(op)
            elif op.name == "ub.poison" and (types := part_types(op.result_types[0])):
                self._parts[op.results[0]] = [zeros(TileBuilder(op), type) for type in types]
            elif type(op) in _MAKERS or (self._parts and not self._parts.keys().isdisjoint(op.operands)):
                self._raise(op, TileBuilder(op))
        for slot, added in self._unfed:
            for part, sources in zip(added, zip(*(self._parts[source] for source in slot.sources))):
                feed(part, sources)
        if self._parts:
            remove_dead_code(function)
            for block, argument in arguments:
                block.erase_arg(argument)
            update_signature(function)

    def _expand_argument(self, block: Block, argument: SSAValue) -> None:
        types = part_types(argument.type) or []
        after = block.args.index(argument) + 1
        self._parts[argument] = [block.insert_arg(type, at) for at, type in enumerate(types, after)]

    def _expand_slots(self, op: Operation) -> None:
        for channel in channels(op):
            for slot in channel.slots:
                if types := part_types(slot.targets[0].type):
                    added = [add_slot(channel, type, slot.sources[0]) for type in types]
                    self._parts.update(zip(slot.targets, map(list, zip(*(part.targets for part in added)))))
                    self._unfed.append((slot, added))

    def _raise(self, op: Operation, b: TileBuilder) -> None:
        if isinstance(op, tt.MakeTensorPtrOp):
            self._parts[op.results[0]] = list(op.operands)
        elif isinstance(op, tt.MakeTensorDescOp):
            base, *numbers = op.operands
            pads_with_nan = b.constant(op.pads_with_nan, i1)
            self._parts[op.results[0]] = [base, *(b.cast(number, i64) for number in numbers), pads_with_nan]
        elif isinstance(op, tt.AdvanceOp):
            parts, steps = self._parts[op.operands[0]], op.operands[1:]
            self._parts[op.results[0]] = [*parts[: -len(steps)], *map(b.add, parts[-len(steps) :], steps)]
        elif isinstance(op, arith.SelectOp):
            pairs = zip(self._parts[op.lhs], self._parts[op.rhs])
            self._parts[op.result] = [b.select(op.cond, *pair) for pair in pairs]
        elif op.next_op is None:
            op.operands = [part for value in op.operands for part in self._parts.get(value, [value])]
        elif isinstance(op, (tt.LoadOp, tt.StoreOp)) and op.operands[0] in self._parts:
            _raise_block_access(op, b, self._parts[op.operands[0]])
        elif op.name.startswith("tt.descriptor_"):
            _raise_descriptor_access(op, b, self._parts[op.operands[0]])
        else:
            raise error_at(op, "cannot take a block pointer or a tensor descriptor")


def _raise_block_access(op: tt.LoadOp | tt.StoreOp, b: TileBuilder, parts: list[SSAValue]) -> None:
    type = op.results[0].type if isinstance(op, tt.LoadOp) else op.value.type
    shape = shape_of(type)
    window = Window.of(parts, len(shape))
    coordinates = [positions(b, start, size) for start, size in zip(window.rest, shape)]
    pointers, mask = window.lanes(b, coordinates, op.checked_axes)
    if isinstance(op, tt.StoreOp):
        pass_on_attributes(op, b.insert(tt.StoreOp(pointers, op.value, mask)))
        erase(op)
        return
    is_padded = mask is not None and op.pads_with_nan and isinstance(element_of(type), AnyFloat)
    other = b.constant(math.nan, type) if is_padded else None
    load = b.insert(tt.LoadOp(pointers, mask, other, volatile=op.is_volatile))
    pass_on_attributes(op, load)
    replace_op(op, load.result)


def _raise_descriptor_access(op: Operation, b: TileBuilder, parts: list[SSAValue]) -> None:
    descriptor = op.operands[0].type
    assert isinstance(descriptor, tt.TensorDescType)
    block = shape_of(descriptor.block)
    window = Window.of(parts, len(block))
    if isinstance(op, (tt.DescriptorGatherOp, tt.DescriptorScatterOp)):
        coordinates = [b.cast(op.operands[1], i64), positions(b, op.operands[2], block[1])]
    else:
        coordinates = [positions(b, start, size) for start, size in zip(op.operands[-len(block) :], block)]
    pointers, mask = window.lanes(b, coordinates, range(len(block)))
    assert mask is not None
    shape = shape_of(pointers.type)
    if op.results:
        element, other = element_of(op.results[0].type), None
        if isinstance(element, AnyFloat):
            other = b.splat(
                b.select(window.rest[0], b.constant(math.nan, element), b.constant(0, element)), shape
            )
        load = b.insert(tt.LoadOp(pointers, mask, other))
        pass_on_attributes(op, load)
        replace_op(op, b.reshape(load.result, shape_of(op.results[0].type)))
        return
    value = b.reshape(op.operands[3 if isinstance(op, tt.DescriptorScatterOp) else 1], shape)
    if isinstance(op, tt.DescriptorReduceOp):
        _reduce_into(op, b, pointers, value, mask, descriptor.is_unsigned)
    else:
        pass_on_attributes(op, b.insert(tt.StoreOp(pointers, value, mask)))
    erase(op)


def _reduce_into(
    op: tt.DescriptorReduceOp,
    b: TileBuilder,
    pointers: SSAValue,
    value: SSAValue,
    mask: SSAValue,
    unsigned: bool,
) -> None:
    kind, is_float = op.kind_name, isinstance(element_of(value.type), AnyFloat)
    if kind in ("inc", "dec") or (is_float and kind in ("and", "or", "xor")):
        raise error_at(op, f"cannot reduce {element_of(value.type)} values with '{kind}'")
    if kind not in ("min", "max"):
        b.insert(tt.AtomicRMWOp("fadd" if is_float else kind, pointers, value, mask))
    elif not is_float:
        b.insert(tt.AtomicRMWOp(f"u{kind}" if unsigned else kind, pointers, value, mask))
    else:
        # Floats order as their bits do: as signed integers above zero, and in reverse as unsigned ones below.
        integer = IntegerType(bit_width(value.type))
        bits = b.make(tt.BitcastOp, [value], with_element(value.type, integer))
        cells = b.make(tt.BitcastOp, [pointers], with_element(value.type, tt.PointerType(integer)))
        for sign, integer_kind in (("sge", kind), ("slt", "umax" if kind == "min" else "umin")):
            b.insert(
                tt.AtomicRMWOp(
                    integer_kind, cells, bits, b.binary(arith.AndIOp, mask, b.compare(sign, bits, 0))
                )
            )
