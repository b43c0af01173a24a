"""Kernels at the tile sizes that GPUs use, which do not fit the chip's memories whole, against NumPy."""

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright

each_chip = pytest.mark.parametrize("arch", ["a3", "a5"])


def small_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def dot(k, a, b, c):
    return k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, c.element)


def exp(k, value):
    return k.op(f"math.exp {value} : {value.type}", value.shape, value.element)


def zeros(k, *shape):
    return k.constant(0, "f32").broadcast(shape)


def matmul(rows, cols, depth, epilogue=lambda k, total: total):
    k = Sketch(a="*f16", b="*f16", c="*f32", m="i32", n="i32", inner="i32", pitch="i32")
    i, j = (k.pid() * rows + k.arange(rows))[:, None], k.arange(cols)[None, :]

    def step(number, total):
        at = number * depth + k.arange(depth)
        left = k.load(k.a + i * k.pitch + at[None, :], (i < k.m) & (at[None, :] < k.inner))
        right = k.load(k.b + at[:, None] * k.n + j, (at[:, None] < k.inner) & (j < k.n))
        return [dot(k, left, right, total)]

    (total,) = k.loop((k.inner + (depth - 1)) // depth, [zeros(k, rows, cols)], step)
    k.store(k.c + i * k.n + j, epilogue(k, total), (i < k.m) & (j < k.n))
    return k.text()


@pytest.mark.slow(keep=1)
@each_chip
@pytest.mark.parametrize("tile", [(16, 32, 16), (128, 256, 64), (256, 256, 128)])
@pytest.mark.parametrize("floor", [None, 1.0])
def test_matmul_with_ragged_edges_and_any_number_of_steps(tile, floor, arch):
    source = matmul(*tile, lambda k, total: total if floor is None else k.binary("maximumf", total, floor))
    assert "pto.tmatmul" in tilewright.compile(source, "pto", arch=arch)
    kernel, m, n = tilewright.load(source, "ascend", arch=arch), tile[0] + 5, tile[1] - 3
    a, b = small_numbers(m, 3 * tile[2], dtype=np.float16), small_numbers(3 * tile[2], n, dtype=np.float16)
    for inner in (0, 5, 2 * tile[2], 3 * tile[2] - 1):
        c, expected = np.full((m, n), 7, np.float32), a[:, :inner].astype(np.float32) @ b[:inner]
        kernel[2,](a, b, c, m, n, inner, a.shape[1])
        np.testing.assert_array_equal(c, expected if floor is None else np.maximum(expected, floor))


def test_rows_too_far_apart_for_the_cube_core_stop_the_launch(capsys):
    a, b = np.ones((2, 1 << 16), np.float16), np.ones((16, 16), np.float16)
    c = np.zeros((2, 16), np.float32)
    with pytest.raises(tilewright.Error, match="trap"):
        tilewright.load(matmul(16, 16, 16), "ascend")[1,](a, b, c, 2, 16, 16, a.shape[1])
    assert "from 1 to 65535 elements apart, not 65536" in capsys.readouterr().out


@pytest.mark.parametrize(("rows", "cols"), [(1, 1 << 16), (4, 8192), (128, 512)])
def test_softmax_in_place(rows, cols):
    k = Sketch(x="*f32", n="i32")
    j = k.arange(cols)[None, :]
    pointers = k.x + k.arange(rows)[:, None] * k.n + j
    x = k.load(pointers, j < k.n, k.op("arith.constant 0xFF800000 : f32", (), "f32"))
    weights = exp(k, k.binary("subf", x, x.fold("maxnumf", 1)[:, None]))
    k.store(pointers, k.binary("divf", weights, weights.fold("addf", 1)[:, None]), j < k.n)
    x = small_numbers(rows, cols * 3 // 4 + 1)
    expected = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    tilewright.load(k.text(), "ascend")[1,](x, x.shape[1])
    np.testing.assert_allclose(x, expected, rtol=1e-5)


@pytest.mark.slow
@each_chip
def test_flash_attention(arch):
    queries, keys, width = 128, 64, 128
    k = Sketch(q="*f16", key="*f16", v="*f16", out="*f32", steps="i32")
    d = k.arange(width)
    own = k.arange(queries)[:, None] * width + d[None, :]
    q = k.load(k.q + own)

    def step(number, most, norm, total):
        at = number * keys + k.arange(keys)
        scores = dot(k, q, k.load(k.key + at[None, :] * width + d[:, None]), zeros(k, queries, keys))
        new_most = k.binary("maxnumf", most, scores.fold("maxnumf", 1))
        weights = exp(k, k.binary("subf", scores, new_most[:, None]))
        fading = exp(k, k.binary("subf", most, new_most))
        values = k.load(k.v + at[:, None] * width + d[None, :])
        total = dot(k, weights.cast("arith.truncf", "f16"), values, k.binary("mulf", total, fading[:, None]))
        return [new_most, k.binary("addf", k.binary("mulf", norm, fading), weights.fold("addf", 1)), total]

    _, norm, total = k.loop(k.steps, [zeros(k, queries), zeros(k, queries), zeros(k, queries, width)], step)
    k.store(k.out + own, k.binary("divf", total, norm[:, None]))
    q, (key, v) = small_numbers(queries, width) / 16, small_numbers(2, 3 * keys, width)
    out, weights = np.zeros_like(q), np.exp(q @ key.T)
    tilewright.load(k.text(), "ascend", arch=arch)[1,](*(x.astype(np.float16) for x in (q, key, v)), out, 3)
    np.testing.assert_allclose(out, weights @ v / weights.sum(1, keepdims=True), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
def test_long_scan(reverse):
    k = Sketch(x="*i32")
    pointers = k.x + k.arange(1 << 16)
    k.store(pointers, k.combine([k.load(pointers)], 0, lambda a, b: [a + b], reverse)[0])
    x, order = small_numbers(1 << 16, dtype=np.int32), slice(None, None, -1 if reverse else 1)
    expected = x[order].cumsum()[order]
    tilewright.load(k.text(), "ascend")[1,](x)
    np.testing.assert_array_equal(x, expected)


def test_long_transposition():
    k = Sketch(x="*i32")
    pointers = k.x + k.arange(256)[:, None] * 256 + k.arange(256)[None, :]
    k.store(pointers, k.load(pointers).permute(1, 0))
    x = np.arange(1 << 16, dtype=np.int32).reshape(256, 256)
    expected = x.T.copy()
    tilewright.load(k.text(), "ascend")[1,](x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("size", [256, 1 << 16])
def test_bytes_from_128_up_are_indices_and_bins(size):
    source = f"""
    tt.func public @k(%x: !tt.ptr<i32>, %picks: !tt.ptr<i8>, %y: !tt.ptr<i32>, %counts: !tt.ptr<i32>) {{
      %xs = tts.view %x[0] strides: [1] : !tt.ptr<i32> -> !tts.view<tensor<{size}xi32>>
      %ps = tts.view %picks[0] strides: [1] : !tt.ptr<i8> -> !tts.view<tensor<256xi8>>
      %ys = tts.view %y[0] strides: [1] : !tt.ptr<i32> -> !tts.view<tensor<256xi32>>
      %cs = tts.view %counts[0] strides: [1] : !tt.ptr<i32> -> !tts.view<tensor<256xi32>>
      %table = tts.read %xs : !tts.view<tensor<{size}xi32>>
      %at = tts.read %ps : !tts.view<tensor<256xi8>>
      %picked = tt.gather %table[%at] {{axis = 0 : i32}}
        : (tensor<{size}xi32>, tensor<256xi8>) -> tensor<256xi32>
      %bins = tt.histogram %at : tensor<256xi8> -> tensor<256xi32>
      tts.write %ys, %picked : !tts.view<tensor<256xi32>>
      tts.write %cs, %bins : !tts.view<tensor<256xi32>>
      tt.return
    }}"""
    x = np.arange(size, dtype=np.int32) * 3
    picks = np.random.default_rng(0).integers(0, 256, 256, np.uint8)
    y, counts = np.zeros((2, 256), np.int32)
    tilewright.load(source, "ascend")[1](x, picks.view(np.int8), y, counts)
    np.testing.assert_array_equal(y, x[picks])
    np.testing.assert_array_equal(counts, np.bincount(picks, minlength=256))


def chained_reductions(steps):
    """As in a sort, each step needs all of the one before."""
    k = Sketch(x="*i32")
    places = k.x + k.arange(1024)
    x = k.load(places)
    for _ in range(steps):
        x = x * 3 + x.fold("maxsi", 0) + 1
    k.store(places, x)
    return f"module attributes {{ascend.schedule = {{tile_words = 256}}}} {{{k.text()}}}"


@pytest.mark.slow
def test_a_chain_of_reductions_is_not_redone_from_its_start():
    short, long = (tilewright.compile(chained_reductions(steps), "pto").count("\n") for steps in (16, 32))
    assert long < 2.5 * short
    x = small_numbers(1024, dtype=np.int32)
    expected = x.copy()
    for _ in range(16):
        expected = expected * 3 + expected.max() + 1
    tilewright.load(chained_reductions(16), "ascend")[1](x)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("size", "bins"), [(128, 1024), (1024, 128), (1024, 1024)])
def test_a_histogram_that_is_larger_than_a_chunk(size, bins):
    source = f"""
    module attributes {{ascend.schedule = {{tile_words = 256}}}} {{
      tt.func public @k(%x: !tt.ptr<i32>, %counts: !tt.ptr<i32>) {{
        %xs = tts.view %x[0] strides: [1] : !tt.ptr<i32> -> !tts.view<tensor<{size}xi32>>
        %cs = tts.view %counts[0] strides: [1] : !tt.ptr<i32> -> !tts.view<tensor<{bins}xi32>>
        %at = tts.read %xs : !tts.view<tensor<{size}xi32>>
        %seven = arith.constant dense<7> : tensor<{size}xi32>
        %counted = arith.cmpi sgt, %at, %seven : tensor<{size}xi32>
        %bins = tt.histogram %at, %counted : tensor<{size}xi32> -> tensor<{bins}xi32>
        tts.write %cs, %bins : !tts.view<tensor<{bins}xi32>>
        tt.return
      }}
    }}"""
    x = np.random.default_rng(0).integers(0, bins, size, np.int32)
    counts = np.zeros(bins, np.int32)
    tilewright.load(source, "ascend")[1](x, counts)
    np.testing.assert_array_equal(counts, np.bincount(x[x > 7], minlength=bins))


@pytest.mark.parametrize("acquires", [False, True])
def test_the_cube_core_loads_nothing_ahead_of_an_acquire(acquires):
    matrix = "tensor<16x16xf32>"
    source = f"""
    tt.func public @k(%x: !tt.ptr<f32>, %flag: !tt.ptr<i32>) {{
      {"%seen = tt.load %flag {isVolatile = true} : !tt.ptr<i32>" * acquires}
      %zeros = arith.constant dense<0.0> : {matrix}
      %view = tts.view %x[0] strides: [16, 1] : !tt.ptr<f32> -> !tts.view<{matrix}>
      %a = tts.read %view : !tts.view<{matrix}>
      %d = tt.dot %a, %a, %zeros : {matrix} * {matrix} -> {matrix}
      %e = math.exp %d : {matrix}
      tts.write %view, %e : !tts.view<{matrix}>
      tt.return
    }}"""
    cube = tilewright.compile(source, "pto").partition("func.func @k_vector")[0]
    assert ("pto.tload" in cube) != acquires
