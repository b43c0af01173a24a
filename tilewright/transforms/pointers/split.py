"""Splitting every pointer into a scalar base and `i64` offsets, and making every access a gather from a view.

That is always right, whatever the offsets are. `refine` then finds the strides and intervals in them.
"""

import math

from xdsl.dialects.builtin import IndexType, TensorType, i1, i8, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.constants import exact_constant
from tilewright.analysis.flow import Slot, channels, is_flow, operations
from tilewright.analysis.kinds import moves_elements
from tilewright.analysis.origins import Bases, is_pointer, pointee_of, pointee_size
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, shape_of, tile_type, with_element
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.transforms.pointers.addresses import ACCESSES, hold_pointers_as_addresses


def split_pointers(root: Operation) -> None:
    """The old pointer arithmetic is left behind unused, for `clean_up` to remove."""
    hold_pointers_as_addresses(root)
    _Splitter(root).run()


def _padding(b: TileBuilder, other: SSAValue) -> SSAValue | None:
    """`other` as a scalar if all its lanes are the same, and nothing if that is the zero that reads give."""
    if isinstance(other.owner, tt.SplatOp):
        other = other.owner.operands[0]
    if (number := exact_constant(other)) is None:
        return other
    is_zero = number == 0 and math.copysign(1, number) > 0
    return None if is_zero else b.constant(number, element_of(other.type))


class _Splitter:
    def __init__(self, root: Operation) -> None:
        self._root = root
        self._bases = Bases(root)
        self._offsets: dict[SSAValue, SSAValue] = {}
        """In elements from the base. Where there is no base, in bytes from address zero."""
        self._scalars: dict[SSAValue, SSAValue] = {}
        """The scalar pointer that stands for a base which is chosen at run time."""
        self._unfed: list[tuple[Slot, Slot, Slot | None]] = []

    def run(self) -> None:
        for op in operations(self._root):
            if is_flow(op):
                self._split_slots(op)
            elif type(op) in ACCESSES:
                self._rewrite_access(op)
            elif type(op) is tt.IntToPtrOp or any(is_pointer(value.type) for value in op.operands):
                self._split(op, TileBuilder(op))
        for slot, offsets, base in self._unfed:
            builders = [TileBuilder(sender) for sender, _ in slot.channel.senders]
            feed(offsets, [self._offsets_like(b, p, slot.targets[0]) for b, p in zip(builders, slot.sources)])
            if base is not None:
                feed(base, [self._base(b, pointer) for b, pointer in zip(builders, slot.sources)])

    def _offset(self, b: TileBuilder, pointer: SSAValue) -> SSAValue:
        return self._offsets.get(pointer) or b.constant(0, with_element(pointer.type, i64))

    def _base(self, b: TileBuilder, pointer: SSAValue, pointee: Attribute | None = None) -> SSAValue:
        base = self._bases.base(pointer)
        assert base is not None
        scalar = self._scalars.get(base, base)
        if (pointee := pointee or pointee_of(pointer.type)) == pointee_of(scalar.type):
            return scalar
        return b.make(tt.BitcastOp, [scalar], tt.PointerType(pointee))

    def _address(self, b: TileBuilder, pointer: SSAValue) -> SSAValue:
        if self._bases.base(pointer) is None:
            return self._offsets[pointer]
        start = b.splat(b.make(tt.PtrToIntOp, [self._base(b, pointer)], i64), shape_of(pointer.type))
        return b.add(start, b.mul(self._offset(b, pointer), pointee_size(pointer.type)))

    def _offsets_like(self, b: TileBuilder, pointer: SSAValue, receiver: SSAValue) -> SSAValue:
        """`pointer` as integers of the kind that `receiver` is held in."""
        return self._address(b, pointer) if self._bases.base(receiver) is None else self._offset(b, pointer)

    def _split_slots(self, op: Operation) -> None:
        for channel in channels(op):
            for slot in channel.slots:
                if not is_pointer(type := slot.targets[0].type):
                    continue
                offsets, base = add_slot(channel, with_element(type, i64), slot.sources[0]), None
                self._offsets.update(zip(slot.targets, offsets.targets))
                if self._bases.base(slot.targets[0]) is slot.targets[0]:
                    base = add_slot(channel, tt.PointerType(pointee_of(type)), slot.sources[0])
                    self._scalars.update(zip(slot.targets, base.targets))
                self._unfed.append((slot, offsets, base))

    def _split(self, op: Operation, b: TileBuilder) -> None:
        if isinstance(op, tt.PtrToIntOp):
            op.results[0].replace_all_uses_with(self._address(b, op.operands[0]))
        elif isinstance(op, tt.AddPtrOp):
            pointer, step = op.operands
            is_boolean = element_of(step.type) == i1
            step = (
                b.make(arith.ExtSIOp, [step], with_element(step.type, i64))
                if is_boolean
                else b.cast(step, i64)
            )
            if self._bases.base(pointer) is None:
                step = b.mul(step, pointee_size(pointer.type))
            start = self._offsets.get(pointer)
            self._offsets[op.results[0]] = step if start is None else b.add(start, step)
        elif isinstance(op, tt.SplatOp) and op.operands[0] not in self._offsets:
            return
        elif moves_elements(op):
            self._split_mover(op, b)
        elif isinstance(op, tt.IntToPtrOp):
            if isinstance(op.results[0].type, TensorType):
                self._offsets[op.results[0]] = op.operands[0]
        elif isinstance(op, tt.BitcastOp) and (base := self._bases.base(op.results[0])) is not op.results[0]:
            source, result = op.operands[0], op.results[0]
            ratio = 1 if base is None else pointee_size(source.type) // pointee_size(result.type)
            self._offsets[result] = b.mul(self._offsets_like(b, source, result), ratio)
        else:
            op.operands = [
                self._whole(b, value) if is_pointer(value.type) else value for value in op.operands
            ]

    def _whole(self, b: TileBuilder, pointer: SSAValue) -> SSAValue:
        """A scalar pointer put together again."""
        base, offset = self._base(b, pointer), self._offset(b, pointer)
        return base if arith.constant_value(offset) == 0 else b.make(tt.AddPtrOp, [base, offset], base.type)

    def _split_mover(self, op: Operation, b: TileBuilder) -> None:
        result = op.results[0]
        base = self._bases.base(result)
        is_choice = base is result and isinstance(op, arith.SelectOp)
        as_integer = self._address if base in (None, result) and not is_choice else self._offset
        operands = [as_integer(b, value) if is_pointer(value.type) else value for value in op.operands]
        types = [with_element(type, i64) for type in op.result_types]
        moved = b.insert(op.create(operands=operands, result_types=types, properties=op.properties)).results
        if base is result and not is_choice:
            self._scalars[result] = b.make(tt.IntToPtrOp, moved, result.type)
            return
        self._offsets.update(zip(op.results, moved))
        if is_choice:
            self._scalars[result] = b.select(
                op.operands[0], *(self._base(b, value) for value in op.operands[1:])
            )

    def _rewrite_access(self, op: Operation) -> None:
        b = TileBuilder(op)
        pointer = op.operands[0]
        shape, pointee = shape_of(pointer.type), pointee_of(pointer.type)
        stored = i8 if pointee == i1 else i64 if is_pointer(pointee) else pointee
        offsets = self._offset(b, pointer)
        mask = getattr(op, "mask", None)
        view = b.insert(
            tts.ViewOp(
                tile_type(shape, stored),
                None if self._bases.base(pointer) is None else self._base(b, pointer, stored),
                offset=0 if shape else b.cast(offsets, IndexType()),
                strides=[0] * len(shape),
                indices=[offsets] if shape else [],
                masks=[] if mask is None or arith.constant_value(mask) else [mask],
            )
        ).result

        def in_memory(value: SSAValue) -> SSAValue:
            is_boolean = element_of(value.type) == i1
            return b.make(arith.ExtUIOp, [value], with_element(value.type, i8)) if is_boolean else value

        access: Operation
        if isinstance(op, tt.LoadOp):
            other = op.other and _padding(b, op.other)
            access = tts.ReadOp(view, other and in_memory(other), volatile=op.is_volatile)
        elif isinstance(op, tt.StoreOp):
            access = tts.WriteOp(view, in_memory(op.value))
        elif isinstance(op, tt.AtomicRMWOp):
            access = tts.AtomicRMWOp(op.kind, view, in_memory(op.value))
        else:
            access = tts.AtomicCASOp(view, *map(in_memory, op.operands[1:]))
        for old, new in zip(op.results, b.insert(access).results):
            old.replace_all_uses_with(b.compare("ne", new, 0) if pointee == i1 else new)
        erase(op)
