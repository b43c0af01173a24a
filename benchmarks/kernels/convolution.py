"""Windows over images."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from kernels.benchmark import UNIT_SUM, Benchmark, normal, weights


@triton.jit
def nchw_kernel(
    x_ptr, weight_ptr, out_ptr, images, channels, height, width, filters, out_height, out_width,
    x_image_stride, x_channel_stride, x_row_stride, x_column_stride, filter_stride,
    out_image_stride, out_filter_stride, out_row_stride, out_column_stride,
    WINDOW: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """An implicit matmul of pixels by filters, whose depth is one flat index over channel and window."""
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    filter = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    image = pixel // (out_height * out_width)
    out_row = pixel % (out_height * out_width) // out_width
    out_column = pixel % out_width
    depth = channels * WINDOW * WINDOW
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, depth, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        channel = k // (WINDOW * WINDOW)
        row = out_row * STRIDE - PADDING + (k // WINDOW % WINDOW)[None, :]
        column = out_column * STRIDE - PADDING + (k % WINDOW)[None, :]
        x_ptrs = x_ptr + image * x_image_stride + channel[None, :] * x_channel_stride
        inside = (image < images) & (k[None, :] < depth)
        inside &= (row >= 0) & (row < height) & (column >= 0) & (column < width)
        x = tl.load(x_ptrs + row * x_row_stride + column * x_column_stride, inside, other=0.0)
        weight_ptrs = weight_ptr + filter * filter_stride + k[:, None]
        total += tl.dot(x, tl.load(weight_ptrs, (k[:, None] < depth) & (filter < filters), other=0.0))
    out_ptrs = out_ptr + image * out_image_stride + filter * out_filter_stride
    out_ptrs += out_row * out_row_stride + out_column * out_column_stride
    tl.store(out_ptrs, total, (image < images) & (filter < filters))


def conv_nchw(x, weight):
    images, _, height, width = x.shape
    filters = len(weight)
    out = x.new_empty(images, filters, height, width)
    nchw_kernel[(triton.cdiv(images * height * width, 64), triton.cdiv(filters, 64))](
        x, weight, out, *x.shape, filters, height, width, *x.stride(), weight.stride(0), *out.stride(),
        WINDOW=3, STRIDE=1, PADDING=1, BLOCK_M=64, BLOCK_N=64, BLOCK_K=32,
    )  # fmt: skip
    return out


@triton.jit
def nhwc_kernel(
    x_ptr, weight_ptr, out_ptr, images, channels, height, width, filters, out_height, out_width,
    x_image_stride, x_channel_stride, x_row_stride, x_column_stride,
    filter_stride, weight_channel_stride, weight_row_stride, weight_column_stride,
    WINDOW: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """As in Inductor's template: one loop, whose trips each take a place in the window and some channels."""
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    filter = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    out_column = pixel % out_width
    out_row = pixel // out_width % out_height
    image = pixel // out_width // out_height
    channel_blocks = tl.cdiv(channels, BLOCK_K)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for step in range(WINDOW * WINDOW * channel_blocks):
        channel = step % channel_blocks * BLOCK_K + tl.arange(0, BLOCK_K)
        down = step // channel_blocks // WINDOW
        across = step // channel_blocks % WINDOW
        row = out_row * STRIDE - PADDING + down
        column = out_column * STRIDE - PADDING + across
        inside = (image < images) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        x_ptrs = x_ptr + (image * x_image_stride + row * x_row_stride + column * x_column_stride)[:, None]
        x_ptrs += channel[None, :] * x_channel_stride
        x = tl.load(x_ptrs, inside[:, None] & (channel < channels)[None, :], other=0.0)
        weight_ptrs = weight_ptr + filter[None, :] * filter_stride + channel[:, None] * weight_channel_stride
        weight_ptrs += down * weight_row_stride + across * weight_column_stride
        weight = tl.load(weight_ptrs, (channel < channels)[:, None] & (filter < filters)[None, :], other=0.0)
        total += tl.dot(x, weight)
    inside = (image < images)[:, None] & (filter < filters)[None, :]
    tl.store(out_ptr + pixel[:, None] * filters + filter[None, :], total, inside)


def conv_nhwc(x, weight):
    images, _, height, width = x.shape
    filters = len(weight)
    out = torch.empty(images, filters, height, width, memory_format=torch.channels_last)
    nhwc_kernel[(triton.cdiv(images * height * width, 128), triton.cdiv(filters, 64))](
        x, weight, out, *x.shape, filters, height, width, *x.stride(), *weight.stride(),
        WINDOW=3, STRIDE=1, PADDING=1, BLOCK_M=128, BLOCK_N=64, BLOCK_K=32,
    )  # fmt: skip
    return out


@triton.jit
def max_pool_kernel(
    x_ptr, out_ptr, n, height, width, out_height, out_width,
    WINDOW: tl.constexpr, STRIDE: tl.constexpr, PADDING: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    plane = i // (out_height * out_width)
    top = i // out_width % out_height * STRIDE - PADDING
    left = i % out_width * STRIDE - PADDING
    largest = tl.full((BLOCK,), -float("inf"), tl.float32)
    for down in tl.static_range(WINDOW):
        for across in tl.static_range(WINDOW):
            row = top + down
            column = left + across
            inside = (i < n) & (row >= 0) & (row < height) & (column >= 0) & (column < width)
            x = tl.load(x_ptr + (plane * height + row) * width + column, inside, other=-float("inf"))
            largest = tl.maximum(largest, x)
    tl.store(out_ptr + i, largest, i < n)


def max_pool(x):
    images, channels, height, width = x.shape
    out = x.new_empty(images, channels, triton.cdiv(height, 2), triton.cdiv(width, 2))
    max_pool_kernel[(triton.cdiv(out.numel(), 1024),)](
        x, out, out.numel(), height, width, *out.shape[2:], WINDOW=3, STRIDE=2, PADDING=1, BLOCK=1024
    )
    return out


def _convolution(name, launch, images, channels, side, layout):
    def inputs():
        x = torch.randn(images, channels, side, side)
        weight = weights(channels, channels, 3, 3, depth=9 * channels)
        return x.contiguous(memory_format=layout), weight.contiguous(memory_format=layout)

    size = f"{images} x {channels} x {side} x {side}, 3 x 3"
    return Benchmark(
        name, size, inputs, launch, lambda x, weight: F.conv2d(x, weight, padding=1), atol=UNIT_SUM
    )


BENCHMARKS = [
    _convolution("conv_nchw", conv_nchw, 4, 64, 56, torch.contiguous_format),
    _convolution("conv_nhwc", conv_nhwc, 4, 128, 28, torch.channels_last),
    Benchmark(
        "max_pool",
        "8 x 64 x 112 x 112, 3 x 3",
        normal((8, 64, 112, 112)),
        max_pool,
        lambda x: F.max_pool2d(x, 3, 2, 1),
        0,
        0,
    ),
]
