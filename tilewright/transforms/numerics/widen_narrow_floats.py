"""Arithmetic on narrow floats, done in `f32`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, bf16, f32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.analysis.flow import blocks_of
from tilewright.analysis.kinds import Arithmetic, is_arithmetic
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.numerics.expression import Expr, operands_of, where
from tilewright.transforms.numerics.formats import is_narrow

_ONLY_MOVE_OR_CONVERT = {"arith.bitcast", "arith.extf", "arith.truncf", "arith.select"}
_REDUCTIONS = (tt.ReduceOp, tt.ScanOp)
_PASS_ON_IN_A_BODY = (arith.SelectOp, tt.ReduceReturnOp, tt.ScanReturnOp)


def _has_narrow_values(op: Operation) -> bool:
    return any(is_narrow(value.type) for value in (*op.operands, *op.results))


def _computes(op: Operation) -> bool:
    return is_arithmetic(op) and op.name not in _ONLY_MOVE_OR_CONVERT


def fit_in_f32(x: Expr, signed: bool) -> Expr:
    """An integer that an `f32` holds exactly, and that rounds to the same `bf16` as `x`."""
    result = x
    for dropped in range(14, x.width - 10, 14):
        bound = 1 << dropped + 10
        low_bits = (1 << dropped) - 1
        is_large = (x + bound).compare("ugt", 2 * bound) if signed else x.compare("ugt", bound)
        result = where(is_large, (x | (x & low_bits) + low_bits) & ~low_bits, result)
    return result


class _Widener:
    """Changes ops in place: their operands are extended, and their users get the result rounded."""

    def __init__(self, b: TileBuilder) -> None:
        self._b = b
        self._unrounded: dict[SSAValue, SSAValue] = {}
        """The `f32` behind each rounded value that the ops of a reduction's body pass to each other."""

    def widen_operands(self, op: Operation, first: int = 0) -> None:
        for position, x in enumerate(operands_of(self._b.before(op).located(op), op)[first:], first):
            if is_narrow(x.element):
                op.operands[position] = self._unrounded.get(x.value) or x.to(f32).value
            elif isinstance(op, arith.SIToFPOp | arith.UIToFPOp) and element_of(op.results[0].type) == bf16:
                op.operands[position] = fit_in_f32(x, isinstance(op, arith.SIToFPOp)).value

    def widen_results(self, op: Operation, in_reduction: bool = False) -> None:
        for result in op.results:
            self._widen_value(self._b.after(op).located(op), result, in_reduction)

    def widen_reduction(self, op: Operation, in_reduction: bool = False) -> None:
        """In the body nothing is rounded."""
        body = op.regions[0].block
        for argument in body.args:
            self._widen_value(self._b.at_start(body).located(op), argument, in_reduction=True)
        self._widen_inside(op)
        self.widen_operands(op)
        self.widen_results(op, in_reduction)

    def _widen_inside(self, parent: Operation) -> None:
        for op in [op for block in blocks_of(parent) for op in block.ops]:
            if isinstance(op, _REDUCTIONS) and _has_narrow_values(op):
                self.widen_reduction(op, in_reduction=True)
            elif op.regions:
                self._widen_inside(op)
            elif (_computes(op) or isinstance(op, _PASS_ON_IN_A_BODY)) and _has_narrow_values(op):
                self.widen_operands(op)
                self.widen_results(op, in_reduction=True)

    def _widen_value(self, b: TileBuilder, value: SSAValue, in_reduction: bool) -> None:
        if not is_narrow(value.type):
            return
        wide = Rewriter.replace_value_with_new_type(value, with_element(value.type, f32))
        uses = list(wide.uses)
        rounded = b.cast(wide, element_of(value.type))
        for use in uses:
            use.operation.operands[use.index] = rounded
        if in_reduction:
            self._unrounded[rounded] = wide

    def erase_needless_roundings(self) -> None:
        for rounded in self._unrounded:
            if not rounded.uses and isinstance(rounded.owner, Operation):
                self._b.erase(rounded.owner)


@rewrites(Arithmetic)
def _widen_arithmetic(b: TileBuilder, op: Operation) -> Rewritten:
    if not (_has_narrow_values(op) and _computes(op)):
        return None
    widener = _Widener(b)
    widener.widen_operands(op)
    widener.widen_results(op)
    return op


@rewrites(tt.DotOp)
def _widen_sum(b: TileBuilder, op: tt.DotOp) -> Rewritten:
    if not is_narrow(op.c.type):
        return None
    widener = _Widener(b)
    widener.widen_operands(op, first=2)
    widener.widen_results(op)
    return op


@rewrites(*_REDUCTIONS)
def _widen_reduction(b: TileBuilder, op: Operation) -> Rewritten:
    if not _has_narrow_values(op):
        return None
    widener = _Widener(b)
    widener.widen_reduction(op)
    widener.erase_needless_roundings()
    return op


WIDEN_NARROW_FLOATS = PatternSet(_widen_arithmetic, _widen_sum, _widen_reduction)


@dataclass(frozen=True)
class WidenNarrowFloatsPass(ModulePass):
    """Compute in `f32` whatever is computed on narrower floats.

    An elementwise op rounds its result. A reduction, a scan and a dot round once, at the end.

    ```mlir
    %y = math.exp %x : f16
    // becomes
    %wide = arith.extf %x : f16 to f32
    %power = math.exp %wide : f32
    %y = arith.truncf %power : f32 to f16
    ```
    """

    name = "tt-widen-narrow-floats"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, WIDEN_NARROW_FLOATS)
