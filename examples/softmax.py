"""A row softmax on torch tensors. The same script runs on a GPU where there is one."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x_ptr, out_ptr, columns, BLOCK: tl.constexpr):
    row = tl.program_id(0) * columns
    column = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row + column, column < columns, other=-float("inf"))
    weights = tl.exp(x - tl.max(x))
    tl.store(out_ptr + row + column, weights / tl.sum(weights), column < columns)


if __name__ == "__main__":
    device = triton.runtime.driver.active.get_active_torch_device()
    x = torch.randn(512, 1000, device=device)
    out = torch.empty_like(x)
    softmax[(512,)](x, out, 1000, BLOCK=1024, num_warps=8)
    torch.testing.assert_close(out, x.softmax(1))
    print(f"softmax on {device} matches torch")
