"""Narrow floats to and from `f32`, as integer arithmetic on their bits."""

from math import inf, nan

from xdsl.dialects.builtin import i32

from tilewright.transforms.numerics.expression import Expr, at_most, where
from tilewright.transforms.numerics.formats import FORMATS, FloatFormat, Specials

_F32 = FORMATS["f32"]


def _sign_shift(narrow: FloatFormat) -> int:
    return _F32.sign_bit.bit_length() - narrow.sign_bit.bit_length()


def decode(bits: Expr, narrow: FloatFormat) -> Expr:
    """The `f32` for a narrow float that lies in the low bits of an `i32` whose other bits are zero."""
    extra_bits = 23 - narrow.fraction_bits
    if narrow.exponent_bits == _F32.exponent_bits:
        return (bits << extra_bits).as_float()
    size = bits & narrow.sign_bit - 1
    normal = (size << extra_bits) + (_F32.bias - narrow.bias << 23)
    subnormal = (normal + (1 << 23)).as_float() - narrow.smallest_normal
    number = where(size < 1 << narrow.fraction_bits, subnormal, normal.as_float())
    if narrow.specials is Specials.IEEE:
        number = where(
            size.equals(narrow.largest_bits + 1), inf, where(size > narrow.largest_bits, nan, number)
        )
    elif narrow.specials is Specials.NAN_ALL_ONES:
        number = where(size > narrow.largest_bits, nan, number)
    elif narrow.specials is Specials.NAN_MINUS_ZERO:
        number = where(bits.equals(narrow.sign_bit), nan, number)
    return (number.bits() | (bits & narrow.sign_bit) << _sign_shift(narrow)).as_float()


def _drop_bits(bits: Expr, count: int, toward_zero: bool) -> Expr:
    if toward_zero:
        return bits >> count
    return bits + ((1 << count - 1) - 1) + (bits >> count & 1) >> count


def _encode_subnormal(size: Expr, narrow: FloatFormat, toward_zero: bool) -> Expr:
    spacing = narrow.smallest_normal * narrow.epsilon
    # An `f32` of this size has the same spacing, so adding it rounds.
    rounder = spacing / _F32.epsilon
    rounded = size + rounder
    count = rounded.bits() & (1 << 23) - 1
    return where(rounded - rounder > size, count - 1, count) if toward_zero else count


def encode(x: Expr, narrow: FloatFormat, *, toward_zero: bool) -> Expr:
    """The bits of an `f32` once rounded, in an `i32`. Overflow gives infinity, or else NaN."""
    extra_bits = 23 - narrow.fraction_bits
    if narrow.exponent_bits == _F32.exponent_bits:
        return where(x.is_nan(), narrow.nan_bits, _drop_bits(x.bits(), extra_bits, toward_zero))
    size = abs(x)
    normal = _drop_bits(size.bits() - (_F32.bias - narrow.bias << 23), extra_bits, toward_zero)
    if toward_zero:
        normal = where(size < inf, at_most(normal, narrow.largest_bits), normal)
    normal = where(x.is_nan(), narrow.nan_bits, at_most(normal, narrow.largest_bits + 1))
    code = where(size < narrow.smallest_normal, _encode_subnormal(size, narrow, toward_zero), normal)
    signed = code | x.bits() >> _sign_shift(narrow) & narrow.sign_bit
    return where(code.equals(0), code, signed) if narrow.specials is Specials.NAN_MINUS_ZERO else signed


def bits_of(x: Expr) -> Expr:
    """A narrow float's bits, as `decode` takes them."""
    return x.bits().to(i32, signed=False)
