"""Replace reserved buffers, once they are placed, by their addresses."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.analysis.pto.reserved import ReservedBuffers
from tilewright.dialects import pto
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import error_at


@dataclass(frozen=True)
class ResolveReservedBuffersPass(ModulePass):
    """Turn `reserve_buffer` and `import_reserved_buffer` into constants."""

    name = "pto-resolve-reserved-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        reserved = ReservedBuffers(op)
        for user in list(op.walk()):
            if isinstance(user, pto.ReserveBufferOp | pto.ImportReservedBufferOp):
                buffer = reserved.behind(user.addr)
                if buffer is None or buffer.base is None:
                    raise error_at(user, "has no address yet: run pto-plan-memory first")
                Rewriter.replace_op(user, [], [TileBuilder(user).constant(buffer.base.value.data, i32)])
