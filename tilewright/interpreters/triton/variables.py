"""Tracing one element back through a running program, to the named variables that it was computed from."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.flow import slot_of
from tilewright.analysis.kinds import is_elementwise, rearranges
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.upstream import arith
from tilewright.interpreters.triton.marks import mark_of
from tilewright.interpreters.triton.memory import Memory
from tilewright.interpreters.triton.values import Value, dtype_of
from tilewright.syntax.diagnostics import Assignment, assignments, source_position

_MOST_VARIABLES = 12
_UNNAMED = re.compile(r"_|arg\d*")

Index = tuple[int, ...]


class Activation(NamedTuple):
    """A call of a function that has not returned."""

    call: Operation | None
    slots: dict[SSAValue, int]
    frame: list[Value]


class Element(NamedTuple):
    value: SSAValue
    place: Index
    depth: int
    """Of its activation in the stack."""


class Trace:
    """The values that the program holds as it runs `op`."""

    def __init__(self, op: Operation, stack: Sequence[Activation]) -> None:
        self._op = op
        self._stack = stack

    def held(self, element: Element) -> Value:
        """The whole tile."""
        _, slots, frame = self._stack[element.depth]
        return frame[slots[element.value]]

    def number(self, element: Element) -> Value:
        """None for a block pointer, and inside a reduction, whose scalars stand for many elements."""
        tile = self.held(element)
        is_whole = isinstance(tile, np.ndarray | np.generic) and tile.shape == shape_of(element.value.type)
        return np.asarray(tile)[element.place] if is_whole else None

    def mark(self, element: Element, kind: str) -> int:
        marks = mark_of(self.held(element), kind)
        return 0 if marks is None or self.number(element) is None else int(marks[element.place])

    def behind(self, values: Sequence[SSAValue], place: Index) -> Iterator[Element]:
        """The elements of `values` at `place`, and all that they come from, the nearest first."""
        pending = deque(_aligned(values, place, len(self._stack) - 1))
        seen = set(pending)
        while pending:
            yield (element := pending.popleft())
            sources = [source for source in self._sources(element) if source not in seen]
            seen.update(sources)
            pending.extend(sources)

    def _sources(self, element: Element) -> list[Element]:
        value, place, depth = element
        op = value.owner
        if slot := slot_of(value):
            # A loop's other source may hold what a later op of the trip before left there.
            flow = slot.channel.op
            is_else = isinstance(flow, scf.IfOp) and not self.held(Element(flow.cond, (), depth))
            return [Element(slot.sources[is_else], place, depth)]
        if isinstance(op, Block):
            call = self._stack[depth].call
            is_parameter = call and isinstance(op.parent_op(), tt.FuncOp) and op.prev_block is None
            return (
                [Element(call.operands[op.args.index(value)], place, depth - 1)]
                if call and is_parameter
                else []
            )
        if rearranges(op):
            return [Element(op.operands[0], _place_before(op, place), depth)]
        if is_elementwise(op) or isinstance(op, tt.LoadOp | tt.AtomicRMWOp):
            return _aligned(op.operands, place, depth)
        return _aligned(op.operands, (), depth)

    def variables(self, values: Sequence[SSAValue], place: Index, memory: Memory) -> list[str]:
        """Each as `name = value`, in the order of the program. The counters of the loops are among them."""
        counters = [loop.body.block.args[0] for loop in _ancestors(self._op) if isinstance(loop, scf.ForOp)]
        order = {op: number for number, op in enumerate(self._op.get_toplevel_object().walk())}
        bearers: dict[Assignment, list[Element]] = defaultdict(list)
        for element in self.behind([*values, *counters], place):
            assignment = self._assignment(element, order)
            if assignment and self.number(element) is not None and not self._is_array_argument(element):
                bearers[assignment].append(element)
        named = {assignment: each[0] for assignment, each in bearers.items() if not _is_aggregate(each)}

        def rank(entry: tuple[Assignment, Element]) -> tuple[int, int, int]:
            value, _, depth = entry[1]
            op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
            return depth, order[op], value.index  # type: ignore[index, attr-defined]

        nearest = sorted(islice(named.items(), _MOST_VARIABLES), key=rank)
        return [self._shown(assignment.name, element, memory) for assignment, element in nearest]

    def _assignment(self, element: Element, order: dict[Operation, int]) -> Assignment | None:
        """The variable that holds the element, if one does."""
        value = element.value
        op = value.owner
        if (slot := slot_of(value)) and slot.argument:
            return _hinted(slot.argument)
        if isinstance(op, Block):
            return _hinted(value)
        if isinstance(op, arith.ConstantOp) or (slot and len(op.results) > 1):
            return None
        if not (candidates := assignments(op)):
            return _hinted(value)
        # Every op of an assignment has the variable's name. All but the last feed another of them.
        calls = [activation.call for activation in self._stack[element.depth + 1 :]]
        now = order[calls[0] if calls and calls[0] else self._op]
        fed = {
            each for use in value.uses if order[use.operation] <= now for each in assignments(use.operation)
        }
        return next((each for each in candidates if each.name and each not in fed), None)

    def _is_array_argument(self, element: Element) -> bool:
        owner = element.value.owner
        is_parameter = (
            element.depth == 0 and isinstance(owner, Block) and isinstance(owner.parent_op(), tt.FuncOp)
        )
        return is_parameter and isinstance(element.value.type, tt.PointerType)

    def _shown(self, name: str, element: Element, memory: Memory) -> str:
        number = self.number(element)
        kind = element_of(element.value.type)
        if isinstance(kind, tt.PointerType):
            origin = self.mark(element, "origin")
            size = dtype_of(kind.pointee, self._op).itemsize
            text = memory.describe(int(number), size, origin - 1 if origin > 0 else None)
        elif lost := self.mark(element, "lost"):
            text = f"{number} (wrapped from {int(number) + lost})"
        else:
            text = "unset" if self.mark(element, "unset") else str(number)
        return f"{name}{list(element.place) or ''} = {text}"


def _hinted(value: SSAValue) -> Assignment | None:
    name = value.name_hint
    return Assignment(name, ()) if name and not _UNNAMED.fullmatch(name) else None


def _is_aggregate(elements: Sequence[Element]) -> bool:
    """Each field of a tuple, or of a block pointer in newer releases, has the name of the whole."""

    def statement(value: SSAValue) -> object:
        position = source_position(value.owner) if isinstance(value.owner, Operation) else None
        return position[:2] if position else value.owner

    nearest, *others = (element.value for element in elements)
    return any(other is not nearest and statement(other) == statement(nearest) for other in others)


def _ancestors(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def _aligned(values: Sequence[SSAValue], place: Index, depth: int) -> list[Element]:
    """The scalars among `values`, and the element at `place` of each tile that has one."""
    elements = []
    for value in values:
        shape = shape_of(value.type)
        if not shape:
            elements.append(Element(value, (), depth))
        elif len(shape) == len(place) and all(map(int.__lt__, place, shape)):
            elements.append(Element(value, place, depth))
    return elements


def _place_before(op: Operation, place: Index) -> Index:
    """Where an op that rearranges takes the element from."""
    before = shape_of(op.operands[0].type)
    after = shape_of(op.results[0].type)
    if isinstance(op, tt.TransOp):
        return tuple(position for _, position in sorted(zip(op.order.get_values(), place)))
    if before and prod(before) == prod(after):
        return tuple(map(int, np.unravel_index(np.ravel_multi_index(place, after), before)))
    return tuple(position % size for position, size in zip(place, before))
