"""Autotuning without timing, for tests: each configuration costs a compile, and any must be right."""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner


def taking_first_configuration() -> AbstractContextManager[object]:
    prune = Autotuner.prune_configs

    def keep_first(tuner: Any, keywords: dict[str, Any]) -> list[Any]:
        *others, last = prune(tuner, keywords)
        return [next((config for config in others if _compiles(tuner, config, keywords)), last)]

    return mock.patch.object(Autotuner, "prune_configs", keep_first)


def _compiles(tuner: Any, config: Any, keywords: dict[str, Any]) -> bool:
    """The autotuner passes over a configuration that fails a `tl.static_assert`."""
    keywords = {**keywords, **config.all_kwargs()}
    if config.pre_hook:
        config.pre_hook({**tuner.nargs, **keywords})
    try:
        tuner.fn.run(*tuner.nargs.values(), **{"grid": None, **keywords, "warmup": True})
    except CompileTimeAssertionFailure:
        return False
    return True
