"""Finding a module's kernel, and what it takes."""

from xdsl.dialects.builtin import IndexType, IntegerType, ModuleOp
from xdsl.ir import Attribute, BlockArgument

from tilewright.analysis.roots import written_through
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dtypes import DTYPES
from tilewright.errors import CompileError
from tilewright.runtime.signature import Parameter, Signature
from tilewright.syntax.diagnostics import error_at


def kernel_of(module: ModuleOp) -> tt.FuncOp:
    """The one public function that nothing calls."""
    called = {op.callee.string_value() for op in module.walk() if isinstance(op, tt.CallOp)}
    kernels = [
        op
        for op in module.walk()
        if isinstance(op, tt.FuncOp) and op.body.blocks and op.is_public and op.sym_name.data not in called
    ]
    if not kernels:
        raise CompileError("the module has no public tt.func to launch")
    if len(kernels) > 1:
        first, second = (kernel.sym_name.data for kernel in kernels[:2])
        raise error_at(
            kernels[1], f"@{second} could be the kernel, and so could @{first}: keep just one public"
        )
    return kernels[0]


def signature_of(module: ModuleOp) -> Signature:
    kernel = kernel_of(module)
    written = written_through(module)
    parameters = (
        _parameter(kernel, argument, argument in written) for argument in kernel.body.blocks[0].args
    )
    return Signature(kernel.sym_name.data, tuple(parameters))


def _parameter(kernel: tt.FuncOp, argument: BlockArgument, written: bool) -> Parameter:
    name = argument.name_hint or f"arg{argument.index}"
    type = argument.type
    if isinstance(type, tt.TensorDescType):
        block = type.block
        parameter = Parameter(
            name, "descriptor", dtype_name(element_of(block)), written, len(shape_of(block))
        )
    elif isinstance(type, tt.PointerType):
        parameter = Parameter(name, "pointer", dtype_name(type.pointee), written)
    else:
        parameter = Parameter(name, "scalar", dtype_name(type))
    if parameter.dtype not in DTYPES:
        raise error_at(kernel, f"takes a {type}, which a launch cannot pass")
    return parameter


def dtype_name(type: Attribute) -> str:
    if isinstance(type, IndexType | tt.PointerType):
        return "i64"
    return f"i{type.bitwidth}" if isinstance(type, IntegerType) else str(type)
