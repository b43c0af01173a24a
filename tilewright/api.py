"""The public functions. Each imports what it needs when called, so that importing the package is quick."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from tilewright.errors import CompileError, Error, PassError

if TYPE_CHECKING:
    import numpy as np
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from tilewright.runtime.kernel import Kernel

Source: TypeAlias = "os.PathLike[str] | str | ModuleOp"
Level = Literal["tts", "linalg", "llvm", "pto", "cpp"]
EngineName = Literal["native", "reference", "ascend"]
Arch = Literal["a3", "a5"]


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
    if isinstance(source, str) and source.endswith((".ttir", ".mlir", ".pto")) and "\n" not in source:
        raise Error(f"a string is read as IR text; to read a file, pass pathlib.Path({source!r})")
    return reader.parse(source if isinstance(source, str) else Path(source))


def compile(source: Source, to: Level | None = None, *, blockify: int = 1, arch: Arch | None = None) -> str:
    """The text of `source` at the level `to`: by default `linalg` for Triton IR, and `cpp` for PTO."""
    _check_choice("the level", to, Level)
    return Options(blockify=blockify, arch=arch).compile(parse(source), to)


def load(
    source: Source,
    engine: EngineName | None = None,
    *,
    blockify: int = 1,
    arch: Arch | None = None,
    sanitize: bool = False,
) -> Kernel:
    """`source`, ready to launch as `kernel[grid](*arguments)`.

    By default Triton IR runs on the `native` engine, or on `reference` to be sanitized, and PTO on `ascend`.
    """
    return Options(engine, blockify, arch, sanitize).load(parse(source))


def check_passes(
    passes: Sequence[ModulePass],
    cases: os.PathLike[str] | str | Iterable[os.PathLike[str] | str],
    *,
    level: Literal["tt", "tts"] = "tt",
) -> None:
    """Hold `passes` to the recorded cases in or below `cases`, whose kernels they get at `level`.

    Raises `PassError`, naming the first pass after which a kernel no longer gives its recorded values.
    """
    from tilewright.runtime.bisection import bisect
    from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case

    _check_choice("the level", level, Literal["tt", "tts"])
    pipeline = [*(Options().passes_to("tts") if level == "tts" else ()), *passes]
    paths = [Path(path) for path in ([cases] if isinstance(cases, str | os.PathLike) else cases)]
    if not paths:
        raise Error("there is no case to hold the passes to")
    for folder in find_cases(paths):
        verdict = bisect(parse(folder / KERNEL_FILE), pipeline, read_case(folder))
        if verdict.faults or verdict.unchecked:
            raise (PassError if verdict.culprit or verdict.unchecked else Error)(f"{folder}: {verdict}")


def pointer(array: np.ndarray) -> np.ndarray:
    """A view of `array` that a `@triton.jit` kernel accepts. Nothing is copied."""
    from tilewright.triton_backend.numpy_arrays import as_pointer

    return as_pointer(array)


def record(folder: os.PathLike[str] | str) -> AbstractContextManager[None]:
    """Inside `with record(folder):`, each Triton launch is saved as a case, whichever back end runs it."""
    from tilewright.triton_backend.releases import check_release

    check_release()
    from tilewright.triton_backend.recording import recording

    return recording(Path(folder))


@dataclass(frozen=True)
class Options:
    """Checked settings, and what they select. The methods consume the module that they are given."""

    engine: EngineName | None = None
    blockify: int = 1
    arch: Arch | None = None
    sanitize: bool = False

    def __post_init__(self) -> None:
        _check_choice("the engine", self.engine, EngineName)
        _check_choice("arch", self.arch, Arch)
        if not isinstance(self.blockify, int) or self.blockify < 1:
            raise Error(f"blockify must be a positive integer, not {self.blockify!r}")
        if self.sanitize and self.engine not in (None, "reference"):
            raise Error(f"the sanitizer is part of the reference engine, not of the {self.engine} engine")
        if self.sanitize and self.blockify > 1:
            raise Error("the sanitizer checks programs one by one, so it does not combine with blockify")

    def compile(self, module: ModuleOp, to: Level | None) -> str:
        from tilewright.pipelines import run_passes
        from tilewright.syntax.printer import print_module

        if self.is_pto(module):
            from tilewright.lowering.ascend_c import emit
            from tilewright.pipelines.pto import pto_passes

            if to not in (None, "pto", "cpp"):
                raise Error(f"only Triton IR compiles to {to}, and the input holds none")
            run_passes(module, pto_passes(self.arch))
            return print_module(module) if to == "pto" else emit(module)
        if to == "llvm":
            from tilewright.runtime.native.build import llvm_text

            return llvm_text(module, blockify=self.blockify)
        if to == "pto" or to == "cpp":
            from tilewright.pipelines.ascend import ascend_text

            return ascend_text(module, to, arch=self.arch or "a3", blockify=self.blockify)
        return print_module(run_passes(module, self.passes_to(to or "linalg")))

    def load(self, module: ModuleOp) -> Kernel:
        if self.is_pto(module):
            from tilewright.runtime.ascend import load_pto

            if self.sanitize or self.engine not in (None, "ascend"):
                raise Error("the input holds no Triton IR, and PTO runs on the ascend engine only")
            return load_pto(module, self.arch)
        if self._triton_engine == "reference":
            from tilewright.runtime.reference import load_reference

            return load_reference(module, self.engine_passes(), sanitize=self.sanitize)
        if self._triton_engine == "ascend":
            from tilewright.runtime.ascend_triton import load_triton

            return load_triton(module, arch=self.arch or "a3", blockify=self.blockify)
        from tilewright.runtime.native.build import build
        from tilewright.runtime.native.launcher import load_binary

        return load_binary(build(module, blockify=self.blockify))

    def engine_passes(self) -> list[ModulePass]:
        """The passes that Triton IR goes through before the engine takes it."""
        if self._triton_engine == "reference":
            return self.passes_to("tts") if self.blockify > 1 else []
        return self.passes_to("pto" if self._triton_engine == "ascend" else "llvm")

    def passes_to(self, level: Level) -> list[ModulePass]:
        """The passes that Triton IR goes through on its way to `level`."""
        if level == "tts":
            from tilewright.pipelines.structured import structured_passes

            return structured_passes(self.blockify)
        if level == "linalg":
            from tilewright.pipelines.linalg import linalg_passes

            return linalg_passes(self.blockify)
        if level == "llvm":
            from tilewright.pipelines.native import native_passes
            from tilewright.runtime.native.build import target_of
            from tilewright.runtime.native.host import host_cpu

            return native_passes(target_of(host_cpu()), self.blockify)
        from tilewright.pipelines.ascend import ascend_passes

        return ascend_passes(self.arch or "a3", self.blockify)

    @property
    def _triton_engine(self) -> EngineName:
        return self.engine or ("reference" if self.sanitize else "native")

    def is_pto(self, module: ModuleOp) -> bool:
        names = {op.name for op in module.walk()}
        if any(name.startswith(("tt.", "tts.")) for name in names):
            return False
        if "func.func" not in names:
            raise CompileError("the input holds no function")
        if self.blockify > 1:
            raise Error("blockify applies to Triton IR, and the input holds none")
        return True


def _check_choice(what: str, value: str | None, choices: object) -> None:
    if value is not None and value not in get_args(choices):
        raise Error(f"{what} must be one of {', '.join(get_args(choices))}, not {value!r}")
