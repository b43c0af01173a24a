"""Telling a profile's log what Triton does between launches."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from triton import knobs
from triton.runtime.autotuner import Autotuner

from tilewright.profiling.launches import Log, logging_launches

_INDUCTOR = "torch._inductor.runtime.triton_heuristics"


@contextmanager
def profiling() -> Iterator[Log]:
    listener = knobs.compilation.listener
    tuners: set[type] = set()

    def log_trials(kind: type, method: str, name_of: Callable[[Any], str]) -> None:
        trial = getattr(kind, method)

        def logged_trial(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
            with log.tuning(name_of(tuner)):
                return trial(tuner, *arguments, **keywords)

        if kind not in tuners:
            tuners.add(kind)
            undo.enter_context(mock.patch.object(kind, method, logged_trial))

    def compiled(**facts: Any) -> None:
        log.add_compile(facts["metadata"]["name"], facts["times"].total / 1e6)
        # Inductor has an autotuner of its own. A script that uses it has loaded it by now.
        if inductor := sys.modules.get(_INDUCTOR):
            log_trials(inductor.CachingAutotuner, "bench", lambda tuner: tuner.fn.__name__)
        if listener:
            listener(**facts)

    with logging_launches() as log, ExitStack() as undo:
        log_trials(Autotuner, "_bench", lambda tuner: tuner.base_fn.__name__)
        undo.callback(setattr, knobs.compilation, "listener", listener)
        knobs.compilation.listener = compiled
        yield log
