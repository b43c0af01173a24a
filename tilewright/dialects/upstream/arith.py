"""MLIR's `arith`: all of xDSL's, with ours in place of the ops that it types too narrowly."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # Type checkers keep a name's first definition, and ours add `predicate_name`.
    from tilewright.dialects.upstream.tensor_arith import CmpfOp, CmpiOp

from xdsl.dialects.arith import *  # type: ignore[assignment]  # noqa: F403
from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import SSAValue

from tilewright.dialects.upstream.tensor_arith import (  # type: ignore[assignment]  # noqa: F401
    CmpfOp,
    CmpiOp,
    ExtSIOp,
    ExtUIOp,
    FPToSIOp,
    FPToUIOp,
    IndexCastOp,
    IndexCastUIOp,
    RemfOp,
    SelectOp,
    SIToFPOp,
    TruncIOp,
    UIToFPOp,
)


def constant_value(value: SSAValue) -> int | float | None:
    """The number in every element, if `value` is a scalar constant or a constant splat. A true `i1` is -1."""
    if type(op := value.owner) is not ConstantOp:
        return None
    attribute = op.properties["value"]
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return attribute.value.data
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        element = attribute.get_element_type()
        data = attribute.data.data
        first = data[: element.compile_time_size]
        if first and data == first * (len(data) // len(first)):
            return next(element.iter_unpack(first))
    return None
