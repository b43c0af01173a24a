from functools import partial

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import (
    BF16_STEP,
    LONG_SUM,
    UNIT_SUM,
    Benchmark,
    normal,
    weights,
)
from kernels.quantised import GROUP, int4_for_torch, int4_in_torch, pack_nibbles


@triton.jit
def batched_kernel(
    a_ptr, b_ptr, bias_ptr, c_ptr, M, N, K, a_batch_stride, a_row_stride, b_batch_stride, b_k_stride,
    c_batch_stride, c_row_stride, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """A batch of products, with a bias and a ReLU."""
    batch = tl.program_id(2).to(tl.int64)
    row = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    k = tl.arange(0, BLOCK_K)
    a_ptrs = a_ptr + batch * a_batch_stride + row[:, None] * a_row_stride + k[None, :]
    b_ptrs = b_ptr + batch * b_batch_stride + k[:, None] * b_k_stride + column[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for left in range(K, 0, -BLOCK_K):
        a = tl.load(a_ptrs, (row < M)[:, None] & (k < left)[None, :], other=0.0)
        b = tl.load(b_ptrs, (k < left)[:, None] & (column < N)[None, :], other=0.0)
        total += tl.dot(a, b, input_precision="ieee")
        a_ptrs += BLOCK_K
        b_ptrs += BLOCK_K * b_k_stride
    total += tl.load(bias_ptr + column, column < N, other=0.0)[None, :]
    c_ptrs = c_ptr + batch * c_batch_stride + row[:, None] * c_row_stride + column[None, :]
    tl.store(c_ptrs, tl.maximum(total, 0.0), (row < M)[:, None] & (column < N)[None, :])


def batched(a, b, bias):
    (batch, m, k), n = a.shape, b.shape[2]
    c = a.new_empty(batch, m, n)
    strides = *a.stride()[:2], *b.stride()[:2], *c.stride()[:2]
    batched_kernel[(triton.cdiv(n, 64), triton.cdiv(m, 32), batch)](
        a, b, bias, c, m, n, k, *strides, 32, 64, 32
    )
    return c


@triton.jit
def weight_gradient_kernel(
    dy_ptr, x_ptr, out_ptr, tokens, M, N, dy_stride, x_stride, out_stride, tokens_per_split,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """`dy.T @ x`, where each program adds the part of one range of tokens."""
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    first = tl.program_id(2) * tokens_per_split
    end = tl.minimum(first + tokens_per_split, tokens)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(first, end, BLOCK_K):
        token = (start + tl.arange(0, BLOCK_K)).to(tl.int64)[:, None]
        dy = tl.load(dy_ptr + token * dy_stride + row[None, :], (token < end) & (row < M), other=0.0)
        x = tl.load(x_ptr + token * x_stride + column[None, :], (token < end) & (column < N), other=0.0)
        total = tl.dot(tl.trans(dy), x, total)
    inside = (row < M)[:, None] & (column < N)[None, :]
    tl.atomic_add(out_ptr + row[:, None] * out_stride + column[None, :], total, inside, sem="relaxed")


def weight_gradient(dy, x):
    (tokens, m), n = dy.shape, x.shape[1]
    out = x.new_zeros(m, n)
    weight_gradient_kernel[(triton.cdiv(m, 64), triton.cdiv(n, 64), 4)](
        dy, x, out, tokens, m, n, dy.stride(0), x.stride(0), out.stride(0), triton.cdiv(tokens, 4), 64, 64, 32
    )
    return out


@triton.jit
def gated_decode_kernel(
    x_ptr, weight_ptr, out_ptr, M, N, K, x_stride, weight_stride, out_stride,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Both projections of a SwiGLU for a few tokens. The gate's weights are stacked on the other's."""
    row = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    k = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + row[:, None] * x_stride + k[None, :]
    gate_ptrs = weight_ptr + (column % N)[None, :] * weight_stride + k[:, None]
    up_ptrs = gate_ptrs + N * weight_stride
    gate = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    up = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for _ in range(K // BLOCK_K):
        x = tl.load(x_ptrs, row[:, None] < M, other=0.0)
        gate += tl.dot(x, tl.load(gate_ptrs))
        up += tl.dot(x, tl.load(up_ptrs))
        x_ptrs += BLOCK_K
        gate_ptrs += BLOCK_K
        up_ptrs += BLOCK_K
    inside = (row < M)[:, None] & (column < N)[None, :]
    tl.store(out_ptr + row[:, None] * out_stride + column[None, :], gate * tl.sigmoid(gate) * up, inside)


def gated_decode(x, weight):
    (m, k), n = x.shape, len(weight) // 2
    out = x.new_empty(m, n)
    strides = x.stride(0), weight.stride(0), out.stride(0)
    gated_decode_kernel[(triton.cdiv(n, 32), triton.cdiv(m, 16))](
        x, weight, out, m, n, k, *strides, 16, 32, 64
    )
    return out


def gated_decode_in_torch(x, weight):
    gate, up = F.linear(x, weight).chunk(2, 1)
    return F.silu(gate) * up


@triton.jit
def split_gemv_kernel(
    x_ptr, weight_ptr, out_ptr, N, K, weight_stride,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, SPLITS: tl.constexpr,
):  # fmt: skip
    """A vector by `bf16` weights of shape [N, K], reduced in each trip and split along K, as LoRA's is."""
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BLOCK_N,), tl.float32)
    for start in range(tl.program_id(1) * BLOCK_K, K, BLOCK_K * SPLITS):
        k = tl.max_contiguous(start + tl.arange(0, BLOCK_K), BLOCK_K)
        x = tl.load(x_ptr + k, k < K, other=0.0).to(tl.float32)
        inside = (column < N)[:, None] & (k < K)[None, :]
        weight = tl.load(weight_ptr + column[:, None] * weight_stride + k[None, :], inside, other=0.0)
        total += tl.sum(weight.to(tl.float32) * x[None, :], 1)
    tl.atomic_add(out_ptr + column, total, column < N)


def split_gemv(x, weight):
    n, k = weight.shape
    out = torch.zeros(1, n)
    split_gemv_kernel[(triton.cdiv(n, 32), 4)](x, weight, out, n, k, weight.stride(0), 32, 256, SPLITS=4)
    return out.to(x.dtype)


@triton.jit
def _unpack(words, shifts):
    words = tl.interleave(words, words)
    words = tl.interleave(words, words)
    return (tl.interleave(words, words) >> shifts) & 15


@triton.jit
def awq_kernel(
    x_ptr, packed_ptr, scales_ptr, zeros_ptr, out_ptr, M, N, K, group,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """AWQ's layout: a word holds eight weights along N, the even ones first."""
    tiles_across = tl.cdiv(N, BLOCK_N)
    row = tl.program_id(0) // tiles_across * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.program_id(0) % tiles_across * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    word = tl.program_id(0) % tiles_across * (BLOCK_N // 8) + tl.arange(0, BLOCK_N // 8)[None, :]
    shifts = (column % 2 * 4 + column % 8 // 2) * 4
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        x = tl.load(x_ptr + row * K + k[None, :], (row < M) & (k[None, :] < K), other=0.0)
        words = tl.load(
            packed_ptr + k[:, None] * (N // 8) + word, (k[:, None] < K) & (word < N // 8), other=0
        )
        zeros = tl.load(zeros_ptr + start // group * (N // 8) + word, word < N // 8, other=0)
        scales = tl.load(scales_ptr + start // group * N + column, column < N, other=0.0)
        total = tl.dot(x, ((_unpack(words, shifts) - _unpack(zeros, shifts)) * scales).to(x.dtype), total)
    tl.store(out_ptr + row * N + column, total, (row < M) & (column < N))


def awq_matmul(x, awq, _):
    (m, k), n = x.shape, awq[1].shape[1]
    out = x.new_empty(m, n)
    awq_kernel[(triton.cdiv(m, 16) * triton.cdiv(n, 64),)](x, *awq, out, m, n, k, GROUP, 16, 64, 32)
    return out


def awq_inputs(m, n, k):
    def pack(levels):
        return pack_nibbles(levels.unflatten(1, (-1, 4, 2)).mT.flatten(1), 1)

    levels = torch.randint(16, (k, n), dtype=torch.int8)
    zeros = torch.randint(6, 10, (k // GROUP, n))
    scales = (torch.rand(k // GROUP, n) + 0.5) / (5 * k**0.5)
    return torch.randn(m, k), (pack(levels), scales, pack(zeros)), int4_for_torch(levels, scales, zeros)


@triton.jit
def conv1d_kernel(
    x_ptr, weight_ptr, bias_ptr, out_ptr, channels, length, filters, out_length, x_batch_stride,
    x_channel_stride, filter_stride, weight_channel_stride, out_batch_stride, out_filter_stride,
    WINDOW: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """An implicit matmul of filters by times, with a stride."""
    batch = tl.program_id(2).to(tl.int64)
    filter = tl.program_id(1) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    out_time = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, channels, BLOCK_K):
        channel = start + tl.arange(0, BLOCK_K)
        for tap in tl.static_range(WINDOW):
            time = out_time * STRIDE - PADDING + tap
            x_ptrs = x_ptr + batch * x_batch_stride + channel[:, None] * x_channel_stride + time
            x = tl.load(x_ptrs, (channel[:, None] < channels) & (time >= 0) & (time < length), other=0.0)
            weight_ptrs = weight_ptr + filter * filter_stride + channel[None, :] * weight_channel_stride + tap
            weight = tl.load(weight_ptrs, (filter < filters) & (channel[None, :] < channels), other=0.0)
            total += tl.dot(weight, x)
    total += tl.load(bias_ptr + filter, filter < filters, other=0.0)
    out_ptrs = out_ptr + batch * out_batch_stride + filter * out_filter_stride + out_time
    tl.store(out_ptrs, total, (filter < filters) & (out_time < out_length))


def conv1d(x, weight, bias):
    batch, channels, length = x.shape
    filters = len(weight)
    out_length = triton.cdiv(length, 2)
    out = x.new_empty(batch, filters, out_length)
    conv1d_kernel[(triton.cdiv(out_length, 64), triton.cdiv(filters, 64), batch)](
        x, weight, bias, out, channels, length, filters, out_length,
        *x.stride()[:2], *weight.stride()[:2], *out.stride()[:2],
        WINDOW=3, STRIDE=2, PADDING=1, BLOCK_M=64, BLOCK_N=64, BLOCK_K=32,
    )  # fmt: skip
    return out


BENCHMARKS = [
    Benchmark(
        "batched_matmul_relu",
        "6 x 500 x 384 x 640",
        lambda: (torch.randn(6, 500, 640), weights(6, 640, 384, depth=640), torch.randn(384)),
        batched,
        lambda a, b, bias: torch.baddbmm(bias, a, b).relu_(),
        atol=UNIT_SUM,
    ),
    Benchmark(
        "weight_gradient",
        "512 x 384 x 4000",
        normal((4000, 512), (4000, 384)),
        weight_gradient,
        lambda dy, x: dy.t() @ x,
        atol=LONG_SUM,
    ),
    Benchmark(
        "decode_gated",
        "2 x 5632 x 2048",
        lambda: (torch.randn(2, 2048), weights(2 * 5632, 2048, depth=2048)),
        gated_decode,
        gated_decode_in_torch,
        atol=UNIT_SUM,
    ),
    Benchmark(
        "gemv_split_bf16",
        "3072 x 8192",
        lambda: (torch.randn(1, 8192).bfloat16(), weights(3072, 8192, depth=8192, dtype=torch.bfloat16)),
        split_gemv,
        lambda x, weight: F.linear(x, weight),
        BF16_STEP,
        UNIT_SUM,
    ),
    Benchmark(
        "decode_awq",
        "2 x 3072 x 4096",
        partial(awq_inputs, 2, 3072, 4096),
        awq_matmul,
        int4_in_torch,
        atol=UNIT_SUM,
    ),
    Benchmark(
        "conv1d_strided",
        "1 x 384 x 3000, 3",
        lambda: (torch.randn(1, 384, 3000), weights(384, 384, 3, depth=3 * 384), torch.randn(384)),
        conv1d,
        lambda x, weight, bias: F.conv1d(x, weight, bias, stride=2, padding=1),
        atol=UNIT_SUM,
    ),
]
