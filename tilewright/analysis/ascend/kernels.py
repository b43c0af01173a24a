"""The kernel of a module that is on its way to Ascend."""

from xdsl.dialects.builtin import ModuleOp, StringAttr

from tilewright.analysis.flow import operations, terminator
from tilewright.dialects import ascend, tt
from tilewright.errors import CompileError
from tilewright.syntax.diagnostics import error_at

_UNSTRUCTURED = (tt.LoadOp, tt.StoreOp, tt.AtomicRMWOp, tt.AtomicCASOp, tt.CallOp)


def kernel_of(module: ModuleOp) -> tt.FuncOp:
    """The one public function, which must be at the structured level."""
    kernels = [op for op in module.walk() if isinstance(op, tt.FuncOp) and op.is_public and op.body.blocks]
    if not kernels:
        raise CompileError("the module has no public tt.func to compile")
    if len(kernels) > 1:
        raise error_at(kernels[1], "is a second kernel: compile each for Ascend from a module of its own")
    for op in operations(kernels[0]):
        if op.successors or isinstance(op, _UNSTRUCTURED):
            raise error_at(op, "is above the structured level: run the earlier passes of the Ascend pipeline")
    if (end := terminator(kernels[0].body.block)).operands:
        raise error_at(end, "returns values, which a kernel cannot")
    return kernels[0]


def functions_by_core(module: ModuleOp) -> dict[str, tt.FuncOp]:
    """What `ascend-partition` has made of the kernel."""
    marks = ((op.attributes.get(ascend.CORE), op) for op in module.ops if isinstance(op, tt.FuncOp))
    functions = {mark.data: function for mark, function in marks if isinstance(mark, StringAttr)}
    if not functions.keys() & {"cube", "vector"}:
        raise CompileError("no function has been given a core: run ascend-partition first")
    return functions
