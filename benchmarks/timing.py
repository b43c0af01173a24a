"""What the speed benchmarks share: the conditions, taking turns, and the summary."""

import argparse
import ctypes
import fnmatch
import os
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import triton

AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",  # Also the width of Inductor's vectors.
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "TILEWRIGHT_VECTOR_BITS": "256",
}
CAP = 3
"""No ratio counts for more in a summary, so that a few slow peers cannot carry the mean."""

# After a call, OpenMP's threads and ours spin for a while, on the cores that the next contender needs.
SETTLING_SECONDS = 0.03
CALLS_PER_TURN = 3
LONG_SECONDS = 0.25
"""A call this long needs no warming up, and one is enough for a turn."""
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


class Row(NamedTuple):
    """Seconds for one call."""

    ours: float
    eager: float
    inductor: float | None = None

    @property
    def speed(self) -> float:
        """Ours, as a multiple of the faster peer's."""
        return min(self.eager, self.inductor or self.eager) / self.ours

    def cells(self) -> list[str]:
        milliseconds = (f"{1000 * seconds:.2f}" if seconds else "-" for seconds in self)
        return [*milliseconds, f"{self.eager / self.ours:.2f}", f"{self.speed:.2f}" if self.inductor else "-"]


ROW_HEADINGS = ["ours, ms", "eager, ms", "Inductor, ms", "x eager", "x best peer"]


def add_conditions(parser: argparse.ArgumentParser, rounds: int) -> None:
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=rounds, help="how many times to take turns")
    parser.add_argument("--avx2", action="store_true", help="use nothing wider than AVX2, on any side")


def set_conditions(options: argparse.Namespace) -> str:
    """Print and return them in words. For `--avx2` the script starts again, before any library has chosen."""
    if options.avx2 and not AVX2.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)
    os.environ["TILEWRIGHT_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(options.threads)
    torch.set_num_threads(options.threads)
    keep_freed_memory()

    conditions = [processor(), torch.backends.cpu.get_cpu_capability(), f"{options.threads} threads"]
    if policy := os.environ.get("OMP_WAIT_POLICY"):
        conditions.append(f"OMP_WAIT_POLICY={policy}")
    words = ", ".join(conditions)
    print(f"{words}; torch {torch.__version__}, Triton {triton.__version__}, {options.rounds} rounds\n")
    return words


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else os.uname().machine


def keep_freed_memory() -> None:
    """Otherwise whether a new tensor costs page faults depends on what glibc was asked for before."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def matching(names: Iterable[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])]


def interleaved(
    calls: Sequence[Callable[[], object]],
    rounds: int,
    batch: int = 1,
    prepare: Callable[[], object] = lambda: None,
) -> list[float]:
    """Each call's median time. They take turns, so that a busy spell of the machine hits them all.

    A turn's first call wakes the threads and fills the caches. `prepare` runs before each call, untimed.
    """
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, seconds):
            time.sleep(SETTLING_SECONDS)
            timer = timeit.Timer(call, prepare)
            first = timer.timeit(batch)
            times += [first] if first > LONG_SECONDS else timer.repeat(CALLS_PER_TURN, batch)
    return [statistics.median(times) / batch for times in seconds]


def print_cells(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_headings(labels: list[str], figures: list[str]) -> None:
    print_cells([*labels, *figures])
    print("|" + "---|" * len(labels) + "--:|" * len(figures))


def peers(with_inductor: bool) -> str:
    return "the faster of eager and Inductor" if with_inductor else "eager"


def summary(rows: dict[str, Row]) -> str:
    speeds = {name: min(row.speed, CAP) for name, row in rows.items()}
    slowest = min(speeds, key=speeds.__getitem__)
    return (
        f"Against {peers(rows[slowest].inductor is not None)}, each ratio capped at {CAP}: geometric mean "
        f"{statistics.geometric_mean(speeds.values()):.2f}x, lowest {speeds[slowest]:.2f}x ({slowest})."
    )
