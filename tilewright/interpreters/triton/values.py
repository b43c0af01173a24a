"""How IR values are held: integers signed, `i1` as bool, pointers as `int64` addresses."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType, TensorType
from xdsl.ir import Attribute, Operation

from tilewright.dialects import tt
from tilewright.dtypes import DTYPES
from tilewright.syntax.diagnostics import error_at

Value = Any
"""A NumPy array or scalar, or one of the tuples that stand for block pointers, descriptors and views."""

Action = Callable[..., Value]
"""Takes an op's operands. Gives its result, a sequence of several, or nothing."""


def dtype_of(value_type: Attribute, op: Operation) -> np.dtype:
    """The dtype of a scalar or tensor type that `op` uses."""
    element = value_type.element_type if isinstance(value_type, TensorType) else value_type
    if isinstance(element, IndexType | tt.PointerType):
        return DTYPES["i64"]
    name = f"i{element.bitwidth}" if isinstance(element, IntegerType) else str(element)
    if name not in DTYPES:
        raise error_at(op, f"uses the type {element}, which the reference engine does not support")
    return DTYPES[name]


def result_dtype(op: Operation) -> np.dtype:
    return dtype_of(op.results[0].type, op)


def unsigned(x: Value) -> Value:
    """The same bits as an unsigned integer."""
    return x.view(f"u{x.itemsize}")


def signed(x: Value) -> Value:
    """`x` as MLIR's signed ops see it: a true `i1` is -1."""
    return -x.astype(np.int8) if x.dtype == np.bool_ else x


def wrap(x: Value, dtype: np.dtype) -> Value:
    """The low bits of the integer `x`."""
    return (x & 1).astype(dtype) if dtype == np.bool_ else x.astype(dtype)
