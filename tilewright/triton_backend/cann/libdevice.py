"""The functions of triton-ascend's libdevice that Triton has too."""

from typing import Any

from triton.language import math
from triton.language.extra.cuda import libdevice


def __getattr__(name: str) -> Any:
    for module in (math, libdevice):
        if not name.startswith("_") and hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"Tilewright does not have triton-ascend's libdevice.{name}")
