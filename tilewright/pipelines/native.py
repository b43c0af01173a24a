"""From Triton IR to what the LLVM emitter takes."""

from xdsl.passes import ModulePass

from tilewright.lowering.llvm.prepare import PrepareNativePass
from tilewright.lowering.llvm.target import Target
from tilewright.pipelines.structured import structured_passes
from tilewright.transforms.cleanup import CleanupPass
from tilewright.transforms.numerics import (
    ExpandConversionsPass,
    ExpandLibdevicePass,
    ExpandMathPass,
    SafeIntegersPass,
    WidenNarrowFloatsPass,
)


def native_passes(target: Target, blockify: int = 1) -> list[ModulePass]:
    """Afterwards every lane-wise op is one that LLVM has for whole vectors, or a function of `f64`."""
    return [
        *structured_passes(blockify),
        ExpandLibdevicePass(),
        SafeIntegersPass(),
        WidenNarrowFloatsPass(),
        PrepareNativePass(target.multiplies_bf16),
        ExpandConversionsPass(keep=("f16",) if target.converts_half else ()),
        ExpandMathPass(keep=(*ExpandMathPass.keep, "absi", "ctpop", "ctlz", "cttz")),
        CleanupPass(),
    ]
