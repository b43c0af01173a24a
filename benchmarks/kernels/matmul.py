import functools

import torch
import triton
import triton.language as tl

from kernels.benchmark import BF16_STEP, Benchmark, normal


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


def matmul(a, b, wrap):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    grid = (triton.cdiv(m, 128) * triton.cdiv(n, 128),)
    block_k = 128 // a.element_size()
    matmul_kernel[grid](
        a, b, c, m, n, k, *a.stride(), *b.stride(), wrap, BLOCK_M=128, BLOCK_N=128, BLOCK_K=block_k, GROUP=8
    )
    return c


def _benchmark(name, m, n, k, dtype=torch.float32, transposed=False, wrap=False):
    def inputs():
        a, b = normal((m, k), (n, k) if transposed else (k, n), dtype=dtype)()
        return a, b.t() if transposed else b

    rtol = BF16_STEP if dtype == torch.bfloat16 else 1e-5
    launch = functools.partial(matmul, wrap=wrap)
    return Benchmark(name, f"{m} x {n} x {k}", inputs, launch, lambda a, b: a @ b, rtol, atol=1e-3)


BENCHMARKS = [
    _benchmark("matmul", 1024, 1024, 1024),
    _benchmark("matmul_transposed", 1024, 1024, 1024, transposed=True),
    _benchmark("matmul_ragged", 1000, 900, 1100),
    _benchmark("matmul_wrapped", 1000, 900, 1100, wrap=True),
    _benchmark("matmul_bf16", 1024, 1024, 1024, torch.bfloat16, wrap=True),
    _benchmark("matmul_bf16_transposed", 1024, 1024, 1024, torch.bfloat16, transposed=True, wrap=True),
]
