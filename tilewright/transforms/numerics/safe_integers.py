"""Integer ops that give a value for all operands. Kernels divide by zero in masked-off elements."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f32, i8
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.constants import literal, wrapped
from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of
from tilewright.dialects.tt.types import is_float
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics.exact import integer_range, saturating_integer
from tilewright.transforms.numerics.expression import Expr, operands_of, where
from tilewright.transforms.numerics.formats import is_narrow

_SIGNED_QUOTIENTS = (arith.DivSIOp, arith.FloorDivSIOp, arith.CeilDivSIOp)
_SIGNED_DIVISIONS = (*_SIGNED_QUOTIENTS, arith.RemSIOp)
_UNSIGNED_DIVISIONS = (arith.DivUIOp, arith.CeilDivUIOp, arith.RemUIOp)

_Tree = SSAValue | int | tuple["str | _Tree", ...]
"""A value, a constant, or an op and its operands. A comparison goes by the name of its predicate."""


def _is(value: SSAValue, tree: "str | _Tree") -> bool:
    if isinstance(tree, int):
        return arith.constant_value(value) == (tree if is_float(value.type) else wrapped(tree, value.type))
    if not isinstance(tree, tuple):
        return value is tree
    if not isinstance(op := value.owner, Operation):
        return False
    name = op.predicate_name if isinstance(op, arith.CmpiOp | arith.CmpfOp) else op.name
    return name == tree[0] and all(map(_is, op.operands, tree[1:]))


def _unsplat(value: SSAValue) -> SSAValue:
    return value.owner.operands[0] if isinstance(value.owner, tt.SplatOp) else value


def _once_per_tile(x: Expr, formula: Callable[[Expr], Expr]) -> Expr:
    """`formula(x)`. A splat stays a splat, because targets divide and shift by one number faster."""
    if (source := _unsplat(x.value)) is x.value:
        return formula(x)
    scalar = formula(Expr(source, x.site))
    return Expr(x.site.builder.splat(scalar.value, shape_of(x.value.type)), x.site)


def _wide_operands(b: TileBuilder, op: Operation, signed: bool) -> list[Expr]:
    """One bit has no room for the constants of a guard."""
    return [x.to(i8, signed=signed) if x.width == 1 else x for x in operands_of(b, op)]


def _is_safe_count(count: SSAValue) -> bool:
    """A constant below the width, or masked by one."""
    bound = count.owner.operands[1] if isinstance(count.owner, arith.AndIOp) else count
    width = bit_width(count.type)
    return width > 1 and isinstance(number := literal(bound), int) and 0 <= number < width


@rewrites(arith.ShLIOp, arith.ShRSIOp, arith.ShRUIOp)
def _guard_shift(b: TileBuilder, op: Operation) -> Rewritten:
    if _is_safe_count(_unsplat(op.operands[1])):
        return None
    x, count = _wide_operands(b, op, isinstance(op, arith.ShRSIOp))
    result = x.apply(type(op), _once_per_tile(count, lambda count: count & x.width - 1))
    return result.to(element_of(op.results[0].type)).value


def _is_safe_divisor(divisor: SSAValue, signed: bool) -> bool:
    """A constant that cannot trap, or what `_guard_division` builds."""
    if bit_width(divisor.type) == 1:
        return False
    if isinstance(number := literal(divisor), int):
        return number != 0 and not (signed and number == -1)
    if not isinstance(guard := divisor.owner, arith.SelectOp):
        return False
    traps: _Tree = ("ult", ("arith.addi", guard.rhs, 1), 2) if signed else ("eq", guard.rhs, 0)
    return _is(guard.cond, traps) and _is(guard.lhs, 1)


@rewrites(*_SIGNED_DIVISIONS, *_UNSIGNED_DIVISIONS)
def _guard_division(b: TileBuilder, op: Operation) -> Rewritten:
    signed = isinstance(op, _SIGNED_DIVISIONS)
    if _is_safe_divisor(_unsplat(op.operands[1]), signed):
        return None
    x, divisor = _wide_operands(b, op, signed)

    def guarded(d: Expr) -> Expr:
        return where((d + 1).compare("ult", 2) if signed else d.equals(0), 1, d)

    result = x.apply(type(op), _once_per_tile(divisor, guarded))
    if isinstance(op, _SIGNED_QUOTIENTS):
        result = where(_once_per_tile(divisor, lambda d: d.equals(-1)), -x, result)
    return result.to(element_of(op.results[0].type)).value


def _is_clamped(value: SSAValue, element: Attribute, signed: bool) -> bool:
    """Whether `value` is what `saturating_integer` converts."""
    if not isinstance(guard := value.owner, arith.SelectOp) or not isinstance(guard.cond.owner, arith.CmpfOp):
        return False
    x = guard.cond.owner.operands[0]
    least, bound = integer_range(element, signed=signed)
    return _is(value, ("arith.select", ("olt", x, bound), ("arith.select", ("olt", x, least), least, x), 0))


@rewrites(arith.FPToSIOp, arith.FPToUIOp)
def _saturate(b: TileBuilder, op: Operation) -> Rewritten:
    element = element_of(op.results[0].type)
    signed = op.name == arith.FPToSIOp.name
    if _is_clamped(op.operands[0], element, signed):
        return None
    (x,) = operands_of(b, op)
    return saturating_integer(x.to(f32) if is_narrow(x.element) else x, element, signed=signed).value


_GUARDS = (_guard_shift, _guard_division, _saturate)
SAFE_INTEGERS = PatternSet(*(pattern.keeping_attributes() for pattern in _GUARDS))


@dataclass(frozen=True)
class SafeIntegersPass(ModulePass):
    """Keep division, remainder, shifts and conversion from floats from trapping or giving poison.

    Zero divides as one does, the least integer over -1 wraps, a shift count is taken modulo the width, and a
    float that does not fit saturates, with zero for NaN. An op that has its guard stays as it is.

    ```mlir
    %q = arith.divui %x, %d : i32
    // becomes
    %is_zero = arith.cmpi eq, %d, %zero : i32
    %safe = arith.select %is_zero, %one, %d : i32
    %q = arith.divui %x, %safe : i32
    ```
    """

    name = "tt-safe-integers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, SAFE_INTEGERS)
