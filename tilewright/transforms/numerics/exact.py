"""Functions of `f32` and `f64` that have exact results: taking floats apart, and putting them together."""

from math import inf

from xdsl.ir import Attribute

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.transforms.numerics.expression import Expr, Operand, at_least, clamp, where


def has_sign_bit(x: Expr) -> Expr:
    return x.bits() < 0


def is_infinite(x: Expr) -> Expr:
    return abs(x).equals(inf)


def is_finite(x: Expr) -> Expr:
    return abs(x) < inf


def is_odd(whole: Expr) -> Expr:
    """Of a float that holds an integer."""
    return (whole * 0.5).math("floor").differs(whole * 0.5)


def absolute(x: Expr) -> Expr:
    return (x.bits() & x.format.sign_bit - 1).as_float()


def copysign(x: Expr, sign: Expr) -> Expr:
    return (x.bits() & x.format.sign_bit - 1 | sign.bits() & x.format.sign_bit).as_float()


def with_sign(size: Operand, x: Expr) -> Expr:
    return x.like(size).math("copysign", x)


def roundeven(x: Expr) -> Expr:
    size = abs(x)
    spacing_of_one = 1 / x.format.epsilon
    return with_sign(where(size < spacing_of_one, size + spacing_of_one - spacing_of_one, size), x)


def floor(x: Expr) -> Expr:
    nearest = x.math("roundeven")
    return where(nearest > x, nearest - 1, nearest)


def ceil(x: Expr) -> Expr:
    return -(-x).math("floor")


def trunc(x: Expr) -> Expr:
    return with_sign(abs(x).math("floor"), x)


def round_half_away(x: Expr) -> Expr:
    whole = abs(x).math("floor")
    return with_sign(where(abs(x) - whole >= 0.5, whole + 1, whole), x)


def frexp(x: Expr) -> tuple[Expr, Expr]:
    """A fraction of size in [0.5, 1) and an exponent, or else `x` and 0 if it is zero or not finite."""
    _, fraction_bits, bias, _ = x.format
    is_subnormal = abs(x) < x.format.smallest_normal
    bits = where(is_subnormal, x * 2.0**fraction_bits, x).bits()
    exponent = ((bits & x.format.sign_bit - 1) >> fraction_bits) - (bias - 1)
    fraction = (bits - (exponent << fraction_bits)).as_float()
    exponent = where(is_subnormal, exponent - fraction_bits, exponent)
    is_regular = is_finite(x) & x.differs(0)
    return where(is_regular, fraction, x), where(is_regular, exponent, 0)


def ldexp(x: Expr, power: Expr) -> Expr:
    _, fraction_bits, bias, _ = x.format
    fraction, exponent = frexp(x)
    power = clamp(power, -4 * bias, 4 * bias).to(exponent.element)
    total = clamp(exponent + power, -bias - fraction_bits - 2, bias + 2)
    # The first of the two factors cannot round.
    half = total.signed_shift(1)
    first, second = ((part + bias << fraction_bits).as_float() for part in (half, total - half))
    return fraction * first * second


def logb(x: Expr) -> Expr:
    exponent = (frexp(x)[1] - 1).to(x.element)
    return where(x.equals(0), -inf, where(is_finite(x), exponent, abs(x)))


def nextafter(x: Expr, target: Expr) -> Expr:
    is_outward = (target > x) ^ has_sign_bit(x)
    neighbour = where(is_outward, x.bits() + 1, x.bits() - 1).as_float()
    neighbour = where(x.equals(0), with_sign(x.format.smallest_normal * x.format.epsilon, target), neighbour)
    return where(x.compare("uno", target), x + target, where(x.equals(target), target, neighbour))


def remainder(x: Expr, y: Expr) -> Expr:
    """IEEE's: the quotient is rounded to nearest, ties to even."""
    step = abs(y)
    rest = abs(x).apply(arith.RemfOp, step + step)
    once = rest - step
    reduced = where(rest + rest > step, where(once + once >= step, once - step, once), rest)
    return where(has_sign_bit(x), -reduced, reduced)


def two_sum(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded sum, and what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def integer_range(element: Attribute, *, signed: bool) -> tuple[int, int]:
    """The least integer that fits, and the first that does not."""
    bound = 1 << bit_width(element) - signed
    return -bound if signed else 0, bound


def saturating_integer(x: Expr, element: Attribute, *, signed: bool) -> Expr:
    """Toward zero. What does not fit gives the nearest integer that does, and NaN gives zero."""
    least, bound = integer_range(element, signed=signed)
    inside = where(x < bound, at_least(x, least), 0)
    return where(x >= bound, bound - 1, inside.to(element, signed=signed))


def gpu_integer(whole: Expr, element: Attribute, *, signed: bool = True) -> Expr:
    """As `saturating_integer`, but on a GPU NaN gives zero only where neither type has 64 bits."""
    result = saturating_integer(whole, element, signed=signed)
    if 64 not in (whole.width, result.width):
        return result
    return where(whole.is_nan(), 1 << result.width - 1, result)
