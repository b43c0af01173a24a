"""A script for a GPU. Without one, run it with `tilewright python`."""

import torch
import triton
import triton.language as tl


@triton.jit
def tanh(x, count, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        given = tl.load(x + offsets, offsets < count)
        result = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [given], tl.float32, True, 1)
        tl.store(x + offsets, result, offsets < count)


x = torch.randn(10_000, device="cuda")
expected = x.cpu().tanh()
with torch.cuda.device(x.device):
    tanh[(torch.cuda.get_device_properties(x.device).multi_processor_count,)](x, x.numel(), BLOCK=256)
torch.testing.assert_close(x.cpu(), expected, atol=1e-3, rtol=0)
print(f"tanh is right on {x.device}, {torch.cuda.get_device_name()}")
