import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import BF16_STEP, Benchmark, normal

BLOCK = 1024


@triton.jit
def add_kernel(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out_ptr + i, tl.load(x_ptr + i, inside) + tl.load(y_ptr + i, inside), inside)


@triton.jit
def swiglu_kernel(gate_ptr, up_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    gate = tl.load(gate_ptr + i, inside).to(tl.float32)
    up = tl.load(up_ptr + i, inside).to(tl.float32)
    tl.store(out_ptr + i, gate * tl.sigmoid(gate) * up, inside)


def binary(kernel):
    def launch(x, y):
        out = torch.empty_like(x)
        kernel[(triton.cdiv(x.numel(), BLOCK),)](x, y, out, x.numel(), BLOCK=BLOCK)
        return out

    return launch


def swiglu(gate, up):
    return F.silu(gate) * up


@triton.jit
def scale_shift_kernel(
    x_ptr, scale_ptr, shift_ptr, out_ptr, n, CHANNELS: tl.constexpr, PIXELS: tl.constexpr, BLOCK: tl.constexpr
):
    """A batch norm at inference and a ReLU, indexed as Inductor would."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    channel = i // PIXELS % CHANNELS
    y = tl.load(x_ptr + i, inside) * tl.load(scale_ptr + channel, inside) + tl.load(
        shift_ptr + channel, inside
    )
    tl.store(out_ptr + i, tl.maximum(y, 0.0), inside)


def scale_shift(x, scale, shift):
    out = torch.empty_like(x)
    _, channels, height, width = x.shape
    grid = (triton.cdiv(x.numel(), BLOCK),)
    scale_shift_kernel[grid](x, scale, shift, out, x.numel(), channels, height * width, BLOCK)
    return out


@triton.jit
def exp_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out_ptr + i, tl.exp(tl.load(x_ptr + i, inside)), inside)


def exp(x):
    out = torch.empty_like(x)
    exp_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, out, x.numel(), BLOCK=BLOCK)
    return out


@triton.jit
def scale_rows_kernel(x_ptr, scale_ptr, out_ptr, x_stride, out_stride, columns, BLOCK: tl.constexpr):
    """A program for each row, however short the rows are."""
    row = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    x = tl.load(x_ptr + row * x_stride + column, inside)
    tl.store(out_ptr + row * out_stride + column, x * tl.load(scale_ptr + row), inside)


def scale_rows(x, scale):
    out = torch.empty_like(x)
    rows, columns = x.shape
    block = triton.next_power_of_2(columns)
    scale_rows_kernel[(rows,)](x, scale, out, x.stride(0), out.stride(0), columns, block)
    return out


N = 4 << 20
BENCHMARKS = [
    Benchmark("add", "4M f32", normal((N,), (N,)), binary(add_kernel), lambda x, y: x + y, 0, 0),
    Benchmark("swiglu", "4M f32", normal((N,), (N,)), binary(swiglu_kernel), swiglu),
    # Eager torch rounds twice.
    Benchmark(
        "swiglu_bf16",
        "4M bf16",
        normal((N,), (N,), dtype=torch.bfloat16),
        binary(swiglu_kernel),
        swiglu,
        2 * BF16_STEP,
    ),
    Benchmark(
        "broadcast",
        "16 x 96 x 56 x 56",
        normal((16, 96, 56, 56), (96,), (96,)),
        scale_shift,
        lambda x, scale, shift: torch.relu(x * scale[:, None, None] + shift[:, None, None]),
    ),
    Benchmark("exp_f64", "2M f64", normal((N // 2,), dtype=torch.float64), exp, lambda x: x.exp(), 1e-15, 0),
    Benchmark(
        "tiny_programs",
        "1M x 4",
        normal((N // 4, 4), (N // 4,)),
        scale_rows,
        lambda x, scale: x * scale[:, None],
        0,
        0,
    ),
]
