"""Batching programs that are too small to fill a vector, where that cannot change what they compute."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import dependents, operands_behind, operations, traced
from tilewright.analysis.roots import pointer_roots
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.passes.runner import run_passes
from tilewright.transforms.blockify.auto_blockify import AutoBlockifyPass

_LARGEST_TINY_TILE = 8
_PROGRAMS_PER_BATCH = 128
_LARGEST_SAFE_CONSTANT = 1 << 10


def _is_plain(op: Operation) -> bool:
    if isinstance(op, tt.LoadOp):
        return not op.is_volatile
    return isinstance(op, tt.StoreOp) or op.next_op is None or (is_pure(op) and op.dialect_name() != "tts")


def _may_overflow_between_programs(compared: SSAValue, varying: set[SSAValue]) -> bool:
    """Masks are assumed not to overflow within a tile, and a batch is one tile."""

    def sources(value: SSAValue) -> Sequence[SSAValue]:
        return () if isinstance(value.owner, tt.LoadOp) else operands_behind(value)

    if compared not in varying:
        return False
    leaves = [value for value in traced([compared], sources) if not sources(value)]
    return any(isinstance(leaf.owner, tt.GetProgramIdOp) for leaf in leaves) and not all(
        map(_is_small, leaves)
    )


def _is_small(value: SSAValue) -> bool:
    if (number := arith.constant_value(value)) is not None:
        return abs(number) <= _LARGEST_SAFE_CONSTANT
    if isinstance(value.owner, tt.MakeRangeOp):
        return abs(value.owner.start.value.data) <= _LARGEST_SAFE_CONSTANT
    return isinstance(value.owner, tt.GetProgramIdOp)


def _may_see_each_other(ops: list[Operation], varying: set[SSAValue]) -> bool:
    """That is a race on a GPU, but a small launch here runs its programs in order."""
    stored = [op.operands[0] for op in ops if isinstance(op, tt.StoreOp)]
    accessed = {op.operands[0] for op in ops if isinstance(op, tt.LoadOp | tt.StoreOp)}
    return any(
        pointer not in varying
        or any(pointer_roots(other) & pointer_roots(pointer) for other in accessed - {pointer})
        for pointer in stored
    )


def _is_worth_batching(function: Operation) -> bool:
    ops = operations(function)
    if any(prod(shape_of(result.type)) > _LARGEST_TINY_TILE for op in ops for result in op.results):
        return False
    ids = [op for op in ops if isinstance(op, tt.GetProgramIdOp)]
    if {op.axis_number for op in ids} != {0} or not all(map(_is_plain, ops)):
        return False
    varying = dependents(op.result for op in ids)
    compared = (operand for op in ops if isinstance(op, arith.CmpiOp) for operand in op.operands)
    return not (
        _may_see_each_other(ops, varying)
        or any(_may_overflow_between_programs(each, varying) for each in compared)
    )


@dataclass(frozen=True)
class BatchTinyProgramsPass(ModulePass):
    """Apply `auto-blockify` to a kernel with no control flow whose tiles have at most eight elements.

        %x = tt.load %p : tensor<4x!tt.ptr<f32>>   ->   %x = tt.load %p, %live : tensor<128x4x!tt.ptr<f32>>

    The grid must have one axis, and what a program writes must be reached in no other way.
    """

    name = "cpu-batch-tiny-programs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        functions = list(op.body.ops)
        if len(functions) == 1 and isinstance(functions[0], tt.FuncOp) and _is_worth_batching(functions[0]):
            run_passes(op, [AutoBlockifyPass(_PROGRAMS_PER_BATCH)])
