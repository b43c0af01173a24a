"""Time @triton.jit kernels on the cpu back end beside torch eager, Inductor's C++ and Triton's interpreter.

Needs torch and Triton, and a C++ compiler for Inductor. Exits with an error if any value is wrong.
"""

import argparse
import fnmatch
import functools
import os
import statistics
from pathlib import Path
from typing import NamedTuple

import speed_probes as probes
import torch
import triton
from kernels import BENCHMARKS
from kernels.benchmark import Benchmark
from speed_chart import draw

SKIPPABLE = ("inductor", "interpreter", "threads", "launch", "compile", "memory")
CHART = Path(__file__).parent.parent / "docs" / "speed.svg"


class Row(NamedTuple):
    """Seconds for one call."""

    ours: float
    eager: float
    inductor: float | None = None

    @property
    def speed(self) -> float:
        """Ours, as a multiple of the faster peer's."""
        return min(self.eager, self.inductor or self.eager) / self.ours


def measure(benchmark: Benchmark, with_inductor: bool, rounds: int) -> Row:
    inputs = benchmark.inputs()
    functions = [benchmark.with_triton, benchmark.with_torch]
    if with_inductor:
        torch.compiler.reset()
        functions.append(torch.compile(benchmark.with_torch, fullgraph=True, dynamic=False))
    for function in functions:
        benchmark.check(function(*inputs), inputs)
    return Row(*probes.interleaved([functools.partial(function, *inputs) for function in functions], rounds))


def print_kernels(names: list[str], skip: list[str], rounds: int) -> dict[str, Row]:
    interpreted = (
        {} if "interpreter" in skip else probes.isolated(probes.interpreter, names, TRITON_INTERPRET="1")
    )
    print("| kernel | size | ours, ms | eager, ms | Inductor, ms | x eager | x best peer | x interpreter |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    rows = {}
    for name in names:
        row = rows[name] = measure(BENCHMARKS[name], "inductor" not in skip, rounds)
        cells = [
            name,
            BENCHMARKS[name].size,
            *(f"{1000 * seconds:.2f}" if seconds else "-" for seconds in row),
            f"{row.eager / row.ours:.2f}",
            f"{row.speed:.2f}" if row.inductor else "-",
            f"{interpreted[name] / row.ours:.0f}" if interpreted else "-",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    speeds = {name: row.speed for name, row in rows.items()}
    slowest = min(speeds, key=speeds.__getitem__)
    print(
        f"\nAgainst {'eager' if 'inductor' in skip else 'the faster of eager and Inductor'}: geometric mean "
        f"{statistics.geometric_mean(speeds.values()):.2f}x, lowest {speeds[slowest]:.2f}x ({slowest})."
    )
    if interpreted:
        print(
            "The interpreter uses one thread. It ran part of each grid, and its time is scaled to the whole."
        )
    return rows


def print_thread_scaling(threads: int, rounds: int) -> None:
    counts = sorted({1, min(2, threads), threads})
    seconds: dict[int, list[float]] = {count: [] for count in counts}
    for count in counts * 3:
        seconds[count].append(
            probes.isolated(probes.ours, "matmul", rounds, TILEWRIGHT_NUM_THREADS=str(count))
        )
    medians = {count: statistics.median(times) for count, times in seconds.items()}
    cells = (f"{count}: {1000 * time:.1f} ms ({medians[1] / time:.2f}x)" for count, time in medians.items())
    print(f"Threads, on matmul: {', '.join(cells)}.")


def print_launch_cost(rounds: int) -> None:
    whole, dispatch = probes.launch_cost(rounds)
    print(
        f"Cached launch, tiny kernel: {1e6 * whole:.1f} us, {whole / dispatch:.2f}x Triton's own dispatch "
        f"({1e6 * dispatch:.1f} us, the same call with a launcher that does nothing)."
    )


def print_compile_times() -> None:
    names = ["softmax", "layer_norm", "swiglu"]
    ours, inductor = (probes.isolated(probes.first_results, names, peer) for peer in (False, True))
    print("Source to first result, one after another in a new process with empty caches:")
    for name in names:
        share = ours[name] / inductor[name]
        print(f"  {name}: {ours[name]:.2f} s, {share:.2f} of Inductor's {inductor[name]:.2f} s")


def print_memory() -> None:
    peaks = probes.isolated(probes.peak_memory, [1 << 10, 1 << 16, 1 << 22])
    cells = (f"{programs} programs: {kibibytes} KiB" for programs, kibibytes in peaks)
    print(f"Peak memory of a launch, beyond its arguments: {', '.join(cells)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help=f"names or shell patterns, among {', '.join(BENCHMARKS)}")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=15, help="how many times to take turns")
    parser.add_argument("--skip", nargs="+", choices=SKIPPABLE, default=[])
    parser.add_argument("--quick", action="store_true", help="skip all but ours and eager")
    parser.add_argument(
        "--chart", nargs="?", type=Path, const=CHART, help="draw it, by default in docs/speed.svg"
    )
    options = parser.parse_args()
    skip = list(SKIPPABLE) if options.quick else options.skip
    names = [name for name in BENCHMARKS if any(fnmatch.fnmatch(name, p) for p in options.kernels or ["*"])]
    if not names:
        parser.error(f"no kernel matches {' '.join(options.kernels)}")

    os.environ["TILEWRIGHT_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    setting = f"{probes.processor()}, {options.threads} threads"
    print(f"{setting}; torch {torch.__version__}, Triton {triton.__version__}, {options.rounds} rounds\n")
    rows = print_kernels(names, skip, options.rounds)
    if options.chart:
        peer = "torch eager" if "inductor" in skip else "the faster of torch eager and Inductor"
        speeds = {name: row.speed for name, row in rows.items()}
        options.chart.write_text(draw(f"Speed relative to {peer}", setting, speeds))
    if "threads" not in skip:
        print_thread_scaling(options.threads, options.rounds)
    if "launch" not in skip:
        print_launch_cost(options.rounds)
    if "compile" not in skip:
        print_compile_times()
    if "memory" not in skip:
        print_memory()


if __name__ == "__main__":
    main()
