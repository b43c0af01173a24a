"""Measuring what this machine can do at best: multiply-adds, and copies of memory."""

import ctypes
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tilewright.runtime.native.host import compile_object, host_cpu, link

_TRIPS = 1 << 14
"""In one batch of multiply-adds. Threads take batches as they come free, as they do a launch's programs."""
_MULTIPLY_ADDS_PER_THREAD = 1 << 28
_COPIED_PER_THREAD = 1 << 26
_ROUNDS = 5
SMALLEST_FOOTPRINT = 1 << 16
LARGEST_FOOTPRINT = 1 << 28

_COPY_LOOP = """
    define void @copy(ptr %to, ptr %from, i64 %size, i64 %times) {
    entry:
      br label %loop
    loop:
      %left = phi i64 [%times, %entry], [%next, %loop]
      call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 true)
      %next = sub i64 %left, 1
      %again = icmp sgt i64 %next, 0
      br i1 %again, label %loop, label %exit
    exit:
      ret void
    }"""


def _multiply_add_loop(lanes: int, chains: int) -> str:
    """LLVM IR that runs batches while `%batches` lasts. Each lane of each chain adds `%x * %x` in a trip."""
    vector = f"<{lanes} x float>"

    def each(line: str) -> str:
        return "\n".join(line.replace("#", str(chain)) for chain in range(chains))

    return f"""
        define void @multiply_add(ptr %batches, ptr %factors, ptr %sums) {{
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
          %trip = phi i32 [{_TRIPS}, %claim], [%next, %loop]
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


class Limits:
    """For `threads` threads, in the vectors that kernels are compiled for."""

    def __init__(self, threads: int) -> None:
        cpu = host_cpu()
        self.threads = threads
        self.lanes = cpu.processor.lanes
        # Enough to hide the latency on every unit, and few enough to stay in registers.
        self._chains = 3 * cpu.processor.registers // 4
        text = _multiply_add_loop(self.lanes, self._chains) + _COPY_LOOP
        self._library = link([compile_object(text, cpu)], "multiply_add", "copy")
        self._pool = ThreadPoolExecutor(threads)
        self._bandwidths: dict[int, float] = {}

    def multiply_add(self, count: int) -> float:
        """Do `count` multiply-adds, to the nearest batch. Return their total, which counts a short run."""
        batches = ctypes.c_int64(round(count / (_TRIPS * self._chains * self.lanes)))
        ones = np.ones(self.lanes, np.float32)
        sums = np.zeros((self.threads, self._chains * self.lanes), np.float32)
        run = self._function("multiply_add", 3)
        self._on_each_thread(
            lambda own: run(ctypes.addressof(batches), ones.ctypes.data, own.ctypes.data), sums
        )
        return float(sums.sum(dtype=np.float64))

    @functools.cached_property
    def operations_per_second(self) -> float:
        """In `f32`. A multiply-add is two."""
        count = _MULTIPLY_ADDS_PER_THREAD * self.threads
        return 2 * count / _least_seconds(lambda: self.multiply_add(count))

    def bytes_per_second(self, footprint: float) -> float:
        """Read and written by a copy that touches about `footprint` bytes, and so fits the same cache."""
        size = 1 << round(np.log2(np.clip(footprint, SMALLEST_FOOTPRINT, LARGEST_FOOTPRINT)))
        if size not in self._bandwidths:
            self._bandwidths[size] = self._bandwidth(size // (2 * self.threads))
        return self._bandwidths[size]

    def _bandwidth(self, size: int) -> float:
        """Each thread copies `size` bytes of its own."""
        halves = np.ones((self.threads, 2, size), np.uint8)
        times = max(_COPIED_PER_THREAD // size, 1)
        copy = self._function("copy", 4)

        def copy_own(own: np.ndarray) -> None:
            copy(own[0].ctypes.data, own[1].ctypes.data, size, times)

        return halves.size * times / _least_seconds(lambda: self._on_each_thread(copy_own, halves))

    def _function(self, symbol: str, words: int) -> Any:
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * words)(self._library[symbol])

    def _on_each_thread(self, work: Callable[[np.ndarray], object], shares: np.ndarray) -> None:
        others = self._pool.map(work, shares[1:])
        work(shares[0])
        list(others)


def _least_seconds(work: Callable[[], object]) -> float:
    """A limit is the best of several tries: other processes only ever slow one down."""

    def seconds() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(seconds() for _ in range(_ROUNDS))
