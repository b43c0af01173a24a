"""Elementary functions of `f32` and `f64` that the `math` dialect lacks, from those that it has."""

from functools import reduce
from math import inf, pi
from operator import add, or_

from tilewright.dialects.upstream import arith
from tilewright.transforms.numerics.exact import is_infinite, is_odd, with_sign
from tilewright.transforms.numerics.expression import Expr, fma, where


def power(x: Expr, y: Expr) -> Expr:
    match arith.constant_value(y.value):
        case 2:
            return x * x
        case 3:
            return x * x * x
    return x.math("powf", y)


def integer_power(x: Expr, n: Expr) -> Expr:
    if arith.constant_value(n.value) in (2, 3):
        return power(x, x.like(arith.constant_value(n.value) or 0))
    # The parity comes from the integer, because a large one rounds to an even float.
    size = abs(x).math("powf", n.to(x.element))
    # The C library gives NaN for a signalling NaN to the power of zero.
    return where((n & 1).equals(0), where(n.equals(0), 1, size), with_sign(size, x))


def cube_root(x: Expr) -> Expr:
    """The C library's `f64` root is off by up to three units, so it gets a step of Newton's method."""
    root = x.math("cbrt")
    if x.width < 64:
        return root
    return where(x.equals(0) | is_infinite(x), root, root - fma(root, root, -(x / root)) / (root * 3))


def _signed_sine(whole: Expr, rest: Expr) -> Expr:
    sine = (rest * pi).math("sin")
    return where(is_odd(whole), 0 - sine, sine)


def sinpi(x: Expr) -> Expr:
    whole = x.math("roundeven")
    return where(whole.equals(x), x * 0, _signed_sine(whole, x - whole))


def cospi(x: Expr) -> Expr:
    whole = x.math("roundeven")
    return _signed_sine(whole, 0.5 - abs(x - whole))


def _scaled_squares(sides: tuple[Expr, ...]) -> tuple[Expr, Expr]:
    """The sum of the squares after scaling by a power of two that keeps them in range, and that power."""
    bias = sides[0].format.bias
    size = reduce(add, map(abs, sides))
    bound = 2.0 ** (bias // 3)
    shift = 2.0 ** (3 * bias // 4)
    scale = where(size > bound, 1 / shift, where(size < 1 / bound, shift, size.like(1)))
    first, *others = (side * scale for side in sides)
    squares = reduce(lambda total, side: fma(side, side, total), others, first * first)
    return where(reduce(or_, map(is_infinite, sides)), inf, squares), scale


def norm(*sides: Expr) -> Expr:
    squares, scale = _scaled_squares(sides)
    return squares.math("sqrt") / scale


def reciprocal_norm(*sides: Expr) -> Expr:
    squares, scale = _scaled_squares(sides)
    length = squares.math("sqrt")
    inverse = 1 / length
    # What the division and the root lost in rounding, relative to the result.
    lost = fma(-inverse, length, 1) + fma(length, length, -squares) * inverse * inverse * 0.5
    return where(lost.is_nan(), inverse, fma(inverse, lost, inverse)) * scale
