"""Descriptors, atomics, assertions and printing, in forms that the corpus lacks."""

from functools import reduce
from types import SimpleNamespace

import numpy as np
import pytest
from support.engines import each_engine_and_upstream, load
from support.sketch import Sketch

import tilewright

pytestmark = each_engine_and_upstream

COPY_TILES = """
tt.func public @copy(
  %from: !tt.tensordesc<tensor<4x4xf32>>, %shift: i32, %to: !tt.tensordesc<tensor<4x4xf32>>
) {
  %four = arith.constant 4 : i32
  %x = tt.get_program_id x : i32
  %row = arith.muli %x, %four : i32
  %zero = arith.constant 0 : i32
  %tile = tt.descriptor_load %from[%row, %shift] : !tt.tensordesc<tensor<4x4xf32>> -> tensor<4x4xf32>
  tt.descriptor_store %to[%row, %zero], %tile : !tt.tensordesc<tensor<4x4xf32>>, tensor<4x4xf32>
  tt.return
}
"""


@pytest.mark.parametrize(("padding", "filler"), [("zero", 0), ("nan", np.nan)])
def test_descriptor_arguments(engine, padding, filler):
    x, out = np.arange(40, dtype=np.float32).reshape(5, 8), np.full((8, 4), -1, np.float32)
    source = SimpleNamespace(base=x, shape=[5, 6], strides=[8, 1], padding=padding)
    load(COPY_TILES, engine)[2](source, 4, out[:7, :3])
    want = np.pad(x[:, 4:6], ((0, 2), (0, 1)), constant_values=filler)
    np.testing.assert_array_equal(out, np.pad(want, ((0, 1), (0, 1)), constant_values=-1))


def test_descriptor_gather_and_scatter(engine):
    source = """
    tt.func public @rows(%from: !tt.tensordesc<tensor<1x4xi32>>, %to: !tt.tensordesc<tensor<1x4xi32>>) {
      %one = arith.constant 1 : i32
      %read = arith.constant dense<[3, 0, 9, 1, 1, 2, 2, 2]> : tensor<8xi32>
      %written = arith.constant dense<[1, 0, 2, 3, 4, 5, 8, 9]> : tensor<8xi32>
      %tile = tt.descriptor_gather %from[%read, %one]
        : (!tt.tensordesc<tensor<1x4xi32>>, tensor<8xi32>, i32) -> tensor<8x4xi32>
      tt.descriptor_scatter %to[%written, %one], %tile
        : !tt.tensordesc<tensor<1x4xi32>>, tensor<8xi32>, i32, tensor<8x4xi32>
      tt.return
    }
    """
    x, out = np.arange(1, 17, dtype=np.int32).reshape(4, 4), np.full((10, 4), -1, np.int32)
    load(source, engine)[1](x, out[:6])
    want = np.full_like(out, -1)
    want[:6, 1:] = x[[0, 3, 0, 1, 1, 2], 1:]
    want[2, 1:] = 0
    np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize(
    ("kind", "combine"),
    [
        ("add", np.add),
        ("and", np.bitwise_and),
        ("or", np.bitwise_or),
        ("xor", np.bitwise_xor),
        ("min", np.minimum),
        ("max", np.maximum),
        ("umin", lambda a, b: min(a, b, key=lambda x: int(x) % 2**32)),
        ("umax", lambda a, b: max(a, b, key=lambda x: int(x) % 2**32)),
    ],
)
def test_atomic_elements_that_collide(engine, kind, combine):
    k = Sketch(x="*i32", out="*i32")
    i = k.pid() * 8 + k.arange(8)
    k.atomic(kind, k.out + i % 3, k.load(k.x + i), i < 14)
    x, out = np.random.default_rng(1).integers(-999, 999, 16, np.int32), np.full(3, -300, np.int32)
    load(k.text(), engine)[2](x, out)
    assert out.tolist() == [reduce(combine, x[place:14:3], np.int32(-300)) for place in range(3)]


def test_colliding_elements_each_get_their_own_ticket(engine):
    k = Sketch(counter="*i32", tickets="*i32")
    i = k.pid() * 8 + k.arange(8)
    k.store(k.tickets + i, k.atomic("add", k.counter.broadcast((8,)), 1))
    tickets = np.zeros(64, np.int32)
    load(k.text(), engine)[8](np.zeros(1, np.int32), tickets)
    assert sorted(tickets) == list(range(64))


def test_spin_lock(engine):
    k = Sketch(lock="*i32", total="*i32")
    k.repeat([k.pid()], lambda _: k.compare_and_swap(k.lock, 0, 1) > 0, lambda same: [same])
    k.store(k.total, k.load(k.total) + k.pid())
    k.atomic("exch", k.lock, 0)
    total = np.zeros(1, np.int32)
    load(k.text(), engine)[200](np.zeros(1, np.int32), total)
    assert total[0] == sum(range(200))


def test_failed_assertion_names_its_line_and_message(engine):
    k = Sketch(x="*i32")
    is_small = k.load(k.x + k.arange(4)) < 3
    k.lines.append(f'tt.assert {is_small}, "x must be small" : {is_small.type} loc("kernel.py":7:4)')
    kernel = load(k.text(), engine)
    kernel[1](np.zeros(4, np.int32))
    message = "SIGABRT" if engine == "upstream" else r"kernel.py:7:4: error: .*x must be small"
    with pytest.raises(tilewright.KernelError, match=message):
        kernel[1](np.arange(4, dtype=np.int32))


@pytest.mark.parametrize(
    ("is_hex", "is_signed", "shown"),
    [("false", 1, ["-1", "0"]), ("false", 0, ["4294967295", "0"]), ("true", 1, ["0xffffffff", "0x00000000"])],
)
def test_print(engine, capfd, is_hex, is_signed, shown):
    k = Sketch()
    x = k.arange(2) - 1
    k.lines.append(
        f'tt.print " 100%s: " {{hex = {is_hex}, isSigned = array<i32: {is_signed}>}} : {x} : {x.type}'
    )
    load(k.text(), engine)[1]()
    lines = [f"pid (0, 0, 0) idx ({element}) 100%s: {text}" for element, text in enumerate(shown)]
    assert capfd.readouterr().out.splitlines() == lines
