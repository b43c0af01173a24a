"""Triton IR for a kernel in a Python file, without launching it."""

import ast
import contextlib
import re
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any
from unittest import mock

import triton.language as tl
from triton import knobs
from triton.compiler import ASTSource, CompilationError
from triton.runtime import JITFunction, KernelInterface

from tilewright.errors import CompileError, Error, Position
from tilewright.triton_backend.compiler import ASSERTING, CPUBackend, front_end

# Commas inside brackets, as in a descriptor's block shape or a constant tuple, separate nothing.
_SEPARATOR = re.compile(r",(?![^\[(]*[\])])")


def script_to_ttir(script: Path, name: str, signature: str | None, *, asserts: bool = False) -> str:
    """`signature` has an entry for each parameter: a type such as `*fp32` or `i32:16`, or a constant."""
    kernel = _find_kernel(script, name)
    source = _specialise(kernel, signature)
    try:
        return front_end(
            source, ASSERTING if asserts and not knobs.runtime.debug else {"debug": knobs.runtime.debug}
        )
    except CompilationError as error:
        raise _front_end_error(kernel, error) from None


def _find_kernel(script: Path, name: str) -> Any:
    names = _run(script)
    kernels = {key: value for key, value in names.items() if isinstance(value, KernelInterface)}
    if name not in kernels:
        raise Error(
            f"{script} has no @triton.jit function named {name!r}; it has {', '.join(kernels) or 'none'}"
        )
    kernel = kernels[name]
    # The autotuner and heuristics wrap the function.
    while not isinstance(kernel, JITFunction):
        kernel = kernel.fn
    return kernel


def _run(script: Path) -> dict[str, Any]:
    """The script's globals. It runs as if imported, so its `__main__` part does not."""
    if not script.is_file():
        raise Error(f"{script}: no such file")
    try:
        with (
            mock.patch.object(sys, "path", [str(script.parent), *sys.path]),
            contextlib.redirect_stdout(sys.stderr),
            knobs.runtime.scope(),
        ):
            knobs.runtime.interpret = False
            return runpy.run_path(str(script), run_name=script.stem)
    except SyntaxError as error:
        raise Error(
            error.msg, Position(error.filename or str(script), error.lineno or 1, error.offset or 1)
        ) from None
    except (Exception, SystemExit) as error:
        frames = [
            frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(script)
        ]
        position = (
            Position(str(script), frames[-1].lineno or 1, (frames[-1].colno or 0) + 1) if frames else None
        )
        raise Error(f"the script raised {type(error).__name__}: {error}", position) from None


def _specialise(kernel: Any, signature: str | None) -> Any:
    entries = [entry.strip() for entry in _SEPARATOR.split(signature)] if signature else []
    rest = kernel.params[len(entries) :]
    if len(entries) > len(kernel.params) or not all(parameter.has_default for parameter in rest):
        raise Error(
            f"--signature needs a type or a constant for each of {', '.join(kernel.arg_names)}, "
            f"but has {len(entries)}; for example '*fp32, i32, 1024'"
        )
    types = dict.fromkeys(kernel.arg_names, "constexpr")
    constants = {parameter.name: parameter.default for parameter in rest}
    hints = {}
    for parameter, entry in zip(kernel.params, entries):
        try:
            constants[parameter.name] = ast.literal_eval(entry)
            continue
        except (ValueError, SyntaxError, TypeError):
            kind, _, hint = entry.partition(":")
        if parameter.is_constexpr and tl.dtype.is_dtype(entry):
            constants[parameter.name] = tl.dtype(entry)
        elif parameter.is_constexpr and entry.isalnum() and _is_type(entry):
            constants[parameter.name] = tl.str_to_ty(entry, None)
        elif parameter.is_constexpr:
            raise Error(f"--signature: {parameter.name} is a constexpr and needs a constant, not {entry!r}")
        elif not _is_type(kind) or hint not in ("", "16"):
            raise Error(
                f"--signature: {parameter.name} needs a type such as *fp32, i32 or i32:16, not {entry!r}"
            )
        else:
            types[parameter.name] = kind
            hints[(parameter.num,)] = CPUBackend.parse_attr("D" if hint else "")
    return ASTSource(kernel, types, constants, hints)


def _is_type(text: str) -> bool:
    try:
        return not text.startswith("constexpr") and tl.str_to_ty(text, None) is not None
    except (LookupError, ValueError, TypeError, NameError, SyntaxError):
        return False


def _front_end_error(kernel: Any, error: Any) -> CompileError:
    """At the kernel's own line, with the reason of the innermost call."""
    cause = error
    while cause.__cause__ is not None:
        cause = cause.__cause__
    reason = cause.error_message if isinstance(cause, CompilationError) else str(cause)
    # Triton counts lines from the `def`, and columns without its indentation.
    offset, definition = next(
        line for line in enumerate(kernel.raw_src) if line[1].lstrip().startswith("def ")
    )
    line = kernel.starting_line_number + offset + getattr(error.node, "lineno", 1) - 1
    column = definition.index("def ") + getattr(error.node, "col_offset", 0) + 1
    return CompileError(
        reason or type(cause).__name__, Position(kernel.fn.__code__.co_filename, line, column)
    )
