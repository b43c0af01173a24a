"""The three steps from the structured level to upstream MLIR. Each leaves valid IR."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, ModuleOp, TensorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import operations
from tilewright.analysis.origins import is_pointer
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg import accesses, combining, debugging, elementwise, movement, pointers
from tilewright.lowering.linalg.functions import (
    Function,
    add_grid_arguments,
    functions_in,
    make_upstream_function,
    retype_pointers,
)
from tilewright.lowering.linalg.rules import apply_rules
from tilewright.rewriting.edits import erase, replace_op
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.tile_types import refuse_tensors_without_axes


def _handles_pointers(op: Operation) -> bool:
    return any(is_pointer(value.type) for values in (op.results, op.operands) for value in values)


def _refuse_index_tiles(function: Function) -> None:
    """Triton has none, and xDSL's named linalg ops do not take them."""
    for op in operations(function):
        if op.dialect_name() == "tt" or isinstance(op, arith.ConstantOp):
            for type in (*op.operand_types, *op.result_types):
                if isinstance(type, TensorType) and isinstance(type.element_type, IndexType):
                    raise error_at(op, f"cannot be lowered to linalg with a {type}")


def _tidy(function: Function) -> None:
    """Drop what the rules have left unused, and keep one of each constant, at the top."""
    constants: dict[Attribute, Operation] = {}
    for op in reversed(operations(function)):
        is_value = op.results and (isinstance(op, linalg.FillOp) or (not op.regions and is_pure(op)))
        if is_value and all(result.first_use is None for result in op.results):
            erase(op)
        elif isinstance(op, arith.ConstantOp):
            twin = constants.setdefault(op.value, op)
            if twin is not op:
                replace_op(op, *twin.results)
    for op in constants.values():
        op.detach()
        Rewriter.insert_op(op, InsertPoint.at_start(function.body.block))


@dataclass(frozen=True)
class LowerComputePass(ModulePass):
    """Lower the ops on tensors of numbers to linalg and tensor. Pointers and accesses stay."""

    name = "tt-compute-to-linalg"

    assert_to_cf: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        tables = [elementwise.RULES, movement.RULES, combining.RULES, debugging.PRINT_RULES]
        tables += [debugging.ASSERT_RULES] if self.assert_to_cf else []
        for function in functions_in(op):
            refuse_tensors_without_axes(function)
            _refuse_index_tiles(function)
            apply_rules((inner for inner in operations(function) if not _handles_pointers(inner)), tables)
            _tidy(function)


@dataclass(frozen=True)
class LowerMemoryPass(ModulePass):
    """Lower views, their accesses and scalar pointers to memref."""

    name = "tts-memory-to-memref"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            retype_pointers(function)
            apply_rules(operations(function), [accesses.RULES, pointers.RULES])
            _tidy(function)


@dataclass(frozen=True)
class LowerFunctionsPass(ModulePass):
    """Pass the grid as six arguments, and turn `tt.func` into `func.func`."""

    name = "tt-functions-to-func"

    pids_to_func_args: bool = True
    tt_to_func_func: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            if self.pids_to_func_args:
                add_grid_arguments(function)
            if self.tt_to_func_func:
                make_upstream_function(function)


@dataclass(frozen=True)
class CheckUpstreamPass(ModulePass):
    """Refuse any op of Triton's or ours that is still there."""

    name = "tt-check-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in operations(op):
            if inner.dialect_name() in ("tt", "tts", "pto"):
                raise error_at(inner, "cannot be lowered to linalg")
