from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Benchmark:
    """`with_triton` and `with_torch` take the same inputs, and each allocates what it returns."""

    name: str
    size: str
    make_inputs: Callable[[], tuple[torch.Tensor, ...]]
    with_triton: Callable[..., Any]
    with_torch: Callable[..., Any]
    rtol: float = 1e-5
    atol: float = 1e-5

    def inputs(self) -> tuple[torch.Tensor, ...]:
        torch.manual_seed(0)
        return self.make_inputs()

    def check(self, got: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        torch.testing.assert_close(got, self.with_torch(*inputs), rtol=self.rtol, atol=self.atol)


def normal(
    *shapes: tuple[int, ...], dtype: torch.dtype = torch.float32
) -> Callable[[], tuple[torch.Tensor, ...]]:
    return lambda: tuple(torch.randn(shape).to(dtype) for shape in shapes)


BF16_STEP = 2**-7
"""Two results that are each rounded once to bf16 can differ by this share."""
