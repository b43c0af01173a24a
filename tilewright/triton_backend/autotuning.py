"""The trials of `@triton.autotune`: each distinct kernel is timed once, briefly, and the times are kept."""

import hashlib
import inspect
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from triton import Config
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction
from triton.testing import do_bench

from tilewright.forks import side_by_side
from tilewright.runtime.native.scheduler import thread_count
from tilewright.status import status
from tilewright.triton_backend import cache
from tilewright.triton_backend.engines import chosen_engine
from tilewright.triton_backend.options import GPU_OPTIONS

_TIMES_FILE = "trials.times"
_SECONDS_PER_TRIAL = 0.01
_MOST_CALLS = 20
_HOPELESS_RATIO = 2
"""A configuration that is this much slower than the best so far, once warm, is not run again."""


class Benchmarker:
    """`do_bench`, but for an autotuner's trials. Each autotuner asks the driver for one of its own."""

    def __init__(self) -> None:
        self._search: _Search | None = None

    def __call__(self, call: Callable[[], object], *arguments: Any, **keywords: Any) -> Any:
        # Triton has no other way to tell a driver which configuration it is timing.
        trial = inspect.getclosurevars(call).nonlocals if inspect.isfunction(call) else {}
        if not isinstance(tuner := trial.get("self"), Autotuner):
            return do_bench(call, *arguments, **keywords)
        config = trial["config"]
        given = {name: value for name, value in trial["current"].items() if name not in config.all_kwargs()}
        key = _search_key(tuner, given)
        if self._search is None or self._search.key != key or self._search.has_seen(config):
            self._search = _Search(tuner, key)
        with status(f"autotuning {tuner.base_fn.__name__}, {self._search.progress()}"):
            seconds = self._search.seconds(config, call, trial["args"], given)
        return (1000 * np.quantile(seconds, keywords["quantiles"])).tolist()


def _jit_function(tuner: Autotuner) -> Any:
    function = tuner.fn
    while not isinstance(function, JITFunction):
        function = function.fn
    return function


def _search_key(tuner: Autotuner, given: dict[str, Any]) -> str:
    """The autotuner's own key, and the constants, on which it may depend whether a configuration compiles."""
    function = _jit_function(tuner)
    named = tuner.nargs | given
    facts = [cache.compiler_key(), chosen_engine(), thread_count(), function.cache_key]
    for parameter in function.params:
        value = named.get(parameter.name)
        is_key = parameter.is_constexpr or parameter.name in tuner.keys or value is None
        facts.append(getattr(value, "dtype", getattr(value, "cache_key", value if is_key else "")))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


class _Search:
    """The trials for one key."""

    def __init__(self, tuner: Autotuner, key: str) -> None:
        self.key = key
        self._tuner = tuner
        source = _jit_function(tuner).src
        self._idle_options = {name for name in GPU_OPTIONS if name not in source}
        self._seen: set[int] = set()
        self._is_compiled = False
        self._is_kept = not cache.must_compile() and os.environ.get("TRITON_CACHE_AUTOTUNING") != "0"
        stored = cache.read(key, _TIMES_FILE) if self._is_kept else None
        self._times: dict[str, tuple[str, list[float]]] = json.loads(stored or "{}")
        """For each distinct kernel: the configuration that was timed, and the seconds of its calls."""

    def has_seen(self, config: Config) -> bool:
        return id(config) in self._seen

    def progress(self) -> str:
        """The kernel's own pruning may leave fewer."""
        return f"configuration {len(self._seen) + 1} of up to {len(self._tuner.configs)}"

    def _kernel_of(self, config: Config) -> str:
        """The same for configurations that give the same code."""
        options = {
            name: value for name, value in config.all_kwargs().items() if name not in self._idle_options
        }
        return repr([options, getattr(config.pre_hook, "__qualname__", None)])

    def seconds(
        self, config: Config, call: Callable[[], object], arguments: Sequence[Any], given: dict[str, Any]
    ) -> list[float]:
        self._seen.add(id(config))
        kernel = self._kernel_of(config)
        if kernel not in self._times:
            # This compiles, and loads the compiler for the processes that compile the others.
            call()
            self._compile_the_others(kernel, arguments, given)
            self._times[kernel] = str(config), self._timed(call)
            if self._is_kept:
                cache.write(self.key, _TIMES_FILE, json.dumps(self._times).encode())
        timed, seconds = self._times[kernel]
        # The one that is known to run wins the tie.
        return seconds if timed == str(config) else [each * (1 + 1e-9) for each in seconds]

    def _compile_the_others(self, compiled: str, arguments: Sequence[Any], given: dict[str, Any]) -> None:
        if self._is_compiled or cache.must_compile():
            return
        self._is_compiled = True
        jobs: dict[str, Callable[[], object]] = {}
        for config in self._tuner.prune_configs(given):
            kernel = self._kernel_of(config)
            # A hook may set what the kernel is compiled for, such as a descriptor's block.
            if kernel != compiled and kernel not in self._times and config.pre_hook is None:
                keywords = given | config.all_kwargs() | {"warmup": True}
                jobs.setdefault(kernel, partial(self._tuner.fn.run, *arguments, **keywords))
        side_by_side(list(jobs.values()), thread_count())

    def _timed(self, call: Callable[[], object]) -> list[float]:
        best = min((min(seconds) for _, seconds in self._times.values()), default=math.inf)
        seconds: list[float] = []
        while len(seconds) < _MOST_CALLS and sum(seconds) < _SECONDS_PER_TRIAL:
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
            if len(seconds) > 1 and min(seconds) > _HOPELESS_RATIO * best:
                break
        return seconds
