"""What Triton IR can be compiled to and run on: one record for each target, beside its pipeline.

Ours are found as another package's are, through the entry points in `pyproject.toml`. Importing this imports
none of them, and neither xDSL nor NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tilewright.targets.record import Options, Target
from tilewright.targets.registry import find_target

if TYPE_CHECKING:
    from tilewright.passes.names import named_passes
    from tilewright.runtime.arguments import Arguments
    from tilewright.runtime.kernel import Engine
    from tilewright.runtime.signature import Signature
    from tilewright.syntax.diagnostics import error_at

__all__ = ["Arguments", "Engine", "Options", "Signature", "Target", "error_at", "find_target", "named_passes"]

_IMPORTED_ON_USE = {
    "Arguments": "runtime.arguments",
    "Engine": "runtime.kernel",
    "Signature": "runtime.signature",
    "error_at": "syntax.diagnostics",
    "named_passes": "passes.names",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"tilewright.{_IMPORTED_ON_USE[name]}"), name)
