"""What the passes of the native back end have in common."""

from abc import abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.dialects import tt


@dataclass(frozen=True)
class KernelPass(ModulePass):
    """Runs on each function that is one block, as the structured level leaves them."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in op.body.ops:
            if isinstance(inner, ModuleOp):
                self.apply(ctx, inner)
            elif isinstance(inner, tt.FuncOp) and len(inner.body.blocks) == 1:
                self.run_on(inner)

    @abstractmethod
    def run_on(self, function: Operation) -> None: ...
