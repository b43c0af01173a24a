"""Let Triton's autotuner pick the block sizes of a matrix product for this CPU, then time it."""

import numpy as np
import triton
import triton.language as tl

from tilewright import pointer


@triton.autotune([triton.Config({"BLOCK": size}, num_warps=4) for size in (32, 64, 128)], key=["n"])
@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, n, BLOCK: tl.constexpr):
    """For square matrices. Descriptors read zeros past the edges, so no mask is needed."""
    a = tl.make_tensor_descriptor(a_ptr, [n, n], [n, 1], [BLOCK, BLOCK])
    b = tl.make_tensor_descriptor(b_ptr, [n, n], [n, 1], [BLOCK, BLOCK])
    c = tl.make_tensor_descriptor(c_ptr, [n, n], [n, 1], [BLOCK, BLOCK])
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, n, BLOCK):
        total = tl.dot(a.load([row, k]), b.load([k, column]), total)
    c.store([row, column], total)


if __name__ == "__main__":
    n = 500
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    c = np.empty_like(a)

    def launch():
        matmul[lambda config: (triton.cdiv(n, config["BLOCK"]),) * 2](pointer(a), pointer(b), pointer(c), n)

    launch()
    np.testing.assert_allclose(c, a @ b, atol=1e-3)
    milliseconds = triton.testing.do_bench(launch)
    print(f"best: {matmul.best_config.kwargs}, {2 * n**3 / milliseconds / 1e6:.0f} GFLOP/s")
