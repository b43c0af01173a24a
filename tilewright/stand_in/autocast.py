"""Mixed precision for CUDA, as the CPU's."""

from contextlib import ExitStack
from typing import Any

import torch

from tilewright.stand_in.patches import Function, wrap


def _for_cpu(device_type: str) -> str:
    return "cpu" if device_type == "cuda" else device_type


def _autocast(
    initialize: Function,
    self: object,
    device_type: str,
    dtype: Any = None,
    *others: object,
    **keywords: object,
) -> None:
    if device_type == "cuda" and dtype is None:
        dtype = torch.get_autocast_dtype("cuda")
    initialize(self, _for_cpu(device_type), dtype, *others, **keywords)


def _scaler(
    initialize: Function, self: object, device: str = "cuda", *others: object, **keywords: object
) -> None:
    initialize(self, _for_cpu(device), *others, **keywords)


def _decorator(decorate: Function, *function: object, device_type: str, **keywords: object) -> Any:
    return decorate(*function, device_type=_for_cpu(device_type), **keywords)


def _is_enabled(is_enabled: Function, device_type: str = "cuda") -> bool:
    return is_enabled(_for_cpu(device_type))


def _dtype(dtype_of: Function, device_type: str) -> Any:
    """Outside a region, CUDA's default is not the CPU's."""
    return dtype_of(_for_cpu(device_type) if torch.is_autocast_enabled("cpu") else device_type)


def install(undo: ExitStack) -> None:
    wrap(undo, torch.autocast, "__init__", _autocast)
    wrap(undo, torch.amp.GradScaler, "__init__", _scaler)
    wrap(undo, torch.amp, "custom_fwd", _decorator)
    wrap(undo, torch.amp, "custom_bwd", _decorator)
    wrap(undo, torch, "is_autocast_enabled", _is_enabled)
    wrap(undo, torch, "get_autocast_dtype", _dtype)
    wrap(undo, torch, "get_autocast_gpu_dtype", lambda _: torch.get_autocast_dtype("cuda"))
