"""Give the front end's pipe ops an explicit pipe, of the kind that the chip has.

On a3 a cube core cannot write to a vector core's memory, so tiles go through slots in global memory. The
pointer to those is an ordinary operand, and may come from any arithmetic or control flow. On a5 they go
directly.
"""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

from tilewright.analysis.pto.origins import enclosing_ops
from tilewright.analysis.pto.reserved import ReservedBuffers
from tilewright.dialects import pto
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.pto.rewriting import located_at
from tilewright.transforms.pto.select_target import refuse_faults

_ONE_WAY_SLOTS, _TWO_WAY_SLOTS = 8, 4

_OpenPipes = dict[tuple[Operation | None, str], pto.PipeInitOp]


def _function_of(op: Operation) -> Operation | None:
    return [op, *enclosing_ops(op)][-1].parent_op()


@dataclass
class _LowerInitialization(RewritePattern):
    arch: str
    reserved: ReservedBuffers
    open_pipes: _OpenPipes = field(default_factory=dict)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.FrontEndInitOp, rewriter: PatternRewriter, /) -> None:
        key = _function_of(op), op.CORE
        if key in self.open_pipes:
            raise error_at(op, "opens a second pipe in this function, which only initialize_l2*_pipe can")
        buffers = {pto.CUBE_TO_VECTOR: op.c2v_consumer_buf, pto.VECTOR_TO_CUBE: op.v2c_consumer_buf}
        addresses = [address for direction, address in buffers.items() if direction & op.direction]
        size = op.slot_size.value.data
        slots = _TWO_WAY_SLOTS if op.direction == pto.BOTH_WAYS else _ONE_WAY_SLOTS
        end: pto.PipeInitOp
        if self.arch == "a5":
            end = pto.InitializeL2LPipeOp(op.direction, size, slots, *addresses)
        elif op.gm_slot_buffer is None:
            raise error_at(op, "needs a gm_slot_buffer on a3")
        else:
            local_slots = min(slots, *(self._slots_in(address, size) or slots for address in addresses))
            end = pto.InitializeL2G2LPipeOp(
                op.direction, size, slots, local_slots, op.gm_slot_buffer, *addresses
            )
        if op.nosplit is not None:
            end.properties["nosplit"] = op.nosplit
        end.pipe.name_hint = "pipe"
        self.open_pipes[key] = end
        rewriter.replace(op, located_at(op, [end]), [])

    def _slots_in(self, address: SSAValue, slot_size: int) -> int | None:
        buffer = self.reserved.behind(address)
        return None if buffer is None else max(buffer.size.value.data // slot_size, 1)


@dataclass
class _LowerTransfer(RewritePattern):
    arch: str
    open_pipes: _OpenPipes

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: pto.FrontEndTransferOp, rewriter: PatternRewriter, /) -> None:
        end = self.open_pipes.get((_function_of(op), op.CORE))
        if end is None or not (end.parent and end.parent.is_ancestor(op)):
            raise error_at(op, "needs its function's pipe to be initialised before it, on every path")
        split = op.split.value.data
        lowered: list[Operation]
        if isinstance(op, pto.FrontEndPushOp):
            lowered = [pto.TPushOp(op.tile, end.pipe, split)]
        elif isinstance(op, pto.FrontEndPopOp):
            declaration = pto.DeclareTileOp(op.tile.type)
            shape = [pto.SetValidShapeOp(declaration.result, *op.operands)] if op.operands else []
            lowered = [declaration, *shape, pto.TPopOp(declaration.result, end.pipe, split)]
        else:
            lowered = [pto.TFreeOp(end.pipe, split)]
        rewriter.replace(op, located_at(op, lowered), lowered[0].results)
        refuse_faults(lowered[-1], self.arch)


@dataclass(frozen=True)
class LowerPipesPass(ModulePass):
    """Rewrite `aic_initialize_pipe`, `tpush_to_aiv` and their kin to ops on a `!pto.pipe`."""

    name = "pto-lower-pipes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        arch = pto.arch_of(op)
        initializations = _LowerInitialization(arch, ReservedBuffers(op))
        patterns = GreedyRewritePatternApplier(
            [initializations, _LowerTransfer(arch, initializations.open_pipes)], dce_enabled=False
        )
        for function in op.ops:
            ops = function.walk() if isinstance(function, func.FuncOp) else ()
            if any(isinstance(inner, pto.FrontEndInitOp | pto.FrontEndTransferOp) for inner in ops):
                PatternRewriteWalker(patterns, apply_recursively=False).rewrite_region(function.regions[0])
