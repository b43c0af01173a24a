"""From Triton IR to LLVM IR and machine code."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.utils.target import Target as OutputTarget

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.lowering.llvm.entry import EmittedKernel, emit_kernel
from tilewright.lowering.llvm.target import Target
from tilewright.pipelines import run_passes
from tilewright.pipelines.native import native_passes
from tilewright.runtime.introspect import dtype_name, kernel_of, signature_of
from tilewright.runtime.native.binary import Binary, Site
from tilewright.runtime.native.host import Cpu, compile_object, host_cpu
from tilewright.syntax.diagnostics import source_position


def target_of(cpu: Cpu) -> Target:
    return Target.of(cpu.triple, cpu.enabled)


def _emit(module: ModuleOp, blockify: int, cpu: Cpu) -> EmittedKernel:
    target = target_of(cpu)
    return emit_kernel(kernel_of(run_passes(module, native_passes(target, blockify))), target)


def llvm_text(module: ModuleOp, *, blockify: int = 1) -> str:
    """LLVM IR for this machine. Consumes `module`."""
    return _emit(module, blockify, host_cpu()).text


@dataclass(frozen=True)
class LLVMTarget(OutputTarget):
    """LLVM IR for this machine, from `tt` or `tts`."""

    name = "llvm-ir"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(llvm_text(module))


def build(module: ModuleOp, *, blockify: int = 1, cpu: Cpu | None = None) -> Binary:
    """Machine code for `cpu`, or for this machine. Consumes `module`."""
    signature, cpu = signature_of(module), cpu or host_cpu()
    kernel = _emit(module, blockify, cpu)
    machine_code, sites = compile_object(kernel.text, cpu), list(map(_site, kernel.sites))
    return Binary(
        signature, machine_code, kernel.symbol, kernel.arena_size, kernel.group_size, kernel.work, sites
    )


def _site(op: Operation) -> Site:
    if isinstance(op, tt.AssertOp):
        return Site(op.message.data, source_position(op), [], False, False)
    assert isinstance(op, tt.PrintOp)
    operands = [
        (dtype_name(element_of(type)), list(shape_of(type)), is_signed)
        for type, is_signed in zip(op.operand_types, op.signs)
    ]
    return Site(op.prefix.data, source_position(op), operands, bool(op.hex.value.data), True)
