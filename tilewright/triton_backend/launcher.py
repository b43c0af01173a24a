"""What Triton calls for each launch."""

import sys
from collections.abc import Callable
from typing import Any

from tilewright.limits import MAX_GRID_AXIS
from tilewright.profiling import launches
from tilewright.runtime.arguments import check_grid
from tilewright.runtime.kernel import Runner
from tilewright.triton_backend.arguments import flattener
from tilewright.triton_backend.assertions import with_assertions
from tilewright.triton_backend.engines import Choice, chosen_engine, is_native, is_sanitized, load_runner

Hook = Callable[[Any], None] | None


class Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._flatten = flattener(source)
        self._name = metadata.name
        self._source = source
        self._metadata = metadata
        self._runners: dict[Choice, Runner] = {}

    def __call__(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        text: str,
        packed_metadata: object,
        launch_metadata: object,
        enter_hook: Hook,
        exit_hook: Hook,
        *given: Any,
    ) -> None:
        choice = chosen_engine()
        if (run := self._runners.get(choice)) is None:
            run = self._runners[choice] = self._load(text, choice)
        is_usual = type(x) is type(y) is type(z) is int and x > 0 and y > 0 and 0 < x * y * z <= MAX_GRID_AXIS
        grid = (x, y, z) if is_usual else check_grid((x, y, z))
        # A hook is None, a function, or a chain of functions that is usually empty.
        if enter_hook and getattr(enter_hook, "calls", True):
            enter_hook(launch_metadata)
        if is_usual or all(grid):
            torch_profiler = sys.modules.get("torch.autograd.profiler")
            if getattr(torch_profiler, "_is_profiler_enabled", False):
                with torch_profiler.record_function(self._name):  # type: ignore[union-attr]
                    run(grid, [*self._flatten(given)])
            else:
                run(grid, [*self._flatten(given)])
        if exit_hook and getattr(exit_hook, "calls", True):
            exit_hook(launch_metadata)

    def _load(self, text: str, choice: Choice) -> Runner:
        if is_sanitized(choice):
            text = with_assertions(self._source, self._metadata, text)
        blockify = self._metadata.auto_blockify_size
        if (log := launches.active) is None:
            return load_runner(self._metadata.hash, text, blockify, choice)
        with log.compiling(self._name):
            run = load_runner(self._metadata.hash, text, blockify, choice)
        return log.watched(self._name, run, launches.Source(text, blockify) if is_native(choice) else None)
