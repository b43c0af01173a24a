"""Conversions of narrow floats without the helper routines that compilers otherwise call."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerType, ModuleOp, f32, f64
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics import directed
from tilewright.transforms.numerics.encodings import bits_of, decode, encode
from tilewright.transforms.numerics.expression import Expr, clamp, operands_of, where
from tilewright.transforms.numerics.formats import format_of, is_narrow


def _to_odd_f32(x: Expr) -> Expr:
    """An inexact result has its last bit set, so that rounding it again is as good as rounding once."""
    chopped = directed.narrow(x, f32, "rz")
    return where(chopped.to(f64).equals(x), chopped, (chopped.bits() | 1).as_float())


def _extend(x: Expr, keep: Collection[str]) -> Expr:
    if x.element.name in keep or arith.constant_value(x.value) is not None:
        return x.to(f32)
    return decode(bits_of(x), x.format)


def _round(x: Expr, target: Attribute, toward_zero: bool, keep: Collection[str]) -> Expr:
    if target.name in keep and not toward_zero:
        return x.to(target)
    bits = encode(x, format_of(target), toward_zero=toward_zero)
    return bits.to(IntegerType(bit_width(target))).as_float(target)


def _extends_directly(source: Attribute, target: Attribute, keep: Collection[str]) -> bool:
    return bit_width(source) < bit_width(target) and {source.name, target.name} <= {*keep}


def _converted(x: Expr, target: Attribute, keep: Collection[str], op: tt.FpToFpOp | None = None) -> Expr:
    """Triton's own `op` may round toward zero, and saturates to 8 bits."""
    toward_zero = op is not None and op.rounds_toward_zero
    if _extends_directly(x.element, target, keep):
        return x.to(target)
    if is_narrow(x.element):
        x = _extend(x, keep)
    if not is_narrow(target):
        is_chopped = toward_zero and x.element == f64 != target
        return directed.narrow(x, target, "rz") if is_chopped else x.to(target)
    if x.element == f64:
        x = _to_odd_f32(x)
    if op is not None and bit_width(target) == 8:
        x = clamp(x, -format_of(target).largest, format_of(target).largest)
    return _round(x, target, toward_zero, keep)


@rewrites(tt.FpToFpOp)
def _expand_fp_to_fp(b: TileBuilder, op: tt.FpToFpOp, keep: Collection[str]) -> Rewritten:
    (x,) = operands_of(b, op)
    return _converted(x, element_of(op.result.type), keep, op).value


@rewrites(arith.ExtFOp, arith.TruncFOp)
def _expand_resize(b: TileBuilder, op: Operation, keep: Collection[str]) -> Rewritten:
    (x,) = operands_of(b, op)
    target = element_of(op.results[0].type)
    names = {x.element.name, target.name}
    folds = is_narrow(x.element) and arith.constant_value(x.value) is not None
    is_kept = "f32" in names and names <= {"f32", "f64", *keep}
    if (is_kept and not folds) or _extends_directly(x.element, target, keep):
        return None
    return _converted(x, target, keep).value


@rewrites(tt.DotOp)
def _extend_factors(b: TileBuilder, op: tt.DotOp, keep: Collection[str]) -> Rewritten:
    factors = operands_of(b, op)[:2]
    if not any(is_narrow(x.element) and x.width == 8 and x.element.name not in keep for x in factors):
        return None
    for position, factor in enumerate(factors):
        if is_narrow(factor.element):
            op.operands[position] = _extend(factor, keep).value
    return op


def conversion_patterns(keep: Collection[str]) -> PatternSet:
    patterns = _expand_fp_to_fp, _expand_resize, _extend_factors
    return PatternSet(*(pattern.given(keep=keep).keeping_attributes() for pattern in patterns))


@dataclass(frozen=True)
class ExpandConversionsPass(ModulePass):
    """Replace `tt.fp_to_fp`, and `arith.extf` and `arith.truncf` on narrow floats, by integer arithmetic.

    The 8-bit operands of `tt.dot` are extended to `f32`, unless their type is kept.

    ```mlir
    %y = arith.extf %x : bf16 to f32
    // becomes
    %bits = arith.bitcast %x : bf16 to i16
    %wide = arith.extui %bits : i16 to i32
    %high = arith.shli %wide, %sixteen : i32
    %y = arith.bitcast %high : i32 to f32
    ```
    """

    name = "tt-expand-conversions"

    keep: tuple[str, ...] = ("f16",)
    """The narrow types that the target extends to `f32`, and rounds to nearest from it."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, conversion_patterns(self.keep))
