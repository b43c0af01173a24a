"""A mixture of experts in the manner of vLLM: choosing the experts, and multiplying by their weights."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import UNIT_SUM, Benchmark, weights

BLOCK_M = 64


@triton.jit
def gating_kernel(logits_ptr, shares_ptr, ids_ptr, stride, experts, TOP: tl.constexpr, BLOCK: tl.constexpr):
    """A softmax for one token, then its `TOP` largest shares, scaled to add up to 1."""
    token = tl.program_id(0).to(tl.int64)
    expert = tl.arange(0, BLOCK)
    logits = tl.load(logits_ptr + token * stride + expert, expert < experts, other=-float("inf"))
    shares = tl.exp(logits - tl.max(logits, 0))
    shares /= tl.sum(shares, 0)
    rank = tl.arange(0, TOP)
    top_shares = tl.zeros((TOP,), tl.float32)
    top_ids = tl.zeros((TOP,), tl.int32)
    for place in tl.static_range(TOP):
        share, best = tl.max(shares, 0, return_indices=True)
        top_shares = tl.where(rank == place, share, top_shares)
        top_ids = tl.where(rank == place, best, top_ids)
        shares = tl.where(expert == best, -1.0, shares)
    tl.store(shares_ptr + token * TOP + rank, top_shares / tl.sum(top_shares, 0))
    tl.store(ids_ptr + token * TOP + rank, top_ids)


def gating(logits, top=4):
    tokens, experts = logits.shape
    shares = logits.new_empty(tokens, top)
    ids = torch.empty(tokens, top, dtype=torch.int32)
    gating_kernel[(tokens,)](
        logits, shares, ids, logits.stride(0), experts, top, triton.next_power_of_2(experts)
    )
    return shares, ids


def gating_in_torch(logits, top=4):
    largest, ids = logits.topk(top)
    return largest.softmax(1), ids.int()


def distinct_logits(tokens, experts):
    """No two in a row are so close that rounding could swap them."""
    return (torch.rand(tokens, experts).argsort(1) + torch.rand(tokens, experts) / 2) * (6 / experts)


@triton.jit
def experts_kernel(
    x_ptr, weight_ptr, out_ptr, shares_ptr, sorted_ptr, block_experts_ptr, padded_count_ptr, N, K, capacity,
    choices, x_stride, expert_stride, weight_k_stride, weight_column_stride, out_stride, TOP: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    """The choices of all tokens come sorted by expert, and padded so that each block has one expert."""
    band_programs = GROUP * tl.cdiv(N, BLOCK_N)
    band_start = tl.program_id(0) // band_programs * GROUP
    band_height = min(tl.cdiv(capacity, BLOCK_M) - band_start, GROUP)
    place = tl.program_id(0) % band_programs
    block = band_start + place % band_height
    if block * BLOCK_M >= tl.load(padded_count_ptr):
        return
    choice = tl.load(sorted_ptr + block * BLOCK_M + tl.arange(0, BLOCK_M).to(tl.int64))
    live = choice < choices
    expert = tl.load(block_experts_ptr + block).to(tl.int64)
    column = place // band_height * BLOCK_N + tl.arange(0, BLOCK_N).to(tl.int64)
    k = tl.arange(0, BLOCK_K)
    x_ptrs = x_ptr + (choice[:, None] // TOP * x_stride + k[None, :])
    weight_ptrs = weight_ptr + expert * expert_stride
    weight_ptrs += k[:, None] * weight_k_stride + (column % N)[None, :] * weight_column_stride
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        left = K - step * BLOCK_K
        x = tl.load(x_ptrs, live[:, None] & (k[None, :] < left), other=0.0)
        total += tl.dot(x, tl.load(weight_ptrs, k[:, None] < left, other=0.0))
        x_ptrs += BLOCK_K
        weight_ptrs += BLOCK_K * weight_k_stride
    total *= tl.load(shares_ptr + choice, live, other=0.0)[:, None]
    out_ptrs = out_ptr + choice[:, None] * out_stride + column[None, :]
    tl.store(out_ptrs, total.to(out_ptr.dtype.element_ty), live[:, None] & (column[None, :] < N))


def experts(x, weight, shares, blocks, _):
    _, n, k = weight.shape
    out = x.new_empty(shares.numel(), n)
    capacity = len(blocks[0])
    experts_kernel[(triton.cdiv(capacity, BLOCK_M) * triton.cdiv(n, 64),)](
        x, weight, out, shares, *blocks, n, k, capacity, shares.numel(), x.stride(0), *weight.mT.stride(),
        out.stride(0), shares.shape[1], BLOCK_M, BLOCK_N=64, BLOCK_K=32, GROUP=8,
    )  # fmt: skip
    return out


def experts_in_torch(x, weight, shares, _, choices_by_expert):
    out = x.new_empty(shares.numel(), weight.shape[1])
    for expert, choices in enumerate(choices_by_expert):
        product = F.linear(x.index_select(0, choices // shares.shape[1]), weight[expert])
        out.index_copy_(0, choices, product * shares.view(-1, 1)[choices])
    return out


def experts_inputs(tokens=384, count=8, n=1024, k=1024):
    """Each side has the choices sorted beforehand."""
    shares, ids = gating_in_torch(torch.randn(tokens, count), top=2)
    by_expert = [(ids.flatten() == expert).nonzero().flatten() for expert in range(count)]
    padding = ids.numel()
    padded = [F.pad(choices, (0, -len(choices) % BLOCK_M), value=padding) for choices in by_expert]
    block_experts = torch.repeat_interleave(torch.tensor([len(choices) // BLOCK_M for choices in padded]))
    padded_count = len(block_experts) * BLOCK_M
    capacity = ids.numel() + count * (BLOCK_M - 1)
    sorted_choices = F.pad(torch.cat(padded), (0, capacity - padded_count), value=padding)
    blocks = sorted_choices.int(), block_experts.int(), torch.tensor([padded_count]).int()
    return torch.randn(tokens, k), weights(count, n, k, depth=k), shares, blocks, by_expert


BENCHMARKS = [
    Benchmark(
        "top_k_gating",
        "16384 x 4 of 60",
        lambda: (distinct_logits(16384, 60),),
        gating,
        gating_in_torch,
        atol=0,
    ),
    Benchmark(
        "fused_moe", "384 x 2 of 8, 1024 x 1024", experts_inputs, experts, experts_in_torch, atol=UNIT_SUM
    ),
]
