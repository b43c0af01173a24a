"""One query for each sequence, over a cache of shape [pages, tokens in a page, heads, width]."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import Benchmark, normal

PAGE = 16


@triton.jit
def single_head_kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, lengths_ptr, out_ptr, scale, q_sequence_stride, q_head_stride,
    page_stride, place_stride, head_stride, table_stride, WIDTH: tl.constexpr, PAGE: tl.constexpr,
):  # fmt: skip
    """A program for each head, a page at a time, with no `dot`."""
    sequence = tl.program_id(0)
    head = tl.program_id(1)
    feature = tl.arange(0, WIDTH)
    place = tl.arange(0, PAGE)
    query = sequence * q_sequence_stride + head * q_head_stride + feature
    q = tl.load(q_ptr + query).to(tl.float32) * scale
    length = tl.load(lengths_ptr + sequence)

    peak = -float("inf")
    total = 0.0
    out = tl.zeros((WIDTH,), tl.float32)
    for index in range(tl.cdiv(length, PAGE)):
        page = tl.load(table_ptr + sequence * table_stride + index).to(tl.int64)
        cached = page * page_stride + head * head_stride + place[:, None] * place_stride + feature[None, :]
        live = index * PAGE + place < length
        k = tl.load(k_ptr + cached, live[:, None], other=0.0).to(tl.float32)
        scores = tl.where(live, tl.sum(q[None, :] * k, 1), -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 0))
        shares = tl.exp(scores - new_peak)
        shrink = tl.exp(peak - new_peak)
        v = tl.load(v_ptr + cached, live[:, None], other=0.0).to(tl.float32)
        out = out * shrink + tl.sum(shares[:, None] * v, 0)
        total = total * shrink + tl.sum(shares, 0)
        peak = new_peak
    tl.store(out_ptr + query, out / total)


def single_head(q, k, v, table, lengths):
    sequences, heads, width = q.shape
    out = torch.empty_like(q)
    strides = *q.stride()[:2], *k.stride()[:3], table.stride(0)
    single_head_kernel[(sequences, heads)](q, k, v, table, lengths, out, width**-0.5, *strides, width, PAGE)
    return out


@triton.jit
def grouped_kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, lengths_ptr, out_ptr, scale, q_sequence_stride: tl.int64,
    q_head_stride: tl.int64, page_stride: tl.int64, place_stride: tl.int64, head_stride: tl.int64,
    table_stride: tl.int64, GROUP: tl.constexpr, PADDED_GROUP: tl.constexpr, WIDTH: tl.constexpr,
    PAGE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """As in vLLM: the query heads that share a cached head are the rows of a `dot`, padded to 16."""
    sequence = tl.program_id(0)
    cached_head = tl.program_id(1)
    member = tl.arange(0, PADDED_GROUP)[:, None]
    feature = tl.arange(0, WIDTH)
    queries = sequence * q_sequence_stride + (cached_head * GROUP + member) * q_head_stride + feature[None, :]
    q = tl.load(q_ptr + queries, member < GROUP, other=0.0)
    length = tl.load(lengths_ptr + sequence)

    peak = tl.full((PADDED_GROUP,), -float("inf"), tl.float32)
    total = tl.zeros((PADDED_GROUP,), tl.float32)
    out = tl.zeros((PADDED_GROUP, WIDTH), tl.float32)
    for step in range(tl.cdiv(length, BLOCK)):
        token = step * BLOCK + tl.arange(0, BLOCK)
        live = token < length
        page = tl.load(table_ptr + sequence * table_stride + token // PAGE).to(tl.int64)
        cached = page * page_stride + token % PAGE * place_stride + cached_head * head_stride
        k = tl.load(k_ptr + cached[None, :] + feature[:, None], live[None, :], other=0.0)
        v = tl.load(v_ptr + cached[:, None] + feature[None, :], live[:, None], other=0.0)
        scores = tl.where(live[None, :], scale * tl.dot(q, k), -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares = tl.exp(scores - new_peak[:, None])
        shrink = tl.exp(peak - new_peak)
        out = out * shrink[:, None] + tl.dot(shares.to(v.dtype), v)
        total = total * shrink + tl.sum(shares, 1)
        peak = new_peak
    tl.store(out_ptr + queries, out / total[:, None], member < GROUP)


def grouped(q, k, v, table, lengths):
    sequences, heads, width = q.shape
    cached_heads = k.shape[2]
    out = torch.empty_like(q)
    strides = *q.stride()[:2], *k.stride()[:3], table.stride(0)
    grouped_kernel[(sequences, cached_heads)](
        q, k, v, table, lengths, out, width**-0.5, *strides, heads // cached_heads, 16, width, PAGE, BLOCK=32
    )
    return out


def _gathered(q, k, v, table, lengths):
    """The queries as [sequences, cached heads, group, width], and each sequence's keys and values."""
    k, v = (
        cache.index_select(0, table.flatten()).view(len(q), -1, *cache.shape[2:]).transpose(1, 2)
        for cache in (k, v)
    )
    live = torch.arange(k.shape[2]) < lengths[:, None, None, None]
    return q.unflatten(1, (k.shape[1], -1)), k, v, live


def with_sdpa(*inputs):
    return F.scaled_dot_product_attention(*_gathered(*inputs)).flatten(1, 2)


def with_sums(*inputs):
    """Inductor fuses the gathers into these sums, and so never copies the cache."""
    q, k, v, live = _gathered(*inputs)
    scores = (q[:, :, :, None] * k[:, :, None]).sum(-1) * q.shape[-1] ** -0.5
    shares = scores.masked_fill(~live, -torch.inf).softmax(-1)
    return (shares[..., None] * v[:, :, None]).sum(-2).flatten(1, 2)


def _benchmark(name, launch, sequences, heads, cached_heads, width, longest=1024):
    def inputs():
        pages = sequences * longest // PAGE
        q, k, v = normal((sequences, heads, width), *[(pages, PAGE, cached_heads, width)] * 2)()
        # The lengths differ little, as torch pads every sequence to the longest.
        lengths = torch.randint(longest - 64, longest, (sequences,), dtype=torch.int32)
        return q, k, v, torch.randperm(pages, dtype=torch.int32).view(sequences, -1), lengths

    size = f"{sequences} x {heads}/{cached_heads} heads, {longest} x {width}"
    return Benchmark(name, size, inputs, launch, with_sdpa, atol=2e-6, alternatives=[with_sums])


BENCHMARKS = [
    _benchmark("paged_attention", single_head, 16, 8, 8, 64),
    _benchmark("paged_attention_grouped", grouped, 16, 16, 4, 128),
]
