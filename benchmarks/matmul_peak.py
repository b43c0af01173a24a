"""`f32` matmul at each tile size, as a share of the processor's peak.

The peak is a loop of as many fused multiply-adds, on as many threads, that touches no memory. It takes turns
with the matmul, so that both see the same clock speed and the same load. Needs torch and Triton.
"""

import argparse
import functools

import timing
import torch
from kernels.benchmark import LONG_SUM
from kernels.matmul import matmul, plain_matmul

from tilewright.profiling.limits import Limits

SHAPES = [(32, 32), (64, 64), (128, 128), (256, 256), (32, 128), (128, 64), (64, 256)]
TILES = {f"{m}x{n}x{k}": (m, n, k) for m, n in SHAPES for k in (32, 64)}
ORDERS = {"grouped": functools.partial(matmul, wrap=True), "plain": plain_matmul}


def print_size(size: int, tiles: list[str], peak: Limits, rounds: int) -> dict[str, float]:
    a, b = torch.randn(2, size, size)
    expected = a @ b
    shares = {}
    for name in tiles:
        ours = [functools.partial(launch, a, b, tile=TILES[name]) for launch in ORDERS.values()]
        for call in ours:
            torch.testing.assert_close(call(), expected, rtol=1e-5, atol=LONG_SUM)
        least, *seconds = timing.interleaved(
            [lambda: peak.multiply_add(size**3), *ours, lambda: a @ b], rounds
        )
        shares |= {f"{size}, {name}, {order}": least / time for order, time in zip(ORDERS, seconds)}
        cells = (f"{least / time:.0%}" for time in seconds)
        timing.print_cells([str(size), name, f"{2 * size**3 / least / 1e9:.0f}", *cells])
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiles", nargs="*", help=f"names or shell patterns, among {', '.join(TILES)}")
    parser.add_argument("--sizes", type=int, nargs="+", choices=[1024, 2048], default=[1024, 2048])
    timing.add_conditions(parser, rounds=7)
    options = parser.parse_args()
    tiles = timing.matching(TILES, options.tiles)
    if not tiles:
        parser.error(f"no tile matches {' '.join(options.tiles)}")

    timing.set_conditions(options)
    torch.manual_seed(0)
    peak = Limits(options.threads)
    timing.print_headings(
        ["size", "tile"], ["peak, GFLOP/s", *(f"{order} grid" for order in ORDERS), "torch"]
    )
    shares = {}
    for size in options.sizes:
        shares |= print_size(size, tiles, peak, options.rounds)
    lowest = min(shares, key=shares.__getitem__)
    print(f"\nLowest share of the peak in {32 * peak.lanes}-bit vectors: {shares[lowest]:.0%} ({lowest}).")


if __name__ == "__main__":
    main()
