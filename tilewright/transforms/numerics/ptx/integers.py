"""PTX's integer, logic and bit instructions."""

from operator import add, and_, or_, sub, xor

from xdsl.dialects.builtin import i8, i16, i32, i64

from tilewright.dialects.upstream import arith
from tilewright.transforms.numerics import bitwise
from tilewright.transforms.numerics.expression import Expr, Operand, at_least, clamp, where
from tilewright.transforms.numerics.ptx.parser import literal
from tilewright.transforms.numerics.ptx.registers import TYPES, packed, unpacked
from tilewright.transforms.numerics.ptx.step import INTEGERS, PACKED_INTEGERS, Rules, Step

RULES = Rules()
LOGIC = {"and": and_, "or": or_, "xor": xor}

_LONG = "b32 b64 u32 u64 s32 s64"


def _unsigned_at_most(x: Expr, bound: Operand) -> Expr:
    return where(x.compare("ult", bound), x, bound)


@RULES.formula("add sub", f"{INTEGERS} {PACKED_INTEGERS}", 2)
def _add(step: Step, a: Expr, b: Expr) -> Expr:
    operation = add if step.opcode == "add" else sub
    if step.type.name == "s32" and step.take("sat"):
        return clamp(operation(a.to(i64), b.to(i64)), -(2**31), 2**31 - 1).to(i32)
    return operation(a, b)


@RULES.rule("mul mad", INTEGERS)
def _multiply(step: Step) -> None:
    half = step.take("lo", "hi", "wide")
    signed = step.type.signed
    result = TYPES.get(f"b{2 * step.type.width}") if half == "wide" else step.type
    if not (half and result):
        raise step.refusal()
    a, b, *addend = step.sources(step.type, step.type, *[result] * (step.opcode == "mad"))
    if half == "hi":
        product = bitwise.high_product(a, b, signed=signed)
    else:
        product = a.to(result.element, signed=signed) * b.to(result.element, signed=signed)
    step.write(sum(addend, product))


@RULES.rule("mul24 mad24", "u32 s32")
def _multiply_24_bits(step: Step) -> None:
    a, b, *addend = step.sources(*[step.type] * (2 if step.opcode == "mul24" else 3))
    step.take("lo")
    step.write(sum(addend, bitwise.product_of_24_bits(a, b, signed=step.type.signed)))


@RULES.formula("sad", INTEGERS, 3)
def _add_distance(step: Step, a: Expr, b: Expr, c: Expr) -> Expr:
    return bitwise.add_distance(a, b, c, signed=step.type.signed)


@RULES.formula("div rem", INTEGERS, 2)
def _divide(step: Step, a: Expr, b: Expr) -> Expr:
    kinds = (arith.DivUIOp, arith.DivSIOp) if step.opcode == "div" else (arith.RemUIOp, arith.RemSIOp)
    return a.apply(kinds[step.type.signed], b)


@RULES.formula("abs neg", "s16 s32 s64", 1)
def _change_sign(step: Step, a: Expr) -> Expr:
    return where(a < 0, -a, a) if step.opcode == "abs" else -a


@RULES.formula("min max", f"{INTEGERS} {PACKED_INTEGERS}", 2)
def _extreme(step: Step, a: Expr, b: Expr) -> Expr:
    kinds = (arith.MinUIOp, arith.MinSIOp) if step.opcode == "min" else (arith.MaxUIOp, arith.MaxSIOp)
    result = a.apply(kinds[step.type.signed], b)
    return at_least(result, 0) if step.take("relu") else result


@RULES.rule("dp4a dp2a", "u32 s32", type_count=2)
def _dot_product(step: Step) -> None:
    a, b, total = step.sources("b32", "b32", "b32")
    left = unpacked(a, i8, 4) if step.opcode == "dp4a" else unpacked(a, i16, 2)
    right = unpacked(b, i8, 4)
    if step.opcode == "dp2a" and step.take("lo", "hi") == "hi":
        right = right[2:]
    for x, y in zip(left, right):
        total += x.to(i32, signed=step.types[0].signed) * y.to(i32, signed=step.type.signed)
    step.write(total)


@RULES.formula("and or xor", f"pred {INTEGERS}", 2)
def _logic(step: Step, a: Expr, b: Expr) -> Expr:
    return LOGIC[step.opcode](a, b)


@RULES.formula("not cnot", f"pred {INTEGERS}", 1)
def _not(step: Step, a: Expr) -> Expr:
    return ~a if step.opcode == "not" else a.equals(0).to(a.element, signed=False)


def _from_truth_table(table: int, inputs: list[Expr]) -> Expr | int:
    """The first input chooses the table's upper half. A constant result is 0 or -1."""
    if not inputs:
        return -table
    first, *rest = inputs
    size = 1 << len(rest)
    if_set, if_clear = divmod(table, 1 << size)
    base = _from_truth_table(if_clear, rest)
    if if_set == if_clear:
        return base
    change = _from_truth_table(if_set ^ if_clear, rest)
    term = first & change if isinstance(change, Expr) else first
    return term ^ base if if_clear else term


@RULES.rule("lop3", "b32")
def _any_logic(step: Step) -> None:
    *inputs, last = step.sources("b32", "b32", "b32", "b32")
    table = literal(step.operands[-1])
    if not isinstance(table, int):
        raise step.refusal("whose truth table must be a number")
    step.write(last.like(_from_truth_table(table & 0xFF, inputs)))


def _shift_left(a: Expr, count: Expr) -> Expr:
    """PTX's shifts take any count."""
    return where(count.compare("ult", a.width), a << (count & a.width - 1).to(a.element), 0)


def _shift_right(a: Expr, count: Expr, signed: bool) -> Expr:
    if signed:
        return a.signed_shift(_unsigned_at_most(count, a.width - 1).to(a.element))
    return where(count.compare("ult", a.width), a >> (count & a.width - 1).to(a.element), 0)


@RULES.rule("shl shr", INTEGERS)
def _shift(step: Step) -> None:
    a, count = step.sources(step.type, "u32")
    step.write(_shift_left(a, count) if step.opcode == "shl" else _shift_right(a, count, step.type.signed))


@RULES.formula("shf", "b32", 3)
def _funnel_shift(step: Step, low: Expr, high: Expr, count: Expr) -> Expr:
    count = _unsigned_at_most(count, 32) if step.take("clamp", "wrap") == "clamp" else count & 31
    count = 32 - count if step.take("l", "r") == "l" else count
    return (packed([low, high]) >> count.to(i64)).to(i32)


@RULES.rule("prmt", "b32")
def _permute(step: Step) -> None:
    """Each nibble of the selector picks one of eight bytes. Its top bit asks for that byte's sign instead."""
    low, high, selectors = step.sources("b32", "b32", "b32")
    known = literal(step.operands[-1])
    if not isinstance(known, int):
        picked = unpacked(bitwise.permute_bytes(low, high, selectors), i8, 4)
        wants_sign = [(selectors & 8 << 4 * index).differs(0) for index in range(4)]
        step.write(
            packed([where(sign, byte.signed_shift(7), byte) for sign, byte in zip(wants_sign, picked)])
        )
        return
    choices = unpacked(low, i8, 4) + unpacked(high, i8, 4)
    nibbles = [known >> 4 * index & 15 for index in range(4)]
    step.write(packed([choices[n] if n < 8 else choices[n - 8].signed_shift(7) for n in nibbles]))


@RULES.formula("popc clz", "b32 b64", 1)
def _count(step: Step, a: Expr) -> Expr:
    return a.math("ctpop" if step.opcode == "popc" else "ctlz").to(i32)


@RULES.formula("brev", "b32 b64", 1)
def _reverse(step: Step, a: Expr) -> Expr:
    return bitwise.reverse_bits(a)


@RULES.formula("bfind", _LONG, 1)
def _find_highest(step: Step, a: Expr) -> Expr:
    a = where(a < 0, ~a, a) if step.type.signed else a
    zeros = a.math("ctlz").to(i32)
    return where(a.equals(0), -1, zeros if step.take("shiftamt") else a.width - 1 - zeros)


def _low_bits(model: Expr, count: Expr) -> Expr:
    return ~_shift_left(model.like(-1), count)


@RULES.rule("bfe", _LONG)
def _extract_field(step: Step) -> None:
    a, start, length = step.sources(step.type, "u32", "u32")
    length &= 0xFF
    shifted = _shift_right(a, start & 0xFF, step.type.signed)
    mask = _low_bits(a, length)
    if not step.type.signed:
        step.write(shifted & mask)
        return
    is_negative = (_shift_right(shifted, length - 1, True) & 1).differs(0) & length.differs(0)
    step.write(where(is_negative, shifted | ~mask, shifted & mask))


@RULES.rule("bfi", "b32 b64")
def _insert_field(step: Step) -> None:
    field, base, start, length = step.sources(step.type, step.type, "u32", "u32")
    start &= 0xFF
    mask = _shift_left(_low_bits(base, length & 0xFF), start)
    step.write(base & ~mask | _shift_left(field, start) & mask)


@RULES.formula("szext", "u32 s32", 2)
def _extend(step: Step, a: Expr, length: Expr) -> Expr:
    length = _unsigned_at_most(length, 32) if step.take("clamp", "wrap") == "clamp" else length & 31
    return _shift_right(_shift_left(a, 32 - length), 32 - length, step.type.signed)


@RULES.formula("bmsk", "b32", 2)
def _mask(step: Step, start: Expr, length: Expr) -> Expr:
    if step.take("clamp", "wrap") == "wrap":
        start &= 31
        length &= 31
    return _shift_left(_low_bits(start, length), start)
