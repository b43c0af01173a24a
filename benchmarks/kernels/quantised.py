"""Integer weights and activations."""

from functools import partial

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from kernels.benchmark import (
    UNIT_SUM,
    Benchmark,
    assert_same_quantisation,
    normal,
)

GROUP = 128
"""How many 4-bit weights along K share a scale and a zero point."""


@triton.jit
def int4_kernel(
    x_ptr, packed_ptr, scales_ptr, zeros_ptr, out_ptr, M, N, K, x_stride, packed_stride, scales_stride,
    zeros_stride, out_stride, group, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """GPTQ's layout: a word holds eight weights along K, or eight zero points along N."""
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    k = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + row[:, None] * x_stride + k[None, :]
    packed_ptrs = packed_ptr + (k[:, None] // 8) * packed_stride + column[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        group_index = step * BLOCK_K // group
        scales = tl.load(scales_ptr + group_index * scales_stride + column)
        zeros = (tl.load(zeros_ptr + group_index * zeros_stride + column // 8) >> (column % 8 * 4)) & 15
        levels = (tl.load(packed_ptrs) >> (k % 8 * 4)[:, None]) & 15
        x = tl.load(x_ptrs, row[:, None] < M, other=0.0)
        total += tl.dot(x, ((levels - zeros[None, :]) * scales[None, :]).to(x.dtype))
        x_ptrs += BLOCK_K
        packed_ptrs += BLOCK_K // 8 * packed_stride
    inside = (row[:, None] < M) & (column[None, :] < N)
    tl.store(out_ptr + row[:, None] * out_stride + column[None, :], total, inside)


def int4_matmul(x, gptq, _):
    (m, k), n = x.shape, gptq[0].shape[1]
    out = x.new_empty(m, n)
    strides = (tensor.stride(0) for tensor in (x, *gptq, out))
    int4_kernel[(triton.cdiv(m, 16), n // 64)](x, *gptq, out, m, n, k, *strides, GROUP, 16, 64, 64)
    return out


def pack_nibbles(levels, axis):
    """Eight neighbours along `axis` to an `int32`, the first in its lowest bits."""
    eights = levels.movedim(axis, -1).unflatten(-1, (-1, 8))
    return (eights << torch.arange(0, 32, 4)).sum(-1).int().movedim(-1, axis).contiguous()


def int4_for_torch(levels, scales, zeros):
    """The arguments of `int4_in_torch` for weights `(levels - zeros) * scales` of shape [K, N]."""
    packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(levels.t().int().contiguous(), 1)
    return packed, torch.stack([scales, (8 - zeros) * scales], -1)


def int4_in_torch(x, _, prepared):
    packed, scales_and_offsets = prepared
    return torch.ops.aten._weight_int4pack_mm_for_cpu(x, packed, GROUP, scales_and_offsets)


def int4_inputs(m, n, k):
    """Each side has the weights packed beforehand in its own layout."""
    levels = torch.randint(16, (k, n), dtype=torch.int8)
    zeros = torch.randint(6, 10, (k // GROUP, n))
    scales = (torch.rand(k // GROUP, n) + 0.5) / (5 * k**0.5)
    gptq = pack_nibbles(levels, 0), scales, pack_nibbles(zeros, 1)
    return torch.randn(m, k), gptq, int4_for_torch(levels, scales, zeros)


@triton.jit
def int8_kernel(
    a_ptr, b_ptr, a_scale_ptr, b_scale_ptr, c_ptr, M, N, K, a_row_stride, a_k_stride, b_k_stride,
    b_column_stride, c_row_stride, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """An `int32` product, scaled by row and by column."""
    tiles_across = tl.cdiv(N, BLOCK_N)
    row = tl.program_id(0) // tiles_across * BLOCK_M + tl.arange(0, BLOCK_M).to(tl.int64)
    column = tl.program_id(0) % tiles_across * BLOCK_N + tl.arange(0, BLOCK_N).to(tl.int64)
    k = tl.arange(0, BLOCK_K).to(tl.int64)
    a_ptrs = a_ptr + row[:, None] * a_row_stride + k[None, :] * a_k_stride
    b_ptrs = b_ptr + k[:, None] * b_k_stride + column[None, :] * b_column_stride
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.int32)
    for _ in range(tl.cdiv(K, BLOCK_K)):
        a = tl.load(a_ptrs, (row < M)[:, None] & (k < K)[None, :])
        b = tl.load(b_ptrs, (k < K)[:, None] & (column < N)[None, :])
        total = tl.dot(a, b, total, out_dtype=tl.int32)
        k += BLOCK_K
        a_ptrs += BLOCK_K * a_k_stride
        b_ptrs += BLOCK_K * b_k_stride
    c = total.to(tl.float32) * tl.load(a_scale_ptr + row, row < M)[:, None]
    c *= tl.load(b_scale_ptr + column, column < N)[None, :]
    inside = (row < M)[:, None] & (column < N)[None, :]
    tl.store(c_ptr + row[:, None] * c_row_stride + column[None, :], c, inside)


def int8_matmul(a, b, a_scale, b_scale):
    (m, k), n = a.shape, b.shape[1]
    c = a_scale.new_empty(m, n)
    grid = (triton.cdiv(m, 128) * triton.cdiv(n, 128),)
    int8_kernel[grid](
        a, b, a_scale, b_scale, c, m, n, k, *a.stride(), *b.stride(), c.stride(0), 128, 128, 128
    )
    return c


def int8_inputs():
    a, b = (torch.randint(-127, 128, (rows, 1024), dtype=torch.int8) for rows in (512, 1024))
    return a, b.t(), torch.rand(512, 1) / 127, torch.rand(1024) / 127


@triton.jit
def quantise_kernel(x_ptr, out_ptr, scale_ptr, x_stride, out_stride, columns, BLOCK: tl.constexpr):
    """As in vLLM: a scale for each token."""
    token = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    x = tl.load(x_ptr + token * x_stride + column, inside, other=0.0).to(tl.float32)
    largest = tl.maximum(tl.max(tl.abs(x)), 1e-10)
    levels = libdevice.rint(x * (127 / largest))
    tl.store(out_ptr + token * out_stride + column, levels.to(tl.int8), inside)
    tl.store(scale_ptr + token, largest / 127)


def quantise(x):
    tokens, columns = x.shape
    out = torch.empty_like(x, dtype=torch.int8)
    scale = torch.empty(tokens, 1)
    block = triton.next_power_of_2(columns)
    quantise_kernel[(tokens,)](x, out, scale, x.stride(0), out.stride(0), columns, block)
    return out, scale


def quantise_in_torch(x):
    largest = x.abs().amax(1, keepdim=True).float().clamp_min(1e-10)
    return (x * (127 / largest)).round().to(torch.int8), largest / 127


BENCHMARKS = [
    Benchmark(
        "decode_int4",
        "1 x 4096 x 4096",
        partial(int4_inputs, 1, 4096, 4096),
        int4_matmul,
        int4_in_torch,
        atol=UNIT_SUM,
    ),
    Benchmark(
        "matmul_int8",
        "512 x 1024 x 1024",
        int8_inputs,
        int8_matmul,
        # Exact at this depth, and faster where torch has no integer kernel for the processor.
        lambda a, b, a_scale, b_scale: (a.float() @ b.float()) * a_scale * b_scale,
        atol=0,
        alternatives=[lambda a, b, a_scale, b_scale: torch._int_mm(a, b) * a_scale * b_scale],
    ),
    Benchmark(
        "quantise_per_token",
        "2048 x 3584 bf16",
        normal((2048, 3584), dtype=torch.bfloat16),
        quantise,
        quantise_in_torch,
        atol=0,
        compare=assert_same_quantisation,
    ),
]
