"""Following values back through control flow: to the one value a slot holds, and to a pointer's base."""

from xdsl.dialects.builtin import TensorType, i1, i8, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import ForwardAnalysis, Slot
from tilewright.analysis.kinds import moves_elements
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of
from tilewright.dialects.upstream import arith


def is_pointer(type: Attribute) -> bool:
    """Whether `type` is a pointer or a tensor of them."""
    return element_of(type).__class__ is tt.PointerType


def pointee_of(type: Attribute) -> Attribute:
    pointer = element_of(type)
    assert isinstance(pointer, tt.PointerType)
    return pointer.pointee


def stored_element(type: Attribute) -> Attribute:
    """What memory holds behind pointers of `type`: a byte for a boolean, and an address for a pointer."""
    pointee = pointee_of(type)
    return i8 if pointee == i1 else i64 if is_pointer(pointee) else pointee


def pointee_size(type: Attribute) -> int:
    """The bytes in what a pointer, or an element of a tensor of pointers, points at."""
    pointee = pointee_of(type)
    return 8 if is_pointer(pointee) else -(-bit_width(pointee) // 8)


class Origins(ForwardAnalysis):
    """Finds the slots that only ever hold one value from outside their op."""

    def __init__(self, root: Operation) -> None:
        self.origins: dict[SSAValue, SSAValue] = {}
        self._mixed: set[Slot] = set()
        self.solve(root)

    def visit(self, op: Operation) -> None:
        """Only slots are looked through."""

    def arrive(self, slot: Slot, target: SSAValue) -> None:
        if slot in self._mixed:
            self.origins.pop(target, None)
        else:
            self.origins[target] = self.origins.get(slot.sources[0], slot.sources[0])

    def weaken(self, slot: Slot) -> bool:
        first, *others = {self.origins.get(source, source) for source in slot.sources}
        if slot in self._mixed or not (others or slot.channel.op.is_ancestor(first.owner)):
            return False
        self._mixed.add(slot)
        return True


class Bases(ForwardAnalysis):
    """Finds, for each pointer, the value whose scalar base all its elements are offsets from.

    A pointer at which the base is chosen at run time is its own base. A tensor whose elements may have
    different bases has none: its elements are byte addresses.
    """

    def __init__(self, root: Operation) -> None:
        self._bases: dict[SSAValue, SSAValue | None] = {}
        self._mixed: set[Slot] = set()
        self._baseless: set[Slot] = set()
        self.solve(root)

    def base(self, pointer: SSAValue) -> SSAValue | None:
        base = self._bases.get(pointer)
        return base if base is not None or isinstance(pointer.type, TensorType) else pointer

    def visit(self, op: Operation) -> None:
        for result in op.results:
            if is_pointer(result.type):
                self._bases[result] = self._base_of_result(op, result)

    def _base_of_result(self, op: Operation, result: SSAValue) -> SSAValue | None:
        bases = {self.base(operand) for operand in op.operands if is_pointer(operand.type)}
        if isinstance(op, tt.BitcastOp) and bases:
            # An offset in small elements need not be a whole number of larger ones.
            is_exact = pointee_size(op.operands[0].type) % pointee_size(result.type) == 0
            return bases.pop() if is_exact else None
        if not (isinstance(op, tt.AddPtrOp) or moves_elements(op)) or None in bases:
            return None
        if len(bases) == 1:
            return bases.pop()
        is_one_choice = isinstance(op, arith.SelectOp) and not isinstance(op.cond.type, TensorType)
        return result if is_one_choice else None

    def arrive(self, slot: Slot, target: SSAValue) -> None:
        if slot in self._baseless:
            self._bases[target] = None
        elif is_pointer(target.type):
            self._bases[target] = target if slot in self._mixed else self.base(slot.sources[0])

    def weaken(self, slot: Slot) -> bool:
        if slot in self._baseless or not is_pointer(slot.sources[0].type):
            return False
        first, *others = bases = {self.base(source) for source in slot.sources}
        if first is None or None in bases:
            self._baseless.add(slot)
        elif slot not in self._mixed and (others or slot.channel.op.is_ancestor(first.owner)):
            self._mixed.add(slot)
        else:
            return False
        return True
