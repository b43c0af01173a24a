"""Four kernels that move the same elements at very different speeds. Run it under `tilewright profile`."""

import numpy as np
import triton
import triton.language as tl

import tilewright


@triton.jit
def copy(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i)
    tl.store(out_ptr + i, x)


@triton.jit
def strided_copy(x_ptr, out_ptr, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i * stride)
    tl.store(out_ptr + i, x)


@triton.jit
def accumulate(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i)
    tl.atomic_add(out_ptr + i, x)


@triton.jit
def sine(x_ptr, out_ptr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i)
    y = tl.sin(x.to(tl.float64))
    tl.store(out_ptr + i, y)


if __name__ == "__main__":
    size, stride, block = 1 << 20, 16, 1024
    x = tilewright.pointer(np.random.default_rng(0).random(size * stride, np.float32))
    out = tilewright.pointer(np.ones(size, np.float32))
    grid = (size // block,)
    launches = [
        lambda: copy[grid](x[:size], out, block),
        lambda: strided_copy[grid](x, out, stride, block),
        lambda: accumulate[grid](x[:size], out, block),
        lambda: sine[grid](x[:size], out, block),
    ]
    for launch in launches:
        for _ in range(50):
            launch()
    print(f"the last sine is {out[-1]:.3f}")
