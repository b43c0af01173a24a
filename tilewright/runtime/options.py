"""What a level, an engine and their settings select. Each path imports its own work, and no other's."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal, get_args

from tilewright.errors import CompileError, Error

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from tilewright.runtime.kernel import Kernel

Level = Literal["tts", "linalg", "llvm", "pto", "cpp"]
EngineName = Literal["native", "reference", "ascend"]
Arch = Literal["a3", "a5"]


@dataclass(frozen=True)
class Options:
    """Checked settings, and what they select. The methods consume the module that they are given."""

    engine: EngineName | None = None
    blockify: int = 1
    arch: Arch | None = None
    sanitize: bool = False

    def __post_init__(self) -> None:
        check_choice("the engine", self.engine, EngineName)
        check_choice("arch", self.arch, Arch)
        if not isinstance(self.blockify, Integral) or self.blockify < 1:
            raise Error(f"blockify must be a positive integer, not {self.blockify!r}")
        object.__setattr__(self, "blockify", int(self.blockify))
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
        dialects = {name.partition(".")[0] for name in names}
        if dialects & {"tt", "tts"}:
            return False
        if "func.func" not in names:
            raise CompileError("the input holds no function")
        if dialects & {"linalg", "bufferization", "tensor"} and "pto" not in dialects:
            raise CompileError("the input is neither Triton IR nor PTO: it has been lowered already")
        if self.blockify > 1:
            raise Error("blockify applies to Triton IR, and the input holds none")
        return True


def check_choice(what: str, value: str | None, choices: object) -> None:
    if value is not None and value not in get_args(choices):
        raise Error(f"{what} must be one of {', '.join(get_args(choices))}, not {value!r}")
