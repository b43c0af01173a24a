"""A kernel that forgets its mask. The sanitizer names the line, the program and the element."""

import os

import numpy as np
import triton
import triton.language as tl

import tilewright


@triton.jit
def double(x_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + i, i < n, other=0.0)
    tl.store(x_ptr + i, 2 * x)


if __name__ == "__main__":
    os.environ["TILEWRIGHT_SANITIZE"] = "1"
    x = np.ones(100, np.float32)
    try:
        double[(2,)](tilewright.pointer(x), len(x), BLOCK=64)
    except tilewright.KernelError as report:
        print(report)
