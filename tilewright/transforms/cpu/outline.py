"""Keeping LLVM's functions short."""

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from tilewright.analysis.flow import operations
from tilewright.dialects import cpu
from tilewright.transforms.cpu.kernel_pass import KernelPass


@dataclass(frozen=True)
class OutlinePass(KernelPass):
    """In a kernel of more than `most_loops` loops, make each a function. Loops that are alike then share one.

        cpu.loop (%i < 64) do { ... }     ->     cpu.loop (%i < 64) {outlined} do { ... }

    LLVM's loop passes and its register allocator take time with the square of a function's length.
    """

    name = "cpu-outline"

    most_loops: int = 24

    def run_on(self, function: Operation) -> None:
        loops = [op for op in operations(function) if isinstance(op, cpu.LoopOp) and op.shape]
        for loop in loops if len(loops) > self.most_loops else ():
            loop.properties["outlined"] = UnitAttr()
