"""Elementwise ops as vector instructions. `vector_rule` gives none for what only the scalar unit can do."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from xdsl.dialects.builtin import f32, i16, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects import pto
from tilewright.dialects.shapes import bit_width, element_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto import integers, wide
from tilewright.lowering.pto.layout import tile_element
from tilewright.lowering.pto.tiles import Lanes, Mask, Operand
from tilewright.lowering.pto.wide import Wide

Held = Operand | Wide
Rule = Callable[..., Held]
"""Takes a `Step`, then the operands."""

_Rule = TypeVar("_Rule", bound=Rule)

_INTEGERS = "i1 i8 i16 i32"
_RULES: dict[tuple[str, str], Rule] = {}


@dataclass(frozen=True)
class Step:
    v: Lanes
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


def vector_rule(op: Operation) -> Rule | None:
    name, source, result = op.name.partition(".")[2], _operand_element(op), element_of(op.results[0].type)
    if name in ("shli", "shrsi", "shrui") and source == i64 and arith.constant_value(op.operands[1]) is None:
        return None
    keys = f"{source}>{result}", str(source), "any"
    return next((_RULES[name, key] for key in keys if (name, key) in _RULES), None)


def _rule(names: str, types: str) -> Callable[[_Rule], _Rule]:
    """`types` lists the operands' element types, each alone or as `operand>result`."""

    def register(rule: _Rule) -> _Rule:
        _RULES.update({(name, type): rule for name in names.split() for type in types.split()})
        return rule

    return register


@_rule("select", "any")
def _select(step: Step, condition: Operand, a: Any, b: Any) -> Held:
    v, mask = step.v, step.v.mask(condition)
    if step.bits == 1:
        return v.either(v.both(mask, v.mask(a)), v.both(~mask, v.mask(b)))
    return wide.select(v, mask, a, b) if step.bits == 64 else v.select(mask, a, b)


@_rule("bitcast", "any")
def _bitcast(step: Step, a: Any) -> Held:
    v, source, target = step.v, tile_element(_operand_element(step.op)), tile_element(step.result)
    if source == target:
        return a
    if step.bits == 32:
        return v.bitcast(v.tile(a, source), target)
    if source == i32:
        return v.bitcast(v.convert(a, i16), target)
    return v.convert(v.bitcast(a, i16), i32) if target == i32 else v.bitcast(a, target)


# Floats. All arithmetic on narrower ones has been widened.

_FLOAT_BINARY = {"addf": "add", "subf": "sub", "mulf": "mul", "divf": "div"}
_FLOAT_BINARY |= {"maximumf": "max", "minimumf": "min"}
_FLOAT_UNARY = {"absf": pto.TAbsOp, "exp": pto.TExpOp, "log": pto.TLogOp, "sqrt": pto.TSqrtOp}
_ROUNDING = {"floor": "FLOOR", "ceil": "CEIL", "trunc": "TRUNC", "round": "ROUND", "roundeven": "RINT"}
# From here on, every f32 is a whole number.
_NO_FRACTION = float(1 << 23)

_rule(" ".join(_FLOAT_BINARY), "f32")(lambda step, a, b: step.v.binary(_FLOAT_BINARY[step.name], a, b))
_rule(" ".join(_FLOAT_UNARY), "f32")(lambda step, a: step.v.unary(_FLOAT_UNARY[step.name], a))
_rule("negf", "f32")(lambda step, a: step.v.mul(a, -1.0))
_rule("extf truncf", "f16>f32 bf16>f32 f32>f16 f32>bf16")(lambda step, a: step.v.convert(a, step.result))


def is_number(v: Lanes, a: Operand) -> Mask:
    a = v.tile(a)
    return v.compare(a, "eq", a)


@_rule("maxnumf minnumf", "f32")
def _extreme_number(step: Step, a: Operand, b: Operand) -> Held:
    """The instructions give NaN for NaN, so a NaN is first replaced by the other operand."""
    v = step.v
    a, b = (
        own if isinstance(own, float) and own == own else v.select(is_number(v, own), own, other)
        for own, other in ((a, b), (b, a))
    )
    return v.binary(step.name[:3], a, b)


@_rule("copysign", "f32")
def _with_sign(step: Step, magnitude: Operand, sign: Operand) -> SSAValue:
    v = step.v
    sign_bit = integers.bit_and(v, v.bitcast(v.tile(sign), i32), integers.SIGN_BIT)
    return v.bitcast(v.add(v.bitcast(v.unary(pto.TAbsOp, magnitude), i32), sign_bit), f32)


@_rule(" ".join(_ROUNDING), "f32")
def _round(step: Step, a: Operand) -> Held:
    v, a = step.v, step.v.tile(a)
    whole = _with_sign(step, v.convert(v.convert(a, i32, _ROUNDING[step.name]), f32), a)
    return v.select(v.compare(v.unary(pto.TAbsOp, a), "lt", _NO_FRACTION), whole, a)


_OPPOSITES = {"ueq": "one", "ugt": "ole", "uge": "olt", "ult": "oge", "ule": "ogt", "une": "oeq"}
_OPPOSITES |= {"uno": "ord", "true": "false"}


@_rule("cmpf", "f32")
def _compare_floats(step: Step, a: Operand, b: Operand) -> Held:
    v, predicate = step.v, _OPPOSITES.get(step.predicate, step.predicate)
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


@_rule("sitofp", "i1>f32 i8>f32 i16>f32 i32>f32")
def _signed_to_float(step: Step, a: Operand) -> Held:
    return step.v.convert(step.signed(a), f32)


@_rule("uitofp", "i1>f32 i8>f32 i16>f32 i32>f32")
def _unsigned_to_float(step: Step, a: Operand) -> Held:
    v = step.v
    if step.bits < 32:
        return v.convert(step.unsigned(a), f32)
    high, low = integers.shift_right_unsigned(v, a, 16), integers.zero_extended(v, a, 16)
    return v.add(v.mul(v.convert(high, f32), 65536.0), v.convert(low, f32))


_rule("sitofp", "i64>f32")(lambda step, a: step.v.convert(wide.to_tile(step.v, a), f32))
_rule("fptosi", "f32>i64")(lambda step, a: wide.from_tile(step.v, step.v.convert(a, i64, "TRUNC")))
_rule("fptoui", "f32>i32")(lambda step, a: wide.from_tile(step.v, step.v.convert(a, i64, "TRUNC")).low)


@_rule("fptosi", "f32>i1 f32>i8 f32>i16 f32>i32")
@_rule("fptoui", "f32>i1 f32>i8 f32>i16")
def _to_integer(step: Step, a: Operand) -> Held:
    return step.wrapped(step.v.convert(a, i32, "TRUNC"))


# Integers of up to 32 bits.

_BITWISE = {"andi": integers.bit_and, "ori": integers.bit_or, "xori": integers.bit_xor}

_rule(" ".join(_BITWISE), "i8 i16 i32")(lambda step, a, b: _BITWISE[step.name](step.v, a, b))
_rule("maxsi minsi", "i8 i16 i32")(lambda step, a, b: step.v.binary(step.name[:3], a, b))
_rule("shrsi", "i8 i16 i32")(lambda step, a, count: step.v.binary("shr", a, count))
_rule("trunci", "i8 i16 i32")(Step.wrapped)
_rule("andi muli minui maxsi", "i1")(lambda step, a, b: step.v.both(step.v.mask(a), step.v.mask(b)))
_rule("ori maxui minsi", "i1")(lambda step, a, b: step.v.either(step.v.mask(a), step.v.mask(b)))


@_rule("xori addi subi", "i1")
def _differ(step: Step, a: Operand, b: Operand) -> Held:
    v, first = step.v, step.v.mask(a)
    if isinstance(b, int):
        return ~first if b else first
    second = v.mask(b)
    return v.both(v.either(first, second), ~v.both(first, second))


@_rule("addi subi muli shli", "i8 i16 i32")
def _wrapping(step: Step, a: Operand, b: Operand) -> Held:
    return step.wrapped(step.v.binary(step.name[:3], a, b))


@_rule("shrui", "i8 i16 i32")
def _shift_unsigned(step: Step, a: Operand, count: Operand) -> Held:
    if step.bits == 32:
        return integers.shift_right_unsigned(step.v, a, count)
    return step.wrapped(step.v.binary("shr", step.unsigned(a), count))


@_rule("maxui minui", "i8 i16 i32")
def _unsigned_extreme(step: Step, a: Operand, b: Operand) -> Held:
    # Sign extension keeps the unsigned order.
    reorder = partial(integers.unsigned_order, step.v)
    return reorder(step.v.binary(step.name[:3], reorder(a), reorder(b)))


@_rule("divsi remsi", "i8 i16 i32")
@_rule("divui remui", "i8 i16")
def _divide(step: Step, a: Operand, b: Operand) -> Held:
    if step.name.endswith("ui"):
        a, b = step.unsigned(a), step.unsigned(b)
    return step.wrapped(integers.divide(step.v, a, b, remainder=step.name.startswith("rem")))


@_rule("extsi extui", _INTEGERS)
def _extend(step: Step, a: Operand) -> Held:
    signed = step.name == "extsi"
    low = step.signed(a) if signed else step.unsigned(a)
    return Wide(low, integers.sign_of(step.v, low) if signed else 0) if step.result == i64 else low


@_rule("cmpi", f"{_INTEGERS} i64")
def _compare_integers(step: Step, a: Any, b: Any) -> Held:
    v, predicate, signed = step.v, step.predicate, step.predicate.startswith("s")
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

_rule(" ".join(_WIDE_BINARY), "i64")(lambda step, a, b: _WIDE_BINARY[step.name](step.v, a, b))
_rule(" ".join(_BITWISE), "i64")(lambda step, a, b: Wide(*map(partial(_BITWISE[step.name], step.v), a, b)))
_rule("trunci", "i64")(lambda step, a: step.wrapped(a.low))
_rule("shli", "i64")(lambda step, a, count: wide.shift_left(step.v, a, count.low % 64))


@_rule("shrsi shrui", "i64")
def _shift_wide(step: Step, a: Wide, count: Wide) -> Held:
    assert isinstance(count.low, int)
    return wide.shift_right(step.v, a, count.low % 64, signed=step.name == "shrsi")


@_rule("maxsi minsi maxui minui", "i64")
def _wide_extreme(step: Step, a: Wide, b: Wide) -> Held:
    is_below = wide.below(step.v, a, b, signed=step.name.endswith("si"))
    return wide.select(step.v, is_below if step.name.startswith("min") else ~is_below, a, b)
