"""Scalar arithmetic that the device compiler refuses, said with what it takes."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import AnyFloat, IntegerType, ModuleOp, f16, f32, f64, i64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects.upstream import arith
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.numerics.encodings import bits_of, decode, encode
from tilewright.transforms.numerics.expression import Expr, Site, where
from tilewright.transforms.numerics.formats import format_of, is_narrow
from tilewright.transforms.numerics.remainder import exact_remainder
from tilewright.transforms.numerics.widen_narrow_floats import fit_in_f32

_ON_FLOATS = (
    *(arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp, arith.RemfOp, arith.NegfOp, arith.CmpfOp),
    *(arith.MaximumfOp, arith.MinimumfOp, arith.MaxnumfOp, arith.MinnumfOp),
    *(arith.ExtFOp, arith.TruncFOp, arith.SIToFPOp, arith.UIToFPOp, arith.FPToSIOp, arith.FPToUIOp),
)


def _extended(x: Expr) -> Expr:
    if not is_narrow(x.element):
        return x
    is_native = x.element == f16 or arith.constant_value(x.value) is not None
    return x.to(f32) if is_native else decode(bits_of(x), x.format)


def _rounded(x: Expr, element: AnyFloat) -> Expr:
    if element in (f16, f32):
        return x.to(element)
    bits = encode(x, format_of(element), toward_zero=False)
    return bits.to(IntegerType(element.bitwidth)).as_float(element)


def _unsigned_to_float(x: Expr) -> Expr:
    if x.width < 64:
        return x.to(i64, signed=False).to(f32)
    # The bit that halving drops still counts for the rounding.
    return where(x < 0, (x >> 1 | x & 1).to(f32) * 2.0, x.to(f32))


def _float_to_unsigned(x: Expr, element: IntegerType) -> Expr:
    if element.bitwidth < 64:
        return x.to(i64).to(element)
    is_large = x >= 2.0**63
    low_bits = where(is_large, x - 2.0**63, x).to(i64)
    return where(is_large, low_bits ^ -(1 << 63), low_bits)


def _is_taken(op: Operation) -> bool:
    types = {*op.operand_types, *op.result_types}
    if isinstance(op, arith.ExtFOp | arith.TruncFOp):
        return types == {f16, f32}
    return not (isinstance(op, arith.UIToFPOp | arith.FPToUIOp | arith.RemfOp) or any(map(is_narrow, types)))


def _expanded(op: Operation, x: Expr, *others: Expr) -> Expr:
    """The operands are `f32` or integers."""
    target = op.results[0].type
    match op:
        case arith.FPToUIOp() if isinstance(target, IntegerType):
            return _float_to_unsigned(x, target)
        case arith.FPToSIOp():
            return x.to(target)
        case arith.CmpfOp():
            return x.compare(op.predicate_name, others[0])
        case arith.SIToFPOp():
            x = (fit_in_f32(x, signed=True) if is_narrow(target) else x).to(f32)
        case arith.UIToFPOp():
            x = _unsigned_to_float(fit_in_f32(x, signed=False) if is_narrow(target) else x)
        case arith.RemfOp():
            x = exact_remainder(x, *others)
        case _ if not isinstance(op, arith.ExtFOp | arith.TruncFOp):
            x = x.apply(type(op), *others)
    assert isinstance(target, AnyFloat)
    return _rounded(x, target)


@rewrites(*_ON_FLOATS)
def expand_scalar(b: TileBuilder, op: Operation) -> SSAValue | None:
    if f64 in (*op.operand_types, *op.result_types):
        raise CompileError("needs f64, which no unit of an Ascend core has")
    if _is_taken(op):
        return None
    site = Site(b)
    return _expanded(op, *(_extended(Expr(operand, site)) for operand in op.operands)).value


@dataclass(frozen=True)
class ExpandScalarsPass(ModulePass):
    """Leave the scalar unit only `f32` arithmetic, and casts between `f32` and `f16` or signed integers.

    The device compiler has no `f64`, no `fmod`, no casts of `bf16` and none between floats and unsigned
    integers.

    ```mlir
    %y = arith.uitofp %x : i32 to f32
    // becomes
    %wide = arith.extui %x : i32 to i64
    %y = arith.sitofp %wide : i64 to f32
    ```
    """

    name = "pto-expand-scalars"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, expand_scalar)
