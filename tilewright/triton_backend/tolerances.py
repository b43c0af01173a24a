"""How far another back end may be from a recorded launch and still be right."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of
from tilewright.dialects.tt.matrices import PRECISIONS
from tilewright.dtypes import DTYPES, FLOATS
from tilewright.runtime.cases import Case

# Wide types leave room for approximate functions and for sums taken in another order. Narrow ones
# allow a rounding or two.
_RELATIVE = {
    "f64": 1e-10,
    "f32": 1e-4,
    "f16": 2e-3,
    "tf32": 1e-2,
    "bf16": 1.6e-2,
    "f8E4M3FN": 0.125,
    "f8E4M3FNUZ": 0.125,
    "f8E4M3B11FNUZ": 0.125,
    "f8E5M2": 0.25,
    "f8E5M2FNUZ": 0.25,
}
_LARGEST_ABSOLUTE = 0.05
_ROUNDING_OPS = {
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "remf", "truncf")),
    *(f"tt.{name}" for name in ("dot", "dot_scaled", "fp_to_fp", "precise_divf", "precise_sqrt")),
    *(f"tt.{name}" for name in ("extern_elementwise", "elementwise_inline_asm", "atomic_rmw")),
}


def relative_tolerance(module: ModuleOp) -> float:
    """That of the narrowest float type which the kernel rounds to; zero if it only moves floats."""
    return max((_RELATIVE.get(name, 0.0) for op in module.walk() for name in _rounds_to(op)), default=0.0)


def _rounds_to(op: Operation) -> list[str]:
    if isinstance(op, tt.DotOp) and str(element_of(op.a.type)) == "f32":
        return ["tf32" if PRECISIONS.name_of(op.input_precision) == "tf32" else "f32"]
    if isinstance(op, tt.DescriptorReduceOp):
        return [str(element_of(op.operands[1].type))]
    if op.name in _ROUNDING_OPS or op.dialect_name() == "math":
        return [str(element_of(result.type)) for result in op.results]
    return []


def absolute_tolerance(case: Case) -> float:
    """For results that cancel to nearly zero: `rtol` of the typical size of the largest output."""
    typical = 0.0
    for entry in case.args:
        if entry["dtype"] in FLOATS and (name := entry.get("buffer")) in case.after:
            dtype = DTYPES[entry["dtype"]]
            before, after = (
                np.ndarray(data.size // dtype.itemsize, f"u{dtype.itemsize}", data)
                for data in (case.before[name], case.after[name])
            )
            with np.errstate(invalid="ignore"):
                sizes = np.abs(after[after != before].view(dtype).astype(float))
            sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
            typical = max(typical, float(np.median(sizes)) if sizes.size else 0.0)
    return min(case.rtol * typical, _LARGEST_ABSOLUTE)
