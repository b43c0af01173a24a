"""The keywords that a launch accepts, and what Triton's front end asks about the target."""

import hashlib
from dataclasses import dataclass, fields
from typing import Any

from tilewright.errors import CompileError
from tilewright.triton_backend import BINARY_EXTENSION

# Accepted so that a script tuned for NVIDIA or AMD runs unchanged. None has a meaning on a CPU.
_IGNORED = {
    "num_ctas": 1,
    "num_stages": 1,
    "maxnreg": None,
    "cluster_dims": (1, 1, 1),
    "ptx_version": None,
    "ptx_options": None,
    "enable_fp_fusion": True,
    "enable_reflect_ftz": False,
    "launch_cooperative_grid": False,
    "launch_pdl": False,
    "extern_libs": None,
    "waves_per_eu": 0,
    "matrix_instr_nonkdim": 0,
    "kpack": 1,
    "allow_flush_denorm": False,
    "schedule_hint": "none",
    "instrumentation_mode": "",
    "fpsan_homomorphic_casts": False,
}
GPU_OPTIONS = ("num_warps", *_IGNORED)
"""These change no code, unless the kernel reads them."""


@dataclass
class Options:
    """Triton takes the instance's attributes for the keywords that exist."""

    auto_blockify_size: int = 1
    debug: bool = False
    sanitize_overflow: bool = True
    ir_override: str | None = None
    num_warps: int = 4
    warp_size: int = 1
    backend_name: str = "cpu"
    arch: str = "cpu"
    supported_fp8_dtypes: tuple[str, ...] = ("fp8e4b15", "fp8e4b8", "fp8e4nv", "fp8e5", "fp8e5b16")
    deprecated_fp8_dot_operand_dtypes: tuple[str, ...] = ()
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Options":
        """`keywords` may hold the kernel's own arguments too."""
        given = {name: value for name, value in keywords.items() if value is not None}
        options = cls(**{field.name: given[field.name] for field in fields(cls) if field.name in given})
        vars(options).update({name: given.get(name, default) for name, default in _IGNORED.items()})
        # Its assertions are dropped without `debug`, but only after the front end has spent time on them.
        options.sanitize_overflow = bool(options.sanitize_overflow and options.debug)
        size = options.auto_blockify_size
        if not isinstance(size, int) or size < 1:
            raise CompileError(f"auto_blockify_size must be a positive integer, not {size!r}")
        if options.ir_override and options.ir_override.endswith(f".{BINARY_EXTENSION}"):
            raise CompileError(f"ir_override must name a .ttir file, not {options.ir_override}")
        # Refused as on a GPU, because kernels can read it and size their tiles by it.
        assert options.num_warps > 0 and options.num_warps.bit_count() == 1, "num_warps must be a power of 2"
        return options

    def hash(self) -> str:
        return hashlib.sha256(repr(sorted(vars(self).items())).encode()).hexdigest()
