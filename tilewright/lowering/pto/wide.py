"""64-bit integers on the vector core, which can load and store them but not compute with them."""

from typing import NamedTuple

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue

from tilewright.analysis.ascend.layout import Layout
from tilewright.dialects import pto
from tilewright.lowering.pto import integers
from tilewright.lowering.pto.tiles import Mask, Operand, VectorBuilder, reinterpreted


class Wide(NamedTuple):
    low: Operand
    high: Operand


def from_tile(v: VectorBuilder, tile: SSAValue) -> Wide:
    words = reinterpreted(v.code, tile, i32)
    result = (v.new(i32), v.new(i32))
    for plane, pattern in zip(result, ("P0101", "P1010")):
        v.code.emit(pto.TGatherOp.by_pattern(words, plane, pattern))
    return Wide(*result)


def to_tile(v: VectorBuilder, a: Wide) -> SSAValue:
    pairs = VectorBuilder(v.code, Layout(v.layout.rows, 2 * v.layout.width))
    word = pairs.count()
    pair = pairs.binary("shr", word, 1)
    is_low = pairs.compare(pairs.mul(pair, 2), "eq", word)
    low, high = (pairs.gather(v.tile(plane), pair) for plane in a)
    return reinterpreted(v.code, pairs.select(is_low, low, high), i64)


def add(v: VectorBuilder, a: Wide, b: Wide) -> Wide:
    low = v.add(a.low, b.low)
    return Wide(low, v.add(v.add(v.tile(integers.below_unsigned(v, low, b.low)), a.high), b.high))


def subtract(v: VectorBuilder, a: Wide, b: Wide) -> Wide:
    borrow = v.tile(integers.below_unsigned(v, a.low, b.low))
    return Wide(v.sub(a.low, b.low), v.sub(v.sub(a.high, b.high), borrow))


def multiply(v: VectorBuilder, a: Wide, b: Wide) -> Wide:
    high = integers.high_product(v, a.low, b.low)
    for first, second in ((a.low, b.high), (a.high, b.low)):
        if 0 not in (first, second):
            high = v.add(high, v.mul(first, second))
    return Wide(v.mul(a.low, b.low), high)


def equal(v: VectorBuilder, a: Wide, b: Wide) -> Mask:
    return v.both(v.compare(a.low, "eq", b.low), v.compare(a.high, "eq", b.high))


def below(v: VectorBuilder, a: Wide, b: Wide, signed: bool) -> Mask:
    by_high = ~v.at_most(b.high, a.high) if signed else integers.below_unsigned(v, a.high, b.high)
    by_low = v.both(v.compare(a.high, "eq", b.high), integers.below_unsigned(v, a.low, b.low))
    return v.either(by_high, by_low)


def select(v: VectorBuilder, mask: Mask, a: Wide, b: Wide) -> Wide:
    return Wide(v.select(mask, a.low, b.low), v.select(mask, a.high, b.high))


def shift_left(v: VectorBuilder, a: Wide, count: int) -> Wide:
    if count >= 32:
        return Wide(0, v.binary("shl", a.low, count - 32))
    carried = integers.shift_right_unsigned(v, a.low, 32 - count) if count else 0
    return Wide(v.binary("shl", a.low, count), v.add(v.binary("shl", a.high, count), carried))


def shift_right(v: VectorBuilder, a: Wide, count: int, signed: bool) -> Wide:
    def shifted(word: Operand, count: int) -> Operand:
        if not count:
            return word
        return v.binary("shr", word, count) if signed else integers.shift_right_unsigned(v, word, count)

    if count >= 32:
        return Wide(shifted(a.high, count - 32), integers.sign_of(v, a.high) if signed else 0)
    carried = v.binary("shl", a.high, 32 - count) if count else 0
    return Wide(v.add(integers.shift_right_unsigned(v, a.low, count), carried), shifted(a.high, count))
