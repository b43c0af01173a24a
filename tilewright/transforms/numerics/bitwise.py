"""Integer functions that few machines have for vectors."""

from xdsl.dialects.builtin import IntegerType

from tilewright.transforms.numerics.expression import Expr, where


def _group_sizes(x: Expr) -> list[int]:
    return [1 << level for level in range(x.width.bit_length() - 1)]


def _even_groups(x: Expr, size: int) -> int:
    """The mask of every other group of `size` bits: 0x55..., 0x33..., 0x0F... and so on."""
    return ((1 << x.width) - 1) // ((1 << size) + 1)


def count_ones(x: Expr) -> Expr:
    for size in _group_sizes(x):
        x = (x & _even_groups(x, size)) + (x >> size & _even_groups(x, size))
    return x


def count_leading_zeros(x: Expr) -> Expr:
    for size in _group_sizes(x):
        x |= x >> size
    return (~x).math("ctpop")


def count_trailing_zeros(x: Expr) -> Expr:
    return (~x & x - 1).math("ctpop")


def find_first_set(x: Expr) -> Expr:
    return where(x.equals(0), 0, x.math("cttz") + 1)


def reverse_bits(x: Expr) -> Expr:
    for size in _group_sizes(x):
        x = (x & _even_groups(x, size)) << size | x >> size & _even_groups(x, size)
    return x


def permute_bytes(low: Expr, high: Expr, selectors: Expr) -> Expr:
    result = low.like(0)
    for position in range(4):
        selector = selectors >> 4 * position
        word = where((selector & 4).equals(0), low, high)
        result |= (word >> ((selector & 3) << 3) & 0xFF) << 8 * position
    return result


def high_product(a: Expr, b: Expr, *, signed: bool = False) -> Expr:
    """The upper half of the full product."""
    if a.width < 64:
        wide = IntegerType(max(2 * a.width, 8))
        return (a.to(wide, signed=signed) * b.to(wide, signed=signed) >> a.width).to(a.element)
    low_half = 0xFFFFFFFF
    a_high = a >> 32
    a_low = a & low_half
    b_high = b >> 32
    b_low = b & low_half
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & low_half)
    product = a_high * b_high + (first >> 32) + (second >> 32)
    return product - where(a < 0, b, 0) - where(b < 0, a, 0) if signed else product


def halving_add(a: Expr, b: Expr, *, signed: bool, upward: bool) -> Expr:
    half_difference = (a ^ b).signed_shift(1) if signed else (a ^ b) >> 1
    return (a | b) - half_difference if upward else (a & b) + half_difference


def product_of_24_bits(a: Expr, b: Expr, *, signed: bool) -> Expr:
    a, b = ((x << 8).signed_shift(8) if signed else x & 0xFFFFFF for x in (a, b))
    return a * b


def add_distance(a: Expr, b: Expr, total: Expr, *, signed: bool) -> Expr:
    return where(a.compare("slt" if signed else "ult", b), b - a, a - b) + total
