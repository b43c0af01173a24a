"""Elementwise ops as vector instructions. `vector_rule` gives none for what only the scalar unit can do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from xdsl.dialects.builtin import f32, i16, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.ascend.layout import tile_element
from tilewright.dialects import pto
from tilewright.dialects.shapes import bit_width, element_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto import division, integers, wide
from tilewright.lowering.pto.tiles import Mask, Operand, VectorBuilder
from tilewright.lowering.pto.wide import Wide

Held = Operand | Wide
Rule = Callable[..., Held]
"""Takes a `Step`, then the operands."""


_INTEGERS = "i1 i8 i16 i32"


@dataclass(frozen=True)
class Step:
    v: VectorBuilder
    op: Operation

    @property
    def name(self) -> str:
        return self.op.name.partition(".")[2]

    @property
    def bits(self) -> int:
        """The width of the operands."""
        return bit_width(_operand_element(self.op))

    @property
    def result(self) -> Attribute:
        return element_of(self.op.results[0].type)

    @property
    def predicate(self) -> str:
        assert isinstance(self.op, arith.CmpiOp | arith.CmpfOp)
        return self.op.predicate_name

    def signed(self, a: Operand) -> Operand:
        return self.v.mul(self.v.tile(a), -1) if self.bits == 1 else a

    def unsigned(self, a: Operand) -> Operand:
        return self.v.tile(a) if isinstance(a, Mask) else integers.zero_extended(self.v, a, self.bits)

    def wrapped(self, a: Operand) -> Operand:
        """The low bits of `a`, as the result's type is held."""
        bits = bit_width(self.result)
        return integers.bit_and(self.v, a, 1) if bits == 1 else integers.sign_extended(self.v, a, bits)


def _operand_element(op: Operation) -> Attribute:
    return element_of(op.operands[-1].type)


def _select(step: Step, condition: Operand, a: Any, b: Any) -> Held:
    v = step.v
    mask = step.v.mask(condition)
    if step.bits == 1:
        return v.either(v.both(mask, v.mask(a)), v.both(~mask, v.mask(b)))
    return wide.select(v, mask, a, b) if step.bits == 64 else v.select(mask, a, b)


def _bitcast(step: Step, a: Any) -> Held:
    v = step.v
    source = tile_element(_operand_element(step.op))
    target = tile_element(step.result)
    if source == target:
        return a
    if step.bits == 32:
        return v.bitcast(v.tile(a, source), target)
    if source == i32:
        return v.bitcast(v.convert(a, i16), target)
    return v.convert(v.bitcast(a, i16), i32) if target == i32 else v.bitcast(a, target)


# Floats. Arithmetic on narrower ones has been widened, but for what `ascend-compute-in-half` has put back.

_FLOAT_BINARY = {"addf": "add", "subf": "sub", "mulf": "mul", "divf": "div"}
_FLOAT_BINARY |= {"maximumf": "max", "minimumf": "min"}
_FLOAT_UNARY = {"absf": pto.TAbsOp, "exp": pto.TExpOp, "log": pto.TLogOp, "sqrt": pto.TSqrtOp}
_ROUNDING = {"floor": "FLOOR", "ceil": "CEIL", "trunc": "TRUNC", "round": "ROUND", "roundeven": "RINT"}
# From here on, every f32 is a whole number.
_NO_FRACTION = float(1 << 23)


def is_number(v: VectorBuilder, a: Operand) -> Mask:
    a = v.tile(a)
    return v.compare(a, "eq", a)


def _extreme_number(step: Step, a: Operand, b: Operand) -> Held:
    """The instructions give NaN for NaN, so a NaN is first replaced by the other operand."""
    v = step.v
    a, b = (
        own if isinstance(own, float) and own == own else v.select(is_number(v, own), own, other)
        for own, other in ((a, b), (b, a))
    )
    return v.binary(step.name[:3], a, b)


def _with_sign(step: Step, magnitude: Operand, sign: Operand) -> SSAValue:
    v = step.v
    sign_bit = integers.bit_and(v, v.bitcast(v.tile(sign), i32), integers.SIGN_BIT)
    return v.bitcast(v.add(v.bitcast(v.unary(pto.TAbsOp, magnitude), i32), sign_bit), f32)


def _round(step: Step, a: Operand) -> Held:
    v = step.v
    a = step.v.tile(a)
    whole = _with_sign(step, v.convert(v.convert(a, i32, _ROUNDING[step.name]), f32), a)
    return v.select(v.compare(v.unary(pto.TAbsOp, a), "lt", _NO_FRACTION), whole, a)


_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "une": "oeq"}
_OPPOSITES |= {"uno": "ord", "true": "false"}


def _compare_floats(step: Step, a: Operand, b: Operand) -> Held:
    v = step.v
    predicate = _OPPOSITES.get(step.predicate, step.predicate)
    if predicate == "false":
        mask = v.mask(0)
    elif predicate == "ord":
        mask = v.both(is_number(v, a), is_number(v, b))
    elif predicate == "one":
        mask = v.either(v.compare(a, "lt", b), v.compare(a, "gt", b))
    else:
        mask = v.compare(a, predicate[1:], b)
    return ~mask if step.predicate in _OPPOSITES else mask


# Conversions between floats and integers.


def _signed_to_float(step: Step, a: Operand) -> Held:
    return step.v.convert(step.signed(a), f32)


def _unsigned_to_float(step: Step, a: Operand) -> Held:
    if step.bits < 32:
        return step.v.convert(step.unsigned(a), f32)
    return integers.unsigned_to_float(step.v, a)


def _to_integer(step: Step, a: Operand) -> Held:
    return step.wrapped(step.v.convert(a, i32, "TRUNC"))


# Integers of up to 32 bits.

_BITWISE = {"andi": integers.bit_and, "ori": integers.bit_or, "xori": integers.bit_xor}


def _differ(step: Step, a: Operand, b: Operand) -> Held:
    v = step.v
    first = step.v.mask(a)
    if isinstance(b, int):
        return ~first if b else first
    second = v.mask(b)
    return v.both(v.either(first, second), ~v.both(first, second))


def _wrapping(step: Step, a: Operand, b: Operand) -> Held:
    return step.wrapped(step.v.binary(step.name[:3], a, b))


def _shift_unsigned(step: Step, a: Operand, count: Operand) -> Held:
    if step.bits == 32:
        return integers.shift_right_unsigned(step.v, a, count)
    return step.wrapped(step.v.binary("shr", step.unsigned(a), count))


def _unsigned_extreme(step: Step, a: Operand, b: Operand) -> Held:
    # Sign extension keeps the unsigned order.
    reorder = partial(integers.unsigned_order, step.v)
    return reorder(step.v.binary(step.name[:3], reorder(a), reorder(b)))


def _divide(step: Step, a: Operand, b: Operand) -> Held:
    divide = division.divide_signed
    if step.name.endswith("ui"):
        a = step.unsigned(a)
        b = step.unsigned(b)
        if step.bits == 32:
            divide = division.divide_unsigned
    return step.wrapped(divide(step.v, a, b, remainder=step.name.startswith("rem")))


def _extend(step: Step, a: Operand) -> Held:
    signed = step.name == "extsi"
    low = step.signed(a) if signed else step.unsigned(a)
    return Wide(low, integers.sign_of(step.v, low) if signed else 0) if step.result == i64 else low


def _compare_integers(step: Step, a: Any, b: Any) -> Held:
    v = step.v
    predicate = step.predicate
    signed = step.predicate.startswith("s")
    if step.bits == 1:
        a, b = (step.signed(each) if signed else v.tile(each) for each in (a, b))
    if predicate[1:] in ("gt", "le"):
        a, b = b, a
    if predicate in ("eq", "ne"):
        mask = wide.equal(v, a, b) if step.bits == 64 else v.compare(a, "eq", b)
    elif step.bits == 64:
        mask = wide.below(v, a, b, signed)
    else:
        mask = ~v.at_most(b, a) if signed else integers.below_unsigned(v, a, b)
    return ~mask if predicate == "ne" or predicate[1:] in ("ge", "le") else mask


# Integers of 64 bits.

_WIDE_BINARY = {"addi": wide.add, "subi": wide.subtract, "muli": wide.multiply}


def _shift_wide(step: Step, a: Wide, count: Wide) -> Held:
    v = step.v
    shift = wide.shift_left if step.name == "shli" else partial(wide.shift_right, signed=step.name == "shrsi")
    if isinstance(count.low, int):
        return shift(v, a, count.low % 64)
    counts = v.tile(count.low)
    for places in (1, 2, 4, 8, 16, 32):
        a = wide.select(v, v.mask(integers.bit_and(v, counts, places)), shift(v, a, places), a)
    return a


def _divide_wide(step: Step, a: Wide, b: Wide) -> Held:
    v = step.v
    signed = step.name.endswith("si")
    # An index is mostly split by both `/` and `%`.
    key = *step.op.operands, signed, "division"
    quotient, rest = v.code.once(key, lambda: division.divide_magnitudes(v, a, b, signed))
    if step.name.startswith("rem"):
        return division.with_sign(v, rest, a.high) if signed else rest
    return division.with_sign(v, quotient, integers.bit_xor(v, a.high, b.high)) if signed else quotient


def _wide_extreme(step: Step, a: Wide, b: Wide) -> Held:
    is_below = wide.below(step.v, a, b, signed=step.name.endswith("si"))
    return wide.select(step.v, is_below if step.name.startswith("min") else ~is_below, a, b)


# The names of ops, their operands' element types (each alone or as `operand>result`), and their rule.
_TABLE: list[tuple[str, str, Rule]] = [
    ("select", "any", _select),
    ("bitcast", "any", _bitcast),
    (" ".join(_FLOAT_BINARY), "f16 f32", lambda step, a, b: step.v.binary(_FLOAT_BINARY[step.name], a, b)),
    (" ".join(_FLOAT_UNARY), "f32", lambda step, a: step.v.unary(_FLOAT_UNARY[step.name], a)),
    ("negf", "f32", lambda step, a: step.v.mul(a, -1.0)),
    ("extf truncf", "f16>f32 bf16>f32 f32>f16 f32>bf16", lambda step, a: step.v.convert(a, step.result)),
    ("maxnumf minnumf", "f32", _extreme_number),
    ("copysign", "f32", _with_sign),
    (" ".join(_ROUNDING), "f32", _round),
    ("cmpf", "f32", _compare_floats),
    ("sitofp", "i1>f32 i8>f32 i16>f32 i32>f32", _signed_to_float),
    ("uitofp", "i1>f32 i8>f32 i16>f32 i32>f32", _unsigned_to_float),
    ("sitofp", "i64>f32", lambda step, a: step.v.convert(wide.to_tile(step.v, a), f32)),
    ("fptosi", "f32>i64", lambda step, a: wide.from_tile(step.v, step.v.convert(a, i64, "TRUNC"))),
    ("fptoui", "f32>i32", lambda step, a: wide.from_tile(step.v, step.v.convert(a, i64, "TRUNC")).low),
    ("fptosi", "f32>i1 f32>i8 f32>i16 f32>i32", _to_integer),
    ("fptoui", "f32>i1 f32>i8 f32>i16", _to_integer),
    (" ".join(_BITWISE), "i8 i16 i32", lambda step, a, b: _BITWISE[step.name](step.v, a, b)),
    ("maxsi minsi", "i8 i16 i32", lambda step, a, b: step.v.binary(step.name[:3], a, b)),
    ("shrsi", "i8 i16 i32", lambda step, a, count: step.v.binary("shr", a, count)),
    ("trunci", "i8 i16 i32", Step.wrapped),
    ("andi muli minui maxsi", "i1", lambda step, a, b: step.v.both(step.v.mask(a), step.v.mask(b))),
    ("ori maxui minsi", "i1", lambda step, a, b: step.v.either(step.v.mask(a), step.v.mask(b))),
    ("xori addi subi", "i1", _differ),
    ("addi subi muli shli", "i8 i16 i32", _wrapping),
    ("shrui", "i8 i16 i32", _shift_unsigned),
    ("maxui minui", "i8 i16 i32", _unsigned_extreme),
    ("divsi remsi divui remui", "i8 i16 i32", _divide),
    ("extsi extui", _INTEGERS, _extend),
    ("cmpi", f"{_INTEGERS} i64", _compare_integers),
    (" ".join(_WIDE_BINARY), "i64", lambda step, a, b: _WIDE_BINARY[step.name](step.v, a, b)),
    (" ".join(_BITWISE), "i64", lambda step, a, b: Wide(*map(partial(_BITWISE[step.name], step.v), a, b))),
    ("trunci", "i64", lambda step, a: step.wrapped(a.low)),
    ("shli shrsi shrui", "i64", _shift_wide),
    ("divsi remsi divui remui", "i64", _divide_wide),
    ("maxsi minsi maxui minui", "i64", _wide_extreme),
]
_RULES = {
    (name, type): rule for names, types, rule in _TABLE for name in names.split() for type in types.split()
}


def vector_rule(op: Operation) -> Rule | None:
    name = op.name.partition(".")[2]
    source = _operand_element(op)
    keys = f"{source}>{element_of(op.results[0].type)}", str(source), "any"
    return next((_RULES[name, key] for key in keys if (name, key) in _RULES), None)
