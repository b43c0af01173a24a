"""The public functions. Each imports what it needs when called, so that importing the package is quick."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from tilewright.errors import Error, PassError
from tilewright.forks import forks_delayed
from tilewright.garbage import collector_paused
from tilewright.passes.instrumentation import instrumented
from tilewright.targets.record import Arch, Options, check_choice
from tilewright.targets.registry import find_target

if TYPE_CHECKING:
    import numpy as np
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from tilewright.runtime.kernel import Kernel

Source: TypeAlias = "os.PathLike[str] | str | ModuleOp"


@forks_delayed()
def parse(source: Source) -> ModuleOp:
    """A verified module of its own, from a file's path, IR text or another module."""
    from xdsl.dialects.builtin import ModuleOp

    from tilewright.syntax import reader

    if isinstance(source, ModuleOp):
        from tilewright.syntax.verification import require_valid

        require_valid(source)
        return source.clone()
    if not isinstance(source, str | os.PathLike):
        raise Error(f"the source must be a path, IR text or a module, not {type(source).__name__}")
    if isinstance(source, str) and _names_a_file(source):
        raise Error(f"a string is read as IR text; to read a file, pass pathlib.Path({source!r})")
    return reader.parse(source if isinstance(source, str) else Path(source))


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (text.endswith((".ttir", ".mlir", ".pto")) or os.path.exists(text))


@forks_delayed()
@instrumented()
@collector_paused()
def compile(source: Source, to: str | None = None, *, blockify: int = 1, arch: Arch | None = None) -> str:
    """The text of `source` at the level `to`: by default `linalg` for Triton IR, and `cpp` for PTO."""
    from tilewright.targets.driver import compile_module

    options = Options(blockify=blockify, arch=arch)
    return compile_module(parse(source), to, options)


@forks_delayed()
@instrumented()
@collector_paused()
def load(
    source: Source,
    engine: str | None = None,
    *,
    blockify: int = 1,
    arch: Arch | None = None,
    sanitize: bool | str = False,
) -> Kernel:
    """`source`, ready to launch as `kernel[grid](*arguments)`.

    By default Triton IR runs on the `native` engine, or on `reference` to be sanitized, and PTO on `ascend`.
    `sanitize` may also name the sanitizer's modes: `"strict"`, `"nan"` or `"strict,nan"`.
    """
    from tilewright.targets.driver import load_module

    options = Options(blockify=blockify, arch=arch, sanitize=sanitize)
    return load_module(parse(source), engine, options)


@forks_delayed()
@instrumented()
def check_passes(
    passes: Sequence[ModulePass],
    cases: os.PathLike[str] | str | Iterable[os.PathLike[str] | str],
    *,
    level: Literal["tt", "tts"] = "tt",
) -> None:
    """Hold `passes` to the recorded cases in or below `cases`, whose kernels they get at `level`.

    Raises `PassError`, naming the first pass after which a kernel no longer gives its recorded values.
    Warns of a pass that changes none of the kernels.
    """
    from xdsl.passes import ModulePass

    from tilewright.runtime.bisection import bisect
    from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case

    check_choice("the level", level, ("tt", "tts"))
    if not isinstance(passes, Sequence) or not all(isinstance(each, ModulePass) for each in passes):
        raise Error(f"the passes must be a list of ModulePass instances, not {passes!r}")
    preparation = find_target("tts").pipeline(Options()) if level == "tts" else ()
    pipeline = [*preparation, *passes]
    paths = [Path(path) for path in ([cases] if isinstance(cases, str | os.PathLike) else cases)]
    if not paths:
        raise Error("there is no case to hold the passes to")
    idle = set(range(len(pipeline) - len(passes), len(pipeline)))
    for folder in find_cases(paths):
        verdict = bisect(parse(folder / KERNEL_FILE), pipeline, read_case(folder))
        if verdict.faults or verdict.unchecked:
            raise (PassError if verdict.culprit or verdict.unchecked else Error)(f"{folder}: {verdict}")
        idle.intersection_update(verdict.idle)
    for position in sorted(idle):
        logging.getLogger("tilewright").warning(
            "warning: %s changed none of the kernels, so these cases do not test it", pipeline[position].name
        )


def pointer(array: np.ndarray) -> np.ndarray:
    """A view of `array` that a `@triton.jit` kernel accepts. Nothing is copied."""
    from tilewright.triton_backend.numpy_arrays import as_pointer

    return as_pointer(array)


@forks_delayed()
def record(folder: os.PathLike[str] | str) -> AbstractContextManager[None]:
    """Inside `with record(folder):`, each Triton launch is saved as a case, whichever back end runs it."""
    from tilewright.triton_backend.releases import check_release

    check_release()
    from tilewright.triton_backend.recording import recording

    return recording(Path(folder))
