"""Keeping the stand-in on wherever the user's code runs: in a backward pass, an operator or a thread."""

import threading
from collections import defaultdict
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

import torch
from torch.library import Library

from tilewright.stand_in.patches import Function, wrap
from tilewright.stand_in.tensors import GPU, mode_entered, sides_of

_ANY_DEVICE = ("CompositeExplicitAutograd", "CompositeImplicitAutograd", "")


def _in_mode(function: Function, /, *arguments: object, **keywords: object) -> Any:
    with mode_entered():
        return function(*arguments, **keywords)


def _start(start: Function, thread: threading.Thread) -> None:
    thread.run = partial(_in_mode, thread.run)  # type: ignore[method-assign]
    start(thread)


class _Operators:
    """The Python kernels of custom operators. torch would call the CPU's for tensors on either side."""

    def __init__(self) -> None:
        self._kernels: dict[tuple[str, str], dict[str, Function]] = defaultdict(dict)

    def register(
        self,
        register: Function,
        library: Library,
        op_name: Any,
        fn: Function,
        dispatch_key: str = "",
        **options: Any,
    ) -> None:
        key = dispatch_key or library.dispatch_key
        if library.ns in ("aten", "prims") or fn is torch.library.fallthrough_kernel:
            return register(library, op_name, fn, key, **options)
        kernel = wraps(fn)(partial(_in_mode, fn))
        if key not in ("CPU", "CUDA"):
            return register(library, op_name, kernel if key in _ANY_DEVICE else fn, key, **options)
        name = op_name if isinstance(op_name, str) else op_name.name()
        kernels = self._kernels[library.ns, name.rpartition("::")[2]]
        if not kernels:
            register(library, op_name, partial(_run_by_side, kernels), "CPU", **options)
        kernels[key] = kernel


def _run_by_side(kernels: dict[str, Function], /, *arguments: object, **keywords: object) -> Any:
    on_gpu = GPU in sides_of(arguments, keywords)
    kernel = kernels.get("CUDA" if on_gpu else "CPU") or next(iter(kernels.values()))
    return kernel(*arguments, **keywords)


def install(undo: ExitStack) -> None:
    wrap(undo, torch.autograd, "_engine_run_backward", _in_mode)
    wrap(undo, threading.Thread, "start", _start)
    wrap(undo, Library, "impl", _Operators().register)
