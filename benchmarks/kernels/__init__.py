"""Kernels written as for a GPU, with the block sizes usual there, each beside the same operation in torch.

`BENCHMARKS` are those that the compiler is tuned on. A quarter of all kernels are apart, in `held_out`.
"""

from kernels import (
    attention,
    convolution,
    decoding,
    elementwise,
    linear_attention,
    matmul,
    movement,
    paged_attention,
    quantised,
    reductions,
    rotary,
    routing,
    training,
)

_MODULES = (
    elementwise, reductions, movement, rotary, matmul, decoding, quantised, convolution,
    attention, paged_attention, linear_attention, training, routing,
)  # fmt: skip
BENCHMARKS = {benchmark.name: benchmark for module in _MODULES for benchmark in module.BENCHMARKS}
