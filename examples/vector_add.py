"""Add two vectors with a Triton kernel, on the CPU. Needs no torch and no GPU."""

import numpy as np
import triton
import triton.language as tl

from tilewright import pointer


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < n
    tl.store(out_ptr + i, tl.load(x_ptr + i, inside) + tl.load(y_ptr + i, inside), inside)


if __name__ == "__main__":
    n = 10_000
    x = np.arange(n, dtype=np.float32)
    y = np.full(n, 0.5, np.float32)
    out = np.empty_like(x)
    add[(triton.cdiv(n, 1024),)](pointer(x), pointer(y), pointer(out), n, BLOCK=1024)
    np.testing.assert_array_equal(out, x + y)
    print(f"x + y = {out[:4]} ... {out[-1]}, as in NumPy")
