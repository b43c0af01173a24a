"""Gated linear attention in the manner of flash-linear-attention, on [batch, tokens, heads, width]."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import Benchmark, normal, weights

CHUNK = 64


@triton.jit(do_not_specialize=["T"])
def local_cumsum_kernel(
    x_ptr, out_ptr, T, H: tl.constexpr, S: tl.constexpr, CHUNK: tl.constexpr, BLOCK: tl.constexpr
):
    """Running sums over the tokens, which start again in each chunk."""
    batch_head = tl.program_id(2).to(tl.int64)
    first = (batch_head // H * T * H + batch_head % H) * S
    token = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)[:, None]
    feature = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = (token < T) & (feature < S)
    x = tl.load(x_ptr + first + token * (H * S) + feature, inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + first + token * (H * S) + feature, tl.cumsum(x, 0), inside)


def local_cumsum(x):
    batch, tokens, heads, width = x.shape
    out = torch.empty_like(x)
    grid = (triton.cdiv(width, 32), triton.cdiv(tokens, CHUNK), batch * heads)
    local_cumsum_kernel[grid](x, out, tokens, heads, width, CHUNK, BLOCK=32)
    return out


def local_cumsum_in_torch(x):
    return x.unflatten(1, (-1, CHUNK)).cumsum(2).flatten(1, 2)


@triton.jit(do_not_specialize=["T"])
def chunk_state_kernel(
    k_ptr, v_ptr, decay_ptr, states_ptr, T, H: tl.constexpr, K: tl.constexpr, V: tl.constexpr,
    CHUNK: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_V: tl.constexpr,
):  # fmt: skip
    """The state before each chunk. `decay` is the logarithm of the decay since the chunk began."""
    batch = tl.program_id(2).to(tl.int64) // H
    head = tl.program_id(2).to(tl.int64) % H
    first = batch * T * H + head
    key = tl.program_id(0) * BLOCK_K + tl.arange(0, BLOCK_K)[:, None]
    value = tl.program_id(1) * BLOCK_V + tl.arange(0, BLOCK_V)[None, :]
    chunks = tl.cdiv(T, CHUNK)
    state = tl.zeros((BLOCK_K, BLOCK_V), tl.float32)
    for chunk in range(chunks):
        state_ptrs = states_ptr + ((batch * chunks + chunk) * H + head) * K * V + key * V + value
        tl.store(state_ptrs, state.to(states_ptr.dtype.element_ty), (key < K) & (value < V))
        token = chunk.to(tl.int64) * CHUNK + tl.arange(0, CHUNK)
        live = token < T
        k = tl.load(k_ptr + first * K + key + token[None, :] * (H * K), (key < K) & live[None, :], other=0.0)
        v = tl.load(
            v_ptr + first * V + token[:, None] * (H * V) + value, live[:, None] & (value < V), other=0.0
        )
        decay = tl.load(decay_ptr + first + token * H, live, other=0.0)
        whole_decay = tl.load(decay_ptr + first + (min((chunk + 1) * CHUNK, T) - 1) * H)
        v = (v * tl.exp(whole_decay - decay)[:, None]).to(v.dtype)
        state = tl.dot(k, v, state * tl.exp(whole_decay))


def chunk_state(k, v, decay):
    batch, tokens, heads, keys = k.shape
    values = v.shape[-1]
    states = k.new_empty(batch, triton.cdiv(tokens, CHUNK), heads, keys, values)
    grid = (triton.cdiv(keys, 64), triton.cdiv(values, 64), batch * heads)
    chunk_state_kernel[grid](k, v, decay, states, tokens, heads, keys, values, CHUNK, 64, 64)
    return states


def in_chunks(x):
    """From [batch, tokens, heads, ...] to [batch, chunks, heads, tokens in a chunk, ...]."""
    return x.unflatten(1, (-1, CHUNK)).transpose(2, 3)


def chunk_state_in_torch(k, v, decay):
    k, v, decay = map(in_chunks, (k, v, decay[..., None]))
    whole_decay = decay[..., -1:, :]
    gains = k.mT @ (v * (whole_decay - decay).exp())
    kept = whole_decay.exp()
    states = [torch.zeros_like(gains[:, 0])]
    for chunk in range(gains.shape[1] - 1):
        states.append(torch.addcmul(gains[:, chunk], states[-1], kept[:, chunk]))
    return torch.stack(states, 1)


@triton.jit(do_not_specialize=["T"])
def chunk_output_kernel(
    q_ptr, k_ptr, v_ptr, decay_ptr, states_ptr, out_ptr, scale, T, H: tl.constexpr, K: tl.constexpr,
    V: tl.constexpr, CHUNK: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_V: tl.constexpr,
):  # fmt: skip
    """What the state before a chunk gives, plus causal attention within the chunk."""
    chunk = tl.program_id(1)
    batch = tl.program_id(2).to(tl.int64) // H
    head = tl.program_id(2).to(tl.int64) % H
    first = batch * T * H + head
    q_ptr += first * K
    k_ptr += first * K
    states_ptr += ((batch * tl.cdiv(T, CHUNK) + chunk) * H + head) * K * V
    token = chunk * CHUNK + tl.arange(0, CHUNK)
    live = token < T
    value = tl.program_id(0) * BLOCK_V + tl.arange(0, BLOCK_V)[None, :]

    out = tl.zeros((CHUNK, BLOCK_V), tl.float32)
    scores = tl.zeros((CHUNK, CHUNK), tl.float32)
    for step in range(tl.cdiv(K, BLOCK_K)):
        key = step * BLOCK_K + tl.arange(0, BLOCK_K)
        q = tl.load(q_ptr + token[:, None] * (H * K) + key[None, :], live[:, None] & (key < K), other=0.0)
        k = tl.load(k_ptr + key[:, None] + token[None, :] * (H * K), (key < K)[:, None] & live, other=0.0)
        state = tl.load(states_ptr + key[:, None] * V + value, (key < K)[:, None] & (value < V), other=0.0)
        out += tl.dot(q, state)
        scores += tl.dot(q, k)
    decay = tl.load(decay_ptr + first + token * H, live, other=0.0)
    visible = (token[:, None] >= token[None, :]) & (live[:, None] & live)
    scores = tl.where(visible, scores * tl.exp(decay[:, None] - decay[None, :]), 0.0)
    values = first * V + token[:, None] * (H * V) + value
    v = tl.load(v_ptr + values, live[:, None] & (value < V), other=0.0)
    out = (out * tl.exp(decay)[:, None] + tl.dot(scores.to(v.dtype), v)) * scale
    tl.store(out_ptr + values, out.to(out_ptr.dtype.element_ty), live[:, None] & (value < V))


def chunk_output(q, k, v, decay, states):
    batch, tokens, heads, keys = k.shape
    values = v.shape[-1]
    out = torch.empty_like(v)
    grid = (triton.cdiv(values, 64), triton.cdiv(tokens, CHUNK), batch * heads)
    chunk_output_kernel[grid](
        q, k, v, decay, states, out, keys**-0.5, tokens, heads, keys, values, CHUNK, 64, 64
    )
    return out


def chunk_output_in_torch(q, k, v, decay, states):
    q, k, v, decay = map(in_chunks, (q, k, v, decay[..., None]))
    q = q.contiguous()
    scores = (q @ k.mT * (decay - decay.mT).exp()).tril()
    out = torch.addcmul(scores @ v, q @ states, decay.exp()) * q.shape[-1] ** -0.5
    return out.transpose(2, 3).flatten(1, 2)


@triton.jit(do_not_specialize=["T"])
def recurrent_kernel(
    q_ptr, k_ptr, v_ptr, gate_ptr, initial_ptr, out_ptr, final_ptr, scale, T,
    H: tl.constexpr, K: tl.constexpr, V: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_V: tl.constexpr,
):  # fmt: skip
    """A token at a time, with a gate for each feature of the key."""
    batch_head = tl.program_id(1).to(tl.int64)
    first = batch_head // H * T * H + batch_head % H
    key = tl.arange(0, BLOCK_K)
    value = tl.program_id(0).to(tl.int64) * BLOCK_V + tl.arange(0, BLOCK_V)
    q_ptrs = q_ptr + first * K + key
    k_ptrs = k_ptr + first * K + key
    gate_ptrs = gate_ptr + first * K + key
    v_ptrs = v_ptr + first * V + value
    out_ptrs = out_ptr + first * V + value
    cells = batch_head * K * V + key[:, None] * V + value[None, :]
    inside = (key < K)[:, None] & (value < V)[None, :]
    state = tl.load(initial_ptr + cells, inside, other=0.0).to(tl.float32)
    for _ in range(T):
        q = tl.load(q_ptrs, key < K, other=0.0).to(tl.float32) * scale
        k = tl.load(k_ptrs, key < K, other=0.0).to(tl.float32)
        v = tl.load(v_ptrs, value < V, other=0.0).to(tl.float32)
        gate = tl.load(gate_ptrs, key < K, other=0.0).to(tl.float32)
        state = state * tl.exp(gate[:, None]) + k[:, None] * v[None, :]
        tl.store(out_ptrs, tl.sum(state * q[:, None], 0).to(out_ptr.dtype.element_ty), value < V)
        q_ptrs += H * K
        k_ptrs += H * K
        gate_ptrs += H * K
        v_ptrs += H * V
        out_ptrs += H * V
    tl.store(final_ptr + cells, state, inside)


def recurrent(q, k, v, gate, initial):
    batch, tokens, heads, keys = k.shape
    values = v.shape[-1]
    out, final = torch.empty_like(v), torch.empty_like(initial)
    recurrent_kernel[(triton.cdiv(values, 64), batch * heads)](
        q, k, v, gate, initial, out, final, keys**-0.5, tokens, heads, keys, values, 64, 64
    )
    return out, final


def recurrent_in_torch(q, k, v, gate, initial):
    """All the tokens as one chunk, which is much faster in torch than a loop over them."""
    q, k, v, gate = (x.transpose(1, 2).contiguous() for x in (q, k, v, gate))
    kept = gate.cumsum(2).exp()
    q = q * kept * q.shape[-1] ** -0.5
    k = k / kept
    out = q @ initial + (q @ k.mT).tril() @ v
    return out.transpose(1, 2), (initial + k.mT @ v) * kept[:, :, -1, :, None]


def log_gates(*shape):
    return F.logsigmoid(torch.randn(shape)) / 16


def chunk_state_inputs():
    k = weights(2, 1024, 4, 128, depth=CHUNK)
    return k, torch.randn(2, 1024, 4, 128), local_cumsum_in_torch(log_gates(2, 1024, 4))


def chunk_output_inputs():
    inputs = chunk_state_inputs()
    return torch.randn_like(inputs[0]), *inputs, chunk_state_in_torch(*inputs)


def recurrent_inputs():
    shape = (16, 32, 16, 64)
    q, v, initial = normal(shape, shape, (16, 16, 64, 64))()
    return q, weights(*shape, depth=64), v, log_gates(*shape), initial


BENCHMARKS = [
    Benchmark(
        "local_cumsum",
        "4 x 1024 x 8 x 128",
        lambda: (log_gates(4, 1024, 8, 128),),
        local_cumsum,
        local_cumsum_in_torch,
    ),
    Benchmark("chunk_state", "2 x 1024 x 4 x 128", chunk_state_inputs, chunk_state, chunk_state_in_torch),
    Benchmark("chunk_output", "2 x 1024 x 4 x 128", chunk_output_inputs, chunk_output, chunk_output_in_torch),
    Benchmark("recurrent", "16 x 32 x 16 x 64", recurrent_inputs, recurrent, recurrent_in_torch),
]
