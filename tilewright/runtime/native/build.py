"""From a module that has been through the native pipeline to LLVM IR and machine code."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.lowering.llvm.entry import EmittedKernel, emit_kernel
from tilewright.lowering.llvm.target import Target
from tilewright.runtime.introspect import dtype_name, kernel_of
from tilewright.runtime.native.binary import Binary, Site
from tilewright.runtime.native.host import Cpu, compile_object
from tilewright.runtime.signature import Signature
from tilewright.syntax.diagnostics import source_position


def target_of(cpu: Cpu) -> Target:
    return Target.of(cpu.triple, cpu.enabled)


def _emit(lowered: ModuleOp, cpu: Cpu) -> EmittedKernel:
    return emit_kernel(kernel_of(lowered), target_of(cpu))


def llvm_text(lowered: ModuleOp, cpu: Cpu) -> str:
    return _emit(lowered, cpu).text


def compile_binary(lowered: ModuleOp, signature: Signature, cpu: Cpu) -> Binary:
    kernel = _emit(lowered, cpu)
    machine_code = compile_object(kernel.text, cpu)
    sites = [_site(op) for op in kernel.sites]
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
