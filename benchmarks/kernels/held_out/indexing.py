import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import Benchmark, normal


@triton.jit
def average_pool_kernel(
    x_ptr, out_ptr, height, width, out_height, out_width, plane_stride, row_stride, WINDOW: tl.constexpr,
    STRIDE: tl.constexpr, PADDING: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_W: tl.constexpr,
):  # fmt: skip
    """The padding does not count towards the mean."""
    plane = tl.program_id(0).to(tl.int64)
    tiles_across = tl.cdiv(out_width, BLOCK_W)
    out_row = tl.program_id(1) // tiles_across * BLOCK_H + tl.arange(0, BLOCK_H)[:, None]
    out_column = tl.program_id(1) % tiles_across * BLOCK_W + tl.arange(0, BLOCK_W)[None, :]
    total = tl.zeros((BLOCK_H, BLOCK_W), tl.float32)
    count = tl.zeros((BLOCK_H, BLOCK_W), tl.int32)
    for down in range(WINDOW):
        for across in range(WINDOW):
            row = out_row * STRIDE - PADDING + down
            column = out_column * STRIDE - PADDING + across
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            total += tl.load(x_ptr + plane * plane_stride + row * row_stride + column, inside, other=0.0)
            count += inside.to(tl.int32)
    out_ptrs = out_ptr + (plane * out_height + out_row) * out_width + out_column
    tl.store(out_ptrs, total / count, (out_row < out_height) & (out_column < out_width))


def average_pool(x):
    images, channels, height, width = x.shape
    out = x.new_empty(images, channels, triton.cdiv(height, 2), triton.cdiv(width, 2))
    tiles = triton.cdiv(out.shape[2], 16) * triton.cdiv(out.shape[3], 16)
    average_pool_kernel[(images * channels, tiles)](
        x, out, height, width, *out.shape[2:], *x.stride()[1:3], 3, 2, 1, BLOCK_H=16, BLOCK_W=16
    )
    return out


@triton.jit
def embedding_backward_kernel(dy_ptr, ids_ptr, dtable_ptr, width, padding_id, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    word = tl.load(ids_ptr + token)
    if word != padding_id:
        column = tl.arange(0, BLOCK)
        dy = tl.load(dy_ptr + token * width + column, column < width, other=0.0)
        tl.atomic_add(dtable_ptr + word * width + column, dy, column < width)


def embedding_backward(dy, ids, words=4000):
    tokens, width = dy.shape
    dtable = dy.new_zeros(words, width)
    embedding_backward_kernel[(tokens,)](dy, ids, dtable, width, 0, triton.next_power_of_2(width))
    return dtable


def embedding_backward_in_torch(dy, ids, words=4000):
    return torch.ops.aten.embedding_dense_backward(dy, ids, words, 0, False)


@triton.jit
def concatenate_kernel(a_ptr, b_ptr, out_ptr, n, A: tl.constexpr, B: tl.constexpr, BLOCK: tl.constexpr):
    """Rows of `A` and of `B` elements side by side, as Inductor writes it."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:]
    inside = i < n
    column = i % (A + B)
    row = i // (A + B)
    in_a = column < tl.full([1], A, tl.int64)
    in_b = column >= tl.full([1], A, tl.int64)
    a = tl.load(a_ptr + (A * row + column), in_a & inside, eviction_policy="evict_last", other=0.0)
    b = tl.load(b_ptr + (B * row + (column - A)), in_b & inside, eviction_policy="evict_last", other=0.0)
    tl.store(out_ptr + i, tl.where(in_a, a, b), inside)


def concatenate(a, b):
    out = a.new_empty(len(a), a.shape[1] + b.shape[1])
    grid = (triton.cdiv(out.numel(), 512),)
    concatenate_kernel[grid](a, b, out, out.numel(), a.shape[1], b.shape[1], BLOCK=512)
    return out


@triton.jit
def interleaved_glu_kernel(
    x_ptr, out_ptr, rows, columns, x_stride, out_stride, alpha, limit,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """A clamped SwiGLU whose gates are the even columns."""
    row = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    packed = tl.program_id(1) * 2 * BLOCK_N + tl.arange(0, 2 * BLOCK_N)[None, :]
    x = tl.load(x_ptr + row * x_stride + packed, (row < rows) & (packed < 2 * columns), other=0.0)
    gate, up = tl.split(tl.reshape(x, (BLOCK_M, BLOCK_N, 2)))
    gate = tl.minimum(gate, limit)
    out = gate / (1 + tl.exp(-alpha * gate)) * (tl.clamp(up, -limit, limit) + 1)
    column = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    tl.store(out_ptr + row * out_stride + column, out, (row < rows) & (column < columns))


def interleaved_glu(x):
    rows, columns = len(x), x.shape[1] // 2
    out = x.new_empty(rows, columns)
    grid = (triton.cdiv(rows, 8), triton.cdiv(columns, 128))
    interleaved_glu_kernel[grid](x, out, rows, columns, x.stride(0), out.stride(0), 1.702, 3.0, 8, 128)
    return out


def interleaved_glu_in_torch(x):
    gate = x[:, ::2].clamp(max=3.0)
    return gate * torch.sigmoid(1.702 * gate) * (x[:, 1::2].clamp(-3.0, 3.0) + 1)


BENCHMARKS = [
    Benchmark(
        "average_pool",
        "8 x 192 x 56 x 56, 3 x 3",
        normal((8, 192, 56, 56)),
        average_pool,
        lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    ),
    Benchmark(
        "embedding_backward",
        "6000 into 4000 x 768",
        lambda: (torch.randn(6000, 768), (4000 * torch.rand(6000) ** 2).long()),
        embedding_backward,
        embedding_backward_in_torch,
    ),
    Benchmark(
        "concatenate_flat",
        "16384 x (128 + 64)",
        normal((16384, 128), (16384, 64)),
        concatenate,
        lambda a, b: torch.cat([a, b], 1),
        0,
        0,
    ),
    Benchmark(
        "glu_interleaved", "1024 x 2880", normal((1024, 2 * 2880)), interleaved_glu, interleaved_glu_in_torch
    ),
]
