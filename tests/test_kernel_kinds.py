"""Kinds of kernel that break other compilers, against NumPy. Addresses and masks have their own file."""

import ctypes
import itertools
import mmap

import ml_dtypes
import numpy as np
import pytest
from support.bench import native, rewritten
from support.sketch import Sketch

import tilewright
from tilewright.targets.structured import structured_passes

LOADERS = {
    "reference": lambda source: tilewright.load(source, engine="reference"),
    "views": lambda source: rewritten(source, structured_passes()),
    "batched": lambda source: rewritten(source, structured_passes(blockify=3)),
    "ascend": lambda source: tilewright.load(source, engine="ascend"),
    "native": native,
    "batched native": lambda source: native(source, blockify=3),
}


@pytest.fixture(params=LOADERS)
def load(request):
    return lambda kernel: LOADERS[request.param](kernel.text())


def window(array, rows, columns, padding):
    """`array[rows, columns]` for ranges that may reach outside it."""
    inside = lambda r, c: 0 <= r < array.shape[0] and 0 <= c < array.shape[1]  # noqa: E731
    return np.array([[array[r, c] if inside(r, c) else padding for c in columns] for r in rows])


def store_tile(k, pointer, tile):
    k.store(pointer + k.arange(int(np.prod(tile.shape))).reshape(*tile.shape), tile)


def block_pointer(k, order="1, 0"):
    text = (
        f"tt.make_tensor_ptr {k.x}, [{k.rows}, {k.columns}], [{k.pitch}, {k.step}], [{k.r}, {k.c}] "
        f"{{order = array<i32: {order}>}} : <tensor<4x8xf32>>"
    )
    return k.op(text, (), "!tt.ptr<tensor<4x8xf32>>")


def windowed_kernel():
    return Sketch(x="*f32", out="*f32", rows="i64", columns="i64", pitch="i64", step="i64", r="i32", c="i32")


CORNERS = list(itertools.product([-5, -2, 0, 4, 9], [-3, 0, 6]))


@pytest.mark.slow(keep=7)
@pytest.mark.parametrize("order", ["1, 0", "0, 1"])
@pytest.mark.parametrize(("code", "padding"), [(1, 0), (2, np.nan)])
def test_block_pointer_is_padded_on_both_sides(load, order, code, padding):
    k = windowed_kernel()
    pointer = block_pointer(k, order)
    checks = f"{{boundaryCheck = array<i32: 0, 1>, padding = {code} : i32}}"
    store_tile(k, k.out, k.op(f"tt.load {pointer} {checks} : {pointer.type}", (4, 8), "f32"))
    kernel, data, out = load(k), np.arange(1, 61, dtype=np.float32), np.zeros((4, 8), np.float32)
    for pitch, step in [(10, 1), (1, 6), (0, 1), (10, 0)]:
        array = np.lib.stride_tricks.as_strided(data, (6, 10), (4 * pitch, 4 * step))
        for r, c in CORNERS:
            kernel[1,](data, out, 6, 10, pitch, step, r, c)
            np.testing.assert_array_equal(out, window(array, range(r, r + 4), range(c, c + 8), padding))


def test_advancing_block_pointer_checks_only_the_axes_it_names(load):
    k = windowed_kernel()

    def body(i, pointer):
        tile = i.cast("arith.sitofp", "f32").broadcast((4, 8))
        k.lines.append(f"tt.store {pointer}, {tile} {{boundaryCheck = array<i32: 0>}} : {pointer.type}")
        steps = f"[{k.constant(4)}, {k.constant(1)}]"
        return [k.op(f"tt.advance {pointer}, {steps} : <tensor<4x8xf32>>", (), pointer.element)]

    k.loop(3, [block_pointer(k)], body)
    array, expected = np.full((2, 12, 12), -1, np.float32)
    load(k)[1,](array, array, 9, 3, 12, 1, -2, 0)
    expected[:2, :8], expected[2:6, 1:9], expected[6:9, 2:10] = 0, 1, 2
    np.testing.assert_array_equal(array, expected)


def test_descriptor_pads_loads_and_clips_stores(load):
    k = windowed_kernel()
    sizes = ", ".join(str(size.cast("arith.trunci", "i32")) for size in (k.rows, k.columns))
    type = "!tt.tensordesc<tensor<4x8xf32>>"
    made = k.op(
        f"tt.make_tensor_descriptor {k.x}, [{sizes}], [{k.pitch}, {k.step}] : <f32>, <tensor<4x8xf32>>",
        (),
        type,
    )
    tile = k.op(f"tt.descriptor_load {made}[{k.r}, {k.c}] : {type} -> tensor<4x8xf32>", (4, 8), "f32")
    store_tile(k, k.out, tile)
    k.lines.append(
        f"tt.descriptor_store {made}[{k.r}, {k.c}], {k.binary('addf', tile, 100)} : {type}, {tile.type}"
    )
    kernel, out = load(k), np.zeros((4, 8), np.float32)
    for r, c in CORNERS:
        array, expected = np.tile(np.arange(1, 73, dtype=np.float32).reshape(6, 12), (2, 1, 1))
        kernel[1,](array, out, 6, 10, 12, 1, r, c)
        np.testing.assert_array_equal(out, window(expected[:, :10], range(r, r + 4), range(c, c + 8), 0))
        expected[max(r, 0) : max(r + 4, 0), max(c, 0) : min(c + 8, 10)] += 100
        np.testing.assert_array_equal(array, expected)


def test_switched_off_elements_stay_off_the_pages_on_either_side(load):
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.int32).reshape(3, -1)
    for guard in pages[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard.ctypes.data), mmap.PAGESIZE, 0) == 0
    k = Sketch(x="*i32", n="i32")
    i = k.pid() * 64 + k.arange(64) - 21
    for inside in ((i >= 0) & (i < k.n), i.compare("ult", k.n)):
        k.store(k.x + i, k.load(k.x + i, inside) + i, inside)
        k.atomic("add", k.x + i, 1, inside)
    page = pages[1]
    load(k)[page.size // 64 + 2,](page, page.size)
    np.testing.assert_array_equal(page, 2 * np.arange(page.size) + 2)


def test_offsets_past_two_gibibytes(load):
    array = np.frombuffer(mmap.mmap(-1, 2**31 + 2**20), np.int8)
    k = Sketch(x="*i8", pitch="i32")
    cells = k.x + k.pid().wide() * k.pitch.wide() + k.arange(2).wide()[:, None] * 4 + k.arange(4)[None, :]
    k.store(cells, k.load(cells) + (k.pid() + 1).cast("arith.trunci", "i8"))
    pitch = 2**30 + 2**10
    load(k)[3,](array, pitch)
    assert [array[start : start + 9].tolist() for start in (0, pitch, 2 * pitch)] == [
        [n] * 8 + [0] for n in (1, 2, 3)
    ]


def test_two_arguments_on_one_buffer(load):
    k = Sketch(x="*i32", y="*i32")
    i = k.arange(64)
    k.store(k.y + i, k.load(k.x + i) + 100)
    k.store(k.x + i, k.load(k.y + (63 - i)))
    array, expected = np.tile(np.arange(70, dtype=np.int32), (2, 1))
    load(k)[1,](array, array[3:])
    expected[3:67] = expected[:64] + 100
    expected[:64] = expected[3:67][::-1].copy()
    np.testing.assert_array_equal(array, expected)


def test_argmax_takes_the_first_of_a_tie(load):
    k = Sketch(x="*i32", out="*i32")
    values = k.load(k.x + k.pid() * 64 + k.arange(64))

    def larger(value, at, other, other_at):
        wins = (value > other) | (value.compare("eq", other) & (at < other_at))
        return [k.where(wins, value, other), k.where(wins, at, other_at)]

    k.store(k.out + k.pid(), k.combine([values, k.arange(64)], 0, larger)[1])
    rows, out = np.random.default_rng(0).integers(0, 9, (5, 64), np.int32), np.zeros(5, np.int32)
    load(k)[5,](rows, out)
    np.testing.assert_array_equal(out, rows.argmax(1))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_with_a_body_that_does_not_commute(load, reverse):
    k = Sketch(x="*i32", y="*i32")
    i = k.pid() * 32 + k.arange(32)
    compose = lambda a, b, c, d: [a * c, b * c + d]  # noqa: E731
    k.store(k.y + i, k.combine([k.load(k.x + i), k.load(k.y + i)], 0, compose, reverse=reverse)[1])
    x, y = np.random.default_rng(0).integers(-1, 3, (2, 4, 32), np.int32)
    expected, state = np.zeros_like(y), 0
    for column in range(32)[:: -1 if reverse else 1]:
        state = expected[:, column] = state * x[:, column] + y[:, column]
    load(k)[4,](x, y)
    np.testing.assert_array_equal(y, expected)


def test_colliding_atomic_elements_each_get_a_ticket(load):
    k = Sketch(counts="*i32", tickets="*i32")
    i = k.pid() * 16 + k.arange(16)
    k.store(k.tickets + i, k.atomic("add", k.counts + i % 2, 1))
    counts, tickets = np.zeros(2, np.int32), np.zeros((56, 2), np.int32)
    load(k)[7,](counts, tickets)
    assert counts.tolist() == [56, 56]
    assert np.sort(tickets, 0).T.tolist() == [list(range(56))] * 2


def test_batched_dot(load):
    k = Sketch(a="*f32", b="*f32", c="*f32")
    i = k.pid() * 512 + k.arange(512).reshape(2, 16, 16)
    a, b, c = (k.load(pointer + i) for pointer in k.parameters)
    k.store(k.c + i, k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, "f32"))
    a, b, c = np.random.default_rng(0).integers(-9, 9, (3, 8, 16, 16)).astype(np.float32)
    expected = a @ b + c
    load(k)[4,](a, b, c)
    np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f16", np.float16),
        ("bf16", ml_dtypes.bfloat16),
        ("f8E5M2", ml_dtypes.float8_e5m2),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
    ],
)
def test_narrow_floats_round_to_nearest_even(load, element, dtype):
    k = Sketch(x="*f32", out=f"*{element}")
    i = k.pid() * 1024 + k.arange(1024)
    wide = k.load(k.x + i)
    is_byte = element.startswith("f8")
    narrow = (
        wide.apply(f"tt.fp_to_fp {wide}, rounding = rtne", element=element)
        if is_byte
        else wide.cast("arith.truncf", element)
    )
    k.store(k.out + i, narrow)
    x, out = -1 - np.arange(4096, dtype=np.float32) / 4096, np.zeros(4096, dtype)
    load(k)[4,](x, out)
    assert out.tobytes() == x.astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("op", "rule"),
    [("maxnumf", np.fmax), ("minnumf", np.fmin), ("maximumf", np.maximum), ("minimumf", np.minimum)],
)
def test_nan_hex_infinity_and_a_half_precision_argument(load, op, rule):
    k = Sketch(x="*f16", out="*f16", limit="f16")
    i = k.arange(4)
    lowest = k.op("arith.constant dense<0xFC00> : tensor<4xf16>", (4,), "f16")
    k.store(k.out + i, k.binary(op, k.load(k.x + i, i < 3, lowest), k.limit))
    x, out = np.array([np.nan, 1, 3, -np.inf], np.float16), np.zeros(4, np.float16)
    load(k)[1,](x[:3].copy(), out, 2.5)
    np.testing.assert_array_equal(out, rule(x, np.float16(2.5)))


EARLY_RETURN = """
tt.func public @kernel(%x: !tt.ptr<i32>, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %id = tt.get_program_id x : i32
  %cell = scf.for %i = %zero to %id step %one iter_args(%p = %x) -> (!tt.ptr<i32>) : i32 {
    %next = tt.addptr %p, %i : !tt.ptr<i32>, i32
    scf.yield %next : !tt.ptr<i32>
  }
  %past = arith.cmpi sge, %id, %n : i32
  cf.cond_br %past, ^leave, ^stay(%cell : !tt.ptr<i32>)
^leave:
  tt.return
^stay(%q: !tt.ptr<i32>):
  %old = tt.atomic_rmw add, acq_rel, gpu, %q, %one : (!tt.ptr<i32>, i32) -> i32
  tt.return
}
"""


@pytest.mark.parametrize("loader", LOADERS)
def test_carried_pointer_and_early_return(loader):
    counts = np.zeros(8, np.int32)
    LOADERS[loader](EARLY_RETURN)[7,](counts, 5)
    assert counts.tolist() == [2, 1, 0, 1, 0, 0, 1, 0]
