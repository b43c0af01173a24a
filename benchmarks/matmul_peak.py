"""`f32` matmul at each tile size, as a share of the processor's peak.

The peak is a loop of as many fused multiply-adds, on as many threads, that touches no memory. It takes turns
with the matmul, so that both see the same clock speed and the same load. Needs torch and Triton.
"""

import argparse
import ctypes
import functools
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import timing
import torch
from kernels.benchmark import LONG_SUM
from kernels.matmul import matmul, plain_matmul

SHAPES = [(32, 32), (64, 64), (128, 128), (256, 256), (32, 128), (128, 64), (64, 256)]
TILES = {f"{m}x{n}x{k}": (m, n, k) for m, n in SHAPES for k in (32, 64)}
ORDERS = {"grouped": functools.partial(matmul, wrap=True), "plain": plain_matmul}
TRIPS = 1 << 14
"""In one batch of the loop. Threads take batches as they come free, as they do a launch's programs."""


def fma_loop(lanes: int, chains: int) -> str:
    """LLVM IR that runs batches while `%batches` lasts. Each lane of each chain adds `%x * %x` in a trip."""
    vector = f"<{lanes} x float>"

    def each(line: str) -> str:
        return "\n".join(line.replace("#", str(chain)) for chain in range(chains))

    return f"""
        define void @run(ptr %batches, ptr %factors, ptr %sums) {{
        entry:
          %x = load {vector}, ptr %factors, align 4
          {each(f"%place# = getelementptr {vector}, ptr %sums, i32 #")}
          br label %claim
        claim:
          %left = atomicrmw sub ptr %batches, i64 1 monotonic
          {each(f"%first# = load {vector}, ptr %place#, align 4")}
          %claimed = icmp sgt i64 %left, 0
          br i1 %claimed, label %loop, label %exit
        loop:
          %trip = phi i32 [{TRIPS}, %claim], [%next, %loop]
          {each(f"%old# = phi {vector} [%first#, %claim], [%new#, %loop]")}
          {each(f"%new# = call {vector} @llvm.fmuladd({vector} %x, {vector} %x, {vector} %old#)")}
          %next = sub i32 %trip, 1
          %again = icmp ne i32 %next, 0
          br i1 %again, label %loop, label %keep
        keep:
          {each(f"store {vector} %new#, ptr %place#, align 4")}
          br label %claim
        exit:
          ret void
        }}"""


class Peak:
    def __init__(self, threads: int, avx2: bool) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        self.lanes = 16 if features.get("avx512f") and not avx2 else 8 if features.get("avx") else 4
        # Enough to hide the latency on every unit, and few enough to stay in registers.
        self._chains = 24 if self.lanes == 16 or features.get("neon") else 12
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), features.flatten()
        )
        module = llvm.parse_assembly(fma_loop(self.lanes, self._chains))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self._engine.get_function_address("run"))
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)

    def run(self, count: int) -> float:
        """Do `count` multiply-adds, to the nearest batch. Return their total, which counts a short run."""
        batches = ctypes.c_int64(round(count / (TRIPS * self._chains * self.lanes)))
        ones = (ctypes.c_float * self.lanes)(*[1.0] * self.lanes)
        sums = [(ctypes.c_float * (self._chains * self.lanes))() for _ in range(self._threads)]
        run = functools.partial(self._run, ctypes.byref(batches), ones)
        others = self._pool.map(run, sums[1:])
        run(sums[0])
        list(others)
        return sum(map(sum, sums))


def print_size(size: int, tiles: list[str], peak: Peak, rounds: int) -> dict[str, float]:
    a, b = torch.randn(2, size, size)
    expected = a @ b
    shares = {}
    for name in tiles:
        ours = [functools.partial(launch, a, b, tile=TILES[name]) for launch in ORDERS.values()]
        for call in ours:
            torch.testing.assert_close(call(), expected, rtol=1e-5, atol=LONG_SUM)
        least, *seconds = timing.interleaved([lambda: peak.run(size**3), *ours, lambda: a @ b], rounds)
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
    peak = Peak(options.threads, options.avx2)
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
