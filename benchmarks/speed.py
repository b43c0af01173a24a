"""Time @triton.jit kernels on the cpu back end beside torch eager, Inductor's C++ and Triton's interpreter.

Needs torch and Triton, and a C++ compiler for Inductor. Exits with an error if any value is wrong.
"""

import argparse
import functools
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import speed_probes as probes
import timing
import torch
from kernels import BENCHMARKS
from kernels.benchmark import Benchmark
from speed_chart import draw
from timing import Row

SKIPPABLE = ("inductor", "interpreter", "threads", "launch", "compile", "memory")
CHART = Path(__file__).parent.parent / "docs" / "speed.svg"
TUNED, HELD_OUT = "Tuned", "Held out"


def choose(which: str, patterns: list[str]) -> dict[str, list[Benchmark]]:
    """The kernels of each set that has any."""
    sets = {} if which == "held-out" else {TUNED: BENCHMARKS}
    if which != "tuned":
        from kernels import held_out

        sets[HELD_OUT] = held_out.BENCHMARKS
    chosen = {title: [each[name] for name in timing.matching(each, patterns)] for title, each in sets.items()}
    return {title: benchmarks for title, benchmarks in chosen.items() if benchmarks}


def is_right(benchmark: Benchmark, way: Callable) -> bool:
    """torch's `int8` product is not, where it is held to AVX2."""
    try:
        benchmark.check(way(*benchmark.inputs()), benchmark.expected())
    except AssertionError:
        print(
            f"One of torch's ways for {benchmark.name} gives wrong values, and is left out.", file=sys.stderr
        )
        return False
    return True


def measure(benchmark: Benchmark, with_inductor: bool, rounds: int) -> Row:
    """Where torch has several ways, eager and Inductor are each given their fastest."""
    eager = [benchmark.with_torch, *filter(functools.partial(is_right, benchmark), benchmark.alternatives)]
    torch.compiler.reset()
    inductor = [torch.compile(way, fullgraph=True, dynamic=False) for way in eager] if with_inductor else []
    inputs = benchmark.inputs()
    restore = benchmark.restorer(inputs)
    calls = [functools.partial(function, *inputs) for function in (benchmark.with_triton, *eager, *inductor)]
    expected = benchmark.expected()
    for call in calls:
        restore()
        benchmark.check(call(), expected)
    ours, *theirs = timing.interleaved(calls, rounds, prepare=restore)
    return Row(ours, min(theirs[: len(eager)]), min(theirs[len(eager) :], default=None))


def print_kernels(
    benchmarks: list[Benchmark], with_inductor: bool, with_interpreter: bool, rounds: int
) -> dict[str, Row]:
    names = [benchmark.name for benchmark in benchmarks]
    interpreted = probes.isolated(probes.interpreter, names, TRITON_INTERPRET="1") if with_interpreter else {}
    timing.print_headings(["kernel", "size"], [*timing.ROW_HEADINGS, "x interpreter"])
    rows = {}
    for name, benchmark in zip(names, benchmarks):
        row = rows[name] = measure(benchmark, with_inductor, rounds)
        gain = f"{interpreted[name] / row.ours:.0f}" if name in interpreted else "-"
        timing.print_cells([name, benchmark.size, *row.cells(), gain])
    print(f"\n{timing.summary(rows)}")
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
    parser.add_argument(
        "--set",
        choices=["tuned", "held-out", "both"],
        default="tuned",
        help="run the held-out kernels only once the tuning is over",
    )
    timing.add_conditions(parser, rounds=15)
    parser.add_argument("--skip", nargs="+", choices=SKIPPABLE, default=[])
    parser.add_argument("--quick", action="store_true", help="skip all but ours and eager")
    parser.add_argument(
        "--chart", nargs="?", type=Path, const=CHART, help="draw it, by default in docs/speed.svg"
    )
    options = parser.parse_args()
    skip = list(SKIPPABLE) if options.quick else options.skip
    sets = choose(options.set, options.kernels)
    if not sets:
        parser.error(f"no kernel matches {' '.join(options.kernels)}")

    conditions = timing.set_conditions(options)
    with_inductor = "inductor" not in skip
    speeds = {}
    for title, benchmarks in sets.items():
        print(f"{title}: {len(benchmarks)} kernels\n")
        with_interpreter = "interpreter" not in skip and title == TUNED
        rows = print_kernels(benchmarks, with_inductor, with_interpreter, options.rounds)
        speeds[title] = {name: row.speed for name, row in rows.items()}
        print()
    if options.chart:
        options.chart.write_text(draw(f"Speed relative to {timing.peers(with_inductor)}", conditions, speeds))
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
