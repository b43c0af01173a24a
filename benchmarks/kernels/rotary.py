"""Rotary position embeddings, on tensors of shape [batch, tokens, heads, width]."""

import torch
import triton
import triton.language as tl

from kernels.benchmark import Benchmark


@triton.jit
def pairs_kernel(
    x_ptr, turns_ptr, out_ptr, tokens, half, batch_stride, token_stride, head_stride,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Each even feature turns with the odd one after it. `turns` holds cosines and sines in the same way."""
    token = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    pair = tl.arange(0, BLOCK_N)[None, :]
    inside = (token < tokens) & (pair < half)
    even = tl.program_id(2) * batch_stride + tl.program_id(1) * head_stride + token * token_stride + 2 * pair
    cos = tl.load(turns_ptr + (token * half + pair) * 2, inside, other=1.0)
    sin = tl.load(turns_ptr + (token * half + pair) * 2 + 1, inside, other=0.0)
    first = tl.load(x_ptr + even, inside, other=0.0).to(tl.float32)
    second = tl.load(x_ptr + even + 1, inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + even, first * cos - second * sin, inside)
    tl.store(out_ptr + even + 1, first * sin + second * cos, inside)


def rotate_pairs(x, turns):
    batch, tokens, heads, width = x.shape
    out = torch.empty_like(x)
    grid = (triton.cdiv(tokens, 8), heads, batch)
    pairs_kernel[grid](
        x, turns, out, tokens, width // 2, *x.stride()[:3], 8, triton.next_power_of_2(width // 2)
    )
    return out


def pairs_as_complex(x, turns):
    turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.view_as_complex(turns)[:, None]
    return torch.view_as_real(turned).flatten(-2)


def pairs_as_real(x, turns):
    first, second = x.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = turns[:, None].unbind(-1)
    return torch.stack([first * cos - second * sin, first * sin + second * cos], -1).flatten(-2)


@triton.jit
def _rotate_halves(ptr, cos, sin, HEADS: tl.constexpr, PADDED_HEADS: tl.constexpr, HALF: tl.constexpr):
    head = tl.arange(0, PADDED_HEADS)[:, None]
    ptrs = ptr + head * (2 * HALF) + tl.arange(0, HALF)[None, :]
    first = tl.load(ptrs, head < HEADS, other=0.0).to(cos.dtype)
    second = tl.load(ptrs + HALF, head < HEADS, other=0.0).to(cos.dtype)
    tl.store(ptrs, first * cos - second * sin, head < HEADS)
    tl.store(ptrs + HALF, second * cos + first * sin, head < HEADS)


@triton.jit
def halves_kernel(
    q_ptr, k_ptr, cos_ptr, sin_ptr, q_stride, k_stride, angle_stride, tokens, Q_HEADS: tl.constexpr,
    K_HEADS: tl.constexpr, PADDED_Q_HEADS: tl.constexpr, PADDED_K_HEADS: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    """As in Liger: a program turns all the heads of one token's query and key, in place."""
    token = tl.program_id(0).to(tl.int64)
    angle = token % tokens * angle_stride + tl.arange(0, HALF)
    cos = tl.load(cos_ptr + angle)
    sin = tl.load(sin_ptr + angle)
    _rotate_halves(q_ptr + token * q_stride, cos, sin, Q_HEADS, PADDED_Q_HEADS, HALF)
    _rotate_halves(k_ptr + token * k_stride, cos, sin, K_HEADS, PADDED_K_HEADS, HALF)


def rotate_halves(q, k, cos, sin):
    batch, tokens, _, width = q.shape
    heads = q.shape[2], k.shape[2]
    halves_kernel[(batch * tokens,)](
        q, k, cos, sin, q.stride(1), k.stride(1), cos.stride(0), tokens,
        *heads, *map(triton.next_power_of_2, heads), width // 2,
    )  # fmt: skip
    return q, k


def halves_in_torch(q, k, cos, sin):
    cos, sin = cos[:, None], sin[:, None]
    halves = (x.chunk(2, -1) for x in (q, k))
    return tuple(torch.cat([a * cos - b * sin, b * cos + a * sin], -1) for a, b in halves)


def cos_and_sin(tokens, width):
    angles = torch.outer(torch.arange(tokens), 10000 ** -(torch.arange(0, width, 2) / width))
    return angles.cos(), angles.sin()


BENCHMARKS = [
    Benchmark(
        "rotary_pairs",
        "2 x 1024 x 16 x 128",
        lambda: (torch.randn(2, 1024, 16, 128), torch.stack(cos_and_sin(1024, 128), -1)),
        rotate_pairs,
        pairs_as_real,
        alternatives=[pairs_as_complex],
    ),
    Benchmark(
        "rotary_halves",
        "2 x 1024 x 14/2 x 128",
        lambda: (torch.randn(2, 1024, 14, 128), torch.randn(2, 1024, 2, 128), *cos_and_sin(1024, 128)),
        rotate_halves,
        halves_in_torch,
        overwrites=[0, 1],
    ),
]
