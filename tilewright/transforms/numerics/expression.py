"""SSA values with Python's operators, so that a rewrite reads as the formula that it builds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partialmethod

from xdsl.dialects.builtin import IntegerType, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.kinds import cast_kind
from tilewright.dialects.shapes import bit_width, element_of, with_element
from tilewright.dialects.tt.types import is_float
from tilewright.dialects.upstream import arith, math
from tilewright.rewriting import TileBuilder
from tilewright.transforms.numerics.formats import FloatFormat, format_of

MATH_OPS = {op.name.removeprefix("math."): op for op in (*math.Math.operations, *math.OPS)}


@dataclass
class Site:
    """Where one formula is built. Each of its constants is built once."""

    builder: TileBuilder
    constants: dict[tuple[str, Attribute], SSAValue] = field(default_factory=dict)

    def constant(self, number: float, value_type: Attribute) -> "Expr":
        # As text, -0.0 differs from 0.0 and NaN equals NaN.
        key = repr(float(number) if is_float(value_type) else number), value_type
        if key not in self.constants:
            self.constants[key] = self.builder.constant(number, value_type)
        return Expr(self.constants[key], self)


@dataclass(eq=False)
class Expr:
    """A scalar or a tensor. Integers count as signed, and comparisons with NaN are false."""

    value: SSAValue
    site: Site

    @property
    def element(self) -> Attribute:
        return element_of(self.value.type)

    @property
    def width(self) -> int:
        return bit_width(self.element)

    @property
    def format(self) -> FloatFormat:
        return format_of(self.element)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until the kernel runs: use `where`")

    def like(self, other: "Operand", element: Attribute | None = None) -> "Expr":
        """`other` as an expression: a number takes this one's shape and, by default, its element type."""
        if isinstance(other, Expr):
            return other
        return self.site.constant(other, with_element(self.value.type, element or self.element))

    def apply(self, op_type: type[Operation], *others: "Operand", to: Attribute | None = None) -> "Expr":
        operands = [self.value, *(self.like(other).value for other in others)]
        result_type = with_element(self.value.type, to or self.element)
        return Expr(self.site.builder.make(op_type, operands, result_type), self.site)

    def math(self, name: str, *others: "Operand") -> "Expr":
        """The op of the `math` dialect called `name`."""
        return self.apply(MATH_OPS[name], *others)

    def _binary(self, on_integers: type[Operation], on_floats: type[Operation], other: "Operand") -> "Expr":
        return self.apply(on_floats if is_float(self.element) else on_integers, other)

    def __add__(self, other: "Operand") -> "Expr":
        return self._binary(arith.AddiOp, arith.AddfOp, other)

    def __sub__(self, other: "Operand") -> "Expr":
        return self._binary(arith.SubiOp, arith.SubfOp, other)

    def __mul__(self, other: "Operand") -> "Expr":
        return self._binary(arith.MuliOp, arith.MulfOp, other)

    def __truediv__(self, other: "Operand") -> "Expr":
        return self.apply(arith.DivfOp, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> "Expr":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Expr":
        return self.like(other) / self

    def __neg__(self) -> "Expr":
        return self.apply(arith.NegfOp) if is_float(self.element) else 0 - self

    def __abs__(self) -> "Expr":
        return self.math("absf" if is_float(self.element) else "absi")

    def __and__(self, other: "Operand") -> "Expr":
        return self.apply(arith.AndIOp, other)

    def __or__(self, other: "Operand") -> "Expr":
        return self.apply(arith.OrIOp, other)

    def __xor__(self, other: "Operand") -> "Expr":
        return self.apply(arith.XOrIOp, other)

    def __invert__(self) -> "Expr":
        return self ^ -1

    def __lshift__(self, other: "Operand") -> "Expr":
        return self.apply(arith.ShLIOp, other)

    def __rshift__(self, other: "Operand") -> "Expr":
        """Shifts zeros in."""
        return self.apply(arith.ShRUIOp, other)

    def signed_shift(self, other: "Operand") -> "Expr":
        """To the right, shifting copies of the sign bit in."""
        return self.apply(arith.ShRSIOp, other)

    def compare(self, predicate: str, other: "Operand") -> "Expr":
        return Expr(self.site.builder.compare(predicate, self.value, self.like(other).value), self.site)

    def _relation(self, on_integers: str, on_floats: str, other: "Operand") -> "Expr":
        return self.compare(on_floats if is_float(self.element) else on_integers, other)

    __lt__ = partialmethod["Expr"](_relation, "slt", "olt")
    __le__ = partialmethod["Expr"](_relation, "sle", "ole")
    __gt__ = partialmethod["Expr"](_relation, "sgt", "ogt")
    __ge__ = partialmethod["Expr"](_relation, "sge", "oge")
    equals = partialmethod["Expr"](_relation, "eq", "oeq")
    differs = partialmethod["Expr"](_relation, "ne", "une")

    def is_nan(self) -> "Expr":
        return self.compare("uno", self)

    def bits(self) -> "Expr":
        return self.apply(arith.BitcastOp, to=IntegerType(self.width))

    def as_float(self, element: Attribute | None = None) -> "Expr":
        """The float with these bits: by default an `f32` or `f64`."""
        return self.apply(arith.BitcastOp, to=element or {32: f32, 64: f64}[self.width])

    def to(self, element: Attribute, *, signed: bool = True) -> "Expr":
        """Converted by one op. A float must fit the integer type that it is converted to."""
        if element == self.element:
            return self
        op_type = cast_kind(self.element, element, signed)
        constant = arith.constant_value(self.value) if op_type is arith.ExtFOp else None
        return self.apply(op_type, to=element) if constant is None else self.like(constant, element)


Operand = Expr | float


def where(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """A select. At least one of the choices must be an expression, to give the type."""
    model = if_true if isinstance(if_true, Expr) else if_false
    assert isinstance(model, Expr)
    choices = model.like(if_true).value, model.like(if_false).value
    return Expr(model.site.builder.select(condition.value, *choices), model.site)


def at_most(x: Expr, bound: Operand) -> Expr:
    """Keeps a NaN in `x`. In this form it is one machine instruction, which `arith.minimumf` is not."""
    return where(x > bound, bound, x)


def at_least(x: Expr, bound: Operand) -> Expr:
    return where(x < bound, bound, x)


def clamp(x: Expr, low: Operand, high: Operand) -> Expr:
    return at_most(at_least(x, low), high)


def fma(a: Expr, b: Operand, c: Operand) -> Expr:
    return a.math("fma", b, c)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """The coefficients start with the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def operands_of(b: TileBuilder, op: Operation) -> list[Expr]:
    """The operands of `op`, for a formula that `b` builds."""
    site = Site(b)
    return [Expr(operand, site) for operand in op.operands]
