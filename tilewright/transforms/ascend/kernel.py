"""Settling the chip and the kernel, and refusing the types that the chip lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import AnyFloat, IntegerType, ModuleOp, StringAttr, f64
from xdsl.ir import Attribute, Operation
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.kernels import kernel_of
from tilewright.analysis.flow import operations
from tilewright.dialects import pto, tt, tts
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dtypes import DTYPES
from tilewright.errors import CompileError
from tilewright.rewriting.edits import erase
from tilewright.syntax.diagnostics import error_at, source_position


@dataclass(frozen=True)
class SelectKernelPass(ModulePass):
    """Record the chip, and leave only the kernel in the module. It must be at the structured level.

    ```mlir
    module { tt.func private @helper() {...}  tt.func public @kernel() {...} }
    // becomes
    module attributes {pto.target_arch = "a3"} { tt.func public @kernel() {...} }
    ```
    """

    name = "ascend-select-kernel"

    arch: str = "a3"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.arch not in pto.ARCHES:
            raise CompileError(f"the chip must be one of {', '.join(pto.ARCHES)}, not {self.arch}")
        kernel = kernel_of(op)
        kernel.detach()
        for other in list(op.ops):
            erase(other)
        op.body.block.add_op(kernel)
        op.attributes[pto.ARCH_ATTRIBUTE] = StringAttr(self.arch)


def _refuse_unfit_types(op: Operation, types: Sequence[Attribute]) -> None:
    if any(element_of(type) in (f64, tt.PointerType(f64)) for type in types):
        raise CompileError("this needs f64, which no unit of an Ascend core has", source_position(op))
    for type in types:
        element = element_of(type.tile if isinstance(type, tts.ViewType) else type)
        is_data = isinstance(element, AnyFloat | IntegerType | tt.PointerType)
        while isinstance(element, tt.PointerType):
            element = element.pointee
        if is_data and str(element) not in DTYPES:
            raise CompileError(f"{element} is not supported on Ascend", source_position(op))


@dataclass(frozen=True)
class CheckTypesPass(ModulePass):
    """Refuse tensor arguments, and values of a type that no unit of the chip has. It changes nothing.

    ```mlir
    %sum = arith.addf %a, %b : f64
    // error: this needs f64, which no unit of an Ascend core has
    ```
    """

    name = "ascend-check-types"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernel = kernel_of(op)
        arguments = kernel.body.block.arg_types
        if tensor := next(filter(shape_of, arguments), None):
            raise error_at(kernel, f"takes a {tensor}, which a host cannot pass")
        # A constant has lost its place in the source, so its user's is given.
        for user in operations(kernel):
            if not isinstance(user, tts.ViewOp):
                _refuse_unfit_types(user, user.operand_types)
        _refuse_unfit_types(kernel, arguments)
