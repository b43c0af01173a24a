"""Launching a compiled kernel."""

import ctypes
import struct
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from tilewright.dtypes import FLOATS
from tilewright.errors import KernelError, LaunchError
from tilewright.forks import forks_delayed
from tilewright.runtime.arguments import Arguments, Grid
from tilewright.runtime.kernel import Engine, Progress
from tilewright.runtime.native import callbacks, scheduler
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.host import link
from tilewright.runtime.native.sharing import Sharing, SharingTest, words_of
from tilewright.runtime.native.waiting import Waits
from tilewright.runtime.signature import Parameter

# `%Job` in scheduler.ll: ten words that we set, then six that start as zero, the status first, and one
# more that we set.
_JOB = "<10Q48xQ"
_FORMATS = {"i64": "q", "f64": "d", "f32": "f4x"}
_NEXT_PROGRAM = 7
_END = 8
_STATUS = 10
_FAILED_PROGRAM = 11
_THREADS_AT_WORK = 13
_PAGE = 4096
_STRAY_ACCESS = (
    "error: the kernel {} reached outside its arrays; to see the line, run it with TILEWRIGHT_SANITIZE=1, "
    "or load it with sanitize=True\n"
)
# Less work than this is done sooner than another thread could join in.
_LEAST_SHARED_WORK = 1 << 17
_SECONDS_PER_STEP = 0.1
_LEAST_PROGRAMS_PER_STEP = 8


class _Arenas:
    """Memory for the tiles of one launch at a time."""

    size = 0
    address = 0

    def reserve(self, size: int) -> int:
        if size > self.size:
            try:
                memory = np.empty(size + _PAGE, np.uint8)
            except MemoryError:
                raise LaunchError(f"there is no memory for the kernel's tiles: {size >> 20} MiB") from None
            # Ctrl-C may come between any two of these lines.
            self.size = 0
            self._memory = memory
            self.address = _whole_pages(memory.ctypes.data)
            self.size = size
        return self.address


class _LaunchingThread(threading.local):
    """The list is a stack, because a signal handler or a print may launch while a kernel runs."""

    def __init__(self) -> None:
        self.idle_arenas: list[_Arenas] = []  # Kept, so that their pages stay mapped.


_thread = _LaunchingThread()


def _whole_pages(size: int) -> int:
    return -(-size // _PAGE) * _PAGE


class Launcher:
    def __init__(self, binary: Binary) -> None:
        self._binary = binary
        self._library = link(binary.objects, binary.symbol)
        self._launch = scheduler.launch_function()
        self._entry = self._library[binary.symbol]
        self._arena_distance = _whole_pages(binary.arena_size)
        words = [word for parameter in binary.signature.parameters for word in _words(parameter)]
        self._narrow_floats = [(at, FLOATS[word]) for at, word in enumerate(words) if word not in _FORMATS]
        self._singles = [at for at, word in enumerate(words) if word == "f32"]
        self._layout = struct.Struct(f"{_JOB}3q" + "".join(_FORMATS.get(word, "q") for word in words))
        self._job_type = ctypes.c_int64 * (self._layout.size // 8)
        self._prints = any(site.kind == "print" for site in binary.sites)
        self._waits = any(site.kind == "wait" for site in binary.sites)
        self._report = ctypes.create_string_buffer(_STRAY_ACCESS.format(binary.signature.name).encode())
        self._report_address = ctypes.addressof(self._report)

    def run(
        self, grid: Sequence[int], values: Sequence[int | float], progress: Progress | None = None
    ) -> None:
        """Run a grid of three sizes on unchecked numbers and addresses, as `Arguments.values` has them."""
        if self._narrow_floats:
            values = list(values)
            for position, dtype in self._narrow_floats:
                values[position] = _bits(values[position], dtype)
        count = -(-prod(grid) // self._binary.group_size)
        if progress is None or self._waits:
            self._run_range(grid, values, 0, count)
            return
        done = 0
        step = _LEAST_PROGRAMS_PER_STEP * scheduler.thread_count()
        while done < count:
            started = time.monotonic()
            self._run_range(grid, values, done, done := min(done + step, count))
            progress(done / count)
            step *= 2 if time.monotonic() - started < _SECONDS_PER_STEP else 1

    def _run_range(self, grid: Sequence[int], values: Sequence[int | float], first: int, end: int) -> None:
        threads = 1
        pool = 0
        openmp = 0
        # One thread prints, so that programs' lines come in order.
        if (end - first) * self._binary.work >= _LEAST_SHARED_WORK and not self._prints:
            threads = min(scheduler.thread_count(), end - first)
            pool, openmp = scheduler.team(threads) if threads > 1 else (0, 0)
        distance = self._arena_distance
        job = self._job_type()
        idle_arenas = _thread.idle_arenas
        arenas = idle_arenas.pop() if idle_arenas else _Arenas()
        address = arenas.reserve(threads * distance) if distance else 0
        # A program that waits would hold up the rest of its range.
        most = 1 if self._waits else end
        header = self._entry, callbacks.ADDRESS, address, distance, threads, pool, openmp, first, end, most
        try:
            self._layout.pack_into(job, 0, *header, self._report_address, *grid, *values)
        except OverflowError:  # `struct` will not round a large number to infinity.
            values = [ctypes.c_float(x).value if at in self._singles else x for at, x in enumerate(values)]
            self._layout.pack_into(job, 0, *header, self._report_address, *grid, *values)
        if self._prints or self._waits:
            self._launch_with_callbacks(job, grid)
        else:
            self._launch(job)
        idle_arenas.append(arenas)
        if job[_STATUS]:
            site = self._binary.sites[job[_STATUS] - 1]
            program_id = self._program_id(job[_FAILED_PROGRAM], grid)
            raise KernelError(f"assertion failed: {site.text} (program {program_id})", site.position)

    def _launch_with_callbacks(self, job: Any, grid: Sequence[int]) -> None:
        def new_worker() -> Callable[[], None]:
            arenas = _Arenas()
            arenas.reserve(self._arena_distance)
            return lambda: scheduler.work_in(job, arenas.address)

        waits = Waits(lambda: job[_THREADS_AT_WORK], lambda: job[_END] - job[_NEXT_PROGRAM], new_worker)
        arguments = ctypes.addressof(job) + struct.calcsize(_JOB)
        with callbacks.answering(arguments, self._binary.sites, partial(self._program_id, grid=grid), waits):
            self._launch(job)

    def _program_id(self, number: int, grid: Sequence[int]) -> tuple[int, ...]:
        ids = {}
        for axis in self._binary.order:
            number, ids[axis] = divmod(number, grid[axis])
        return ids[0], ids[1], ids[2]


def _words(parameter: Parameter) -> list[str]:
    """The type of each word that the parameter takes in a job."""
    if parameter.kind == "scalar" and parameter.dtype in FLOATS:
        return [parameter.dtype]
    return ["i64"] * words_of(parameter)


def _bits(number: float, dtype: np.dtype) -> int:
    with np.errstate(over="ignore"):
        return int(np.array(number).astype(dtype).view(f"u{dtype.itemsize}"))


class Builds(dict[Sharing, Launcher]):
    """A kernel for each way in which its arguments have shared memory. The one for none is built at once."""

    def __init__(self, build: Callable[[Sharing], Binary]) -> None:
        self._build = build
        binary = build(())
        self[()] = Launcher(binary)
        self.signature = binary.signature
        self.sharing_of = SharingTest(binary.signature)

    @forks_delayed()
    def __missing__(self, sharing: Sharing) -> Launcher:
        return self.setdefault(sharing, Launcher(self._build(sharing)))


def native_engine(build: Callable[[Sharing], Binary]) -> Engine:
    builds = Builds(build)

    def run(grid: Grid, arguments: Arguments, progress: Progress | None) -> None:
        builds[builds.sharing_of(arguments.arrays)].run(grid, arguments.values, progress)

    return run
