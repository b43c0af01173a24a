"""Masks as conjunctions of predicates, of which the linear ones bound an axis to an interval."""

from dataclasses import dataclass, replace

from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.affine_form import Form, Move, Term
from tilewright.analysis.flow import operations
from tilewright.analysis.kinds import mirrored
from tilewright.analysis.offsets import OFFSET_WIDTH, OffsetAnalysis, is_integer, move_of, overflows
from tilewright.analysis.polynomial import ZERO, Polynomial
from tilewright.dialects.shapes import bit_width, element_of, long_axes, shape_of
from tilewright.dialects.upstream import arith

_MOST_PREDICATES = 32
_LONGEST_REACH = 1 << 24
"""Elements that lie further apart than this, from an unknown start, are more likely a hash that overflows."""


@dataclass(frozen=True)
class Inequality:
    """`elements < bound`, or `<=` if not strict, or the opposite of either. The strides are constants."""

    elements: Form
    bound: Polynomial
    type: Attribute
    """The start of `elements` and `bound` wrap round in this type before they are compared."""
    strict: bool = True
    negated: bool = False
    repeat: int = 1
    """How many elements of the mask in a row each of `elements` stands for."""


@dataclass(frozen=True)
class Predicate:
    """A boolean tile, placed on some axes of a mask. One on no axis is a condition on the whole tile."""

    term: Term
    inequalities: tuple[Inequality, ...] = ()
    """If there are any, the predicate holds exactly where they all do."""

    def moved(self, move: Move) -> "Predicate | None":
        term = self.term.moved(move)
        if term is None:
            return None
        elements = [inequality.elements.moved(move) for inequality in self.inequalities]
        return Predicate(
            term, tuple(replace(i, elements=form) for i, form in zip(self.inequalities, elements) if form)
        )


Mask = tuple[Predicate, ...]

_ORDERINGS = {
    "lt": [(True, False)],
    "le": [(False, False)],
    "ge": [(True, True)],
    "gt": [(False, True)],
    "eq": [(False, False), (True, True)],
}
"""Each comparison as the `strict` and `negated` of its inequalities."""


def _whole(value: SSAValue, inequalities: tuple[Inequality, ...] = ()) -> Mask:
    return (Predicate(Term(value, long_axes(shape_of(value.type))), inequalities),)


class MaskAnalysis:
    """Answers `mask(value)` for the boolean values under `root`."""

    def __init__(self, root: Operation, offsets: OffsetAnalysis) -> None:
        self._offsets = offsets
        self._masks: dict[SSAValue, Mask] = {}
        for op in operations(root):
            is_boolean = (
                len(op.results) == 1 and is_integer(op.results[0].type) and bit_width(op.results[0].type) == 1
            )
            if is_boolean and (mask := self._mask_of(op)) is not None and len(mask) <= _MOST_PREDICATES:
                self._masks[op.results[0]] = mask

    def mask(self, value: SSAValue) -> Mask:
        return self._masks[value] if value in self._masks else _whole(value)

    def _mask_of(self, op: Operation) -> Mask | None:
        result = op.results[0]
        if (number := arith.constant_value(result)) is not None:
            return () if number else (Predicate(Term(result, ())),)
        if not long_axes(shape_of(result.type)) and move_of(op) is None:
            return None
        if (move := move_of(op)) is not None:
            source = self.mask(op.operands[0])
            moved = tuple(filter(None, (predicate.moved(move) for predicate in source)))
            return moved if len(moved) == len(source) else None
        if isinstance(op, arith.AndIOp):
            return tuple(dict.fromkeys(self.mask(op.lhs) + self.mask(op.rhs)))
        if isinstance(op, arith.XOrIOp) and not self.mask(op.rhs):
            match self.mask(op.lhs):
                case (Predicate(inequalities=(inequality,)),):
                    return _whole(result, (replace(inequality, negated=not inequality.negated),))
        if isinstance(op, arith.CmpiOp):
            left = self._offsets.form(op.lhs)
            right = self._offsets.form(op.rhs)
            if left.is_uniform and right.is_uniform:
                return (Predicate(Term(result, ())),)
            name = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            return _whole(result, _inequalities(name, left, right, element_of(op.lhs.type)))
        return None


def _is_linear(form: Form, width: int) -> bool:
    below, above = form.reach
    is_near = form.bounds is not None or above - below <= _LONGEST_REACH
    return form.steps is not None and is_near and not overflows(form, width)


def _is_non_negative(form: Form) -> bool:
    return form.bounds is not None and form.bounds[0] >= 0


def _is_far_from_the_sign_bit(bound: Form, elements: Form, width: int) -> bool:
    """Whether `bound` is a constant that no tile of `elements` reaches if it crosses the sign bit."""
    below, above = elements.reach
    return bound.bounds is not None and 0 <= bound.bounds[0] <= bound.bounds[1] < (1 << width - 1) - (
        above - below
    )


def _inequalities(name: str, left: Form, right: Form, type: Attribute) -> tuple[Inequality, ...]:
    """A comparison as inequalities, or none where those would not be exact."""
    width = bit_width(type)
    ordering = name[-2:]
    if ordering == "ne" or width < OFFSET_WIDTH or not (_is_linear(left, width) and _is_linear(right, width)):
        return ()
    if left.is_uniform:
        left, right = right, left
        ordering = mirrored(ordering)
    elements = left + replace(right, start=ZERO) * -1
    bound = right.start
    if overflows(replace(elements, start=ZERO), width):
        return ()
    if ordering == "eq":
        # Equality knows no sign, so either side may wrap round. Their distance is exact even then.
        bound = (bound - elements.start).wrapped(width)
        elements = replace(elements, start=ZERO)
    found = [Inequality(elements, bound, type, strict, negated) for strict, negated in _ORDERINGS[ordering]]
    if name.startswith("u") and not (_is_non_negative(left) and _is_non_negative(right)):
        if ordering not in ("lt", "le") or not _is_far_from_the_sign_bit(right, left, width):
            return ()
        found.append(Inequality(left, ZERO, type, negated=True))
    return tuple(found)
