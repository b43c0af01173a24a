"""What `tilewright profile` adds to a launch: the same kernel with and without it, taking turns."""

import argparse
import functools

import timing
import torch
import triton
import triton.language as tl

from tilewright.triton_backend.profiling import profiling

BLOCK = 1024


def exponential(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.exp(tl.load(x_ptr + i, i < n)), i < n)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    timing.add_conditions(parser, rounds=30)
    options = parser.parse_args()
    timing.set_conditions(options)
    timing.print_headings(["elements"], ["plain, us", "profiled, us", "ratio"])
    for size in (BLOCK, 3 << 20):
        x, out = torch.rand(size), torch.zeros(size)
        plain, profiled = (
            functools.partial(triton.jit(exponential)[size // BLOCK,], x, out, size, BLOCK) for _ in range(2)
        )
        plain()
        with profiling():
            profiled()
            before, after = timing.interleaved([plain, profiled], options.rounds)
        timing.print_cells([str(size), f"{1e6 * before:.1f}", f"{1e6 * after:.1f}", f"{after / before:.3f}"])


if __name__ == "__main__":
    main()
