"""128-bit vectors, which have no masked accesses, and on x86 no fused multiply-add."""

import mmap
import re

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright
from tilewright.runtime.guards import between_guards

DTYPES = {"i8": np.int8, "i16": np.int16, "f32": np.float32, "i64": np.int64}
BLOCK = 128


@pytest.fixture(autouse=True)
def narrow_vectors(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "128")


def one_page(dtype):
    """Between two that cannot be read."""
    return between_guards((np.arange(mmap.PAGESIZE // np.dtype(dtype).itemsize) % 100 + 1).astype(dtype))


@pytest.mark.parametrize("stride", [1, 2, -1, 7])
@pytest.mark.parametrize("element", DTYPES)
def test_a_tail_of_any_length_stays_in_its_page(element, stride):
    k = Sketch(x=f"*{element}", out=f"*{element}", first="i32", n="i32")
    place, inside = k.first + k.arange(BLOCK) * stride, k.arange(BLOCK) < k.n
    k.store(k.out + place, k.load(k.x + place, inside), inside)
    kernel = tilewright.load(k.text())
    x, out = one_page(DTYPES[element]), one_page(DTYPES[element])
    for n in range(70):
        for last in (0 if stride < 0 else x.size - 1, x.size // 2 + 250 * np.sign(stride)):
            places = last - stride * np.arange(n)
            out[:] = 0
            kernel[1](x, out, last - stride * (n - 1), n)
            np.testing.assert_array_equal(out, np.where(np.isin(np.arange(x.size), places), x, 0))


@pytest.mark.parametrize("element", DTYPES)
def test_lanes_that_data_switches_off_touch_nothing(element):
    k = Sketch(x=f"*{element}", out=f"*{element}", loaded=f"*{element}", flags="*i32", first="i32")
    lane = k.arange(BLOCK)
    is_on = k.load(k.flags + lane) > 0
    values = k.load(k.x + k.first + lane, is_on, other=-1)
    k.store(k.loaded + lane, values)
    k.store(k.out + k.first + lane, values, is_on)
    kernel = tilewright.load(k.text())
    x, out, loaded = one_page(DTYPES[element]), one_page(DTYPES[element]), np.empty(BLOCK, DTYPES[element])
    random = np.random.default_rng(0)
    for first in (-BLOCK, -67, -3, 0, x.size - BLOCK + 5, x.size - 61, x.size):
        places = first + np.arange(BLOCK)
        for share in (0, 0.1, 0.5, 0.9, 1):
            flags = (random.random(BLOCK) < share) & (places >= 0) & (places < x.size)
            out[:] = 0
            kernel[1](x, out, loaded, flags.astype(np.int32), first)
            np.testing.assert_array_equal(loaded, np.where(flags, x[places % x.size], -1))
            np.testing.assert_array_equal(out, np.where(np.isin(np.arange(x.size), places[flags]), x, 0))


def elementwise(op, count):
    k = Sketch(x="*f32", out="*f32")
    place = k.pid() * BLOCK + k.arange(BLOCK)
    operands = [k.load(k.x + place * count + number) for number in range(count)]
    text = f"{op} {', '.join(map(str, operands))} : {operands[0].type}"
    k.store(k.out + place, k.op(text, (BLOCK,), "f32"))
    return k.text()


def test_fma_rounds_once():
    # These products are ties, which an addend that `f64` cannot hold beside them must break.
    near_ties = [
        (sign * scale * (1 + 2**-12), 1 + odd * 2**-12, addend * scale)
        for sign in (1, -1)
        for scale in (1, 2.0**-60)
        for odd in (1, 3)
        for addend in (2.0**-80, -(2.0**-80), 0)
    ]
    below_normal = [
        (2.0**-75 * (1 + 2**-23), 2.0**-75 * (1 - 2**-23), 2.0**-127 + n * 2.0**-149) for n in (0, 1)
    ]
    edges = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 3e38])
    grid = np.stack(np.meshgrid(edges, edges, edges), -1).reshape(-1, 3)
    x = np.resize(np.concatenate([near_ties, below_normal, grid]).astype(np.float32), (5 * BLOCK, 3))
    found, expected = np.empty((2, len(x)), np.float32)
    tilewright.load(elementwise("math.fma", 3))[5](x, found)
    tilewright.load(elementwise("math.fma", 3), "reference")[5](x, expected)
    assert found[0] == 1 + 2**-11 + 2**-23
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize(("op", "count"), [("math.fma", 3), ("math.exp", 1), ("math.tanh", 1)])
def test_math_calls_no_library(op, count):
    assert not re.search(r"\bfmaf\b", tilewright.compile(elementwise(op, count), to="native"))
