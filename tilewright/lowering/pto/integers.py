"""Arithmetic on 32-bit elements that the vector core has no instruction for."""

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.lowering.pto.tiles import Mask, Operand, VectorBuilder

SIGN_BIT = -(1 << 31)


def bit_and(v: VectorBuilder, a: Operand, b: Operand) -> SSAValue:
    return v.bitwise(pto.TAndOp, v.tile(a), v.tile(b))


def bit_or(v: VectorBuilder, a: Operand, b: Operand) -> SSAValue:
    return v.bitwise(pto.TOrOp, v.tile(a), v.tile(b))


def bit_xor(v: VectorBuilder, a: Operand, b: Operand) -> SSAValue:
    a = v.tile(a)
    b = v.tile(b)
    return v.sub(bit_or(v, a, b), bit_and(v, a, b))


def sign_of(v: VectorBuilder, a: Operand) -> SSAValue:
    """-1 where `a` is negative, and 0 elsewhere."""
    return v.binary("shr", a, 31)


def sign_extended(v: VectorBuilder, a: Operand, bits: int) -> Operand:
    return a if bits == 32 else v.binary("shr", v.binary("shl", a, 32 - bits), 32 - bits)


def zero_extended(v: VectorBuilder, a: Operand, bits: int) -> Operand:
    if bits in (1, 32):
        return a
    return a % (1 << bits) if isinstance(a, int) else bit_and(v, a, (1 << bits) - 1)


def unsigned_order(v: VectorBuilder, a: Operand) -> Operand:
    """Signed numbers in the order that `a` has as unsigned ones. It is its own inverse."""
    return a ^ SIGN_BIT if isinstance(a, int) else v.add(a, SIGN_BIT)


def below_unsigned(v: VectorBuilder, a: Operand, b: Operand) -> Mask:
    return ~v.at_most(unsigned_order(v, b), unsigned_order(v, a))


def shift_right_unsigned(v: VectorBuilder, a: Operand, count: Operand) -> SSAValue:
    a = v.tile(a)
    shifted = v.binary("shr", a, count)
    if isinstance(count, int):
        return bit_and(v, shifted, 0xFFFFFFFF >> count)
    copies_of_sign = v.binary("shl", v.mul(sign_of(v, a), 2), v.sub(31, count))
    return v.sub(shifted, copies_of_sign)


def high_product(v: VectorBuilder, a: Operand, b: Operand) -> SSAValue:
    """The upper word of an unsigned product, from the products of 16-bit halves."""

    def halves(word: Operand) -> tuple[Operand, Operand]:
        if isinstance(word, int):
            return word & 0xFFFF, word >> 16 & 0xFFFF
        word = v.tile(word)
        return zero_extended(v, word, 16), shift_right_unsigned(v, word, 16)

    a_low, a_high = halves(a)
    b_low, b_high = halves(b)
    middle, carry = halves(v.add(v.mul(a_high, b_low), shift_right_unsigned(v, v.mul(a_low, b_low), 16)))
    other_carry = shift_right_unsigned(v, v.add(v.mul(a_low, b_high), middle), 16)
    return v.add(v.add(v.mul(a_high, b_high), carry), other_carry)


def unsigned_to_float(v: VectorBuilder, a: Operand) -> SSAValue:
    high = shift_right_unsigned(v, a, 16)
    low = zero_extended(v, a, 16)
    return v.add(v.mul(v.convert(high, f32), 65536.0), v.convert(low, f32))
