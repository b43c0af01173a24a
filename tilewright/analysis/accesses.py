"""The best view for a memory access, given the form of its offsets and its mask."""

from dataclasses import dataclass, replace
from math import prod

from tilewright.analysis.affine_form import Form, Move, Term
from tilewright.analysis.masks import Inequality, Mask, Predicate
from tilewright.dialects.shapes import long_axes


@dataclass(frozen=True)
class Access:
    """Offsets, and the mask sorted by how a view can hold it."""

    offsets: Form
    intervals: tuple[tuple[int, Inequality], ...]
    """Inequalities that each depend on one axis, with that axis."""
    conditions: tuple[Term, ...]
    """Predicates that are the same in all elements."""
    leftovers: tuple[Term, ...]


def plan_access(offsets: Form, mask: Mask) -> Access:
    """Sort a mask. Adjacent axes are merged if that turns a leftover predicate into an interval."""
    for predicate in mask:
        axes = sorted(
            {axis for inequality in predicate.inequalities for axis in inequality.elements.varying_axes}
        )
        if len(axes) > 1 and (merged := _merged(offsets, mask, axes[0], axes[-1])) is not None:
            offsets, mask = merged
            break
    intervals = []
    conditions = []
    leftovers = []
    for predicate in mask:
        spans = [inequality.elements.varying_axes for inequality in predicate.inequalities]
        if spans and all(len(axes) == 1 for axes in spans):
            intervals += [(min(axes), inequality) for axes, inequality in zip(spans, predicate.inequalities)]
        elif predicate.term.axes:
            leftovers.append(predicate.term)
        else:
            conditions.append(predicate.term)
    return Access(offsets, tuple(intervals), tuple(conditions), tuple(leftovers))


def _merged(offsets: Form, mask: Mask, first: int, last: int) -> tuple[Form, Mask] | None:
    """The access with axes `first` to `last` as one, if all its parts can be said that way."""
    shape = offsets.shape
    merged_shape = (*shape[:first], prod(shape[first : last + 1]), *shape[last + 1 :])
    move = Move.of_reshape(shape, merged_shape)
    linear = replace(offsets, terms=()).moved(move)
    terms = [_merged_term(term, move, first, last) for term in offsets.terms]
    predicates = [_merged_predicate(predicate, move, first, last) for predicate in mask]
    if linear is None or None in terms or None in predicates:
        return None
    return replace(linear, terms=tuple(filter(None, terms))), tuple(filter(None, predicates))


def _merged_term(term: Term, move: Move, first: int, last: int) -> Term | None:
    """A tensor that lies on all of the merged axes, in order, only has to be reshaped."""
    if (moved := term.moved(move)) is not None:
        return moved
    *outer, inner = (axis for axis in long_axes(move.source) if first <= axis <= last)
    if not {*outer, inner}.issubset(term.axes) or list(term.axes) != sorted(term.axes):
        return None
    places = {**move.kept, inner: first}
    axes = tuple(places[axis] for axis in term.axes if axis in places)
    return replace(term, axes=axes, runs=frozenset(places[axis] for axis in term.runs if axis in places))


def _merged_predicate(predicate: Predicate, move: Move, first: int, last: int) -> Predicate | None:
    """None if the predicate would be lost, or its intervals."""
    if (moved := predicate.moved(move)) is not None:
        return moved
    if not predicate.inequalities:
        term = _merged_term(predicate.term, move, first, last)
        return None if term is None else Predicate(term)
    found = [_merged_inequality(inequality, move, first, last) for inequality in predicate.inequalities]
    intervals = tuple(each for each in found if each is not None and len(each.elements.varying_axes) == 1)
    return replace(predicate, inequalities=intervals) if len(intervals) == len(found) else None


def _merged_inequality(inequality: Inequality, move: Move, first: int, last: int) -> Inequality | None:
    elements = inequality.elements
    if (moved := elements.moved(move)) is not None:
        return replace(inequality, elements=moved)
    if elements.varying_axes != {first}:
        return None
    # A bound on the outermost of the merged axes alone still gives an interval: one of whole rows.
    strides = (*elements.strides[: first + 1], *elements.strides[last + 1 :])
    row = prod(elements.shape[first + 1 : last + 1])
    shape = (*elements.shape[: first + 1], *elements.shape[last + 1 :])
    return replace(inequality, elements=Form(shape, elements.start, strides), repeat=row)
