"""triton-ascend's `sub_vec_id`, in plain Triton IR."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations
from tilewright.dialects import tt
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import for_loop
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.structure_control_flow import StructureControlFlowPass

SYMBOL = "__tilewright_sub_vec_id"
_VECTOR_CORES = 2


@rewrites(tt.FuncOp)
def run_for_each_vector_core(b: TileBuilder, function: tt.FuncOp) -> tt.FuncOp | None:
    externals = (op for op in operations(function) if isinstance(op, tt.ExternElementwiseOp))
    if not (reads := [op for op in externals if op.symbol.data == SYMBOL]):
        return None
    *ops, end = function.body.block.ops

    def run(b: TileBuilder, core: SSAValue) -> list[SSAValue]:
        for op in ops:
            b.move(op)
        for read in reads:
            b.replace(read, core)
        return []

    before_end = b.before(end)
    for_loop(before_end, 0, before_end.constant(_VECTOR_CORES, i64), [], run)
    return function


@dataclass(frozen=True)
class ExpandSubVecIdPass(ModulePass):
    """Run each program of a kernel that asks which vector core it is on once for each of the two.

    ```mlir
    %core = tt.extern_elementwise %c0 {symbol = "__tilewright_sub_vec_id"} : (i64) -> i64
    // becomes, around the whole kernel,
    scf.for %core = %c0 to %c2 step %c1 : i64 { ... }
    ```
    """

    name = "tt-expand-sub-vec-id"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for earlier in (StructureControlFlowPass(), InlinePass()):
            earlier.apply(ctx, op)
        apply_patterns(op, run_for_each_vector_core)
