"""A Triton compiler in pure Python. `docs/api.md` describes what is public."""

from tilewright.api import check_passes, compile, load, parse, pointer, record
from tilewright.errors import CompileError, Error, KernelError, KernelWarning, LaunchError, PassError
from tilewright.version import VERSION as __version__

__all__ = [
    "CompileError",
    "Error",
    "KernelError",
    "KernelWarning",
    "LaunchError",
    "PassError",
    "__version__",
    "check_passes",
    "compile",
    "load",
    "parse",
    "pointer",
    "record",
]
