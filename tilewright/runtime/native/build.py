"""From a module at the `cpu` level to LLVM IR and machine code."""

from functools import cache

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.dialects.cpu import WaitOp
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.garbage import collector_paused
from tilewright.lowering.llvm.kernel import print_kernel
from tilewright.lowering.llvm.routines import Routine
from tilewright.runtime.introspect import dtype_name, kernel_of
from tilewright.runtime.native.binary import Binary, Site
from tilewright.runtime.native.host import Cpu, compile_assembly, compile_object
from tilewright.runtime.signature import Signature
from tilewright.syntax.diagnostics import source_position


def llvm_text(lowered: ModuleOp, cpu: Cpu) -> str:
    """One module, with the routines that the kernel calls."""
    return print_kernel(kernel_of(lowered), cpu.processor, with_routines=True).text


def assembly_text(lowered: ModuleOp, cpu: Cpu) -> str:
    return compile_assembly(llvm_text(lowered, cpu), cpu)


@cache
def _compiled(routine: Routine, cpu: Cpu) -> bytes:
    return compile_object(routine.module(cpu.processor), cpu)


@collector_paused()
def compile_binary(lowered: ModuleOp, signature: Signature, cpu: Cpu) -> Binary:
    kernel = print_kernel(kernel_of(lowered), cpu.processor)
    objects = [compile_object(kernel.text, cpu), *(_compiled(routine, cpu) for routine in kernel.routines)]
    sites = [_site(op) for op in kernel.sites]
    return Binary(
        signature,
        objects,
        kernel.symbol,
        kernel.arena_size,
        kernel.group_size,
        kernel.order,
        kernel.work,
        sites,
    )


def _site(op: Operation) -> Site:
    if isinstance(op, tt.AssertOp):
        return Site(op.message.data, source_position(op), [], False, "assertion")
    if isinstance(op, WaitOp):
        return Site("", source_position(op), [], False, "wait")
    assert isinstance(op, tt.PrintOp)
    operands = [
        (dtype_name(element_of(type)), list(shape_of(type)), is_signed)
        for type, is_signed in zip(op.operand_types, op.signs)
    ]
    return Site(op.prefix.data, source_position(op), operands, bool(op.hex.value.data), "print")
