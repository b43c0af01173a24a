import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import LONG_SUM, Benchmark, normal

EPSILON = 1e-5


@triton.jit
def softmax_kernel(x_ptr, out_ptr, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    i = tl.program_id(0) * columns + column
    x = tl.load(x_ptr + i, inside, other=-float("inf"))
    weights = tl.exp(x - tl.max(x, 0))
    tl.store(out_ptr + i, weights / tl.sum(weights, 0), inside)


@triton.jit
def cumsum_kernel(x_ptr, out_ptr, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    i = tl.program_id(0) * columns + column
    tl.store(out_ptr + i, tl.cumsum(tl.load(x_ptr + i, inside, other=0.0), 0), inside)


@triton.jit
def sort_kernel(x_ptr, out_ptr, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    i = tl.program_id(0) * columns + column
    tl.store(out_ptr + i, tl.sort(tl.load(x_ptr + i, inside, other=float("inf"))), inside)


def row_by_row(kernel):
    def launch(x):
        out = torch.empty_like(x)
        rows, columns = x.shape
        kernel[(rows,)](x, out, columns, BLOCK=triton.next_power_of_2(columns))
        return out

    return launch


@triton.jit
def layer_norm_kernel(x_ptr, weight_ptr, bias_ptr, out_ptr, columns, epsilon, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    i = tl.program_id(0) * columns + column
    x = tl.load(x_ptr + i, inside, other=0.0)
    centred = tl.where(inside, x - tl.sum(x, 0) / columns, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred, 0) / columns + epsilon)
    y = centred * rstd * tl.load(weight_ptr + column, inside) + tl.load(bias_ptr + column, inside)
    tl.store(out_ptr + i, y, inside)


def layer_norm(x, weight, bias):
    out = torch.empty_like(x)
    rows, columns = x.shape
    layer_norm_kernel[(rows,)](x, weight, bias, out, columns, EPSILON, triton.next_power_of_2(columns))
    return out


@triton.jit
def layer_norm_backward_kernel(
    dy_ptr, x_ptr, weight_ptr, mean_ptr, rstd_ptr, dx_ptr, dweight_ptr, dbias_ptr, rows, columns,
    ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Each program takes `ROWS` rows, and leaves its part of the parameters' gradients."""
    group = tl.program_id(0)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    weight = tl.load(weight_ptr + column, inside, other=0.0)
    dweight = tl.zeros((BLOCK,), tl.float32)
    dbias = tl.zeros((BLOCK,), tl.float32)
    for row in range(group * ROWS, min(group * ROWS + ROWS, rows)):
        i = row * columns + column
        dy = tl.load(dy_ptr + i, inside, other=0.0)
        rstd = tl.load(rstd_ptr + row)
        normalised = (tl.load(x_ptr + i, inside, other=0.0) - tl.load(mean_ptr + row)) * rstd
        scaled = dy * weight
        correction = (normalised * tl.sum(scaled * normalised, 0) + tl.sum(scaled, 0)) / columns
        tl.store(dx_ptr + i, (scaled - correction) * rstd, inside)
        dweight += dy * normalised
        dbias += dy
    tl.store(dweight_ptr + group * columns + column, dweight, inside)
    tl.store(dbias_ptr + group * columns + column, dbias, inside)


def layer_norm_backward(dy, x, weight, mean, rstd):
    rows, columns = x.shape
    group_rows = 32
    groups = triton.cdiv(rows, group_rows)
    dx, dweight, dbias = torch.empty_like(x), x.new_empty(groups, columns), x.new_empty(groups, columns)
    layer_norm_backward_kernel[(groups,)](
        dy,
        x,
        weight,
        mean,
        rstd,
        dx,
        dweight,
        dbias,
        rows,
        columns,
        group_rows,
        triton.next_power_of_2(columns),
    )
    return dx, column_sum(dweight), column_sum(dbias)


def layer_norm_backward_inputs():
    dy, x, weight = normal((4096, 768), (4096, 768), (768,))()
    _, mean, rstd = torch.native_layer_norm(x, weight.shape, weight, None, EPSILON)
    return dy, x, weight, mean, rstd


def layer_norm_backward_in_torch(dy, x, weight, mean, rstd):
    # Only the shape of the bias matters here, so the weight stands in for it.
    return torch.ops.aten.native_layer_norm_backward(
        dy, x, weight.shape, mean, rstd, weight, weight, [True] * 3
    )


@triton.jit
def cross_entropy_kernel(logits_ptr, labels_ptr, loss_ptr, classes, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    logits_ptr += row.to(tl.int64) * classes
    peak = -float("inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        i = start + tl.arange(0, BLOCK)
        logits = tl.load(logits_ptr + i, i < classes, other=-float("inf"))
        new_peak = tl.maximum(peak, tl.max(logits, 0))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(logits - new_peak), 0)
        peak = new_peak
    tl.store(loss_ptr + row, peak + tl.log(total) - tl.load(logits_ptr + tl.load(labels_ptr + row)))


def cross_entropy(logits, labels):
    rows, classes = logits.shape
    loss = logits.new_empty(rows)
    cross_entropy_kernel[(rows,)](logits, labels, loss, classes, BLOCK=4096)
    return loss


@triton.jit
def column_sum_kernel(x_ptr, out_ptr, rows, columns, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    column = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, rows, BLOCK_M):
        row = start + tl.arange(0, BLOCK_M)
        inside = (row[:, None] < rows) & (column[None, :] < columns)
        total += tl.load(x_ptr + row[:, None] * columns + column[None, :], inside, other=0.0)
    tl.store(out_ptr + column, tl.sum(total, 0), column < columns)


def column_sum(x):
    rows, columns = x.shape
    out = x.new_empty(columns)
    column_sum_kernel[(triton.cdiv(columns, 128),)](x, out, rows, columns, BLOCK_M=32, BLOCK_N=128)
    return out


BENCHMARKS = [
    Benchmark(
        "softmax",
        "4096 x 1000",
        normal((4096, 1000)),
        row_by_row(softmax_kernel),
        lambda x: x.softmax(1),
        atol=0,
    ),
    Benchmark(
        "layer_norm",
        "4096 x 768",
        normal((4096, 768), (768,), (768,)),
        layer_norm,
        lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias, EPSILON),
    ),
    Benchmark(
        "layer_norm_backward",
        "4096 x 768",
        layer_norm_backward_inputs,
        layer_norm_backward,
        layer_norm_backward_in_torch,
        atol=LONG_SUM,
    ),
    Benchmark(
        "cross_entropy",
        "256 x 32000",
        lambda: (torch.randn(256, 32000), torch.randint(32000, (256,))),
        cross_entropy,
        lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
    ),
    Benchmark(
        "column_sum", "4096 x 2000", normal((4096, 2000)), column_sum, lambda x: x.sum(0), atol=LONG_SUM
    ),
    Benchmark(
        "cumsum",
        "2048 x 2000",
        normal((2048, 2000)),
        row_by_row(cumsum_kernel),
        lambda x: x.cumsum(1),
        atol=LONG_SUM,
    ),
    Benchmark(
        "sort", "2048 x 500", normal((2048, 500)), row_by_row(sort_kernel), lambda x: x.sort(1).values, 0, 0
    ),
]
