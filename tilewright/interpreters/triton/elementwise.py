"""Ops that work element by element. Their actions take scalars and arrays of any shape alike."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.ir import Operation

from tilewright.analysis.libdevice import called_function
from tilewright.dialects import tt
from tilewright.dialects.upstream import arith
from tilewright.interpreters.triton import floats
from tilewright.interpreters.triton.libdevice import FUNCTIONS
from tilewright.interpreters.triton.machine import Machine, Rules
from tilewright.interpreters.triton.values import Action, Value, result_dtype, signed, unsigned, wrap

RULES = Rules()


def _on_integers(view: Callable[[Value], Value], function: Action) -> Action:
    return lambda *operands: wrap(function(*map(view, operands)), operands[0].dtype)


def _divisor(b: Value) -> Value:
    return b + (b == 0)


def _divide_toward_zero(a: Value, b: Value) -> Value:
    b = _divisor(b)
    return (a - np.fmod(a, b)) // b


def _divide_upward(a: Value, b: Value) -> Value:
    b = _divisor(b)
    return a // b + (a % b != 0)


def _shift(function: Action) -> Action:
    return lambda a, b: function(a, b & (8 * a.itemsize - 1))


def _high_product(a: Value, b: Value) -> Value:
    if a.itemsize < 8:
        return (a.astype(np.uint64) * b) >> (8 * a.itemsize)
    (a_high, a_low) = divmod(a, 1 << 32)
    (b_high, b_low) = divmod(b, 1 << 32)
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & 0xFFFFFFFF)
    return a_high * b_high + (first >> 32) + (second >> 32)


_SIGNED: dict[str, Action] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": _divide_toward_zero,
    "arith.floordivsi": lambda a, b: a // _divisor(b),
    "arith.ceildivsi": _divide_upward,
    "arith.remsi": lambda a, b: np.fmod(a, _divisor(b)),
    "arith.shrsi": _shift(np.right_shift),
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "math.absi": np.abs,
}
_UNSIGNED: dict[str, Action] = {
    "arith.divui": lambda a, b: a // _divisor(b),
    "arith.ceildivui": _divide_upward,
    "arith.remui": lambda a, b: a % _divisor(b),
    "arith.shli": _shift(np.left_shift),
    "arith.shrui": _shift(np.right_shift),
    "arith.minui": np.minimum,
    "arith.maxui": np.maximum,
    "tt.mulhiui": _high_product,
    "math.ctpop": np.bitwise_count,
    "math.cttz": lambda x: np.bitwise_count(~x & (x - 1)),
    "math.ctlz": lambda x: 8 * x.itemsize - np.vectorize(lambda n: int(n).bit_length())(x),
}
INTEGER_ACTIONS: dict[str, Action] = {
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    **{name: _on_integers(signed, function) for name, function in _SIGNED.items()},
    **{name: _on_integers(unsigned, function) for name, function in _UNSIGNED.items()},
}
RULES.add_actions(INTEGER_ACTIONS)


def _in_double(function: Action) -> Action:
    """Computed in `f64` and rounded once, so that the result does not depend on NumPy's `f32` routines."""

    def action(*operands: Value) -> Value:
        return floats.round_float(function(*(x.astype(np.float64) for x in operands)), operands[0].dtype)

    return action


def _with_ordered_zeros(extreme: Action, join_signs: Action) -> Action:
    """A minimum or maximum for which -0 is less than +0."""
    return lambda a, b: np.where(a == b, join_signs(unsigned(a), unsigned(b)).view(a.dtype), extreme(a, b))


def _round_half_away(x: Value) -> Value:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_NUMPY_NAMES = {name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt")}
_NUMPY_NAMES |= {name: name for name in ("cbrt", "floor", "ceil", "trunc", "copysign")}
_NUMPY_NAMES |= {name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_NUMPY_NAMES |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_NUMPY_NAMES |= {"roundeven": "rint", "powf": "power", "fpowi": "power"}

FLOAT_ACTIONS: dict[str, Action] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.minimumf": _with_ordered_zeros(np.minimum, np.bitwise_or),
    "arith.maximumf": _with_ordered_zeros(np.maximum, np.bitwise_and),
    "arith.minnumf": _with_ordered_zeros(lambda a, b: np.where((a < b) | (b != b), a, b), np.bitwise_or),
    "arith.maxnumf": _with_ordered_zeros(lambda a, b: np.where((a > b) | (b != b), a, b), np.bitwise_and),
    "tt.precise_divf": np.divide,
    "tt.approx_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "math.absf": np.abs,
    "math.isnan": np.isnan,
    "math.isinf": np.isinf,
    "math.isfinite": np.isfinite,
    "math.fma": floats.fused_multiply_add,
    "math.rsqrt": _in_double(lambda x: 1 / np.sqrt(x)),
    "math.round": _in_double(_round_half_away),
    "math.erf": _in_double(np.vectorize(math.erf, otypes=[np.float64])),
    "math.erfc": _in_double(np.vectorize(math.erfc, otypes=[np.float64])),
    **{f"math.{name}": _in_double(getattr(np, function)) for name, function in _NUMPY_NAMES.items()},
}
RULES.add_actions(FLOAT_ACTIONS)

_CONVERSIONS: dict[str, Callable[[Value, np.dtype], Value]] = {
    "arith.extsi": lambda x, dtype: signed(x).astype(dtype),
    "arith.extui": lambda x, dtype: unsigned(x).astype(dtype),
    "arith.trunci": wrap,
    "arith.index_cast": lambda x, dtype: wrap(signed(x), dtype),
    "arith.index_castui": lambda x, dtype: wrap(unsigned(x), dtype),
    "arith.extf": floats.round_float,
    "arith.truncf": floats.round_float,
    "arith.sitofp": lambda x, dtype: floats.integer_to_float(signed(x), dtype),
    "arith.uitofp": lambda x, dtype: floats.integer_to_float(unsigned(x), dtype),
    "arith.fptosi": partial(floats.float_to_integer, is_signed=True),
    "arith.fptoui": partial(floats.float_to_integer, is_signed=False),
    "arith.bitcast": lambda x, dtype: x.view(dtype),
    "tt.bitcast": lambda x, dtype: x.view(dtype),
    "tt.ptr_to_int": wrap,
}


@RULES.of(*_CONVERSIONS)
def _convert(op: Operation, machine: Machine) -> Action:
    conversion = _CONVERSIONS[op.name]
    dtype = result_dtype(op)
    return lambda x: conversion(x, dtype)


@RULES.of("tt.int_to_ptr")
def _int_to_ptr(op: Operation, machine: Machine) -> Action:
    machine.memory.follows_raw_addresses = True
    return lambda x: unsigned(x).astype(np.int64)


@RULES.of("tt.fp_to_fp")
def _fp_to_fp(op: tt.FpToFpOp, machine: Machine) -> Action:
    dtype = result_dtype(op)
    rounded = floats.round_toward_zero if op.rounds_toward_zero else floats.round_float
    if dtype.itemsize == 1:
        return lambda x: rounded(floats.saturate(x, dtype), dtype)
    return lambda x: rounded(x, dtype)


_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)


@RULES.of("arith.cmpi")
def _cmpi(op: arith.CmpiOp, machine: Machine) -> Action:
    predicate = op.predicate.value.data
    compare = (np.equal, np.not_equal, *_ORDERINGS, *_ORDERINGS)[predicate]
    view = signed if predicate < 6 else unsigned
    return lambda a, b: compare(view(a), view(b))


# In the order of MLIR's predicates, from `false` to `ord`. Each of the rest is the negation of one of these.
_ORDERED_COMPARISONS: tuple[Action, ...] = (
    lambda a, b: np.zeros(np.shape(a), np.bool_),
    np.equal,
    np.greater,
    np.greater_equal,
    np.less,
    np.less_equal,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: (a == a) & (b == b),
)
_NEGATED_PREDICATE = {8: 6, 9: 5, 10: 4, 11: 3, 12: 2, 13: 1, 14: 7, 15: 0}


@RULES.of("arith.cmpf")
def _cmpf(op: arith.CmpfOp, machine: Machine) -> Action:
    predicate = op.predicate.value.data
    if predicate not in _NEGATED_PREDICATE:
        return _ORDERED_COMPARISONS[predicate]
    opposite = _ORDERED_COMPARISONS[_NEGATED_PREDICATE[predicate]]
    return lambda a, b: ~opposite(a, b)


@RULES.of("arith.select")
def _select(op: Operation, machine: Machine) -> Action:
    return lambda condition, a, b: np.where(condition, a, b) if condition.ndim else a if condition else b


@RULES.of("tt.clampf")
def _clamp(op: tt.ClampFOp, machine: Machine) -> Action:
    family = "imumf" if op.propagates_nan else "numf"
    minimum = FLOAT_ACTIONS[f"arith.min{family}"]
    maximum = FLOAT_ACTIONS[f"arith.max{family}"]
    return lambda x, low, high: minimum(maximum(x, low), high)


@RULES.of("tt.extern_elementwise")
def _libdevice(op: tt.ExternElementwiseOp, machine: Machine) -> Action:
    symbol = op.symbol.data
    dtype = result_dtype(op)
    called_function(op, symbol)
    function = FUNCTIONS[symbol]
    return lambda *operands: np.asarray(function(*np.broadcast_arrays(*operands))).astype(dtype)
