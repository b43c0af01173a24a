"""From Triton IR to `pto`, and on to C++ for an Ascend chip."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.lowering.ascend_c import emit
from tilewright.lowering.pto.contract import describe
from tilewright.lowering.pto.to_pto import StructuredToPTOPass
from tilewright.runtime.kernel import Engine
from tilewright.runtime.signature import Signature
from tilewright.syntax.printer import print_module
from tilewright.targets.pto import pto_passes
from tilewright.targets.record import Options, Target
from tilewright.targets.structured import structured_passes
from tilewright.transforms import numerics
from tilewright.transforms.numerics.remainder import ExpandRemainderPass

_CHIP_MATH = ("exp", "log", "absf", "floor", "ceil", "trunc", "round", "roundeven", "copysign")


def ascend_passes(arch: str = "a3", blockify: int = 1) -> list[ModulePass]:
    """The result is `pto` as people write it. `pto_passes` then plans its memory and inserts its sync."""
    return [
        *structured_passes(blockify),
        numerics.ExpandLibdevicePass(),
        numerics.SafeIntegersPass(),
        numerics.WidenNarrowFloatsPass(),
        numerics.ExpandConversionsPass(keep=("f16", "bf16")),
        numerics.ExpandMathPass(keep=_CHIP_MATH),
        ExpandRemainderPass(),
        StructuredToPTOPass(arch),
    ]


def _to_pto(options: Options) -> list[ModulePass]:
    return ascend_passes(options.arch or "a3", options.blockify)


def _to_planned_pto(options: Options) -> list[ModulePass]:
    return [*_to_pto(options), *pto_passes()]


def _pto_text(module: ModuleOp, options: Options) -> str:
    """Like the C++, it begins with what the host must supply."""
    return describe(module) + print_module(module)


def _cpp_text(module: ModuleOp, options: Options) -> str:
    return describe(module) + emit(module)


def _engine(module: ModuleOp, signature: Signature, options: Options) -> Engine:
    from tilewright.runtime.ascend_triton import Host

    return Host(signature, module)


PTO = Target("pto", _to_pto, _pto_text)
CPP = Target("cpp", _to_planned_pto, _cpp_text)
ASCEND = Target("ascend", _to_planned_pto, _pto_text, _engine)
