import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import Benchmark, normal
from kernels.linear_attention import CHUNK, in_chunks, local_cumsum_in_torch, log_gates
from kernels.paged_attention import with_sdpa, with_sums

SPLITS = 8


@triton.jit
def split_decode_kernel(
    q_ptr, k_ptr, v_ptr, table_ptr, lengths_ptr, parts_ptr, scale, table_stride, slot_stride, head_stride,
    HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr, PADDED_WIDTH: tl.constexpr,
    SPLITS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Flash decoding over a slot for each token. Each part is followed by the logarithm of its weight."""
    sequence = tl.program_id(0)
    head = tl.program_id(1)
    split = tl.program_id(2)
    feature = tl.arange(0, PADDED_WIDTH)
    q = tl.load(q_ptr + (sequence * HEADS + head) * WIDTH + feature, feature < WIDTH, other=0.0)
    length = tl.load(lengths_ptr + sequence)
    first = split * tl.cdiv(length, SPLITS)
    end = tl.minimum(first + tl.cdiv(length, SPLITS), length)

    peak = -float("inf")
    total = 0.0
    out = tl.zeros((PADDED_WIDTH,), tl.float32)
    if end > first:
        for start in range(first, end, BLOCK):
            token = start + tl.arange(0, BLOCK)
            slot = tl.load(table_ptr + sequence * table_stride + token, token < end, other=0)
            cached = slot[:, None] * slot_stride + head // GROUP * head_stride + feature[None, :]
            inside = (token < end)[:, None] & (feature < WIDTH)[None, :]
            scores = tl.sum(q[None, :] * tl.load(k_ptr + cached, inside, other=0.0), 1) * scale
            scores = tl.where(token < end, scores, -float("inf"))
            v = tl.load(v_ptr + cached, inside, other=0.0)
            new_peak = tl.maximum(tl.max(scores, 0), peak)
            shrink = tl.exp(peak - new_peak)
            shares = tl.exp(scores - new_peak)
            out = out * shrink + tl.sum(shares[:, None] * v, 0)
            total = total * shrink + tl.sum(shares, 0)
            peak = new_peak
        parts_ptr += ((sequence * HEADS + head) * SPLITS + split) * (WIDTH + 1)
        tl.store(parts_ptr + feature, out / total, feature < WIDTH)
        tl.store(parts_ptr + WIDTH, peak + tl.log(total))


@triton.jit
def merge_kernel(parts_ptr, out_ptr, WIDTH: tl.constexpr, PADDED_WIDTH: tl.constexpr, SPLITS: tl.constexpr):
    feature = tl.arange(0, PADDED_WIDTH)
    part_ptrs = parts_ptr + (tl.program_id(0) * SPLITS + tl.arange(0, SPLITS)) * (WIDTH + 1)
    logarithms = tl.load(part_ptrs + WIDTH)
    shares = tl.exp(logarithms - tl.max(logarithms, 0))
    parts = tl.load(part_ptrs[:, None] + feature[None, :], feature[None, :] < WIDTH, other=0.0)
    out = tl.sum(parts * shares[:, None], 0) / tl.sum(shares, 0)
    tl.store(out_ptr + tl.program_id(0) * WIDTH + feature, out, feature < WIDTH)


def split_decode(q, k, v, table, lengths):
    sequences, heads, width = q.shape
    padded_width = triton.next_power_of_2(width)
    parts = q.new_empty(sequences, heads, SPLITS, width + 1)
    out = torch.empty_like(q)
    split_decode_kernel[(sequences, heads, SPLITS)](
        q, k, v, table, lengths, parts, width**-0.5, table.stride(0), k.stride(0), k.stride(2),
        heads, heads // k.shape[2], width, padded_width, SPLITS, BLOCK=64,
    )  # fmt: skip
    merge_kernel[(sequences * heads,)](parts, out, width, padded_width, SPLITS)
    return out


def split_decode_inputs(sequences=6, longest=2000):
    slots = sequences * longest
    q, k, v = normal((sequences, 12, 96), *[(slots, 1, 6, 96)] * 2)()
    lengths = torch.randint(longest - 100, longest, (sequences,), dtype=torch.int32)
    return q, k, v, torch.randperm(slots, dtype=torch.int32).view(sequences, -1), lengths


@triton.jit
def prefill_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, starts_ptr, scale, q_token_stride, q_head_stride, k_token_stride,
    k_head_stride, GROUP: tl.constexpr, WIDTH: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Causal attention with grouped queries, over sequences of any lengths that lie end to end."""
    first = tl.load(starts_ptr + tl.program_id(0)).to(tl.int64)
    length = tl.load(starts_ptr + tl.program_id(0) + 1) - first
    head = tl.program_id(1)
    block_start = tl.program_id(2) * BLOCK_M
    if block_start >= length:
        return
    query = block_start + tl.arange(0, BLOCK_M)
    feature = tl.arange(0, WIDTH)
    queries = (first + query[:, None]) * q_token_stride + head * q_head_stride + feature[None, :]
    q = tl.load(q_ptr + queries, query[:, None] < length, other=0.0)

    peak = tl.full((BLOCK_M,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK_M,), tl.float32)
    out = tl.zeros((BLOCK_M, WIDTH), tl.float32)
    for start in range(0, tl.minimum(block_start + BLOCK_M, length), BLOCK_N):
        key = tl.multiple_of(start, BLOCK_N) + tl.arange(0, BLOCK_N)
        keys = (first + key) * k_token_stride + head // GROUP * k_head_stride
        k = tl.load(k_ptr + keys[None, :] + feature[:, None], key[None, :] < length, other=0.0)
        scores = tl.dot(q, k) * scale + tl.where(query[:, None] >= key[None, :], 0, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shares = tl.exp(scores - new_peak[:, None])
        shrink = tl.exp(peak - new_peak)
        v = tl.load(v_ptr + keys[:, None] + feature[None, :], key[:, None] < length, other=0.0)
        out = out * shrink[:, None] + tl.dot(shares.to(v.dtype), v)
        total = total * shrink + tl.sum(shares, 1)
        peak = new_peak
    tl.store(out_ptr + queries, out / total[:, None], query[:, None] < length)


def prefill(q, k, v, starts, lengths):
    _, heads, width = q.shape
    out = torch.empty_like(q)
    prefill_kernel[(len(lengths), heads, triton.cdiv(max(lengths), 64))](
        q,
        k,
        v,
        out,
        starts,
        width**-0.5,
        *q.stride()[:2],
        *k.stride()[:2],
        heads // k.shape[1],
        width,
        64,
        64,
    )
    return out


def prefill_in_torch(q, k, v, _, lengths):
    sequences = zip(*(x.transpose(0, 1)[None].split(lengths, 2) for x in (q, k, v)))
    outs = (F.scaled_dot_product_attention(*each, is_causal=True, enable_gqa=True) for each in sequences)
    return torch.cat([out[0].transpose(0, 1) for out in outs])


def prefill_inputs(lengths=(700, 130, 417, 289)):
    tokens = sum(lengths)
    q, k, v = normal((tokens, 8, 128), *[(tokens, 2, 128)] * 2)()
    return q, k, v, torch.tensor([0, *lengths]).cumsum(0).int(), lengths


@triton.jit(do_not_specialize=["T"])
def key_products_kernel(
    k_ptr, beta_ptr, decay_ptr, out_ptr, T,
    H: tl.constexpr, K: tl.constexpr, CHUNK: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """For the gated delta rule: the decayed product of each key with the earlier keys of its chunk."""
    batch_head = tl.program_id(1).to(tl.int64)
    first = batch_head // H * T * H + batch_head % H
    token = tl.program_id(0) * CHUNK + tl.arange(0, CHUNK)
    live = token < T
    products = tl.zeros((CHUNK, CHUNK), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        key = step * BLOCK_K + tl.arange(0, BLOCK_K)[None, :]
        k = tl.load(k_ptr + first * K + token[:, None] * (H * K) + key, live[:, None] & (key < K), other=0.0)
        products += tl.dot(k, tl.trans(k))
    decay = tl.load(decay_ptr + first + token * H, live, other=0.0)
    products *= tl.exp(decay[:, None] - decay[None, :])
    products *= tl.load(beta_ptr + first + token * H, live, other=0.0)[:, None]
    products = tl.where((token[:, None] > token[None, :]) & (live[:, None] & live), products, 0)
    out_ptrs = out_ptr + first * CHUNK + token[:, None] * (H * CHUNK) + tl.arange(0, CHUNK)[None, :]
    tl.store(out_ptrs, products, live[:, None])


def key_products(k, beta, decay):
    batch, tokens, heads, keys = k.shape
    out = k.new_empty(batch, tokens, heads, CHUNK)
    grid = (triton.cdiv(tokens, CHUNK), batch * heads)
    key_products_kernel[grid](k, beta, decay, out, tokens, heads, keys, CHUNK, BLOCK_K=64)
    return out


def key_products_in_torch(k, beta, decay):
    k, beta, decay = map(in_chunks, (k, beta[..., None], decay[..., None]))
    k = k.contiguous()
    return (k @ k.mT * (decay - decay.mT).exp() * beta).tril(-1).transpose(2, 3).flatten(1, 2)


def key_products_inputs():
    k = F.normalize(torch.randn(2, 2048, 6, 128), dim=-1)
    return k, torch.rand(2, 2048, 6), local_cumsum_in_torch(log_gates(2, 2048, 6))


BENCHMARKS = [
    Benchmark(
        "flash_decoding",
        "6 x 12/6 heads, 2000 x 96",
        split_decode_inputs,
        split_decode,
        with_sdpa,
        atol=2e-6,
        alternatives=[with_sums],
    ),
    Benchmark("prefill_ragged", "8/2 heads, 1536 x 128", prefill_inputs, prefill, prefill_in_torch),
    Benchmark(
        "chunk_key_products",
        "2 x 2048 x 6 x 128",
        key_products_inputs,
        key_products,
        key_products_in_torch,
        atol=1e-6,
    ),
]
