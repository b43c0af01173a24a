"""Integer division, which the vector core has no instruction for, from quotients of floats."""

from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import SSAValue

from tilewright.lowering.pto import integers, wide
from tilewright.lowering.pto.tiles import Operand, VectorBuilder, copy
from tilewright.lowering.pto.wide import Wide

_LARGEST_FLOAT_IN_I32 = float((1 << 31) - 128)
_LARGEST_FLOAT_IN_I64 = float((1 << 63) - (1 << 39))
# More than all roundings of an estimate, so that it is never too large. Each then settles 19 bits.
_JUST_BELOW_ONE = 1 - 2.0**-20
_STEPS_FOR_63_BITS = 4


def divide_signed(v: VectorBuilder, a: Operand, b: Operand, remainder: bool) -> SSAValue:
    """The quotient, rounded towards zero, or what it leaves."""
    a = v.tile(a)
    if isinstance(b, int) and b > 0 and b.bit_count() == 1:
        quotient = v.binary("shr", v.sub(a, v.mul(integers.sign_of(v, a), b - 1)), b.bit_length() - 1)
    else:
        quotient = _quotient(v, a, v.tile(b))
    return v.sub(a, v.mul(quotient, b)) if remainder else quotient


def _quotient(v: VectorBuilder, a: SSAValue, b: SSAValue) -> SSAValue:
    """Two float divisions leave the quotient at most one off, and the rest tells which way.

    It works on the negated magnitudes, as the lowest integer has no positive one.
    """
    sign_a, sign_b = (v.add(v.mul(integers.sign_of(v, each), 2), 1) for each in (a, b))
    sign = v.mul(sign_a, sign_b)
    rest = v.mul(v.mul(a, sign_a), -1)
    divisor = v.mul(v.mul(b, sign_b), -1)
    float_divisor = v.convert(divisor, f32)
    quotient: Operand = 0
    for _ in range(2):
        estimate = v.binary("div", v.convert(rest, f32), float_divisor)
        step = v.convert(v.binary("min", estimate, _LARGEST_FLOAT_IN_I32), i32, "TRUNC")
        quotient = v.add(quotient, step)
        rest = v.sub(rest, v.mul(step, divisor))
    too_small = v.tile(v.at_most(rest, divisor))
    too_large = v.clamp(rest, 0, 1)
    return v.mul(v.sub(v.add(quotient, too_small), too_large), sign)


def divide_unsigned(v: VectorBuilder, a: Operand, b: Operand, remainder: bool) -> SSAValue:
    """Half of `a` is no negative number, and twice its quotient is at most one too small."""
    a = v.tile(a)
    b = v.tile(b)
    half = _quotient(v, integers.shift_right_unsigned(v, a, 1), b)
    # A divisor from 2^31 on looks negative, and is above that half.
    quotient = v.mul(half, v.add(v.mul(integers.sign_of(v, b), 2), 2))
    is_right = integers.below_unsigned(v, v.sub(a, v.mul(quotient, b)), b)
    quotient = v.add(quotient, v.tile(~is_right))
    return v.sub(a, v.mul(quotient, b)) if remainder else quotient


def divide_magnitudes(v: VectorBuilder, a: Wide, b: Wide, signed: bool) -> tuple[Wide, Wide]:
    """The quotient and the remainder of `a` and `b` without their signs."""
    if not signed:
        return _long_division(v, a, b, _STEPS_FOR_63_BITS + 1)
    return _long_division(v, with_sign(v, a, a.high), with_sign(v, b, b.high), _STEPS_FOR_63_BITS)


def with_sign(v: VectorBuilder, a: Wide, sign: Operand) -> Wide:
    """`a`, negated where the word `sign` is negative."""
    if isinstance(sign, int) and sign >= 0:
        return a
    return wide.select(v, v.mask(integers.sign_of(v, sign)), wide.subtract(v, Wide(0, 0), a), a)


def _roughly(v: VectorBuilder, a: Wide) -> SSAValue:
    """The unsigned number as a float, rounded twice."""
    low, high = (integers.unsigned_to_float(v, v.tile(word)) for word in a)
    return v.add(v.mul(high, 2.0**32), low)


def _long_division(v: VectorBuilder, a: Wide, b: Wide, steps: int) -> tuple[Wide, Wide]:
    """The unsigned quotient and remainder. Each step takes off a multiple of `b` that floats estimate."""
    scale = v.binary("div", _JUST_BELOW_ONE, _roughly(v, b))
    homes = [v.new(i32) for _ in range(4)]
    quotient = Wide(*homes[:2])
    rest = Wide(*homes[2:])

    def keep(*words: Operand) -> None:
        for word, home in zip(words, homes):
            copy(v.code, v.tile(word), home)

    keep(0, 0, *a)
    with v.code.loop(0, steps):
        estimate = v.binary("min", v.mul(_roughly(v, rest), scale), _LARGEST_FLOAT_IN_I64)
        step = wide.from_tile(v, v.convert(estimate, i64, "TRUNC"))
        keep(*wide.add(v, quotient, step), *wide.subtract(v, rest, wide.multiply(v, step, b)))
    is_right = wide.below(v, rest, b, signed=False)
    return (
        wide.add(v, quotient, Wide(v.tile(~is_right), 0)),
        wide.select(v, is_right, rest, wide.subtract(v, rest, b)),
    )
