"""Ops that make values from nothing, from whole tiles, or for their effect alone."""

import ml_dtypes
import numpy as np
from xdsl.dialects import cf
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tt.types import is_block_pointer
from tilewright.dtypes import DTYPES, INTEGERS
from tilewright.interpreters.triton.floats import round_float
from tilewright.interpreters.triton.machine import Machine, Rules, first_position
from tilewright.interpreters.triton.values import Action, Value, result_dtype, signed, unsigned, wrap

RULES = Rules()

_HINTS = ["gpu.barrier", "ttg.barrier", "llvm.intr.assume"]
_HINTS += ["tt.grid_dependency_wait", "tt.grid_dependency_launch_dependents"]
RULES.add_actions(dict.fromkeys(_HINTS, lambda *operands: None))


def number_as(number: Value, dtype: np.dtype) -> np.ndarray:
    """A Python number, or a list of them, as an array. Integers may be spelled signed or unsigned."""
    if dtype in INTEGERS.values():
        return wrap(np.array(np.array(number, object) % (1 << 64), np.uint64), dtype)
    return round_float(np.array(number, np.float64), dtype)


@RULES.of("arith.constant")
def _constant(op: Value, machine: Machine) -> Action:
    dtype = result_dtype(op)
    shape = shape_of(op.result.type)
    if not isinstance(op.value, DenseIntOrFPElementsAttr):
        value = number_as(op.value.value.data, dtype)
    else:
        # The attribute holds its elements packed as they are in memory; an `i1` may be any odd byte.
        packed = np.frombuffer(op.value.data.data, np.uint8)
        elements = wrap(packed, dtype) if dtype == np.bool_ else packed.view(dtype)
        value = np.broadcast_to(elements[0], shape) if elements.size == 1 else elements.reshape(shape)
    return lambda: value


@RULES.of("ub.poison", "tensor.empty")
def _any_value(op: Value, machine: Machine) -> Action:
    if is_block_pointer(op.results[0].type) or isinstance(op.results[0].type, tt.TensorDescType):
        return lambda: None
    value = np.zeros(shape_of(op.results[0].type), result_dtype(op))
    return lambda: value


@RULES.of("tt.make_range")
def _range(op: tt.MakeRangeOp, machine: Machine) -> Action:
    value = np.arange(op.start.value.data, op.end.value.data, dtype=np.int32)
    return lambda: value


@RULES.of("tt.get_program_id")
def _program_id(op: tt.GetProgramIdOp, machine: Machine) -> Action:
    axis = op.axis_number
    return lambda: np.int32(machine.program_id[axis])


@RULES.of("tt.get_num_programs")
def _num_programs(op: tt.GetNumProgramsOp, machine: Machine) -> Action:
    axis = op.axis_number
    return lambda: np.int32(machine.grid[axis])


def _dot(a: Value, b: Value, accumulator: Value) -> Value:
    if accumulator.dtype in INTEGERS.values():
        return wrap(signed(a).astype(np.int64) @ signed(b).astype(np.int64) + accumulator, accumulator.dtype)
    a, b, total = (x.astype(np.float64) for x in (a, b, accumulator))
    return round_float(a @ b + total, accumulator.dtype)


RULES.add_actions({"tt.dot": _dot})

_SCALED_FORMATS = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "bf16": "bf16", "fp16": "f16"}
_SUB_BYTE_FORMATS = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
}


def _unscale(x: Value, scale: Value, element_format: str, packed_along_k: bool) -> Value:
    """The numbers in an operand of `dot_scaled` whose last axis is K."""
    if element_format == "e2m1":
        axis = -1 if packed_along_k else -2
        x = np.swapaxes(unsigned(x), axis, -1)
        x = np.swapaxes(np.stack((x & 15, x >> 4), -1).reshape(*x.shape[:-1], -1), axis, -1)
    x = x.view(_SUB_BYTE_FORMATS.get(element_format) or DTYPES[_SCALED_FORMATS[element_format]])
    if scale is None:
        return x.astype(np.float64)
    factors = scale.view(ml_dtypes.float8_e8m0fnu) if scale.dtype == np.int8 else scale
    return x.astype(np.float64) * np.repeat(factors.astype(np.float64), x.shape[-1] // scale.shape[-1], -1)


@RULES.of("tt.dot_scaled")
def _dot_scaled(op: tt.DotScaledOp, machine: Machine) -> Action:
    a_layout, b_layout = zip(op.formats, op.packs_along_k)

    def action(a: Value, b: Value, accumulator: Value, *scales: Value) -> Value:
        a = _unscale(a, scales[0] if op.a_scale else None, *a_layout)
        b = _unscale(np.swapaxes(b, -1, -2), scales[-1] if op.b_scale else None, *b_layout)
        return _dot(a, np.swapaxes(b, -1, -2), accumulator)

    return action


@RULES.of("tt.histogram")
def _histogram(op: Value, machine: Machine) -> Action:
    (bins,) = shape_of(op.results[0].type)
    dtype = result_dtype(op)

    def action(x: Value, mask: Value = True) -> Value:
        counted = unsigned(x)[mask & (unsigned(x) < bins)]
        return np.bincount(counted.astype(np.int64), minlength=bins).astype(dtype)

    return action


@RULES.of("tt.assert", "cf.assert")
def _assert(op: tt.AssertOp | cf.AssertOp, machine: Machine) -> Action:
    message = (op.message if isinstance(op, tt.AssertOp) else op.msg).data

    def action(condition: Value) -> None:
        if not condition.all():
            raise machine.fault(op, f"assertion failed: {message}", first_position(condition == 0))

    return action


@RULES.of("tt.print")
def _print(op: tt.PrintOp, machine: Machine) -> Action:
    prefix = op.prefix.data
    hexadecimal = bool(op.hex.value.data)
    are_signed = op.signs

    def action(*operands: Value) -> None:
        shown = [
            x if is_signed or x.dtype.kind != "i" else unsigned(x)
            for x, is_signed in zip(operands, are_signed)
        ]
        machine.print_values(prefix, machine.program_id, shown, hexadecimal)

    return action
