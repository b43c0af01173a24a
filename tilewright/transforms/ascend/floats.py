"""Float arithmetic in the forms that take the vector core fewest instructions."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, f16, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.nans import is_nan_either_way
from tilewright.analysis.ascend.units import is_single
from tilewright.analysis.flow import traced
from tilewright.analysis.kinds import rearranges
from tilewright.analysis.reductions import combiner_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of
from tilewright.dialects.upstream import arith
from tilewright.dialects.upstream import math as math_ops
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites

_PASSING_NAN_ON: dict[type, type[Operation]] = {
    arith.MaxnumfOp: arith.MaximumfOp,
    arith.MinnumfOp: arith.MinimumfOp,
}
_MAXIMA = (arith.MaxnumfOp, arith.MaximumfOp)
# `f32` has more than twice the digits of `f16`, so rounding these twice gives what rounding once does.
_EXACT_IN_HALF = (arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.MaximumfOp, arith.MinimumfOp)


@rewrites(tt.ReduceOp)
def let_nan_through(b: TileBuilder, op: tt.ReduceOp) -> Operation | None:
    """The instructions give NaN for a row that has one. Passing over it takes five more."""
    combiner = combiner_of(op)
    if combiner is None or type(combiner) not in _PASSING_NAN_ON:
        return None
    if not is_nan_either_way(op):
        return None
    b.replace(combiner, b.before(combiner).binary(_PASSING_NAN_ON[type(combiner)], *combiner.operands))
    return op


def _is_a_maximum(value: SSAValue) -> bool:
    """Whether `value` is the largest of some row, perhaps scaled, or the larger of that and another."""

    def sources(each: SSAValue) -> list[SSAValue]:
        op = each.owner
        is_followed = isinstance(op, Operation) and (
            rearranges(op) or isinstance(op, (*_MAXIMA, arith.MulfOp))
        )
        return list(op.operands) if is_followed and isinstance(op, Operation) else []

    owners = (each.owner for each in traced([value], sources))
    return any(isinstance(op, tt.ReduceOp) and isinstance(combiner_of(op), _MAXIMA) for op in owners)


@rewrites(math_ops.Exp2Op)
def softmax_weight_by_exp(b: TileBuilder, op: Operation) -> SSAValue | None:
    """The product's rounding costs a weight of at most one less than 2⁻²⁴, and the chip has no `exp2`."""
    (power,) = op.operands
    difference = power.owner
    if element_of(power.type) != f32 or not isinstance(difference, arith.SubfOp):
        return None
    if not _is_a_maximum(difference.rhs):
        return None
    return b.make(math_ops.ExpOp, [b.mul(power, math.log(2))], power.type)


@rewrites(math_ops.ExpOp)
def exp_of_negation(b: TileBuilder, op: Operation) -> Operation | None:
    """Triton writes `-x` as `0 - x`. They differ in the sign of zero, which `exp` ignores."""
    difference = op.operands[0].owner
    if not isinstance(difference, arith.SubfOp) or arith.constant_value(difference.lhs) != 0:
        return None
    op.operands[0] = b.mul(difference.rhs, -1)
    return op


def _as_half(value: SSAValue) -> SSAValue | float | None:
    if isinstance(value.owner, arith.ExtFOp) and element_of(value.owner.operands[0].type) == f16:
        return value.owner.operands[0]
    number = arith.constant_value(value)
    is_held = (
        number is not None and abs(number) <= np.finfo(np.float16).max and float(np.float16(number)) == number
    )
    return number if is_held else None


@rewrites(arith.TruncFOp)
def compute_in_half(b: TileBuilder, op: Operation) -> SSAValue | None:
    wide = op.operands[0].owner
    result = op.results[0]
    if element_of(result.type) != f16 or is_single(result) or not isinstance(wide, _EXACT_IN_HALF):
        return None
    halves = [half for half in map(_as_half, wide.operands) if half is not None]
    if len(halves) < 2 or not wide.results[0].has_one_use():
        return None
    return b.located(wide).binary(type(wide), *(b.value(half, result.type) for half in halves))


SOFTMAX_PATTERNS = PatternSet(let_nan_through, softmax_weight_by_exp, exp_of_negation)


@dataclass(frozen=True)
class SimplifySoftmaxPass(ModulePass):
    """Use the chip's own maximum where a NaN spoils the row anyway, and its own `exp` for the weights.

    ```mlir
    %largest = tt.reduce %x { arith.maxnumf }
    %weights = math.exp2 (%x - %largest)
    // becomes, if the weights are only used divided by their sum,
    %largest = tt.reduce %x { arith.maximumf }
    %weights = math.exp ((%x - %largest) * 0.693147182)
    ```
    """

    name = "ascend-simplify-softmax"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, SOFTMAX_PATTERNS)


@dataclass(frozen=True)
class ComputeInHalfPass(ModulePass):
    """Add, subtract, multiply and compare `f16` tensors as they are, where the result is the same.

    ```mlir
    %sum = arith.truncf (arith.addf (arith.extf %a), (arith.extf %b)) : tensor<64xf32> to tensor<64xf16>
    // becomes
    %sum = arith.addf %a, %b : tensor<64xf16>
    ```
    """

    name = "ascend-compute-in-half"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, compute_in_half)
