"""The kernels that `ascend_cycles.py` times. They are plain Triton, written as for a GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np
import triton
import triton.language as tl

import tilewright

_GENERATOR = np.random.default_rng(0)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    tl.store(out + offsets, tl.load(x + offsets, mask) + tl.load(y + offsets, mask), mask)


@triton.jit
def swiglu(gate, up, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    g = tl.load(gate + offsets, mask).to(tl.float32)
    u = tl.load(up + offsets, mask).to(tl.float32)
    tl.store(out + offsets, (g * tl.sigmoid(g) * u).to(tl.float16), mask)


@triton.jit
def softmax(x, out, stride, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + columns, columns < n, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + row * stride + columns, powers / tl.sum(powers, 0), columns < n)


@triton.jit
def rms_norm(x, weight, out, stride, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    mask = columns < n
    values = tl.load(x + row * stride + columns, mask, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 0) / n + eps)
    w = tl.load(weight + columns, mask, other=0.0).to(tl.float32)
    tl.store(out + row * stride + columns, (values * scale * w).to(tl.float16), mask)


@triton.jit
def layer_norm(x, weight, bias, out, stride, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    mask = columns < n
    values = tl.load(x + row * stride + columns, mask, other=0.0).to(tl.float32)
    centred = tl.where(mask, values - tl.sum(values, 0) / n, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / n + eps)
    w = tl.load(weight + columns, mask).to(tl.float32)
    b = tl.load(bias + columns, mask).to(tl.float32)
    tl.store(out + row * stride + columns, (centred * scale * w + b).to(tl.float16), mask)


@triton.jit
def matmul(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        depths = start + tl.arange(0, BLOCK_K)
        left = tl.load(a + rows[:, None] * K + depths, (rows[:, None] < M) & (depths < K), other=0.0)
        right = tl.load(b + depths[:, None] * N + columns, (depths[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * N + columns, total, (rows[:, None] < M) & (columns < N))


@triton.jit
def attention(q, k, v, out, keys, scale, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, HEAD: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    head = tl.arange(0, HEAD)
    queries = tl.load(q + rows[:, None] * HEAD + head)
    largest = tl.full((BLOCK_M,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    mixed = tl.zeros((BLOCK_M, HEAD), tl.float32)
    for start in range(0, keys, BLOCK_N):
        offsets = (start + tl.arange(0, BLOCK_N))[:, None] * HEAD + head
        scores = tl.dot(queries, tl.trans(tl.load(k + offsets))) * scale
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        weights = tl.exp(scores - new_largest[:, None])
        decay = tl.exp(largest - new_largest)
        total = total * decay + tl.sum(weights, 1)
        mixed = tl.dot(weights.to(tl.float16), tl.load(v + offsets), mixed * decay[:, None])
        largest = new_largest
    tl.store(out + rows[:, None] * HEAD + head, mixed / total[:, None])


def _random(dtype: type, *shape: int) -> np.ndarray:
    return tilewright.pointer(_GENERATOR.standard_normal(shape).astype(dtype))


def _elementwise(kernel: triton.JITFunction, dtype: type) -> None:
    x, y, out = (_random(dtype, 64 * 1024) for _ in range(3))
    kernel[(64,)](x, y, out, x.size, BLOCK=1024)


def _softmax() -> None:
    x = _random(np.float32, 64, 1000)
    softmax[(64,)](x, np.zeros_like(x), 1000, 1000, BLOCK=1024)


def _norm(kernel: triton.JITFunction, parameters: int) -> None:
    x = _random(np.float16, 64, 4096)
    vectors = [_random(np.float16, 4096) for _ in range(parameters)]
    kernel[(64,)](x, *vectors, np.zeros_like(x), 4096, 4096, 1e-5, BLOCK=4096)


def _matmul(m: int, k: int, n: int) -> None:
    a = _random(np.float16, m, k)
    b = _random(np.float16, k, n)
    c = _random(np.float32, m, n)
    matmul[(m // 128, n // 256)](a, b, c, m, n, k, BLOCK_M=128, BLOCK_N=256, BLOCK_K=64)


def _attention(queries: int, head: int, keys: int, block: int) -> None:
    q = _random(np.float16, queries, head)
    k, v = (_random(np.float16, keys, head) for _ in range(2))
    out = _random(np.float32, queries, head)
    attention[(queries // block,)](q, k, v, out, keys, head**-0.5, BLOCK_M=block, BLOCK_N=128, HEAD=head)


LAUNCHES: dict[str, Callable[[], None]] = {
    "add": partial(_elementwise, add, np.float32),
    "swiglu": partial(_elementwise, swiglu, np.float16),
    "softmax": _softmax,
    "rms_norm": partial(_norm, rms_norm, 1),
    "layer_norm": partial(_norm, layer_norm, 2),
    "matmul_128x64x256": partial(_matmul, 128, 64, 256),
    "matmul_1536x256x1024": partial(_matmul, 1536, 256, 1024),
    "matmul_256x4096x256": partial(_matmul, 256, 4096, 256),
    "attention_64x64x512": partial(_attention, 64, 64, 512, 64),
    "attention_128x128x1024": partial(_attention, 128, 128, 1024, 128),
    "attention_128x64x2048": partial(_attention, 128, 64, 2048, 128),
}
