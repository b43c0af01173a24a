"""Replace reserved buffers, once they are placed, by their addresses."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.pto.reserved import ReservedBuffers
from tilewright.dialects import pto
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites


@rewrites(pto.ReserveBufferOp, pto.ImportReservedBufferOp)
def resolve_buffer(b: TileBuilder, op: Operation, reserved: ReservedBuffers) -> SSAValue:
    buffer = reserved.behind(op.results[0])
    if buffer is None or buffer.base is None:
        raise CompileError("has no address yet: run pto-plan-memory first")
    return b.constant(buffer.base.value.data, i32)


@dataclass(frozen=True)
class ResolveReservedBuffersPass(ModulePass):
    """Turn `reserve_buffer` and `import_reserved_buffer` into constants.

    ```mlir
    %fifo = pto.reserve_buffer {name = "fifo", size = 1024, base = 512, ...} -> i32
    // becomes
    %fifo = arith.constant 512 : i32
    ```
    """

    name = "pto-resolve-reserved-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, resolve_buffer.given(reserved=ReservedBuffers(op)))
