from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Benchmark:
    """All the functions take the same inputs. Each allocates what it returns, or returns an input."""

    name: str
    size: str
    make_inputs: Callable[[], tuple[Any, ...]]
    with_triton: Callable[..., Any]
    with_torch: Callable[..., Any]
    rtol: float = 1e-5
    atol: float = 1e-5
    alternatives: Sequence[Callable[..., Any]] = ()
    """Other ways to say it in torch, where the best depends on the processor or on who runs it."""
    overwrites: Sequence[int] = ()
    """The positions of the inputs that a call may change."""
    compare: Callable[..., None] = torch.testing.assert_close

    def inputs(self) -> tuple[Any, ...]:
        torch.manual_seed(0)
        return self.make_inputs()

    def expected(self) -> Any:
        return self.with_torch(*self.inputs())

    def check(self, got: Any, expected: Any) -> None:
        self.compare(got, expected, rtol=self.rtol, atol=self.atol)

    def restorer(self, inputs: tuple[Any, ...]) -> Callable[[], object]:
        """A function that puts `inputs` back as they are now."""
        saved = [(inputs[position], inputs[position].clone()) for position in self.overwrites]
        return lambda: [tensor.copy_(original) for tensor, original in saved]


def normal(
    *shapes: tuple[int, ...], dtype: torch.dtype = torch.float32
) -> Callable[[], tuple[torch.Tensor, ...]]:
    return lambda: tuple(torch.randn(shape).to(dtype) for shape in shapes)


def weights(*shape: int, depth: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Scaled so that a sum of `depth` products with normal values is about 1."""
    return (torch.randn(shape) * depth**-0.5).to(dtype)


def assert_same_quantisation(got: Any, expected: Any, rtol: float, atol: float) -> None:
    """For integers and their scales. A value that lies halfway between two integers may go to either."""
    torch.testing.assert_close(got[1], expected[1], rtol=rtol, atol=atol)
    torch.testing.assert_close(got[0], expected[0], rtol=0, atol=1)
    share = (got[0] != expected[0]).float().mean()
    assert share < 0.002, f"{share:.1%} of the integers are rounded the other way"


BF16_STEP = 2**-7
"""Two results that are each rounded once to bf16 can differ by this share."""
LONG_SUM = 1e-3
"""A sum of thousands of values near 1 is off by about 1e-4 in f32, whatever its own size."""
UNIT_SUM = 5e-5
"""The same, for a sum that is scaled to be about 1."""
