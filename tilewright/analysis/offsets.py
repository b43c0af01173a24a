"""The form of every integer value in a function.

Sums, products by a uniform value and rearrangements keep a form. Whatever else happens to a tile makes it a
term: the tensor itself, with the axes on which it still has runs. So the analysis never fails.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import IndexType, IntegerType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.affine_form import Component, Form, Move, Term
from tilewright.analysis.divisibility import trailing_zeros, trailing_zeros_of
from tilewright.analysis.flow import ForwardAnalysis, Slot
from tilewright.analysis.kinds import REMAINDERS, is_arithmetic, rearranges
from tilewright.analysis.polynomial import ONE, ZERO, Polynomial
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, long_axes, shape_of, tile_type
from tilewright.dialects.upstream import arith

OFFSET_WIDTH = 32
"""Signed sums and products of at least this width are taken not to overflow within a tile.

Nothing else is assumed: casts, narrower arithmetic and whatever is read as unsigned may wrap round anywhere.
"""

BATCHED_SCALAR = "auto_blockify_scalar"
"""Marks a truncation of one scalar for each program, which blockify takes not to wrap between neighbours."""

_LARGEST_POLYNOMIAL = 12
_MOST_TERMS = 6

_PIECEWISE_LINEAR = (
    *(arith.AddiOp, arith.SubiOp, arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
    *(arith.SelectOp, arith.CmpiOp, arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp),
)
_BITWISE = (arith.AndIOp, arith.OrIOp, arith.XOrIOp)
_QUOTIENTS = (arith.DivSIOp, arith.DivUIOp, arith.FloorDivSIOp, arith.ShRSIOp, arith.ShRUIOp)


def is_integer(type: Attribute) -> bool:
    return isinstance(element_of(type), (IntegerType, IndexType))


def move_of(op: Operation) -> Move | None:
    """How `op` rearranges the elements of its operand, if that is all it does."""
    if not rearranges(op):
        return None
    source = shape_of(op.operands[0].type)
    result = shape_of(op.results[0].type)
    if isinstance(op, tt.TransOp):
        return Move.of_axes(source, result, tuple(op.order.get_values()).index)
    if isinstance(op, (tt.SplatOp, tt.BroadcastOp)):
        return Move.of_axes(source, result, lambda axis: axis)
    return Move.of_reshape(source, result) if isinstance(op, (tt.ReshapeOp, tt.ExpandDimsOp)) else None


@dataclass
class Carried:
    """The parts of a slot's form that differ between its sources."""

    start: bool = False
    strides: set[int] = field(default_factory=set)
    index_axes: set[int] = field(default_factory=set)
    """If the terms differ, the axes of the one tensor that stands for them."""
    irregular_axes: set[int] = field(default_factory=set)

    @property
    def size(self) -> int:
        return self.start + len(self.strides) + len(self.index_axes) + len(self.irregular_axes)


class OffsetAnalysis(ForwardAnalysis):
    """Answers `form(value)` for the integer values under `root`."""

    def __init__(self, root: Operation) -> None:
        self._forms: dict[SSAValue, Form] = {}
        self._carried: dict[Slot, Carried] = {}
        self.named_starts: dict[Operation, tuple[Component, Polynomial]] = {}
        """Starts that have to be worked out in their own type just before an op, and the atoms for them."""
        self.solve(root)

    def form(self, value: SSAValue) -> Form:
        return self._forms.get(value) or self._opaque(value, runs=())

    def carried_parts(self, slot: Slot, target: SSAValue) -> list[Component]:
        """The components of `target` that must travel through `slot` for its form to be evaluated."""
        carried = self._carried.get(slot)
        if carried is None or self._is_carried_whole(carried, target):
            return []
        element = element_of(target.type)
        parts: list[str | int] = [*["start"] * carried.start, *sorted(carried.strides)]
        components = [Component(target, part, element) for part in parts]
        if carried.index_axes:
            shape = [
                size if axis in carried.index_axes else 1 for axis, size in enumerate(shape_of(target.type))
            ]
            components.append(Component(target, "index", tile_type(shape, element)))
        return components

    def visit(self, op: Operation) -> None:
        if len(op.results) != 1 or not is_integer(op.results[0].type):
            return
        result = op.results[0]
        self.named_starts.pop(op, None)
        if (number := arith.constant_value(result)) is not None:
            form: Form | None = Form.uniform(shape_of(result.type), Polynomial.constant(int(number)))
        elif not isinstance(result.type, TensorType):
            return
        elif (move := move_of(op)) is not None:
            form = self.form(op.operands[0]).moved(move)
        elif (rule := _RULES.get(type(op))) is not None and bit_width(result.type) >= OFFSET_WIDTH:
            form = rule(self, op, *map(self.form, op.operands))
            form = form and self._simplified(op, form)
        else:
            form = None
        self._forms[result] = form or self._term_of(op)

    def arrive(self, slot: Slot, target: SSAValue) -> None:
        if not self._is_tracked(target):
            return
        form = self.form(slot.sources[0])
        carried = self._carried.setdefault(slot, Carried())
        runs = frozenset(carried.index_axes - carried.irregular_axes)
        if self._is_carried_whole(carried, target):
            self._forms[target] = self._opaque(target, runs)
            return
        start = form.start
        strides = list(form.strides)
        terms = form.terms
        for component in self.carried_parts(slot, target):
            if isinstance(component.part, int):
                strides[component.part] = Polynomial.atom(component)
            elif component.part == "start":
                start = Polynomial.atom(component)
            else:
                terms = (Term(component, tuple(sorted(carried.index_axes)), ONE, runs, target),)
        self._forms[target] = Form(form.shape, start, tuple(strides), terms)

    def weaken(self, slot: Slot) -> bool:
        if not self._is_tracked(slot.sources[0]):
            return False
        forms = [self.form(source) for source in slot.sources]
        carried = self._carried.setdefault(slot, Carried())
        first = forms[0]
        size = carried.size

        def differs(parts: list[Hashable], atoms: Iterable[Hashable]) -> bool:
            return len(set(parts)) > 1 or any(_is_inside(slot.channel.op, atom) for atom in atoms)

        carried.start |= differs([form.start for form in forms], first.start.atoms())
        for axis, stride in enumerate(first.strides):
            if differs([form.strides[axis] for form in forms], stride.atoms()):
                carried.strides.add(axis)
        atoms = [atom for term in first.terms for atom in (term.tensor, *term.coefficient.atoms())]
        if carried.index_axes or differs([form.terms for form in forms], atoms):
            for form in forms:
                carried.index_axes |= form.term_axes
                carried.irregular_axes |= form.irregular_axes
        return carried.size != size

    @staticmethod
    def _is_tracked(value: SSAValue) -> bool:
        type = value.type
        return isinstance(type, TensorType) and is_integer(type) and bit_width(type) >= OFFSET_WIDTH

    @staticmethod
    def _is_carried_whole(carried: Carried, target: SSAValue) -> bool:
        return 0 < len(carried.index_axes) == len(long_axes(shape_of(target.type)))

    @staticmethod
    def _opaque(value: SSAValue, runs: Iterable[int], cause: SSAValue | None = None) -> Form:
        shape = shape_of(value.type)
        if axes := long_axes(shape):
            return Form.of_term(shape, Term(value, axes, ONE, frozenset(runs), cause or value))
        return Form.uniform(shape, Polynomial.atom(value))

    def _whole(self, value: SSAValue, forms: list[Form]) -> Form:
        """`value` as one term, with the runs that all of `forms` have."""
        irregular = {axis for form in forms for axis in form.irregular_axes}
        terms = sorted((term for form in forms for term in form.terms), key=lambda t: set(t.axes) <= t.runs)
        runs = set(long_axes(shape_of(value.type))) - irregular
        return self._opaque(value, runs, terms[0].cause if terms else None)

    def _term_of(self, op: Operation) -> Form:
        """The form of a result that no rule explains."""
        result = op.results[0]
        if isinstance(op, tt.MakeRangeOp):
            shape = shape_of(result.type)
            return Form(shape, Polynomial.constant(op.start.value.data), (ONE if shape != (1,) else ZERO,))
        if not is_arithmetic(op):
            return self._opaque(result, runs=())
        forms = [self.form(operand) for operand in op.operands]
        if all(form.is_uniform for form in forms):
            return Form.uniform(shape_of(result.type), Polynomial.atom(result))
        broken = _axes_without_runs(op, forms)
        whole = self._whole(result, forms)
        term = whole.terms[0]
        cause = result if term.runs & broken else term.cause
        return Form.of_term(whole.shape, replace(term, runs=term.runs - broken, cause=cause))

    def _simplified(self, op: Operation, form: Form) -> Form | None:
        """`form` in the result's width, and small enough that the analysis stays linear."""
        result = op.results[0]
        width = bit_width(result.type)
        form = form.mapped(lambda polynomial: polynomial.wrapped(width))
        # The tensor itself is exact even where narrow arithmetic on an index wraps round.
        is_one_term = any(term.axes == long_axes(form.shape) for term in form.terms)
        if (is_one_term and width < 64) or len(form.terms) > _MOST_TERMS:
            return self._whole(result, [form])
        if form.start.size > _LARGEST_POLYNOMIAL:
            form = self._with_named_start(op, form, element_of(result.type))
        return form if all(p.size <= _LARGEST_POLYNOMIAL for p in form.polynomials()) else None

    def _with_named_start(self, op: Operation, form: Form, type: Attribute) -> Form:
        component = Component(op.results[0], "start", type)
        self.named_starts[op] = component, form.start
        return replace(form, start=Polynomial.atom(component))

    def _sum(self, op: Operation, left: Form, right: Form) -> Form:
        return left + right

    def _difference(self, op: Operation, left: Form, right: Form) -> Form:
        return left + right * -1

    def _product(self, op: Operation, left: Form, right: Form) -> Form | None:
        if left.is_uniform:
            left, right = right, left
        return _scaled(op, left, right.start) if right.is_uniform else None

    def _shift_left(self, op: Operation, left: Form, right: Form) -> Form | None:
        count = right.number
        is_small = count is not None and 0 <= count < OFFSET_WIDTH
        return _scaled(op, left, Polynomial.constant(1 << (count or 0))) if is_small else None

    def _choice(self, op: Operation, condition: Form, chosen: Form, other: Form) -> Form | None:
        """A condition that all elements share is a factor of one or zero."""
        is_linear = condition.is_uniform and condition.start.is_atom and not (chosen.terms or other.terms)
        return other + (chosen + other * -1) * condition.start if is_linear else None

    def _truncation(self, op: Operation, form: Form) -> Form | None:
        """A cast may wrap round, so it keeps a form only where that cannot happen between two elements."""
        width = bit_width(op.results[0].type)
        if BATCHED_SCALAR in op.attributes:
            return None if form.terms else form
        if form.bounds is not None:
            narrow = form.mapped(lambda polynomial: polynomial.wrapped(width))
            return None if overflows(narrow, width) else narrow
        return form if form.is_uniform or _stays_in_one_block(form, width) else None

    def _extension(self, op: Operation, form: Form) -> Form | None:
        source = op.operands[0]
        width = bit_width(source.type)
        if width > bit_width(op.results[0].type):
            return self._truncation(op, form)
        if isinstance(op, arith.ExtUIOp) and (form.bounds is None or form.bounds[0] < 0):
            return None
        if width < OFFSET_WIDTH or overflows(form, width):
            return None
        if form.start.number is not None or _is_atom_within(form.start, width):
            return form
        return self._with_named_start(op, form, element_of(source.type))

    def _division(self, op: Operation, left: Form, right: Form) -> Form | None:
        """A quotient or remainder of constant elements, where no element carries from one to the other."""
        divisor = _divisor(op, right)
        steps = left.steps
        if divisor is None or steps is None or left.bounds is None or left.bounds[0] < 0:
            return None
        strides = tuple(Polynomial.constant(step if step % divisor else 0) for step in steps)
        remainder = Form(left.shape, Polynomial.constant((left.start.number or 0) % divisor), strides)
        least, greatest = remainder.bounds or (0, 0)
        if least < 0 or greatest >= divisor or overflows(left, bit_width(op.results[0].type)):
            return None
        if isinstance(op, REMAINDERS):
            return remainder
        return (left + remainder * -1).mapped(lambda polynomial: polynomial.divided(divisor) or ZERO)


_RULES: dict[type[Operation], Callable[..., Form | None]] = {
    arith.AddiOp: OffsetAnalysis._sum,
    arith.SubiOp: OffsetAnalysis._difference,
    arith.MuliOp: OffsetAnalysis._product,
    arith.ShLIOp: OffsetAnalysis._shift_left,
    arith.SelectOp: OffsetAnalysis._choice,
    arith.TruncIOp: OffsetAnalysis._truncation,
    **dict.fromkeys((arith.ExtSIOp, arith.ExtUIOp, arith.IndexCastOp), OffsetAnalysis._extension),
    **dict.fromkeys((*_QUOTIENTS, *REMAINDERS), OffsetAnalysis._division),
}


def overflows(form: Form, width: int) -> bool:
    """Whether the constants of `form` alone show that it wraps round within the tile."""
    half = 1 << (width - 1)
    least, greatest = form.bounds or form.reach
    return least < -half or greatest >= half


def _stays_in_one_block(form: Form, width: int) -> bool:
    """Whether all elements lie in one aligned block, as those of `pid * BLOCK + arange(BLOCK)` do."""
    if form.steps is None:
        return False
    zeros = width - 1
    for atoms, factor in form.start.factors.items():
        if atoms:
            known = sum(trailing_zeros(atom) for atom in atoms if isinstance(atom, SSAValue))
            zeros = min(zeros, known + trailing_zeros_of(factor))
    first = form.start.factors.get((), 0) % (1 << zeros)
    below, above = form.reach
    return first + below >= 0 and first + above < 1 << zeros


def _scaled(op: Operation, form: Form, factor: Polynomial) -> Form | None:
    """A narrow product is not spread over a term and other large parts: each might overflow on its own."""
    may_cancel = bool(form.terms) and (bool(form.start) or len(form.terms) > 1)
    return None if may_cancel and bit_width(op.results[0].type) < 64 else form * factor


def _is_atom_within(polynomial: Polynomial, width: int) -> bool:
    atom = next(polynomial.atoms())
    assert isinstance(atom, (SSAValue, Component))
    return polynomial.is_atom and bit_width(atom.type) <= width


def _is_inside(op: Operation, atom: Hashable) -> bool:
    value = atom.value if isinstance(atom, Component) else atom
    assert isinstance(value, SSAValue)
    return op.is_ancestor(value.owner)


def _divisor(op: Operation, right: Form) -> int | None:
    """The positive constant by which a division, a remainder, a shift or a mask of low bits divides."""
    number = right.number
    if number is None or number < 0:
        return None
    if isinstance(op, (arith.ShRSIOp, arith.ShRUIOp)):
        return 1 << number if number < bit_width(op.results[0].type) else None
    if isinstance(op, arith.AndIOp):
        return None if number & (number + 1) else number + 1
    return number or None


def _is_flag(form: Form) -> bool:
    """Whether `form` is a widened boolean, by which Inductor multiplies in place of a `select`."""
    if len(form.terms) != 1 or any(form.strides) or not isinstance(tensor := form.terms[0].tensor, SSAValue):
        return False
    return isinstance(tensor.owner, arith.ExtUIOp) and bit_width(tensor.owner.operands[0].type) == 1


def _axes_without_runs(op: Operation, forms: list[Form]) -> set[int]:
    """The axes on which `op` breaks up whatever runs its operands have."""
    left = forms[0]
    right = forms[-1]
    if isinstance(op, _PIECEWISE_LINEAR) or op.name == "math.absi":
        return set()
    if isinstance(op, _BITWISE) and bit_width(op.results[0].type) == 1:
        return set()
    if isinstance(op, arith.MuliOp):
        return set() if any(map(_is_flag, forms)) else left.varying_axes & right.varying_axes
    if isinstance(op, arith.ShLIOp):
        return right.varying_axes
    if isinstance(op, (*_QUOTIENTS, *REMAINDERS)):
        divisor = _divisor(op, right)
        if divisor is not None or not isinstance(op, arith.AndIOp):
            steps = enumerate(stride.number or 0 for stride in left.strides)
            return right.varying_axes | {axis for axis, step in steps if divisor and abs(step) >= divisor}
    return {axis for form in forms for axis in form.varying_axes}
