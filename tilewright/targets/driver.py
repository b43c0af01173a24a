"""Taking a module through a target, to text or to a kernel. The module is consumed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.errors import CompileError, Error
from tilewright.passes.runner import run_passes
from tilewright.targets.record import Options, Target
from tilewright.targets.registry import blaming, find_engine, find_target, is_ours
from tilewright.timing import timed

if TYPE_CHECKING:
    from tilewright.runtime.kernel import Kernel


def compile_module(module: ModuleOp, level: str | None, options: Options) -> str:
    target = _level_for_pto(level) if is_pto(module, options) else find_target(_or(level, "linalg"))
    _lower(module, target, options)
    with timed("Output"), blaming(target.name, "failed in its emitter"):
        text = target.emitter(module, options)
        if not isinstance(text, str):
            raise TypeError(f"it must give a str, not {type(text).__name__}")
    return text


def load_module(module: ModuleOp, engine: str | None, options: Options) -> Kernel:
    # Only a launch needs these, and the number types that they import.
    from tilewright.runtime.introspect import signature_of
    from tilewright.runtime.kernel import Kernel

    if is_pto(module, options):
        return _load_pto(module, engine, options)
    target = choose_engine(engine, options)
    assert target.engine is not None
    signature = signature_of(module)
    _lower(module, target, options)
    with timed("Engine"), blaming(target.name, "failed in its engine"):
        run = target.engine(module, signature, options)
        if not callable(run):
            raise TypeError(f"it must give a function, not {type(run).__name__}")
    if not is_ours(target.name):  # Our launches must stay cheap.
        run = blaming(target.name, "failed in a launch")(run)
    return Kernel(signature, run)


def choose_engine(name: str | None, options: Options) -> Target:
    """The engine for Triton IR."""
    target = find_engine(_or(name, "reference" if options.sanitize else "native"))
    if options.sanitize and target.name != "reference":
        raise Error(f"the sanitizer is part of the reference engine, not of the {name} engine")
    return target


def passes_of(target: Target, options: Options) -> list[ModulePass]:
    with blaming(target.name, "failed in its pipeline"):
        passes = list(target.pipeline(options))
        for each in passes:
            if not isinstance(each, ModulePass):
                raise TypeError(f"it must give ModulePass instances, not {each!r}")
    return passes


def _lower(module: ModuleOp, target: Target, options: Options) -> None:
    passes = passes_of(target, options)
    with blaming(target.name, "failed in a pass"):
        run_passes(module, passes)


def _or(name: str | None, default: str) -> str:
    return default if name is None else name


def is_pto(module: ModuleOp, options: Options) -> bool:
    """The input is PTO or Triton IR. Any other is refused."""
    names = {op.name for op in module.walk()}
    dialects = {name.partition(".")[0] for name in names}
    if "cpu" in dialects:
        raise CompileError("the input is at the cpu level: it has been lowered already")
    if dialects & {"tt", "tts"}:
        return False
    if "func.func" not in names:
        raise CompileError("the input holds no function")
    if dialects & {"linalg", "bufferization", "tensor"} and "pto" not in dialects:
        raise CompileError("the input is neither Triton IR nor PTO: it has been lowered already")
    if options.blockify > 1:
        raise Error("blockify applies to Triton IR, and the input holds none")
    return True


def _level_for_pto(level: str | None) -> Target:
    from tilewright.targets.pto import FROM_PTO

    name = _or(level, "cpp")
    if name not in FROM_PTO:
        raise Error(f"only Triton IR compiles to {find_target(name).name}, and the input holds none")
    return FROM_PTO[name]


def _load_pto(module: ModuleOp, engine: str | None, options: Options) -> Kernel:
    from tilewright.targets.pto import load_pto

    if options.sanitize or (engine is not None and find_engine(engine).name != "ascend"):
        raise Error("the input holds no Triton IR, and PTO runs on the ascend engine only")
    return load_pto(module, options.arch)
