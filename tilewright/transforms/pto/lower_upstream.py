"""Narrow the upstream MLIR in a PTO module to the few ops that the other passes and the engine know."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, IndexType, IntegerType, ModuleOp, VectorType, i16
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.dialects import pto
from tilewright.dialects.upstream import arith
from tilewright.limits import MAX_NESTING
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.pto.rewriting import located_at
from tilewright.transforms.structure_control_flow import structure_control_flow

_KEPT = {
    *(f"func.{name}" for name in ("func", "call", "return")),
    *(f"scf.{name}" for name in ("for", "while", "if", "yield", "condition")),
    *(f"memref.{name}" for name in ("alloc", "alloca", "dealloc", "cast", "reinterpret_cast", "subview")),
}
_AFFINE_OPS: dict[AffineBinaryOpKind, type[Operation]] = {
    AffineBinaryOpKind.Add: arith.AddiOp,
    AffineBinaryOpKind.Mul: arith.MuliOp,
    AffineBinaryOpKind.FloorDiv: arith.FloorDivSIOp,
    AffineBinaryOpKind.CeilDiv: arith.CeilDivSIOp,
}
# How many elements `tmrgsort` has taken from each source.
_MERGE_COUNTS = VectorType(i16, [4])


def _expand(b: TileBuilder, expression: AffineExpr, operands: list[SSAValue], dimensions: int) -> SSAValue:
    if isinstance(expression, AffineConstantExpr):
        return b.constant(expression.value, IndexType())
    if isinstance(expression, AffineDimExpr | AffineSymExpr):
        return operands[expression.position + dimensions * isinstance(expression, AffineSymExpr)]
    assert isinstance(expression, AffineBinaryOpExpr)
    lhs, rhs = (_expand(b, side, operands, dimensions) for side in (expression.lhs, expression.rhs))
    if expression.kind == AffineBinaryOpKind.Mod:
        return b.sub(lhs, b.mul(b.binary(arith.FloorDivSIOp, lhs, rhs), rhs))
    return b.binary(_AFFINE_OPS[expression.kind], lhs, rhs)


def _inline(op: Operation, region: Region) -> None:
    """Put what `region` does and yields in the place of `op`."""
    end = region.block.last_op
    if not isinstance(end, scf.YieldOp) or end.operand_types != op.result_types or region.block.args:
        raise error_at(op, "must end each body in an scf.yield of its results")
    results = list(end.operands)
    Rewriter.erase_op(end)
    Rewriter.inline_block(region.block, InsertPoint.before(op))
    Rewriter.replace_op(op, [], results)


def _switch_as_branches(op: scf.IndexSwitchOp) -> Region:
    if len(op.case_regions) > MAX_NESTING:
        raise error_at(op, f"has more than {MAX_NESTING} cases, the limit")
    otherwise = op.detach_region(op.default_region)
    for case in reversed(op.cases.get_values()):
        b = TileBuilder(op).at_end(block := Block())
        taken = op.detach_region(op.regions[-1])
        branch = b.insert(scf.IfOp(b.compare("eq", op.operands[0], case), op.result_types, taken, otherwise))
        block.add_ops(located_at(op, [scf.YieldOp(*branch.results)]))
        otherwise = Region(block)
    return otherwise


def _switch_as_jumps(op: cf.SwitchOp) -> None:
    """One block for each case, which tests for it and else goes on to the next."""
    block, region = op.parent, op.parent_region()
    assert block is not None and region is not None
    cases = op.case_values.get_values() if op.case_values else ()
    edges = [*zip(op.case_blocks, op.case_operand), (op.default_block, op.default_operands)]
    if any(target.arg_types != values.types for target, values in edges):
        raise error_at(op, "must pass what its successors take")
    for case, edge in zip(cases, edges):
        b = TileBuilder(op).at_end(block)
        region.add_block(block := Block())
        b.insert(cf.ConditionalBranchOp(b.compare("eq", op.flag, case), *edge, block, ()))
    TileBuilder(op).at_end(block).insert(cf.BranchOp(op.default_block, *op.default_operands))
    Rewriter.erase_op(op)


def _in_two_words(op: Operation) -> list[SSAValue]:
    """The low word of a sum or a product, and then its carry or its high word."""
    b = TileBuilder(op)
    if isinstance(op, arith.AddUIExtendedOp):
        total = b.add(op.lhs, op.rhs)
        return [total, b.compare("ult", total, op.lhs)]
    # Few kernels need this, and the numerics passes are slow to import.
    from tilewright.transforms.numerics.bitwise import high_product
    from tilewright.transforms.numerics.expression import Expr, Site

    factors = (Expr(operand, Site(b)) for operand in op.operands)
    return [b.mul(*op.operands), high_product(*factors, signed=isinstance(op, arith.MulSIExtendedOp)).value]


def _has_place(type: Attribute) -> bool:
    if isinstance(type, IntegerType | AnyFloat):
        return pto.is_element(type)
    return (
        type in (IndexType(), _MERGE_COUNTS) or type.name.startswith("pto.") or pto.space_of(type) is not None
    )


def _require_known(op: Operation) -> None:
    if op.name not in _KEPT and op.dialect_name() not in ("pto", "arith"):
        raise error_at(op, "has no place in PTO")
    arguments = [argument for region in op.regions for block in region.blocks for argument in block.args]
    for value in (*op.results, *arguments):
        if not _has_place(value.type):
            raise error_at(op, f"has a value of type {value.type}, which an Ascend core cannot hold")
        if fault := pto.memref_fault(value.type):
            raise error_at(op, f"has a {value.type}, {fault}")


@dataclass(frozen=True)
class LowerUpstreamPass(ModulePass):
    """Rewrite `cf`, `scf.index_switch`, `scf.execute_region`, `affine.apply` and the `arith` ops with two
    results, and refuse foreign ops."""

    name = "pto-lower-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for switch in [inner for inner in op.walk() if isinstance(inner, cf.SwitchOp)]:
            _switch_as_jumps(switch)
        structure_control_flow(op)
        for inner in list(op.body.walk()):
            if isinstance(inner, scf.IndexSwitchOp):
                _inline(inner, _switch_as_branches(inner))
            elif inner.name == "scf.execute_region":
                _inline(inner, inner.regions[0])
            elif inner.name == "affine.apply" and isinstance(map := inner.properties["map"], AffineMapAttr):
                value = _expand(
                    TileBuilder(inner), map.data.results[0], list(inner.operands), map.data.num_dims
                )
                Rewriter.replace_op(inner, [], [value])
            elif isinstance(inner, arith.AddUIExtendedOp | arith.MulExtendedBase):
                _require_known(inner)
                Rewriter.replace_op(inner, [], _in_two_words(inner))
            elif inner.parent:
                _require_known(inner)
