"""Warning that `TRITON_INTERPRET=1` bypasses the sanitizer, with every other part of a back end.

Triton imports its interpreter when it first needs it, and that import is all that a back end gets to see.
"""

import os
import sys
import warnings
from collections.abc import Sequence
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def _warn_at_launches(interpreter: ModuleType) -> None:
    run = interpreter.InterpretedFunction.run

    @wraps(run)
    def run_with_warning(*arguments: Any, **keywords: Any) -> Any:
        if os.environ.get("TILEWRIGHT_SANITIZE", "") not in ("", "0"):
            warnings.warn(
                "TILEWRIGHT_SANITIZE has no effect under TRITON_INTERPRET=1, as Triton's own interpreter "
                "runs the kernel; unset TRITON_INTERPRET to sanitize it",
                stacklevel=3,
            )
        return run(*arguments, **keywords)

    interpreter.InterpretedFunction.run = run_with_warning


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != "triton.runtime.interpreter" or (spec := PathFinder.find_spec(name, path)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            execute(module)
            _warn_at_launches(module)

        loader.exec_module = execute_and_wrap
        return spec


def watch_for_the_interpreter() -> None:
    sys.meta_path.insert(0, _Finder)
