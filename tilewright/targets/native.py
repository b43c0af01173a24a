"""From Triton IR to LLVM IR and machine code."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.target import Target as OutputTarget

from tilewright.lowering.llvm.prepare import PrepareNativePass
from tilewright.lowering.llvm.target import Target as Processor
from tilewright.passes.runner import run_passes
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.kernel import Engine
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.build import compile_binary, llvm_text, target_of
from tilewright.runtime.native.host import Cpu, compile_assembly, host_cpu
from tilewright.runtime.native.launcher import native_engine
from tilewright.runtime.signature import Signature
from tilewright.targets.record import Options, Target
from tilewright.targets.structured import structured_passes
from tilewright.timing import timed
from tilewright.transforms.cleanup import CleanupPass
from tilewright.transforms.numerics import (
    ExpandConversionsPass,
    ExpandLibdevicePass,
    ExpandMathPass,
    SafeIntegersPass,
    WidenNarrowFloatsPass,
)


def native_passes(target: Processor, blockify: int = 1) -> list[ModulePass]:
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


def _pipeline(options: Options) -> list[ModulePass]:
    return native_passes(target_of(host_cpu()), options.blockify)


def _llvm_ir(module: ModuleOp, options: Options) -> str:
    return llvm_text(module, host_cpu())


def _assembly(module: ModuleOp, options: Options) -> str:
    return compile_assembly(_llvm_ir(module, options), host_cpu())


def _engine(module: ModuleOp, signature: Signature, options: Options) -> Engine:
    return native_engine(compile_binary(module, signature, host_cpu()))


LLVM = Target("llvm", _pipeline, _llvm_ir)
NATIVE = Target("native", _pipeline, _assembly, _engine)


def build(module: ModuleOp, *, blockify: int = 1, cpu: Cpu | None = None) -> Binary:
    """Machine code that can be stored, for `cpu` or for this machine. Consumes `module`."""
    cpu = cpu or host_cpu()
    signature = signature_of(module)
    run_passes(module, native_passes(target_of(cpu), blockify))
    with timed("Engine"):
        return compile_binary(module, signature, cpu)


@dataclass(frozen=True)
class LLVMTarget(OutputTarget):
    """LLVM IR for this machine, from `tt` or `tts`."""

    name = "llvm-ir"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        options = Options()
        output.write(_llvm_ir(run_passes(module, _pipeline(options)), options))
