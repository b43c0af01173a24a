"""A few tokens against a large matrix of weights, which is read once."""

from functools import partial

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import (
    BF16_STEP,
    UNIT_SUM,
    Benchmark,
    weights,
)
from kernels.matmul import plain_matmul


@triton.jit
def linear_kernel(
    x_ptr, weight_ptr, out_ptr, M, N, K, x_stride, weight_stride, out_stride,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """The weights are [N, K]. The rows are padded to the 16 that a GPU's `dot` needs."""
    row = tl.arange(0, BLOCK_M)
    column = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)[None, :]
        x = tl.load(x_ptr + row[:, None] * x_stride + k, (row[:, None] < M) & (k < K), other=0.0)
        weight_ptrs = weight_ptr + column[:, None] * weight_stride + k
        weight = tl.load(weight_ptrs, (column[:, None] < N) & (k < K), other=0.0)
        total = tl.dot(x, tl.trans(weight), total)
    inside = (row[:, None] < M) & (column[None, :] < N)
    out_ptrs = out_ptr + row[:, None] * out_stride + column[None, :]
    tl.store(out_ptrs, total.to(out_ptr.dtype.element_ty), inside)


def linear(x, weight):
    (m, k), n = x.shape, len(weight)
    out = x.new_empty(m, n)
    strides = x.stride(0), weight.stride(0), out.stride(0)
    linear_kernel[(triton.cdiv(n, 64),)](x, weight, out, m, n, k, *strides, 16, 64, 128)
    return out


@triton.jit
def gemv_kernel(matrix_ptr, x_ptr, out_ptr, N, K, row_stride, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    row = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[:, None]
    products = tl.zeros((BLOCK_N, BLOCK_K), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)[None, :]
        matrix = tl.load(matrix_ptr + row * row_stride + k, (row < N) & (k < K), other=0.0)
        products += matrix.to(tl.float32) * tl.load(x_ptr + k, k < K, other=0.0).to(tl.float32)
    tl.store(out_ptr + row, tl.sum(products, 1)[:, None], row < N)


def gemv(matrix, x):
    n, k = matrix.shape
    out = x.new_empty(n)
    gemv_kernel[(triton.cdiv(n, 8),)](matrix, x, out, n, k, matrix.stride(0), BLOCK_N=8, BLOCK_K=256)
    return out


def _padded(name, m, n, k, dtype, layout):
    """Triton compiles `M = 1` in as a constant, and any other `M` is known only at run time."""
    shape, with_triton, with_torch = {
        "kn": ((k, n), partial(plain_matmul, tile=(16, 64, 64)), lambda x, weight: x @ weight),
        "nk": ((n, k), linear, lambda x, weight: F.linear(x, weight)),
    }[layout]
    return Benchmark(
        name,
        f"{m} x {n} x {k}",
        lambda: (torch.randn(m, k).to(dtype), weights(*shape, depth=k, dtype=dtype)),
        with_triton,
        with_torch,
        BF16_STEP if dtype == torch.bfloat16 else 1e-5,
        UNIT_SUM,
        # Inductor makes one loop nest of this, which beats the library's matmul on some processors.
        [_multiply_and_sum] if layout == "kn" else [],
    )


def _multiply_and_sum(x, weight):
    return (x.float()[:, :, None] * weight.float()).sum(1).to(x.dtype)


BENCHMARKS = [
    _padded("decode_1_kn", 1, 4096, 4096, torch.float32, "kn"),
    _padded("decode_4_nk", 4, 4096, 4096, torch.float32, "nk"),
    _padded("decode_1_nk_bf16", 1, 8192, 4096, torch.bfloat16, "nk"),
    _padded("decode_3_kn_bf16", 3, 4096, 4096, torch.bfloat16, "kn"),
    Benchmark(
        "gemv",
        "4096 x 4096",
        lambda: (weights(4096, 4096, depth=4096), torch.randn(4096)),
        gemv,
        lambda matrix, x: matrix @ x,
        atol=UNIT_SUM,
    ),
]
