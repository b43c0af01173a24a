import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import BF16_STEP, Benchmark, assert_same_quantisation, normal

EPSILON = 1e-6


@triton.jit
def add_rms_norm_kernel(
    x_ptr, residual_ptr, weight_ptr, out_ptr, sum_ptr, rstd_ptr, stride, columns, epsilon, BLOCK: tl.constexpr
):
    start = tl.program_id(0).to(tl.int64) * stride
    column = tl.arange(0, BLOCK)
    inside = column < columns
    summed = tl.load(x_ptr + start + column, inside, other=0) + tl.load(
        residual_ptr + start + column, inside, other=0
    )
    tl.store(sum_ptr + start + column, summed, inside)
    wide = summed.to(tl.float32)
    rstd = tl.rsqrt(tl.sum(wide * wide, 0) / columns + epsilon)
    tl.store(rstd_ptr + tl.program_id(0), rstd)
    weight = tl.load(weight_ptr + column, inside, other=0)
    tl.store(out_ptr + start + column, (wide * rstd).to(summed.dtype) * weight, inside)


def add_rms_norm(x, residual, weight):
    rows, columns = x.shape
    out, summed = torch.empty_like(x), torch.empty_like(x)
    rstd = torch.empty(rows)
    block = triton.next_power_of_2(columns)
    add_rms_norm_kernel[(rows,)](x, residual, weight, out, summed, rstd, x.stride(0), columns, EPSILON, block)
    return out, summed


def add_rms_norm_in_torch(x, residual, weight):
    summed = x + residual
    return F.rms_norm(summed, weight.shape, weight, EPSILON), summed


@triton.jit
def log_sum_exp_kernel(x_ptr, out_ptr, stride, columns, BLOCK: tl.constexpr):
    """Each column of the block keeps its own maximum and sum until the end."""
    x_ptr += tl.program_id(0).to(tl.int64) * stride
    peaks = tl.full((BLOCK,), -1e300, tl.float64)
    totals = tl.zeros((BLOCK,), tl.float64)
    for start in range(0, columns, BLOCK):
        column = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + column, column < columns, other=-float("inf"))
        new_peaks = tl.maximum(peaks, x)
        totals = totals * tl.exp(peaks - new_peaks) + tl.exp(x - new_peaks)
        peaks = new_peaks
    peak = tl.max(peaks, 0)
    tl.store(out_ptr + tl.program_id(0), peak + tl.log(tl.sum(totals * tl.exp(peaks - peak), 0)))


def log_sum_exp(x):
    out = x.new_empty(len(x))
    log_sum_exp_kernel[(len(x),)](x, out, x.stride(0), x.shape[1], BLOCK=512)
    return out


@triton.jit
def argsort_kernel(x_ptr, out_ptr, rows, columns, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """Descending and stable, by sorting keys that have the value's bits above the column."""
    row = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    column = tl.arange(0, BLOCK_N)[None, :]
    inside = (row < rows) & (column < columns)
    bits = tl.load(x_ptr + row * columns + column, inside, other=-float("inf")).to(tl.int32, bitcast=True)
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    keys = tl.sort((ordered.to(tl.int64) << 32) | (BLOCK_N - 1 - column), dim=1, descending=True)
    tl.store(out_ptr + row * columns + column, BLOCK_N - 1 - (keys & (BLOCK_N - 1)), inside)


def argsort(x):
    rows, columns = x.shape
    out = torch.empty_like(x, dtype=torch.int64)
    argsort_kernel[(triton.cdiv(rows, 8),)](x, out, rows, columns, 8, triton.next_power_of_2(columns))
    return out


@triton.jit
def quantise_groups_kernel(x_ptr, out_ptr, scale_ptr, group, epsilon, BLOCK: tl.constexpr):
    """A small program for each group of values that share a scale."""
    start = tl.program_id(0).to(tl.int64) * group
    i = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + start + i, i < group, other=0.0)
    scale = tl.maximum(tl.max(tl.abs(x)), epsilon) / 127
    levels = tl.clamp(tl.floor(x / scale + 0.5), -127, 127)
    tl.store(out_ptr + start + i, levels.to(out_ptr.dtype.element_ty), i < group)
    tl.store(scale_ptr + tl.program_id(0), scale)


def quantise_groups(x):
    groups, group = x.shape
    out = torch.empty_like(x, dtype=torch.int8)
    scale = x.new_empty(groups, 1)
    quantise_groups_kernel[(groups,)](x, out, scale, group, 1e-10, triton.next_power_of_2(group))
    return out, scale


def quantise_groups_in_torch(x):
    scale = x.abs().amax(1, keepdim=True).clamp_min(1e-10) / 127
    return (x / scale).round().to(torch.int8), scale


@triton.jit
def divergence_kernel(
    log_p_ptr, target_ptr, loss_ptr, p_stride, target_stride, classes, epsilon, BLOCK: tl.constexpr
):
    """The Kullback-Leibler divergence of a row."""
    row = tl.program_id(0).to(tl.int64)
    loss = 0.0
    for start in range(0, classes, BLOCK):
        i = start + tl.arange(0, BLOCK)
        log_p = tl.load(log_p_ptr + row * p_stride + i, i < classes, other=0.0)
        target = tl.load(target_ptr + row * target_stride + i, i < classes, other=0.0)
        loss += tl.sum(target * (tl.log(tl.maximum(target, epsilon)) - log_p), 0)
    tl.store(loss_ptr + row, loss)


def divergence(log_p, target):
    rows, classes = log_p.shape
    loss = log_p.new_empty(rows)
    divergence_kernel[(rows,)](log_p, target, loss, log_p.stride(0), target.stride(0), classes, 1e-10, 16384)
    return loss.sum() / rows


BENCHMARKS = [
    # The sides round to bf16 at different steps, up to five times between them.
    Benchmark(
        "add_rms_norm_bf16",
        "2048 x 2304",
        normal((2048, 2304), (2048, 2304), (2304,), dtype=torch.bfloat16),
        add_rms_norm,
        add_rms_norm_in_torch,
        2.5 * BF16_STEP,
    ),
    Benchmark(
        "log_sum_exp_f64",
        "256 x 6000",
        normal((256, 6000), dtype=torch.float64),
        log_sum_exp,
        lambda x: x.logsumexp(1),
        1e-14,
        0,
    ),
    Benchmark(
        "argsort",
        "8192 x 64",
        normal((8192, 64)),
        argsort,
        lambda x: x.argsort(dim=1, descending=True, stable=True),
        0,
        0,
    ),
    Benchmark(
        "quantise_groups",
        "131072 x 32",
        normal((131072, 32)),
        quantise_groups,
        quantise_groups_in_torch,
        atol=0,
        compare=assert_same_quantisation,
    ),
    Benchmark(
        "kl_divergence",
        "128 x 32000",
        lambda: (torch.randn(128, 32000).log_softmax(1), torch.randn(128, 32000).softmax(1)),
        divergence,
        lambda log_p, target: F.kl_div(log_p, target, reduction="batchmean"),
    ),
]
