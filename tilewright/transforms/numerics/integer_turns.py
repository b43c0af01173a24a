"""Sine, cosine and tangent in `f32` and `i32` alone, for targets that lack `f64` and a fused multiply-add.

The angle is reduced to a 32-bit fraction of a turn, so errors are absolute: about 1e-7 for any argument.
"""

from itertools import pairwise
from math import factorial, nan, pi

from xdsl.dialects.builtin import f32, i32

from tilewright.transforms.numerics.exact import is_finite
from tilewright.transforms.numerics.expression import Expr, at_least, polynomial, where
from tilewright.transforms.numerics.trigonometry import TURNS_PER_RADIAN, odd_function

# The first word is the part before the binary point.
_WORDS = [int(TURNS_PER_RADIAN * 2 ** (32 * position)) % 2**32 for position in range(7)]
_SINE = [(-1) ** k / factorial(2 * k + 1) for k in range(5)]
_COSINE = [(-1) ** k / factorial(2 * k) for k in range(5)]


def _turn(size: Expr) -> Expr:
    """The exponent picks the 64 bits of the rate that give neither whole turns nor negligible ones."""
    significand = size.bits() & (1 << 23) - 1 | 1 << 23
    start = at_least((size.bits() >> 23) - 118, 0)
    words = [start.like(word) for word in _WORDS[:3]]
    for position in range(1, 5):
        is_reached = start >= 32 * position
        words = [where(is_reached, later, word) for later, word in zip(_WORDS[position:], words)]
    shift = start & 31
    high, low = (first << shift | second >> 1 >> 31 - shift for first, second in pairwise(words))
    return significand * high + (significand.to(f32) * (low >> 8).to(f32) * 2.0**-24).to(i32)


def _sines(x: Expr, *quarter_turns: int) -> list[Expr]:
    """The sine of the size of `x` plus each of `quarter_turns`."""
    size = abs(x)
    turn = _turn(size)
    is_small = size < pi / 4
    rest = where(is_small, size, (turn << 2).to(f32) * (2 * pi / 2**34))
    rest = where(is_finite(x), rest, nan)
    sine = rest * polynomial(rest * rest, _SINE)
    cosine = polynomial(rest * rest, _COSINE)
    nearest_quadrant = where(is_small, 0, turn + (1 << 29) >> 30)
    quadrants = [nearest_quadrant + extra for extra in quarter_turns]
    return [(where((q & 1).equals(0), sine, cosine).bits() ^ q >> 1 << 31).as_float() for q in quadrants]


def sin(x: Expr) -> Expr:
    return odd_function(x, *_sines(x, 0))


def cos(x: Expr) -> Expr:
    return _sines(x, 1)[0]


def tan(x: Expr) -> Expr:
    sine, cosine = _sines(x, 0, 1)
    return odd_function(x, sine / cosine)
