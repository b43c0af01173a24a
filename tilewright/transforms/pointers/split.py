"""Splitting every pointer into a scalar base and `i64` offsets, and making every access a gather from a view.

That is always right, whatever the offsets are. `refine` then finds the strides and intervals in them.
"""

import math

from xdsl.dialects.builtin import TensorType, i1, i8, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriterListener

from tilewright.analysis.constants import exact_constant
from tilewright.analysis.flow import STRUCTURED_OPS, Slot, is_flow, slots
from tilewright.analysis.origins import Bases, is_pointer, pointee_of, pointee_size, stored_element
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, shape_of, tile_type, with_element
from tilewright.dialects.traits import MovesElements
from tilewright.dialects.tt.types import is_plain_pointer
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.edits import in_place_of
from tilewright.rewriting.loop_carried import add_slot, feed
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.pointers.addresses import ACCESSES, hold_pointers_as_addresses


def split_pointers(root: Operation, listener: PatternRewriterListener | None = None) -> None:
    """The old pointer arithmetic is left behind unused, for `clean_up` to remove."""
    hold_pointers_as_addresses(root)
    split = _Split(root)
    apply_patterns(root, *(pattern.given(split=split) for pattern in _PATTERNS), listener=listener)
    split.feed_slots()
    split.rejoin_for_other_users()


def _padding(b: TileBuilder, other: SSAValue) -> SSAValue | None:
    """`other` as a scalar if its elements are all alike, and nothing if that is the zero of any read."""
    if isinstance(other.owner, tt.SplatOp):
        other = other.owner.operands[0]
    if (number := exact_constant(other)) is None:
        return other
    is_zero = number == 0 and math.copysign(1, number) > 0
    return None if is_zero else b.constant(number, element_of(other.type))


class _Split:
    """The base and the offsets of each pointer so far. The patterns fill it in program order."""

    def __init__(self, root: Operation) -> None:
        self.bases = Bases(root)
        self.offsets: dict[SSAValue, SSAValue] = {}
        """In elements from the base. Where there is no base, in bytes from address zero."""
        self.scalars: dict[SSAValue, SSAValue] = {}
        """The scalar pointer that stands for a base which is chosen at run time."""
        self.unfed: list[tuple[Slot, Slot, Slot | None]] = []
        """Each slot of pointers, with the slots that carry its offsets and its base."""

    def offset(self, b: TileBuilder, pointer: SSAValue) -> SSAValue:
        return self.offsets.get(pointer) or b.constant(0, with_element(pointer.type, i64))

    def base(self, b: TileBuilder, pointer: SSAValue, pointee: Attribute | None = None) -> SSAValue:
        base = self.bases.base(pointer)
        assert base is not None
        scalar = self.scalars.get(base, base)
        if (pointee := pointee or pointee_of(pointer.type)) == pointee_of(scalar.type):
            return scalar
        return b.make(tt.BitcastOp, [scalar], tt.PointerType(pointee))

    def address(self, b: TileBuilder, pointer: SSAValue) -> SSAValue:
        if self.bases.base(pointer) is None:
            return self.offsets[pointer]
        start = b.splat(b.make(tt.PtrToIntOp, [self.base(b, pointer)], i64), shape_of(pointer.type))
        return b.add(start, b.mul(self.offset(b, pointer), pointee_size(pointer.type)))

    def offsets_like(self, b: TileBuilder, pointer: SSAValue, receiver: SSAValue) -> SSAValue:
        """`pointer` as integers of the kind that `receiver` is held in."""
        return self.address(b, pointer) if self.bases.base(receiver) is None else self.offset(b, pointer)

    def feed_slots(self) -> None:
        for slot, offsets, base in self.unfed:
            builders = [TileBuilder(sender) for sender, _ in slot.channel.senders]
            feed(offsets, [self.offsets_like(b, p, slot.targets[0]) for b, p in zip(builders, slot.sources)])
            if base is not None:
                feed(base, [self.base(b, pointer) for b, pointer in zip(builders, slot.sources)])

    def rejoin_for_other_users(self) -> None:
        """An op with no pattern, such as a return, gets its scalar pointer put together again."""
        for pointer in self.offsets | self.scalars:
            if not isinstance(pointer.type, TensorType):
                for use in [use for use in pointer.uses if not self._is_split(use.operation)]:
                    use.operation.operands[use.index] = self._whole(TileBuilder(use.operation), pointer)

    def _is_split(self, op: Operation) -> bool:
        return is_flow(op) or any(result in self.offsets or result in self.scalars for result in op.results)

    def _whole(self, b: TileBuilder, pointer: SSAValue) -> SSAValue:
        base = self.base(b, pointer)
        offset = self.offset(b, pointer)
        return base if arith.constant_value(offset) == 0 else b.make(tt.AddPtrOp, [base, offset], base.type)


@rewrites(*STRUCTURED_OPS)
def _split_carried(b: TileBuilder, op: Operation, split: _Split) -> Rewritten:
    carried = [slot for slot in slots(op) if is_pointer(slot.targets[0].type)]
    for slot in carried:
        target = slot.targets[0]
        offsets = add_slot(slot.channel, with_element(target.type, i64), slot.sources[0])
        split.offsets.update(zip(slot.targets, offsets.targets))
        base = None
        if split.bases.base(target) is target:
            base = add_slot(slot.channel, tt.PointerType(pointee_of(target.type)), slot.sources[0])
            split.scalars.update(zip(slot.targets, base.targets))
        split.unfed.append((slot, offsets, base))
    return op if carried else None


@rewrites(tt.AddPtrOp)
def _split_addition(b: TileBuilder, op: tt.AddPtrOp, split: _Split) -> Rewritten:
    step = b.cast(op.offset, i64, signed=True)
    if split.bases.base(op.ptr) is None:
        step = b.mul(step, pointee_size(op.ptr.type))
    start = split.offsets.get(op.ptr)
    split.offsets[op.result] = step if start is None else b.add(start, step)
    return op


@rewrites(tt.PtrToIntOp)
def _split_to_integer(b: TileBuilder, op: tt.PtrToIntOp, split: _Split) -> Rewritten:
    return split.address(b, op.src)


@rewrites(tt.IntToPtrOp)
def _split_from_integer(b: TileBuilder, op: tt.IntToPtrOp, split: _Split) -> Rewritten:
    """A scalar is its own base."""
    if not isinstance(op.result.type, TensorType):
        return None
    split.offsets[op.result] = op.src
    return op


@rewrites(tt.BitcastOp)
def _split_bitcast(b: TileBuilder, op: tt.BitcastOp, split: _Split) -> Rewritten:
    if not is_pointer(op.src.type) or (base := split.bases.base(op.result)) is op.result:
        return None
    ratio = 1 if base is None else pointee_size(op.src.type) // pointee_size(op.result.type)
    split.offsets[op.result] = b.mul(split.offsets_like(b, op.src, op.result), ratio)
    return op


@rewrites(MovesElements)
def _split_movement(b: TileBuilder, op: Operation, split: _Split) -> Rewritten:
    """The same op moves the offsets, or the addresses if the bases differ."""
    result = op.results[0]
    if not is_pointer(result.type) or (isinstance(op, tt.SplatOp) and op.src not in split.offsets):
        return None
    base = split.bases.base(result)
    is_choice = base is result and isinstance(op, arith.SelectOp)
    as_integer = split.address if base in (None, result) and not is_choice else split.offset
    operands = [as_integer(b, value) if is_pointer(value.type) else value for value in op.operands]
    types = [with_element(type, i64) for type in op.result_types]
    moved = b.insert(op.create(operands=operands, result_types=types, properties=op.properties)).results
    if base is result and not is_choice:
        split.scalars[result] = b.make(tt.IntToPtrOp, moved, result.type)
        return op
    split.offsets.update(zip(op.results, moved))
    if is_choice:
        split.scalars[result] = b.select(op.operands[0], *(split.base(b, value) for value in op.operands[1:]))
    return op


def _gather_view(b: TileBuilder, op: Operation, split: _Split) -> SSAValue:
    pointer = op.operands[0]
    shape = shape_of(pointer.type)
    stored = stored_element(pointer.type)
    offsets = split.offset(b, pointer)
    mask = getattr(op, "mask", None)
    view = tts.ViewOp(
        tile_type(shape, stored),
        None if split.bases.base(pointer) is None else split.base(b, pointer, stored),
        offset=0 if shape else b.index(offsets),
        strides=[0] * len(shape),
        indices=[offsets] if shape else [],
        masks=[] if mask is None or arith.constant_value(mask) else [mask],
    )
    return b.insert(view).result


@rewrites(*ACCESSES)
def _split_access(b: TileBuilder, op: Operation, split: _Split) -> Rewritten:
    if not is_plain_pointer(op.operands[0].type):
        raise error_at(op, "takes a block pointer: run tt-raise-pointers first")
    view = _gather_view(b, op, split)

    def in_memory(value: SSAValue) -> SSAValue:
        return b.cast(value, i8) if element_of(value.type) == i1 else value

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
    holds_booleans = pointee_of(op.operands[0].type) == i1
    b.insert(in_place_of(op, access))
    return [b.compare("ne", found, 0) if holds_booleans else found for found in access.results]


_PATTERNS = (
    _split_carried,
    _split_addition,
    _split_to_integer,
    _split_from_integer,
    _split_bitcast,
    _split_movement,
    _split_access,
)
