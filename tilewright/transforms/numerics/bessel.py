"""Bessel functions in `f64`: Miller's recurrence or a power series up to `_FAR`, then Hankel's series."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import factorial, inf, log, nan, pi, sqrt

from numpy import euler_gamma
from xdsl.dialects.builtin import f64, i32
from xdsl.ir import SSAValue

from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop
from tilewright.transforms.numerics.exact import is_infinite, with_sign
from tilewright.transforms.numerics.expression import Expr, Site, at_least, at_most, fma, polynomial, where

_FAR = 20
# Orders above this add nothing to the sums below `_FAR`.
_HIGHEST_ORDER = 54


def _hankel_coefficients(order: int) -> list[float]:
    return list(
        accumulate(range(1, 26), lambda a, k: a * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k), initial=1.0)
    )


def _far(order: int, x: Expr) -> tuple[Expr, Expr]:
    """J and Y."""
    coefficients = _hankel_coefficients(order)
    step = -1 / (x * x)
    p = polynomial(step, coefficients[::2])
    q = polynomial(step, coefficients[1::2]) / x
    sine = x.math("sin")
    cosine = x.math("cos")
    real, imaginary = (sine - cosine, -sine - cosine) if order else (sine + cosine, sine - cosine)
    amplitude = 1 / sqrt(pi) / x.math("sqrt")
    return amplitude * (p * real - q * imaginary), amplitude * (p * imaginary + q * real)


def _near(order: int, x: Expr) -> tuple[Expr, Expr]:
    """J and Y. The recurrence is on u[n] = J[n] n! / (x / 2)**n, which stays in range however small x is."""
    quarter_square = x * x * 0.25
    u = [x.like(1), x.like(0)]
    for n in range(_HIGHEST_ORDER, 0, -1):
        u.insert(0, fma(quarter_square * (-1 / (n * (n + 1))), u[1], u[0]))

    def series(first: int, weight: Callable[[int], float]) -> Expr:
        """The sum of weight(k) J[first + 2 k], but for a common factor."""
        total = x.like(0)
        for k, n in reversed(list(enumerate(range(first, _HIGHEST_ORDER, 2)))):
            total = fma(total, quarter_square, u[n] * (weight(k) / factorial(n)))
        return total * (x * 0.5) if first else total

    # J[0] + 2 J[2] + 2 J[4] + ... is one, and Neumann's series give Y.
    common_factor = series(0, lambda k: 2 if k else 1)
    logarithm = x.math("log") + (euler_gamma - log(2))
    if order == 0:
        first_kind = u[0]
        second_kind = fma(logarithm, u[0], series(0, lambda k: k and -2 * (-1) ** k / k))
    else:
        first_kind = u[1] * (x * 0.5)
        odd_orders = series(1, lambda k: -((-1) ** k) * (2 * k + 1) / (k * (k + 1)) if k else -1)
        second_kind = fma(logarithm, first_kind, odd_orders) - u[0] / x
    return first_kind / common_factor, second_kind * (2 / pi / common_factor)


def _both_kinds(order: int, x: Expr) -> list[Expr]:
    """J and Y of order 0 or 1, for an `x` that is not negative."""
    pairs = zip(_near(order, x), _far(order, x))
    return [where(x < _FAR, near, where(x.equals(inf), 0, far)) for near, far in pairs]


def first_kind(order: int, x: Expr) -> Expr:
    of_size = _both_kinds(order, abs(x))[0]
    return with_sign(1, x) * of_size if order else of_size


def second_kind(order: int, x: Expr) -> Expr:
    return where(x.equals(0), -inf, _both_kinds(order, x)[1])


def modified(order: int, x: Expr) -> Expr:
    size = abs(x)
    near = polynomial(x * x * 0.25, [1 / (factorial(k) * factorial(k + order)) for k in range(38)])
    root = (size * 0.5).math("exp")
    far = polynomial(-1 / size, _hankel_coefficients(order)) / (size * (2 * pi)).math("sqrt") * root * root
    of_size = where(size < _FAR, near * (size * 0.5) if order else near, where(size > 1000, inf, far))
    return with_sign(of_size, x) if order else of_size


def _repeat(count: Expr, state: Sequence[Expr], step: Callable[..., Sequence[Expr]]) -> list[Expr]:
    """Apply `step(k, *state)` for k from 1 to each element's `count`.

    An op is built where its left operand was, so `step` must begin each expression with an argument.
    """

    def body(b: TileBuilder, index: SSAValue, *values: SSAValue) -> list[SSAValue]:
        site = Site(b)
        carried = [Expr(value, site) for value in values]
        k = Expr(b.splat(b.add(index, 1), shape_of(count.value.type)), site)
        stepped = step(k.to(f64), *carried)
        return [where(k <= count, new, old).value for new, old in zip(stepped, carried)]

    b = count.site.builder
    loop = for_loop(b, 0, b.reduce_all(arith.MaxSIOp, count.value), [x.value for x in state], body)
    return [Expr(result, count.site) for result in loop.results]


def _raise_order(zeroth: Expr, first: Expr, order: Expr, x: Expr) -> Expr:
    def step(k: Expr, lower: Expr, higher: Expr) -> tuple[Expr, Expr]:
        return higher, where(is_infinite(higher), higher, k * 2 / x * higher - lower)

    return _repeat(order, (zeroth, first), step)[0]


def yn(order: Expr, x: Expr) -> Expr:
    return where(order < 0, nan, _raise_order(second_kind(0, x), second_kind(1, x), order, x))


def jn(order: Expr, x: Expr) -> Expr:
    """Raising the order is stable only up to x. The ratios J[n] / J[n - 1] above that are found downward."""
    size = abs(x)
    wanted = order.to(f64)
    turning = where(size < wanted, size.math("floor"), wanted)
    top = wanted + (wanted.math("cbrt") * 10 + 12).math("floor")

    def step(k: Expr, ratio: Expr, product: Expr) -> tuple[Expr, Expr]:
        n = -k + top + 1
        ratio = Expr(size.value, k.site) / fma(-ratio, size, n * 2)
        return ratio, where(n <= wanted, product * ratio, product)

    count = where(turning < wanted, at_most(top - turning, 2**31 - 1), 0).to(i32)
    product = _repeat(count, (x.like(0), x.like(1)), step)[1]
    of_size = (
        _raise_order(first_kind(0, size), first_kind(1, size), at_least(turning, 0).to(i32), size) * product
    )
    return where(order < 0, nan, where((order & 1).equals(0), of_size, with_sign(1, x) * of_size))
