"""`arith` on the scalar unit. Integers are Python's, signed but for `i1` (0 or 1). Floats are NumPy's."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Operation

from tilewright.interpreters.pto.memory import dtype_of


def _width(type: Attribute) -> int | None:
    return 64 if isinstance(type, IndexType) else type.bitwidth if isinstance(type, IntegerType) else None


def scalar_maker(type: Attribute) -> Callable[[Any], Any]:
    """Wraps or rounds a number to `type`."""
    if (width := _width(type)) is None:
        return dtype_of(type).type
    mask = (1 << width) - 1
    half = 1 << width - 1 if width > 1 else 0
    return lambda number: (int(number) + half & mask) - half


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _ieee_extreme(pick: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: a + b if a != a or b != b else pick(a, b, key=lambda x: (x, math.copysign(1, x)))


_ON_SIGNED: dict[str, Callable[..., Any]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "minsi": min,
    "maxsi": max,
    "divsi": _quotient,
    "remsi": lambda a, b: a - b * _quotient(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "shli": lambda a, b: a << (b & 63),
    "shrsi": lambda a, b: a >> (b & 63),
    "extsi": int,
    "trunci": int,
    "index_cast": int,
    "sitofp": np.int64,
}
_ON_UNSIGNED: dict[str, Callable[..., Any]] = {
    "minui": min,
    "maxui": max,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": _ON_SIGNED["ceildivsi"],
    "shrui": _ON_SIGNED["shrsi"],
    "extui": int,
    "index_castui": int,
    "uitofp": np.uint64,
}
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": operator.truediv,
    "remf": np.fmod,
    "negf": operator.neg,
    "maximumf": _ieee_extreme(max),
    "minimumf": _ieee_extreme(min),
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "extf": float,
    "truncf": float,
    "fptosi": lambda a: float(a) if math.isfinite(a) else 0,
    "fptoui": lambda a: float(a) if math.isfinite(a) else 0,
}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGER_PREDICATES = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
# For each predicate of `cmpf`, the outcomes that make it true: less, equal, greater or unordered.
_FLOAT_PREDICATES = (
    "",
    "=",
    ">",
    ">=",
    "<",
    "<=",
    "<>",
    "<=>",
    "=?",
    ">?",
    ">=?",
    "<?",
    "<=?",
    "<>?",
    "?",
    "<=>?",
)


def _comparison(op: Operation) -> Callable[[Any, Any], int]:
    predicate = op.properties["predicate"]
    assert isinstance(predicate, IntegerAttr)
    if (width := _width(op.operands[0].type)) is None:
        outcomes = _FLOAT_PREDICATES[predicate.value.data]
        return lambda a, b: int(("<" if a < b else ">" if a > b else "=" if a == b else "?") in outcomes)
    compare = _INTEGER_PREDICATES[predicate.value.data]
    if predicate.value.data >= 6:
        mask = (1 << width) - 1
        return lambda a, b: int(compare(a & mask, b & mask))
    return (lambda a, b: int(compare(-a, -b))) if width == 1 else lambda a, b: int(compare(a, b))


def constant_value(op: Operation) -> Any:
    value = op.properties["value"]
    if isinstance(value, DenseIntOrFPElementsAttr):
        return value.get_values()
    assert isinstance(value, IntegerAttr | FloatAttr)
    return scalar_maker(value.type)(value.value.data)


def scalar_function(op: Operation) -> Callable[..., Any] | None:
    """What an `arith` op with one result computes from its operands."""
    name = op.name.removeprefix("arith.")
    if name in ("cmpi", "cmpf"):
        return _comparison(op)
    if name == "select":
        return lambda condition, a, b: a if condition else b
    if name not in (*_ON_SIGNED, *_ON_UNSIGNED, *_ON_FLOATS, "bitcast"):
        return None
    source = op.operands[0].type
    make = scalar_maker(op.results[0].type)
    width = _width(source) or 0
    if name == "bitcast":
        return lambda a: make(np.array(a).astype(dtype_of(source)).view(dtype_of(op.results[0].type))[()])
    if unsigned := _ON_UNSIGNED.get(name):
        return lambda *operands: make(unsigned(*(each % (1 << width) for each in operands)))
    function = (_ON_SIGNED | _ON_FLOATS)[name]
    if width == 1:
        return lambda *operands: make(function(*(-each for each in operands)))
    return (lambda a, b: make(function(a, b))) if len(op.operands) == 2 else lambda a: make(function(a))
