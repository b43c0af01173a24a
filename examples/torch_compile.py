"""Have torch.compile generate Triton kernels for the CPU, and run them."""

import torch


def gelu_and_normalise(x):
    y = torch.nn.functional.gelu(x)
    return y / y.norm(dim=1, keepdim=True)


if __name__ == "__main__":
    x = torch.randn(64, 300)
    compiled = torch.compile(gelu_and_normalise, options={"cpu_backend": "triton"})
    torch.testing.assert_close(compiled(x), gelu_and_normalise(x))
    print("Inductor's Triton kernel matches eager")
