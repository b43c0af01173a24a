"""The measurements behind `speed.py`."""

import contextlib
import functools
import math
import multiprocessing
import os
import re
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
import triton.language as tl
from kernels import BENCHMARKS
from kernels.elementwise import add_kernel
from timing import interleaved, keep_freed_memory

INTERPRETED_SECONDS = 0.5


def isolated(probe: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """Call `probe` in a new process."""
    context = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as pool:
        return pool.submit(probe, *arguments).result()


def ours(name: str, rounds: int) -> float:
    keep_freed_memory()
    benchmark = BENCHMARKS[name]
    return interleaved([functools.partial(benchmark.with_triton, *benchmark.inputs())], rounds)[0]


def interpreter(names: list[str]) -> dict[str, float]:
    """Estimates from the first programs of each grid. Needs `TRITON_INTERPRET=1`.

    Kernels that the interpreter cannot run, such as those that call libdevice, are left out.
    """
    from triton.runtime.errors import InterpreterError
    from triton.runtime.interpreter import InterpretedFunction

    run_grid = InterpretedFunction.run
    estimates: list[float] = []

    def estimate(kernel: Any, *arguments: Any, grid: tuple[int, ...], **options: Any) -> None:
        def seconds_for(part: tuple[int, ...]) -> float:
            return timeit.timeit(lambda: run_grid(kernel, *arguments, grid=part, **options), number=1)

        seconds_for((1,))
        overhead = seconds_for((0,))
        count = 1
        while (seconds := seconds_for((count,))) < INTERPRETED_SECONDS and count < grid[0]:
            count = min(4 * count, grid[0])
        estimates.append(overhead + (seconds - overhead) * math.prod(grid) / count)

    totals = {}
    with mock.patch.object(InterpretedFunction, "run", estimate):
        for name in names:
            estimates.clear()
            with contextlib.suppress(InterpreterError):
                BENCHMARKS[name].with_triton(*BENCHMARKS[name].inputs())
                totals[name] = sum(estimates)
    return totals


def launch_cost(rounds: int) -> list[float]:
    """A whole launch of one small program, and Triton's part of it."""
    x = torch.ones(16)
    whole, dispatch_only = triton.jit(add_kernel.fn), triton.jit(add_kernel.fn)
    dispatch_only[(1,)](x, x, x, 16, BLOCK=16)._run = lambda *arguments: None
    out = torch.empty(16)
    calls = [lambda kernel=kernel: kernel[(1,)](x, x, out, 16, BLOCK=16) for kernel in (whole, dispatch_only)]
    return interleaved(calls, rounds, batch=500)


def first_results(names: list[str], with_inductor: bool) -> dict[str, float]:
    """Seconds for each first call. torch and Triton are imported beforehand; all else counts."""
    seconds = {}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        for name in names:
            benchmark = BENCHMARKS[name]
            inputs = benchmark.inputs()
            start = time.perf_counter()
            function = torch.compile(benchmark.with_torch) if with_inductor else benchmark.with_triton
            result = function(*inputs)
            seconds[name] = time.perf_counter() - start
            benchmark.check(result, benchmark.expected())
    return seconds


@triton.jit
def _normalise_kernel(x_ptr, out_ptr, BLOCK: tl.constexpr):
    """Holds a tile across a reduction, and needs the same arguments for any grid."""
    i = tl.arange(0, BLOCK)
    weights = tl.exp(tl.load(x_ptr + i) + tl.program_id(0) % 2)
    tl.store(out_ptr + i, weights / tl.sum(weights, 0), tl.program_id(0) == 0)


def peak_memory(grids: list[int]) -> list[tuple[int, int]]:
    """For each grid, by how many KiB the resident size peaks above where it stood after a first launch."""

    def kibibytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    x, out = torch.randn(1024), torch.zeros(1024)
    _normalise_kernel[(1,)](x, out, BLOCK=1024)
    resident = kibibytes("VmRSS")
    peaks = []
    for programs in grids:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        _normalise_kernel[(programs,)](x, out, BLOCK=1024)
        peaks.append((programs, kibibytes("VmHWM") - resident))
    return peaks
