"""Integers that wrap round within a tile, or lie at the ends of their type, give exact values."""

import numpy as np
import pytest
from support.engines import load
from support.sketch import Sketch
from support.upstream import needs_upstream

import tilewright
from tilewright.runtime.guards import between_guards

SIZE = 64
ELEMENTS = np.arange(SIZE)
each_target = pytest.mark.parametrize(
    "engine", ["reference", "native", "ascend", pytest.param("upstream", marks=needs_upstream)]
)


def signed(number, bits):
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def assert_reads(engine, k, pointer, mask, cases):
    """Each case is the scalar arguments, and the place in `x` that each element reads, or None."""
    k.store(k.out + k.arange(SIZE), k.load(pointer, mask, -1))
    kernel = load(k.text(), engine)
    for scalars, places in cases:
        out = np.zeros(SIZE, np.int32)
        kernel[1](between_guards(np.arange(1024, dtype=np.int32)), out, *scalars)
        assert out.tolist() == [-1 if place is None else place for place in places], scalars


@each_target
@pytest.mark.parametrize("direction", [1, -1, 3])
def test_an_unsigned_index_that_passes_zero(engine, direction):
    k = Sketch(x="*i32", out="*i32", start="i32", n="i32")
    index = k.start + k.arange(SIZE) * direction
    cases = [
        ((start, 50), [at if 0 <= at < 50 else None for at in start + ELEMENTS * direction])
        for start in (-2, -40, 0, 30)
    ]
    assert_reads(engine, k, k.x + index.cast("arith.extui", "i64"), index.compare("ult", k.n), cases)


@each_target
def test_an_unsigned_index_that_passes_the_sign_bit(engine):
    k = Sketch(x="*i32", out="*i32", start="i32")
    offset = (k.start + k.arange(SIZE)).cast("arith.extui", "i64") - (2**31 - 100)
    assert_reads(engine, k, k.x + offset, offset >= 0, [((2**31 - 20,), 80 + ELEMENTS)])


@each_target
def test_a_truncation_that_passes_the_sign_bit(engine):
    k = Sketch(x="*i32", out="*i32", start="i64")
    narrow = (k.start + k.arange(SIZE).wide()).cast("arith.trunci", "i32")
    places = [None] * 20 + list(range(SIZE - 20))
    assert_reads(engine, k, k.x + (narrow.wide() + 2**31), narrow < 0, [((2**31 - 20,), places)])


@each_target
def test_a_remainder_of_an_unsigned_index_that_passes_the_sign_bit(engine):
    k = Sketch(x="*i32", out="*i32", start="i32")
    place = k.binary("remui", k.start + k.arange(SIZE), 1000)
    cases = [((signed(start, 32),), (start + ELEMENTS) % 2**32 % 1000) for start in (2**31 - 9, 2**32 - 9)]
    assert_reads(engine, k, k.x + place, place >= 0, cases)


@pytest.mark.slow(keep=7)
@each_target
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(("above", "below"), [("sge", "sle"), ("sgt", "slt")])
def test_an_interval_at_the_ends_of_its_type(engine, bits, direction, above, below):
    type = f"i{bits}"
    k = Sketch(x="*i32", out="*i32", first=type, low=type, high=type)
    steps = k.arange(SIZE).wide() if bits == 64 else k.arange(SIZE)
    key = k.first + steps if direction > 0 else k.first - steps
    least, greatest, slack = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, above == "sgt"
    cases = []
    for lowest in (least, greatest - SIZE + 1):
        keys = range(lowest, lowest + SIZE)[::direction]
        for low, high in [(lowest + 3, lowest + 9), (least, greatest), (greatest, least), (least, least)]:
            places = [at if low + slack <= each <= high - slack else None for at, each in enumerate(keys)]
            cases.append(((keys[0], low, high), places))
    mask = key.compare(above, k.low) & key.compare(below, k.high)
    assert_reads(engine, k, k.x + k.arange(SIZE), mask, cases)


@each_target
def test_equality_of_keys_that_pass_the_sign_bit(engine):
    k = Sketch(x="*i32", out="*i32", start="i32", key="i32")
    cases = [((2**31 - 5, -(2**31) + 2), [7 if at == 7 else None for at in ELEMENTS])]
    assert_reads(engine, k, k.x + k.arange(SIZE), (k.start + k.arange(SIZE)).compare("eq", k.key), cases)


@each_target
def test_an_unsigned_bound_next_to_the_sign_bit(engine):
    k = Sketch(x="*i32", out="*i32", start="i32")
    cases = [((-(2**31) + 3,), [at if at > 4 else None for at in ELEMENTS])]
    assert_reads(engine, k, k.x + k.arange(SIZE), (k.start - k.arange(SIZE)).compare("ult", 2**31 - 1), cases)


@each_target
@pytest.mark.parametrize(("element", "dtype"), [("i8", np.uint8), ("i16", np.uint16), ("i64", np.uint64)])
def test_a_histogram_reads_its_values_as_unsigned(engine, element, dtype):
    k = Sketch(x=f"*{element}", out="*i32")
    values = k.load(k.x + k.arange(256))
    k.store(k.out + k.arange(256), values.apply(f"tt.histogram {values}", element="i32"))
    x, out = np.arange(256).astype(dtype), np.zeros(256, np.int32)
    x[:2] = 255, np.iinfo(dtype).max - 254
    load(k.text(), engine)[1](x, out)
    assert out.tolist() == np.bincount(x[x <= 255].astype(int), minlength=256).tolist()


def test_the_sanitizer_lets_an_unsigned_index_wrap():
    k = Sketch(x="*i32", start="i32")
    offset = (k.start + k.arange(SIZE)).cast("arith.extui", "i64") - (2**31 - 100)
    k.store(k.x + offset, 1)
    x = np.zeros(1024, np.int32)
    tilewright.load(k.text(), sanitize=True)[1](x, 2**31 - 20)
    assert np.flatnonzero(x).tolist() == list(range(80, 80 + SIZE))
