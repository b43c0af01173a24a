"""What only a real GPU can do."""

import inspect
import logging
from contextlib import ExitStack
from typing import Any, NoReturn
from unittest import mock

import torch
import torch.cuda.jiterator

from tilewright.errors import Error
from tilewright.stand_in.patches import Function, replace, wrap

# Where CUDA's toolkit is installed, importing this warns that there is no GPU.
with mock.patch.object(logging.getLogger("torch.utils.cpp_extension"), "disabled", True):
    from torch.utils import cpp_extension


class Unavailable(Error, RuntimeError):
    """torch raises `RuntimeError` where CUDA lacks something, so libraries with a way round catch that."""


def unavailable(what: str) -> Unavailable:
    return Unavailable(
        f"{what} needs a real GPU: Tilewright stands in for torch's tensors and Triton's kernels"
    )


def _refusing(what: str) -> Function:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise unavailable(what)

    return refuse


def _process_group(start: Function, backend: Any = None, *others: object, **keywords: object) -> Any:
    if "nccl" in str(backend).lower():
        raise unavailable("NCCL")
    return start(backend, *others, **keywords)


def _extension(build: Function, *arguments: object, **keywords: object) -> Any:
    given = inspect.signature(build).bind(*arguments, **keywords).arguments
    sources = [given["sources"]] if isinstance(given["sources"], str) else given["sources"]
    if given.get("with_cuda") or any(map(cpp_extension._is_cuda_file, sources)):
        raise unavailable(f"the CUDA extension {given['name']}")
    return build(*arguments, **keywords)


def install(undo: ExitStack) -> None:
    # Whatever else reaches CUDA starts it with this.
    replace(undo, torch.cuda, _lazy_init=_refusing("this call into CUDA"))
    replace(undo, torch.cuda.CUDAGraph, __new__=_refusing("a CUDA graph"))
    replace(undo, torch.cuda, graph_pool_handle=_refusing("a CUDA graph"))
    replace(
        undo, torch.cuda.jiterator._JittedFunction, __call__=_refusing("CUDA C++ from torch.cuda.jiterator")
    )
    wrap(undo, cpp_extension, "_jit_compile", _extension)
    if torch.distributed.is_available():
        wrap(undo, torch.distributed, "init_process_group", _process_group)
