"""Kernels written as for a GPU, with the block sizes usual there, each beside the same operation in torch."""

from kernels import attention, elementwise, matmul, movement, reductions

BENCHMARKS = {
    benchmark.name: benchmark
    for module in (elementwise, reductions, movement, matmul, attention)
    for benchmark in module.BENCHMARKS
}
