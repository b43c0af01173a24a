"""The log of a profiled process. It keeps the facts that work is counted from, and counts nothing itself."""

import resource
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from tilewright.runtime import arrays
from tilewright.runtime.arguments import Grid
from tilewright.runtime.kernel import Runner

_MOST_GROUPS = 64
"""For each build of a kernel. Launches with further grids or integers are only timed."""
_MOST_COPIED_BYTES = 1 << 16


class Tensor(NamedTuple):
    """What a pointer argument was, in a launch that is over."""

    address: int
    size: int
    """The bytes of its elements."""
    span: int
    """The bytes from its first element to its last."""
    integers: bytes
    """That memory, if it is a small table of integers, since lengths and offsets steer loops."""


class Source(NamedTuple):
    """What the native engine was given."""

    text: str
    blockify: int


@dataclass
class Group:
    """The launches of one build that have the same grid and integer arguments."""

    source: Source
    grid: Grid
    words: list[Tensor | int | None]
    """One for each parameter of the kernel at `tts`, from the first launch."""
    seconds: array = field(default_factory=lambda: array("d"))
    page_faults: array = field(default_factory=lambda: array("q"))


@dataclass
class KernelLog:
    compile_seconds: float = 0.0
    tuning_seconds: float = 0.0
    builds: int = 0
    groups: list[Group] = field(default_factory=list)
    other_seconds: array = field(default_factory=lambda: array("d"))
    """Of the launches that are in no group."""

    @property
    def seconds(self) -> list[float]:
        return [*self.other_seconds, *(each for group in self.groups for each in group.seconds)]


class _Thread(threading.local):
    compile_seconds = 0.0
    is_tuning = False
    launched = ""
    """The name of the kernel that it launched last."""

    def clock(self) -> float:
        """Stands still during a compile."""
        return perf_counter() - self.compile_seconds


class Log:
    def __init__(self) -> None:
        self.kernels: dict[str, KernelLog] = defaultdict(KernelLog)
        self._thread = _Thread()

    def add_compile(self, name: str, seconds: float) -> None:
        self.kernels[name].compile_seconds += seconds
        self._thread.compile_seconds += seconds

    @contextmanager
    def compiling(self, name: str | None = None) -> Iterator[None]:
        """By default, the kernel that is being launched."""
        started = self._thread.clock()
        yield
        self.add_compile(name or self._thread.launched, self._thread.clock() - started)

    @contextmanager
    def tuning(self, name: str) -> Iterator[None]:
        """The launches inside are an autotuner's trials, and no calls."""
        started = self._thread.clock()
        self._thread.is_tuning = True
        try:
            yield
        finally:
            self._thread.is_tuning = False
            self.kernels[name].tuning_seconds += self._thread.clock() - started

    def watched(self, name: str, run: Runner, source: Source | None) -> Runner:
        """`run`, with each launch logged. There is no `source` on an engine other than the native one."""
        kernel = self.kernels[name]
        thread = self._thread
        groups: dict[tuple[Any, ...], Group] = {}

        def watched_run(grid: Grid, given: list[Any]) -> None:
            thread.launched = name
            if thread.is_tuning:
                return run(grid, given)
            key = (grid, *[value for value in given if type(value) is int])
            if (group := groups.get(key)) is None and source and len(groups) < _MOST_GROUPS:
                kernel.builds += not groups
                group = groups[key] = Group(source, grid, [word for value in given for word in _words(value)])
                kernel.groups.append(group)
            page_faults = _page_faults()
            started = thread.clock()
            run(grid, given)
            (group.seconds if group else kernel.other_seconds).append(thread.clock() - started)
            if group:
                group.page_faults.append(_page_faults() - page_faults)

        return watched_run


active: Log | None = None


@contextmanager
def logging_launches() -> Iterator[Log]:
    """It sees the kernels that are first launched inside. So other launches never ask whether it is on."""
    global active
    active = Log()
    try:
        yield active
    finally:
        active = None


def _page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def _words(value: Any) -> list[Tensor | int | None]:
    if arrays.is_array(value):
        return [_tensor(value)]
    if hasattr(value, "padding"):
        return [*_words(value.base), *map(int, value.shape), *map(int, value.strides), 0]
    if hasattr(value, "base") and not np.isscalar(value):
        return _words(value.base)
    return [int(value) if isinstance(value, int | np.integer) else None]


def _tensor(value: Any) -> Tensor:
    address = arrays.address_of(value)
    itemsize = value.itemsize
    count = prod(value.shape)
    last = sum((size - 1) * abs(stride) for size, stride in zip(value.shape, arrays.element_strides(value)))
    span = (last + 1) * itemsize if count else 0
    is_table = arrays.element_name(value) in ("int32", "int64") and span <= _MOST_COPIED_BYTES
    copied = range(address, min(address + span, arrays.storage_of(value).stop) if is_table else address)
    return Tensor(address, min(count * itemsize, span), span, arrays.bytes_at(copied).tobytes())
