"""Which reserved buffer an address stands for."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from tilewright.dialects import pto
from tilewright.syntax.diagnostics import error_at


class ReservedBuffers:
    def __init__(self, module: ModuleOp) -> None:
        self.by_name: dict[tuple[str, str], pto.ReserveBufferOp] = {}
        for name, function in pto.defined_functions(module).items():
            for op in function.walk():
                if isinstance(op, pto.ReserveBufferOp):
                    if (name, op.buffer_name.data) in self.by_name:
                        raise error_at(op, f"reserves {op.buffer_name} a second time")
                    self.by_name[name, op.buffer_name.data] = op

    def behind(self, address: SSAValue) -> pto.ReserveBufferOp | None:
        match op := address.owner:
            case pto.ReserveBufferOp():
                return op
            case pto.ImportReservedBufferOp():
                if buffer := self.by_name.get((op.peer_func.string_value(), op.buffer_name.data)):
                    return buffer
                raise error_at(op, f"imports {op.buffer_name}, which {op.peer_func} does not reserve")
        return None
