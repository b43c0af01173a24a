"""Narrow the upstream MLIR in a PTO module to the few ops that the other passes and the engine know."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, cf, scf
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, ModuleOp, VectorType, i16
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

from tilewright.dialects import pto
from tilewright.dialects.upstream import arith
from tilewright.errors import CompileError
from tilewright.limits import MAX_NESTING
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import moved_body
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.numerics.bitwise import high_product
from tilewright.transforms.numerics.expression import Expr, Site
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


@rewrites(affine.ApplyOp)
def expand_affine(b: TileBuilder, op: affine.ApplyOp) -> SSAValue:
    return _expand(b, op.map.data.results[0], list(op.operands), op.map.data.num_dims)


def _inlined(b: TileBuilder, op: Operation, region: Region) -> Sequence[SSAValue]:
    """Move what a region of `op` does to the builder's place. Gives what it yields."""
    end = region.block.last_op
    if not isinstance(end, scf.YieldOp) or end.operand_types != op.result_types or region.block.args:
        raise CompileError("must end each body in an scf.yield of its results")
    return moved_body(region)(b)


@rewrites(scf.ExecuteRegionOp)
def inline_region(b: TileBuilder, op: Operation) -> Sequence[SSAValue]:
    return _inlined(b, op, op.regions[0])


@rewrites(scf.IndexSwitchOp)
def switch_as_branches(b: TileBuilder, op: scf.IndexSwitchOp) -> Sequence[SSAValue]:
    if len(op.case_regions) > MAX_NESTING:
        raise CompileError(f"has more than {MAX_NESTING} cases, the limit")
    otherwise = op.detach_region(op.default_region)
    for case in reversed(op.cases.get_values()):
        inner = b.at_end(block := Block())
        taken = op.detach_region(op.regions[-1])
        is_taken = inner.compare("eq", op.operands[0], case)
        branch = inner.insert(scf.IfOp(is_taken, op.result_types, taken, otherwise))
        inner.insert(scf.YieldOp(*branch.results))
        otherwise = Region(block)
    return _inlined(b, op, otherwise)


@rewrites(cf.SwitchOp)
def switch_as_jumps(b: TileBuilder, op: cf.SwitchOp) -> Sequence[SSAValue]:
    """One block for each case, which tests for it and else goes on to the next."""
    region = op.parent_region()
    assert region is not None
    cases = op.case_values.get_values() if op.case_values else ()
    edges = [*zip(op.case_blocks, op.case_operand), (op.default_block, op.default_operands)]
    if any(target.arg_types != values.types for target, values in edges):
        raise CompileError("must pass what its successors take")
    for case, edge in zip(cases, edges):
        region.add_block(block := Block())
        b.insert(cf.ConditionalBranchOp(b.compare("eq", op.flag, case), *edge, block, ()))
        b = b.at_end(block)
    b.insert(cf.BranchOp(op.default_block, *op.default_operands))
    return []


@rewrites(arith.AddUIExtendedOp)
def sum_and_carry(b: TileBuilder, op: arith.AddUIExtendedOp) -> list[SSAValue]:
    _require_known(op)
    total = b.add(op.lhs, op.rhs)
    return [total, b.compare("ult", total, op.lhs)]


@rewrites(arith.MulExtendedBase)
def product_in_two_words(b: TileBuilder, op: Operation) -> list[SSAValue]:
    _require_known(op)
    factors = (Expr(operand, Site(b)) for operand in op.operands)
    return [b.mul(*op.operands), high_product(*factors, signed=isinstance(op, arith.MulSIExtendedOp)).value]


UPSTREAM_EXPANSIONS = PatternSet(
    expand_affine, inline_region, switch_as_branches, sum_and_carry, product_in_two_words
)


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
    """Leave only the upstream ops that the later passes know, and refuse foreign ones.

    It rewrites `cf`, `scf.index_switch`, `scf.execute_region`, `affine.apply` and the `arith` ops with two
    results.

    ```mlir
    %at = affine.apply affine_map<(d0) -> (d0 * 4)>(%i)
    // becomes
    %at = arith.muli %i, %c4 : index
    ```
    """

    name = "pto-lower-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, switch_as_jumps)
        structure_control_flow(op)
        apply_patterns(op, UPSTREAM_EXPANSIONS)
        for inner in op.body.walk():
            _require_known(inner)
