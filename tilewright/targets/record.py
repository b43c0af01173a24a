"""The record that describes a target, and the settings that it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal, get_args

from tilewright.errors import Error

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp
    from xdsl.passes import ModulePass

    from tilewright.runtime.kernel import Engine
    from tilewright.runtime.signature import Signature

Arch = Literal["a3", "a5"]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The user's settings, checked."""

    blockify: int = 1
    arch: Arch | None = None
    sanitize: bool | str = False

    def __post_init__(self) -> None:
        if self.arch is not None:
            check_choice("arch", self.arch, get_args(Arch))
        if not isinstance(self.blockify, Integral) or self.blockify < 1:
            raise Error(f"blockify must be a positive integer, not {self.blockify!r}")
        object.__setattr__(self, "blockify", int(self.blockify))
        if sanitizer_modes(self.sanitize) is None:
            object.__setattr__(self, "sanitize", False)
        elif self.blockify > 1:
            raise Error("the sanitizer checks programs one by one, so it does not combine with blockify")


def sanitizer_modes(setting: object, name: str = "sanitize") -> frozenset[str] | None:
    """None if the sanitizer is off."""
    if not setting or setting == "0":
        return None
    words = (
        frozenset(word.strip() for word in setting.split(",")) if isinstance(setting, str) else frozenset()
    )
    if not words <= {"1", "strict", "nan"}:
        raise Error(f"{name} must be 0 or 1, or strict, nan or strict,nan, not {setting!r}")
    return words


def check_choice(what: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise Error(f"{what} must be one of {', '.join(choices)}, not {value!r}")


def print_ir(module: ModuleOp, options: Options) -> str:
    from tilewright.syntax.printer import print_module

    return print_module(module)


@dataclass(frozen=True)
class Target:
    """A way from Triton IR to text, and perhaps to a kernel that runs."""

    name: str
    pipeline: Callable[[Options], Iterable[ModulePass]]
    """The passes from Triton IR to what the emitter and the engine take."""
    emitter: Callable[[ModuleOp, Options], str] = print_ir
    engine: Callable[[ModuleOp, Signature, Options], Engine] | None = None
    """Gives the function that runs a grid. The signature is the kernel's before any pass."""
