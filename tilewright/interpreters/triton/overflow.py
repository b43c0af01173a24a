"""Reporting an integer overflow where it changes an address, a mask or the way that a program goes."""

from collections.abc import Sequence

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import slot_of
from tilewright.analysis.kinds import is_arithmetic
from tilewright.dialects.shapes import element_of
from tilewright.dialects.upstream import arith
from tilewright.errors import Note
from tilewright.interpreters.triton.machine import Machine, first_position
from tilewright.interpreters.triton.marks import mark_of
from tilewright.interpreters.triton.values import Value
from tilewright.interpreters.triton.variables import Element, Index, Trace
from tilewright.syntax.diagnostics import source_position


def _source_of_loss(trace: Trace, element: Element) -> Operation | None:
    """The op that gave the wrapped element, unless that only passed on what an operand had lost."""
    if (slot := slot_of(element.value)) and isinstance(slot.channel.op, scf.ForOp):
        initial, sent = slot.sources
        is_earlier = trace.mark(element._replace(value=initial), "lost")
        return sent.owner if isinstance(sent.owner, Operation) and not is_earlier else None
    owner = element.value.owner
    if not (isinstance(owner, Operation) and is_arithmetic(owner)):
        return None
    return None if any(trace.mark(element._replace(value=each), "lost") for each in owner.operands) else owner


class Overflow:
    """What led to the element at `place` of `values`, which are operands of the running `op`."""

    def __init__(self, machine: Machine, op: Operation, values: Sequence[SSAValue], place: Index) -> None:
        trace = Trace(op, machine.stack)
        self._source: Operation | None = None
        self._comparisons = []
        self.notes: list[Note] = []
        for element in trace.behind(values, place):
            owner = element.value.owner
            if isinstance(owner, arith.CmpiOp) and trace.mark(element, "flipped"):
                self._comparisons.append(owner.predicate_name)
            if self._source is None and (lost := trace.mark(element, "lost")):
                self._source = _source_of_loss(trace, element)
                wrapped = int(trace.number(element))
                text = f"{wrapped + lost} wraps to {wrapped} here"
                self.notes = [Note(text, source_position(self._source))] if self._source else []

    @property
    def type(self) -> str:
        return "i32" if self._source is None else str(element_of(self._source.results[0].type))

    @property
    def may_be_meant(self) -> bool:
        """Hashes wrap as unsigned or are tested for equality, and a cast down also takes a field out."""
        is_signed = any(name.startswith("s") for name in self._comparisons or ["s"])
        return not is_signed or isinstance(self._source, arith.TruncIOp)


def check_control(machine: Machine, op: Operation, values: Sequence[Value]) -> None:
    """For the condition of a branch or the bounds of a loop, which are the first operands of `op`."""
    for operand, value in zip(op.operands, values):
        marks = [mark for kind in ("flipped", "lost") if (mark := mark_of(value, kind)) is not None]
        if marks and machine.is_news("control overflow", op):
            overflow = Overflow(machine, op, [operand], first_position(marks[0]))
            what = "the bounds of this loop" if op.name == "scf.for" else "this condition"
            reason = f"an overflow of {overflow.type} changes {what}"
            machine.report("control overflow", op, reason, notes=overflow.notes, is_legal=True)
