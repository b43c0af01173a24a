"""Finding a module's kernel, and what it takes."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects import cf
from xdsl.dialects.builtin import IndexType, IntegerType, ModuleOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from tilewright.analysis.flow import is_flow, slots
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dtypes import DTYPES
from tilewright.errors import CompileError
from tilewright.runtime.signature import Parameter, Signature
from tilewright.syntax.diagnostics import error_at

_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather", "tts.load", "tts.gather", "tts.read"}
_LOADS |= {"tt.atomic_load", "tt.atomic_poll"}
_WRITES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce"}
_WRITES |= {"tt.atomic_rmw", "tt.atomic_cas", "tts.atomic_rmw", "tts.atomic_cas"}
_WRITES |= {"tt.atomic_store", "tts.store", "tts.scatter", "tts.write"}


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
    written = _written_through(module)
    parameters = (
        _parameter(kernel, argument, argument in written) for argument in kernel.body.blocks[0].args
    )
    return Signature(kernel.sym_name.data, tuple(parameters))


def _parameter(kernel: tt.FuncOp, argument: BlockArgument, written: bool) -> Parameter:
    name, type = argument.name_hint or f"arg{argument.index}", argument.type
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


def _written_through(module: ModuleOp) -> set[SSAValue]:
    """Every value that the address of some write may be made from, other than by way of memory."""
    sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    for op in module.walk():
        for source, target in _flows(op):
            sources[target].append(source)
    pending = [op.operands[0] for op in module.walk() if op.name in _WRITES]
    written = set(pending)
    while pending:
        found = set(sources[pending.pop()]) - written
        written |= found
        pending += found
    return written


def _flows(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that `op` passes on or computes with, and where it goes."""
    parent = op.parent_op()
    if isinstance(op, tt.CallOp):
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if isinstance(callee, tt.FuncOp) and callee.body.blocks:
            yield from zip(op.operands, callee.body.blocks[0].args)
            for exit in callee.walk():
                if isinstance(exit, tt.ReturnOp):
                    yield from zip(exit.operands, op.results)
    elif isinstance(op, cf.BranchOp):
        yield from zip(op.operands, op.successor.args)
    elif isinstance(op, cf.ConditionalBranchOp):
        yield from zip(op.operands[1:], (*op.then_block.args, *op.else_block.args))
    elif is_flow(op):
        yield from (
            (source, target) for slot in slots(op) for source in slot.sources for target in slot.targets
        )
    elif parent and op.has_trait(IsTerminator):
        yield from zip(op.operands, parent.results)
    elif op.name not in _LOADS | _WRITES:
        yield from ((operand, result) for operand in op.operands for result in op.results)
