"""The form of an integer tile: a scalar, a stride on each axis, and terms that are known only as tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import prod

from xdsl.ir import Attribute, SSAValue

from tilewright.analysis.polynomial import ONE, ZERO, Polynomial
from tilewright.dialects.shapes import long_axes

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Component:
    """A part of the form of `value` that has no SSA value of its own yet."""

    value: SSAValue
    part: str | int
    """`"start"`, `"index"`, or the axis of a stride."""
    type: Attribute = field(compare=False)


@dataclass(frozen=True)
class Term:
    """`coefficient` times the sign-extended elements of a tensor."""

    tensor: SSAValue | Component
    axes: tuple[int, ...]
    """Where each long axis of the tensor lies in the tile. If they are in order, some may have merged."""
    coefficient: Polynomial = ONE
    runs: frozenset[int] = field(default=frozenset(), compare=False)
    """The axes on which it advances in even steps, but for occasional breaks."""
    cause: SSAValue | None = field(default=None, compare=False)
    """The value at which the analysis lost track of the elements."""

    def moved(self, move: "Move") -> "Term | None":
        if any(axis not in move.kept for axis in self.axes):
            return None
        axes = tuple(move.kept[axis] for axis in self.axes)
        return replace(self, axes=axes, runs=frozenset(move.kept[axis] for axis in self.runs))


@dataclass(frozen=True)
class Move:
    """A rearrangement of elements: a broadcast, a transposition or a reshape."""

    source: Shape
    result: Shape
    groups: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]
    """Long source axes, with the result axes that hold the same elements in row-major order."""

    @property
    def kept(self) -> dict[int, int]:
        """Where each long axis goes that is neither split nor merged."""
        return {old[0]: new[0] for old, new in self.groups if len(old) == len(new) == 1}

    @staticmethod
    def of_axes(source: Shape, result: Shape, destination: Callable[[int], int]) -> "Move":
        return Move(source, result, tuple(((axis,), (destination(axis),)) for axis in long_axes(source)))

    @staticmethod
    def of_reshape(source: Shape, result: Shape) -> "Move":
        old = list(long_axes(source))
        new = list(long_axes(result))
        groups = []
        while old:
            left = [old.pop(0)]
            right = [new.pop(0)]
            while excess := prod(source[axis] for axis in left) - prod(result[axis] for axis in right):
                if excess > 0:
                    right.append(new.pop(0))
                else:
                    left.append(old.pop(0))
            groups.append((tuple(left), tuple(right)))
        return Move(source, result, tuple(groups))


@dataclass(frozen=True)
class Form:
    """Element `i` holds `start + sum(i[d] * strides[d]) + sum(terms)`, modulo the width of its type.

    The polynomials' atoms are `Component`s and SSA values. A tensor among them stands for its first element.
    """

    shape: Shape
    start: Polynomial
    strides: tuple[Polynomial, ...]
    terms: tuple[Term, ...] = ()

    @staticmethod
    def uniform(shape: Shape, value: Polynomial) -> "Form":
        return Form(shape, value, (ZERO,) * len(shape))

    @staticmethod
    def of_term(shape: Shape, term: Term) -> "Form":
        return Form(shape, ZERO, (ZERO,) * len(shape), (term,))

    @property
    def varying_axes(self) -> set[int]:
        return {axis for axis, stride in enumerate(self.strides) if stride} | self.term_axes

    @property
    def term_axes(self) -> set[int]:
        return {axis for term in self.terms for axis in term.axes}

    @property
    def irregular_axes(self) -> set[int]:
        """The axes on which not even runs are known."""
        return {axis for term in self.terms for axis in term.axes if axis not in term.runs}

    @property
    def is_uniform(self) -> bool:
        return not self.terms and not any(self.strides)

    @property
    def number(self) -> int | None:
        """The value of every element, if that is one constant."""
        return self.start.number if self.is_uniform else None

    @property
    def steps(self) -> tuple[int, ...] | None:
        """The strides, if they are constants and there are no terms."""
        steps = tuple(stride.number for stride in self.strides if stride.number is not None)
        return steps if len(steps) == len(self.strides) and not self.terms else None

    @property
    def reach(self) -> tuple[int, int]:
        """How far the constant strides lead below and above the start."""
        spans = [(stride.number or 0) * (size - 1) for stride, size in zip(self.strides, self.shape)]
        return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)

    @property
    def bounds(self) -> tuple[int, int] | None:
        """The least and the greatest element, if all elements are constants."""
        if self.start.number is None or self.steps is None:
            return None
        below, above = self.reach
        return self.start.number + below, self.start.number + above

    def polynomials(self) -> Iterator[Polynomial]:
        yield self.start
        yield from self.strides
        yield from (term.coefficient for term in self.terms)

    def mapped(self, change: Callable[[Polynomial], Polynomial]) -> "Form":
        terms = (replace(term, coefficient=change(term.coefficient)) for term in self.terms)
        strides = tuple(map(change, self.strides))
        return Form(self.shape, change(self.start), strides, tuple(t for t in terms if t.coefficient))

    def __mul__(self, factor: Polynomial | int) -> "Form":
        return self.mapped(lambda polynomial: polynomial * factor)

    def __add__(self, other: "Form") -> "Form":
        terms = {(term.tensor, term.axes): term for term in self.terms}
        for term in other.terms:
            like = terms.get((term.tensor, term.axes))
            total = term.coefficient if like is None else like.coefficient + term.coefficient
            terms[term.tensor, term.axes] = replace(term, coefficient=total)
        strides = tuple(left + right for left, right in zip(self.strides, other.strides))
        return Form(
            self.shape, self.start + other.start, strides, tuple(t for t in terms.values() if t.coefficient)
        )

    def moved(self, move: Move) -> "Form | None":
        """The form after `move`, unless that splits a term's axis or merges axes whose strides disagree."""
        strides = [ZERO] * len(move.result)
        for old, new in move.groups:
            for outer, inner in pairwise(old):
                if self.strides[outer] != self.strides[inner] * self.shape[inner]:
                    return None
            stride = self.strides[old[-1]]
            strides[new[-1]] = stride
            for inner, outer in pairwise(reversed(new)):
                strides[outer] = strides[inner] * move.result[inner]
        terms = tuple(filter(None, (term.moved(move) for term in self.terms)))
        return Form(move.result, self.start, tuple(strides), terms) if len(terms) == len(self.terms) else None
