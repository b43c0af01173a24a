"""A quarter of the kernels, of the same kinds as the others, which show whether the tuning carries over.

Do not read, profile or run them while tuning the compiler. One that has been tuned on moves out of this
package, and a new one takes its place.
"""

from kernels.held_out import indexing, products, rows, sequences

BENCHMARKS = {
    benchmark.name: benchmark
    for module in (rows, indexing, products, sequences)
    for benchmark in module.BENCHMARKS
}
