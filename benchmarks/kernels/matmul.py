from functools import partial

import torch
import triton
import triton.language as tl

from kernels.benchmark import BF16_STEP, LONG_SUM, Benchmark, normal


@triton.jit
def matmul_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, a_row_stride, a_k_stride, b_k_stride, b_column_stride, WRAP: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """Edge tiles either mask the rows and columns past the end or, with `WRAP`, read others instead."""
    # Programs go down a band of GROUP tile rows before they go across, so that neighbours share operands.
    band_programs = GROUP * tl.cdiv(N, BLOCK_N)
    band, place = tl.program_id(0) // band_programs, tl.program_id(0) % band_programs
    band_height = min(tl.cdiv(M, BLOCK_M) - band * GROUP, GROUP)
    row = (band * GROUP + place % band_height) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = place // band_height * BLOCK_N + tl.arange(0, BLOCK_N)
    k = tl.arange(0, BLOCK_K)

    a_row, b_column = (row % M, column % N) if WRAP else (row, column)
    a_ptrs = a_ptr + a_row[:, None] * a_row_stride + k[None, :] * a_k_stride
    b_ptrs = b_ptr + k[:, None] * b_k_stride + b_column[None, :] * b_column_stride
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        a_inside, b_inside = k[None, :] < K - start, k[:, None] < K - start
        if not WRAP:
            a_inside &= row[:, None] < M
            b_inside &= column[None, :] < N
        total = tl.dot(tl.load(a_ptrs, a_inside, other=0.0), tl.load(b_ptrs, b_inside, other=0.0), total)
        a_ptrs += BLOCK_K * a_k_stride
        b_ptrs += BLOCK_K * b_k_stride
    tl.store(c_ptr + row[:, None] * N + column[None, :], total, (row[:, None] < M) & (column[None, :] < N))


def matmul(a, b, wrap=False, tile=None):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    tile = tile or (128, 128, 128 // a.element_size())
    grid = (triton.cdiv(m, tile[0]) * triton.cdiv(n, tile[1]),)
    matmul_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), wrap, *tile, GROUP=8)
    return c


@triton.jit
def plain_matmul_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, a_row_stride, a_k_stride, b_k_stride, b_column_stride,
    c_row_stride, c_column_stride, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """A grid of two axes, and addresses computed anew in each trip."""
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        k = step * BLOCK_K + tl.arange(0, BLOCK_K)
        a_ptrs = a_ptr + row * a_row_stride + k[None, :] * a_k_stride
        b_ptrs = b_ptr + k[:, None] * b_k_stride + column * b_column_stride
        a = tl.load(a_ptrs, (row < M) & (k[None, :] < K), other=0.0)
        b = tl.load(b_ptrs, (k[:, None] < K) & (column < N), other=0.0)
        total += tl.dot(a, b)
    c_ptrs = c_ptr + row * c_row_stride + column * c_column_stride
    tl.store(c_ptrs, total.to(c_ptr.dtype.element_ty), (row < M) & (column < N))


def plain_matmul(a, b, tile):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    grid = (triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1]))
    plain_matmul_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), *c.stride(), *tile)
    return c


@triton.jit
def split_k_kernel(
    a_ptr, b_ptr, c_ptr, M, N, K, a_row_stride, a_k_stride, b_k_stride, b_column_stride, c_row_stride,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, SPLITS: tl.constexpr,
):  # fmt: skip
    """`SPLITS` programs take turns along K, and add their parts of one tile atomically."""
    tiles_across = tl.cdiv(N, BLOCK_N)
    row = tl.program_id(0) // tiles_across * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(0) % tiles_across * BLOCK_N + tl.arange(0, BLOCK_N)
    k = tl.program_id(1) * BLOCK_K + tl.arange(0, BLOCK_K)
    a_row = tl.max_contiguous(tl.multiple_of(row % M, BLOCK_M), BLOCK_M)
    b_column = tl.max_contiguous(tl.multiple_of(column % N, BLOCK_N), BLOCK_N)
    a_ptrs = a_ptr + (a_row[:, None] * a_row_stride + k[None, :] * a_k_stride)
    b_ptrs = b_ptr + (k[:, None] * b_k_stride + b_column[None, :] * b_column_stride)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K * SPLITS)):
        left = K - step * BLOCK_K * SPLITS
        a = tl.load(a_ptrs, k[None, :] < left, other=0.0)
        b = tl.load(b_ptrs, k[:, None] < left, other=0.0)
        total += tl.dot(a, b)
        a_ptrs += BLOCK_K * SPLITS * a_k_stride
        b_ptrs += BLOCK_K * SPLITS * b_k_stride
    inside = (row < M)[:, None] & (column < N)[None, :]
    tl.atomic_add(c_ptr + row[:, None] * c_row_stride + column[None, :], total, inside)


def split_k(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_zeros(m, n)
    grid = (triton.cdiv(m, 64) * triton.cdiv(n, 64), 8)
    split_k_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), c.stride(0), 64, 64, 32, SPLITS=8)
    return c


def in_f32(a, b):
    """torch's best for `bf16` on a processor with no instructions for it."""
    return (a.float() @ b.float()).to(a.dtype)


def _benchmark(name, m, n, k, launch=matmul, dtype=torch.float32, transposed=False):
    def inputs():
        a, b = normal((m, k), (n, k) if transposed else (k, n), dtype=dtype)()
        return a, b.t() if transposed else b

    rtol, alternatives = (BF16_STEP, [in_f32]) if dtype == torch.bfloat16 else (1e-5, [])
    return Benchmark(
        name, f"{m} x {n} x {k}", inputs, launch, lambda a, b: a @ b, rtol, LONG_SUM, alternatives
    )


_wrapped = partial(matmul, wrap=True)
BENCHMARKS = [
    _benchmark("matmul", 1024, 1024, 1024),
    _benchmark("matmul_transposed", 1024, 1024, 1024, transposed=True),
    _benchmark("matmul_ragged", 1000, 900, 1100),
    _benchmark("matmul_wrapped", 1000, 900, 1100, _wrapped),
    _benchmark("matmul_bf16", 1024, 1024, 1024, _wrapped, torch.bfloat16),
    _benchmark("matmul_bf16_transposed", 1024, 1024, 1024, _wrapped, torch.bfloat16, transposed=True),
    _benchmark("matmul_32_plain", 1024, 1024, 1024, partial(plain_matmul, tile=(32, 32, 32))),
    _benchmark("matmul_64_grouped", 1024, 1024, 1024, partial(_wrapped, tile=(64, 64, 32))),
    _benchmark("matmul_2048", 2048, 2048, 2048, _wrapped),
    _benchmark("matmul_split_k", 256, 256, 8192, split_k),
]
