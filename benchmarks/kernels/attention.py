import functools
import math

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import Benchmark, normal


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, length, log2_scale,
    CAUSAL: tl.constexpr, WIDTH: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Flash attention: the softmax is taken a block of keys at a time, and rescaled as its maximum grows."""
    head = tl.program_id(1).to(tl.int64) * length * WIDTH
    query = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    feature = tl.arange(0, WIDTH)
    queries = head + query[:, None] * WIDTH + feature[None, :]
    q = tl.load(q_ptr + queries, query[:, None] < length, other=0.0)

    peak = tl.full((BLOCK_M,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    out = tl.zeros((BLOCK_M, WIDTH), tl.float32)
    end = min((tl.program_id(0) + 1) * BLOCK_M, length) if CAUSAL else length
    for start in range(0, end, BLOCK_N):
        key = start + tl.arange(0, BLOCK_N)
        keys = head + key[:, None] * WIDTH + feature[None, :]
        k = tl.load(k_ptr + keys, key[:, None] < length, other=0.0)
        visible = key[None, :] <= query[:, None] if CAUSAL else key[None, :] < length
        scores = tl.where(visible, tl.dot(q, tl.trans(k)) * log2_scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        total = total * shrink + tl.sum(weights, 1)
        v = tl.load(v_ptr + keys, key[:, None] < length, other=0.0)
        out = tl.dot(weights.to(v.dtype), v, out * shrink[:, None])
        peak = new_peak
    tl.store(out_ptr + queries, out / total[:, None], query[:, None] < length)


def attention(q, k, v, is_causal):
    batch, heads, length, width = q.shape
    out = torch.empty_like(q)
    log2_scale = math.log2(math.e) / math.sqrt(width)
    grid = (triton.cdiv(length, 128), batch * heads)
    attention_kernel[grid](q, k, v, out, length, log2_scale, is_causal, width, BLOCK_M=128, BLOCK_N=64)
    return out


BENCHMARKS = [
    Benchmark(
        name,
        "8 heads, 1024 x 64",
        normal(*[(1, 8, 1024, 64)] * 3),
        functools.partial(attention, is_causal=is_causal),
        functools.partial(F.scaled_dot_product_attention, is_causal=is_causal),
    )
    for name, is_causal in (("attention", False), ("attention_causal", True))
]
