"""Putting new ops in place of old ones, or beside them, so that they keep the source location."""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, IntegerType
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter


def located_at(origin: Operation, ops: Sequence[Operation]) -> Sequence[Operation]:
    for op in ops:
        op.location = origin.location
    return ops


def constant(value: int, type: IntegerType) -> arith.ConstantOp:
    return arith.ConstantOp(IntegerAttr(value, type))


def replace(old: Operation, new: Sequence[Operation], results: Sequence[SSAValue] | None = None) -> None:
    Rewriter.replace_op(old, located_at(old, new), results)
