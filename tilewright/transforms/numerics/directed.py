"""Rounding toward zero (`rz`), down (`rd`) and up (`ru`), without changing the processor's mode.

Each function rounds to nearest, finds the sign of what that lost, and steps to the neighbour if need be.
Operands are scaled to near one first, so that the loss neither underflows nor overflows.
"""

from xdsl.ir import Attribute

from tilewright.transforms.numerics.exact import frexp, has_sign_bit, ldexp, saturating_integer, two_sum
from tilewright.transforms.numerics.expression import Expr, at_least, fma, where


def _step(nearest: Expr, too_low: Expr, too_high: Expr, rounding: str) -> Expr:
    bits = nearest.bits()
    is_negative = has_sign_bit(nearest)
    if rounding == "rz":
        return where(where(is_negative, too_low, too_high), bits - 1, bits).as_float(nearest.element)
    if rounding == "ru":
        return where(too_low, where(is_negative, bits - 1, bits + 1), bits).as_float(nearest.element)
    return where(too_high, where(is_negative, bits + 1, bits - 1), bits).as_float(nearest.element)


def _redirect(nearest: Expr, loss: Expr, rounding: str) -> Expr:
    """`loss` has the sign of the exact result less `nearest`. It is NaN where an operand was not finite."""
    return _step(nearest, loss > 0, loss < 0, rounding)


def add(a: Expr, b: Expr, rounding: str) -> Expr:
    if rounding == "rd":
        # This way round, a sum that cancels is -0.
        return -add(-a, -b, "ru")
    total = a + b
    return _redirect(total, where(abs(a) > abs(b), b - (total - a), a - (total - b)), rounding)


def multiply(a: Expr, b: Expr, rounding: str) -> Expr:
    product = a * b
    (a, a_exponent) = frexp(a)
    (b, b_exponent) = frexp(b)
    return _redirect(product, fma(a, b, -ldexp(product, -a_exponent - b_exponent)), rounding)


def divide(a: Expr, b: Expr, rounding: str) -> Expr:
    quotient = a / b
    (a, a_exponent) = frexp(a)
    (b, b_exponent) = frexp(b)
    return _redirect(quotient, fma(-ldexp(quotient, b_exponent - a_exponent), b, a) * b, rounding)


def square_root(x: Expr, rounding: str) -> Expr:
    root = x.math("sqrt")
    fraction, exponent = frexp(root)
    return _redirect(root, fma(-fraction, fraction, ldexp(x, exponent * -2)), rounding)


def multiply_add(a: Expr, b: Expr, c: Expr, rounding: str) -> Expr:
    if rounding == "rd":
        return -multiply_add(-a, b, -c, "ru")
    nearest = fma(a, b, c)
    (a, a_exponent) = frexp(a)
    (b, b_exponent) = frexp(b)
    (c, c_exponent) = frexp(c)
    product_exponent = where((a * b).equals(0), c_exponent, a_exponent + b_exponent)
    top = where(c.equals(0), product_exponent, at_least(product_exponent, c_exponent))
    # Of a term that lies wholly below the other's last bit, only the sign matters.
    negligible = -2 * a.format.fraction_bits - 8
    a = ldexp(a, at_least(product_exponent - top, negligible))
    c = ldexp(c, at_least(c_exponent - top, negligible))
    product = a * b
    partial, low = two_sum(c, fma(a, b, -product))
    high, middle = two_sum(product, partial)
    return _redirect(nearest, high - ldexp(nearest, -top) + middle + low, rounding)


def narrow(x: Expr, element: Attribute, rounding: str) -> Expr:
    nearest = x.to(element)
    return _redirect(nearest, x - nearest.to(x.element), rounding)


def from_integer(x: Expr, element: Attribute, rounding: str, *, signed: bool) -> Expr:
    nearest = x.to(element, signed=signed)
    back = saturating_integer(nearest, x.element, signed=signed)
    less = "slt" if signed else "ult"
    is_past_the_largest = nearest >= 2.0 ** (x.width - signed)
    return _step(nearest, back.compare(less, x), x.compare(less, back) | is_past_the_largest, rounding)


def to_whole(x: Expr, rounding: str) -> Expr:
    return x.math({"rn": "roundeven", "rz": "trunc", "rd": "floor", "ru": "ceil"}[rounding])
