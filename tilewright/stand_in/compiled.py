"""`torch.compile`. Traced code would see CPU tensors, so it runs eagerly unless it is meant for the CPU."""

import sys
from contextlib import ExitStack
from typing import Any

import torch

from tilewright.stand_in.patches import Function, is_user_code, wrap


def _compile(compile: Function, *model: object, **keywords: Any) -> Any:
    inductor = sys.modules.get("torch._inductor.config")
    back_end = (keywords.get("options") or {}).get("cpu_backend", getattr(inductor, "cpu_backend", None))
    if back_end != "triton" and is_user_code(sys._getframe(2)):
        keywords["disable"] = True
    return compile(*model, **keywords)


def install(undo: ExitStack) -> None:
    wrap(undo, torch, "compile", _compile)
