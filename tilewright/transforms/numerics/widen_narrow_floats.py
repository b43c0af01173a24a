"""Arithmetic on narrow floats, done in `f32`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, bf16, f32
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, with_element
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.transforms.numerics.formats import is_narrow
from tilewright.transforms.numerics.terms import Site, Term, operand_terms, where

_ONLY_MOVE_OR_CONVERT = {"arith.constant", "arith.bitcast", "arith.extf", "arith.truncf", "arith.select"}


def _has_narrow_values(op: Operation) -> bool:
    return any(is_narrow(value.type) for value in (*op.operands, *op.results))


def _computes(op: Operation) -> bool:
    return op.name.startswith(("arith.", "math.")) and op.name not in _ONLY_MOVE_OR_CONVERT


def _wide_type(value_type: Attribute) -> Attribute:
    return with_element(value_type, f32) if is_narrow(value_type) else value_type


def fit_in_f32(x: Term, signed: bool) -> Term:
    """An integer that an `f32` holds exactly, and that rounds to the same `bf16` as `x`."""
    result = x
    for dropped in range(14, x.width - 10, 14):
        bound, low_bits = 1 << dropped + 10, (1 << dropped) - 1
        is_large = (x + bound).compare("ugt", 2 * bound) if signed else x.compare("ugt", bound)
        result = where(is_large, (x | (x & low_bits) + low_bits) & ~low_bits, result)
    return result


class _Widener:
    """Widens ops in the order in which they run. In the body of a reduction, nothing is rounded."""

    def __init__(self) -> None:
        self.unrounded: dict[SSAValue, SSAValue] = {}

    def visit(self, op: Operation, in_reduction: bool) -> None:
        is_reduction = isinstance(op, tt.ReduceOp | tt.ScanOp) and _has_narrow_values(op)
        if is_reduction:
            self._widen_arguments(op.regions[0].block, op)
        for region in op.regions:
            for inner in [inner for block in region.blocks for inner in block.ops]:
                self.visit(inner, in_reduction or is_reduction)
        if isinstance(op, tt.DotOp) and is_narrow(op.results[0].type):
            self._widen_operands(op, first=2)
            self._widen_results(op, keep_unrounded=False)
        elif is_reduction or self._must_widen(op, in_reduction):
            self._widen_operands(op)
            self._widen_results(op, keep_unrounded=in_reduction)

    def _must_widen(self, op: Operation, in_reduction: bool) -> bool:
        is_in_body = in_reduction and isinstance(op, arith.SelectOp | tt.ReduceReturnOp | tt.ScanReturnOp)
        return (is_in_body or _computes(op)) and _has_narrow_values(op)

    def _widen_operands(self, op: Operation, first: int = 0) -> None:
        for position, x in enumerate(operand_terms(op)[first:], first):
            if is_narrow(x.element):
                op.operands[position] = self.unrounded.get(x.value) or x.to(f32).value
            elif isinstance(op, arith.SIToFPOp | arith.UIToFPOp) and element_of(op.results[0].type) == bf16:
                op.operands[position] = fit_in_f32(x, isinstance(op, arith.SIToFPOp)).value

    def _widen_results(self, op: Operation, keep_unrounded: bool) -> None:
        for result in op.results:
            if is_narrow(result.type):
                assert op.next_op is not None
                self._widen_value(result, TileBuilder(op).before(op.next_op), keep_unrounded)

    def _widen_arguments(self, body: Block, op: Operation) -> None:
        for argument in body.args:
            if is_narrow(argument.type):
                assert body.first_op is not None
                self._widen_value(argument, TileBuilder(op).before(body.first_op), keep_unrounded=True)

    def _widen_value(self, value: SSAValue, builder: TileBuilder, keep_unrounded: bool) -> None:
        """Make `value` an `f32`, and give its users that number rounded."""
        wide = Rewriter.replace_value_with_new_type(value, _wide_type(value.type))
        uses = list(wide.uses)
        rounded = Term(wide, Site(builder)).to(element_of(value.type)).value
        for use in uses:
            use.operation.operands[use.index] = rounded
        if keep_unrounded:
            self.unrounded[rounded] = wide


@dataclass(frozen=True)
class WidenNarrowFloatsPass(ModulePass):
    """Compute in `f32` whatever is computed on narrower floats.

    An elementwise op rounds its result. A reduction, a scan and a dot round once, at the end.
    """

    name = "tt-widen-narrow-floats"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(
            is_narrow(value.type) for inner in op.walk() for value in (*inner.operands, *inner.results)
        ):
            return
        widener = _Widener()
        widener.visit(op, in_reduction=False)
        for rounded in widener.unrounded:
            if not rounded.uses and isinstance(rounded.owner, Operation):
                Rewriter.erase_op(rounded.owner)
