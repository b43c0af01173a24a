"""Building the code that evaluates the parts of a form."""

from collections.abc import Hashable, Sequence
from functools import reduce

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import TensorType, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.analysis.affine_form import Component, Form, Term
from tilewright.analysis.masks import Inequality
from tilewright.analysis.polynomial import ONE, Polynomial
from tilewright.dialects.shapes import bit_width, element_of, long_axes, shape_of
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder


class Evaluator:
    """Inserts code before the op given to `move_to`. It reuses code, so it must move in program order."""

    b: TileBuilder
    _op: Operation

    def __init__(self) -> None:
        self.components: dict[Component, SSAValue] = {}
        self._built: dict[tuple[Block | None, Polynomial, Attribute], SSAValue] = {}
        self._turning_points: dict[tuple[Block | None, Inequality, int], tuple[SSAValue, bool]] = {}
        self._extremes: dict[tuple[Block | None, type[Operation], SSAValue, SSAValue], SSAValue] = {}

    def move_to(self, b: TileBuilder, op: Operation) -> None:
        self.b = b.before(op).located(op)
        self._op = op

    def _value(self, atom: Hashable) -> SSAValue:
        value = self.components[atom] if isinstance(atom, Component) else atom
        assert isinstance(value, SSAValue)
        return value

    def first_element(self, atom: Hashable) -> SSAValue:
        value = self._value(atom)
        if not isinstance(value.type, TensorType):
            return value
        if (number := arith.constant_value(value)) is not None:
            return self.b.constant(number, element_of(value.type))
        origin = [self.b.constant(0, INDEX)] * len(shape_of(value.type))
        return self.b.make(tensor.ExtractOp, [value, *origin], element_of(value.type))

    def scalar(self, polynomial: Polynomial, type: Attribute) -> SSAValue:
        key = self._op.parent, polynomial, type
        if key not in self._built:
            b = self.b
            products = []
            for monomial, factor in sorted(polynomial.factors.items(), key=lambda item: not item[0]):
                atoms = [b.cast(self.first_element(atom), type) for atom in monomial]
                factors = atoms if atoms and factor == 1 else [*atoms, b.constant(factor, type)]
                products.append(reduce(b.mul, factors))
            self._built[key] = reduce(b.add, products) if products else b.constant(0, type)
        return self._built[key]

    def index(self, polynomial: Polynomial) -> SSAValue | int:
        """A literal if `polynomial` is constant, and otherwise an `index` value."""
        return self.scalar(polynomial, INDEX) if polynomial.number is None else polynomial.number

    def placed(self, term: Term, shape: Sequence[int]) -> SSAValue:
        """The tensor of `term` with the rank of `shape`, and size 1 on the axes that it does not lie on."""
        value = self._value(term.tensor)
        if list(term.axes) != sorted(term.axes):
            order = list(range(len(shape_of(value.type))))
            own_axes = long_axes(shape_of(value.type))
            for position, (_, axis) in zip(own_axes, sorted(zip(term.axes, own_axes))):
                order[position] = axis
            value = self.b.transpose(value, order)
        return self.b.with_unit_axes(
            value, [size if axis in term.axes else 1 for axis, size in enumerate(shape)]
        )

    def index_of(self, term: Term, shape: Sequence[int]) -> SSAValue:
        """`term` as an index of a view, worked out before all the loops in which it does not change."""
        place = anchor = self._op
        owners = [self._value(atom).owner for atom in (term.tensor, *term.coefficient.atoms())]
        while isinstance(loop := anchor.parent_op(), (scf.ForOp, scf.WhileOp)):
            if any(map(loop.is_ancestor, owners)):
                break
            anchor = loop
        self.move_to(self.b, anchor)
        index = self.placed(term, shape) if term.coefficient == ONE else self.scaled(term, shape, i64)
        self.move_to(self.b, place)
        return index

    def scaled(self, term: Term, shape: Sequence[int], type: Attribute) -> SSAValue:
        """`term` with its coefficient, worked out in `type`."""
        value = self.b.cast(self.placed(term, shape), type)
        if term.coefficient == ONE:
            return value
        return self.b.mul(value, self.b.splat(self.scalar(term.coefficient, type), shape_of(value.type)))

    def part(self, form: Form, component: Component) -> SSAValue:
        """What `form` has in the place of `component`."""
        type = component.type
        if isinstance(component.part, int):
            return self.scalar(form.strides[component.part], type)
        if component.part == "start":
            return self.scalar(form.start, type)
        terms = [self.scaled(term, form.shape, element_of(type)) for term in form.terms]
        tiles = [self.b.broadcast(term, shape_of(type)) for term in terms]
        return reduce(self.b.add, tiles) if tiles else self.b.constant(0, type)

    def extreme(self, kind: type[Operation], positions: Sequence[SSAValue], default: int) -> SSAValue:
        """The least or the greatest of `positions`. Masks that extend one another share the work."""
        found, *others = positions or [self.b.constant(default, INDEX)]
        for position in others:
            key = self._op.parent, kind, found, position
            found = self._extremes[key] = self._extremes.get(key) or self.b.binary(kind, found, position)
        return found

    def turning_point(self, inequality: Inequality, axis: int) -> tuple[SSAValue, bool]:
        """The position at which `inequality` changes along `axis`, and whether it is true before that."""
        key = self._op.parent, inequality, axis
        if key not in self._turning_points:
            self._turning_points[key] = self._new_turning_point(inequality, axis)
        return self._turning_points[key]

    def _new_turning_point(self, inequality: Inequality, axis: int) -> tuple[SSAValue, bool]:
        b = self.b
        elements = inequality.elements
        step = elements.strides[axis].number
        assert step
        start, bound = (
            b.cast(self.scalar(p, inequality.type), INDEX) for p in (elements.start, inequality.bound)
        )
        rises = step > 0
        span = abs(step) * elements.shape[axis]
        includes_bound = rises != inequality.strict
        if bit_width(inequality.type) < 64 or _is_narrow(elements.start):
            distance = clamped_distance(b, start, bound, span if rises else -span, includes_bound)
        else:
            near, far = (start, bound) if rises else (bound, start)
            distance = _saturated_distance(b, near, far, span, includes_bound)
        if abs(step) > 1:
            distance = b.binary(arith.DivUIOp, b.add(distance, abs(step) - 1), abs(step))
        position = distance if inequality.repeat == 1 else b.mul(distance, inequality.repeat)
        return position, rises != inequality.negated


def _is_narrow(polynomial: Polynomial) -> bool:
    """Whether the value is sure to be far from both ends of `i64`."""

    def width(atom: Hashable) -> int:
        assert isinstance(atom, SSAValue | Component)
        is_widened = isinstance(atom, SSAValue) and isinstance(atom.owner, arith.ExtSIOp | arith.ExtUIOp)
        return bit_width(atom.owner.operands[0].type if is_widened else atom.type)  # type: ignore[union-attr]

    return (
        sum(abs(factor) << sum(map(width, atoms)) for atoms, factor in polynomial.factors.items()) < 1 << 62
    )


def clamped_distance(
    b: TileBuilder, start: SSAValue, bound: SSAValue, span: int, inclusive: bool
) -> SSAValue:
    """How far `bound` lies from `start` in the direction of `span`, from zero to the length of `span`."""
    rises = span > 0
    if inclusive:
        start = b.add(start, -1 if rises else 1)
    # Clamped before the subtraction, which a bound near the end of its range would overflow.
    low, high = (start, b.add(start, span)) if rises else (b.add(start, span), start)
    clamped = b.binary(arith.MaxSIOp, b.binary(arith.MinSIOp, bound, high), low)
    return b.sub(clamped, start) if rises else b.sub(start, clamped)


def _saturated_distance(
    b: TileBuilder, near: SSAValue, far: SSAValue, span: int, inclusive: bool
) -> SSAValue:
    """`far - near`, from zero to `span`, for any two numbers: the difference always fits when unsigned."""
    distance = b.binary(arith.MinUIOp, b.sub(far, near), span - inclusive)
    return b.select(b.compare("sle", near, far), b.add(distance, 1) if inclusive else distance, 0)
