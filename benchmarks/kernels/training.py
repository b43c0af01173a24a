"""Gradients in the manner of Liger-Kernel: a row for each program, and inputs overwritten to save memory."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.language.extra import libdevice

from kernels.benchmark import LONG_SUM, Benchmark, normal

IGNORED = -100


@triton.jit
def rms_norm_backward_kernel(
    dy_ptr, dy_stride, dx_ptr, dx_stride, x_ptr, x_stride, weight_ptr, rstd_ptr, dweight_ptr, dweight_stride,
    rows, columns, rows_per_program, BLOCK: tl.constexpr,
):  # fmt: skip
    program = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    weight = tl.load(weight_ptr + column, inside, other=0.0)
    dweight = tl.zeros((BLOCK,), tl.float32)
    for row in range(program * rows_per_program, min((program + 1) * rows_per_program, rows)):
        dy = tl.load(dy_ptr + row * dy_stride + column, inside, other=0.0)
        x = tl.load(x_ptr + row * x_stride + column, inside, other=0.0).to(tl.float32)
        rstd = tl.load(rstd_ptr + row)
        scaled = (dy * weight).to(tl.float32)
        dx = rstd * (scaled - x * (rstd * rstd * tl.sum(scaled * x, 0) / columns))
        dweight += dy * (x * rstd)
        tl.store(dx_ptr + row * dx_stride + column, dx.to(dx_ptr.dtype.element_ty), inside)
    tl.store(dweight_ptr + program * dweight_stride + column, dweight, inside)


def rms_norm_backward(dy, x, weight, rstd):
    rows, columns = x.shape
    programs = 108  # One for each of a GPU's multiprocessors.
    dweight = torch.empty(programs, columns)
    rms_norm_backward_kernel[(programs,)](
        dy, dy.stride(0), dy, dy.stride(0), x, x.stride(0), weight, rstd, dweight, dweight.stride(0),
        rows, columns, triton.cdiv(rows, programs), triton.next_power_of_2(columns),
    )  # fmt: skip
    return dy, dweight.sum(0)


def rms_norm_backward_in_torch(dy, x, weight, rstd):
    normalised = x * rstd
    scaled = dy * weight
    dx = rstd * (scaled - normalised * (scaled * normalised).mean(1, keepdim=True))
    return dx, (dy * normalised).sum(0)


def rms_norm_backward_inputs():
    dy, x, weight = normal((2048, 2048), (2048, 2048), (2048,))()
    return dy, x, weight, x.square().mean(1, keepdim=True).add(1e-6).rsqrt()


@triton.jit
def cross_entropy_gradient_kernel(
    logits_ptr, logits_stride, labels_ptr, loss_ptr, classes, counted, ignored, BLOCK: tl.constexpr
):
    """The loss of a row, whose logits then give way to their gradient."""
    row = tl.program_id(0).to(tl.int64)
    logits_ptr += row * logits_stride
    label = tl.load(labels_ptr + row)
    if label == ignored:
        for start in range(0, classes, BLOCK):
            i = start + tl.arange(0, BLOCK)
            tl.store(logits_ptr + i, 0.0, i < classes)
        return

    chosen = tl.load(logits_ptr + label).to(tl.float32)
    peak = -float("inf")
    total = 0.0
    for start in range(0, classes, BLOCK):
        i = start + tl.arange(0, BLOCK)
        logits = tl.load(logits_ptr + i, i < classes, other=-float("inf")).to(tl.float32)
        new_peak = tl.maximum(peak, tl.max(logits))
        total = total * tl.exp(peak - new_peak) + tl.sum(tl.exp(logits - new_peak))
        peak = new_peak
    for start in range(0, classes, BLOCK):
        i = start + tl.arange(0, BLOCK)
        logits = tl.load(logits_ptr + i, i < classes, other=-float("inf")).to(tl.float32)
        shares = tl.exp(logits - peak) / total
        tl.store(logits_ptr + i, tl.where(i == label, shares - 1, shares) / counted, i < classes)
    tl.debug_barrier()
    tl.store(loss_ptr + row, (peak + tl.log(total) - chosen) / counted)


def cross_entropy_gradient(logits, labels):
    rows, classes = logits.shape
    loss = logits.new_zeros(rows)
    counted = int((labels != IGNORED).sum())
    block = min(32768, triton.next_power_of_2(classes))
    cross_entropy_gradient_kernel[(rows,)](
        logits, logits.stride(0), labels, loss, classes, counted, IGNORED, block
    )
    return loss.sum(), logits


def cross_entropy_gradient_in_torch(logits, labels):
    gradient, loss = torch.func.grad_and_value(F.cross_entropy)(logits, labels)
    return loss, gradient


def cross_entropy_gradient_by_hand(logits, labels):
    """With fewer passes over the logits than autograd makes."""
    counted = labels[:, None] != IGNORED
    weight = counted / counted.sum()
    labels = labels[:, None].clamp_min(0)
    shares = logits.softmax(1)
    loss = -(shares.gather(1, labels).log() * weight).sum()
    return loss, shares.mul_(weight).scatter_add_(1, labels, -weight)


def cross_entropy_inputs():
    labels = torch.randint(50257, (128,))
    labels[::16] = IGNORED
    return torch.randn(128, 50257), labels


@triton.jit
def geglu_backward_kernel(dy_ptr, gate_ptr, up_ptr, stride, columns: tl.constexpr, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * stride
    column = tl.arange(0, BLOCK)
    inside = column < columns
    dy = tl.load(dy_ptr + start + column, inside, other=0.0)
    gate = tl.load(gate_ptr + start + column, inside, other=0.0).to(tl.float32)
    up = tl.load(up_ptr + start + column, inside, other=0.0)
    linear = 0.7978845608028654  # sqrt(2 / pi)
    cubic = 0.044715 * linear
    tanh = libdevice.tanh(linear * gate + cubic * gate * gate * gate)
    slope = 0.5 * (1 + tanh) + 0.5 * gate * (1 - tanh * tanh) * (linear + 3 * cubic * gate * gate)
    tl.store(gate_ptr + start + column, dy * up * slope, inside)
    tl.store(up_ptr + start + column, dy * (0.5 * gate * (1 + tanh)), inside)


def geglu_backward(dy, gate, up):
    rows, columns = dy.shape
    geglu_backward_kernel[(rows,)](dy, gate, up, dy.stride(0), columns, triton.next_power_of_2(columns))
    return gate, up


def geglu_backward_in_torch(dy, gate, up):
    dgate = torch.ops.aten.gelu_backward(dy * up, gate, approximate="tanh")
    return dgate, dy * F.gelu(gate, approximate="tanh")


BENCHMARKS = [
    Benchmark(
        "rms_norm_backward",
        "2048 x 2048",
        rms_norm_backward_inputs,
        rms_norm_backward,
        rms_norm_backward_in_torch,
        atol=LONG_SUM / 10,
        overwrites=[0],
    ),
    Benchmark(
        "cross_entropy_gradient",
        "128 x 50257",
        cross_entropy_inputs,
        cross_entropy_gradient,
        cross_entropy_gradient_in_torch,
        atol=0,
        alternatives=[cross_entropy_gradient_by_hand],
        overwrites=[0],
    ),
    Benchmark(
        "geglu_backward",
        "512 x 5632",
        normal(*[(512, 5632)] * 3),
        geglu_backward,
        geglu_backward_in_torch,
        overwrites=[1, 2],
    ),
]
