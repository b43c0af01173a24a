"""Telling a profile's log what Triton does between launches."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from triton import knobs
from triton.runtime.autotuner import Autotuner

from tilewright.profiling.launches import Log, logging_launches


@contextmanager
def profiling() -> Iterator[Log]:
    trial = Autotuner._bench
    listener = knobs.compilation.listener

    def logged_trial(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        with log.tuning(tuner.base_fn.__name__):
            return trial(tuner, *arguments, **keywords)

    def compiled(**facts: Any) -> None:
        log.add_compile(facts["metadata"]["name"], facts["times"].total / 1e6)
        if listener:
            listener(**facts)

    knobs.compilation.listener = compiled
    try:
        with logging_launches() as log, mock.patch.object(Autotuner, "_bench", logged_trial):
            yield log
    finally:
        knobs.compilation.listener = listener
