"""Give the front end's pipe ops an explicit pipe, of the kind that the chip has.

On a3 a cube core cannot write to a vector core's memory, so tiles go through slots in global memory. The
pointer to those is an ordinary operand, and may come from any arithmetic or control flow. On a5 they go
directly.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.pto.origins import enclosing_ops
from tilewright.analysis.pto.reserved import ReservedBuffers
from tilewright.dialects import pto
from tilewright.errors import CompileError
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.transforms.pto.select_target import refuse_faults

_ONE_WAY_SLOTS = 8
_TWO_WAY_SLOTS = 4

# For each function and kind of core, the pipe that has been opened there.
_OpenPipes = dict[tuple[Operation | None, str], pto.PipeInitOp]


def _function_of(op: Operation) -> Operation | None:
    return [op, *enclosing_ops(op)][-1].parent_op()


def _slots_in(address: SSAValue, slot_size: int, reserved: ReservedBuffers) -> int | None:
    buffer = reserved.behind(address)
    return None if buffer is None else max(buffer.size.value.data // slot_size, 1)


@rewrites(pto.FrontEndInitOp)
def open_pipe(
    b: TileBuilder, op: pto.FrontEndInitOp, reserved: ReservedBuffers, pipes: _OpenPipes
) -> list[SSAValue]:
    key = _function_of(op), op.CORE
    if key in pipes:
        raise CompileError("opens a second pipe in this function, which only initialize_l2*_pipe can")
    buffers = {pto.CUBE_TO_VECTOR: op.c2v_consumer_buf, pto.VECTOR_TO_CUBE: op.v2c_consumer_buf}
    addresses = [address for direction, address in buffers.items() if direction & op.direction]
    size = op.slot_size.value.data
    slots = _TWO_WAY_SLOTS if op.direction == pto.BOTH_WAYS else _ONE_WAY_SLOTS
    end: pto.PipeInitOp
    if pto.arch_of(op) == "a5":
        end = pto.InitializeL2LPipeOp(op.direction, size, slots, *addresses)
    elif op.gm_slot_buffer is None:
        raise CompileError("needs a gm_slot_buffer on a3")
    else:
        local_slots = min(slots, *(_slots_in(address, size, reserved) or slots for address in addresses))
        end = pto.InitializeL2G2LPipeOp(op.direction, size, slots, local_slots, op.gm_slot_buffer, *addresses)
    if op.nosplit is not None:
        end.properties["nosplit"] = op.nosplit
    end.pipe.name_hint = "pipe"
    pipes[key] = b.insert(end)
    return []


@rewrites(pto.FrontEndTransferOp)
def use_pipe(b: TileBuilder, op: pto.FrontEndTransferOp, pipes: _OpenPipes) -> list[SSAValue]:
    end = pipes.get((_function_of(op), op.CORE))
    if end is None or not (end.parent and end.parent.is_ancestor(op)):
        raise CompileError("needs its function's pipe to be initialised before it, on every path")
    split = op.split.value.data
    popped: list[SSAValue] = []
    if isinstance(op, pto.FrontEndPushOp):
        transfer: Operation = pto.TPushOp(op.tile, end.pipe, split)
    elif isinstance(op, pto.FrontEndPopOp):
        popped.append(tile := b.insert(pto.DeclareTileOp(op.tile.type)).result)
        if op.operands:
            b.insert(pto.SetValidShapeOp(tile, *op.operands))
        transfer = pto.TPopOp(tile, end.pipe, split)
    else:
        transfer = pto.TFreeOp(end.pipe, split)
    refuse_faults(b.insert(transfer), pto.arch_of(op))
    return popped


def pipe_patterns(module: ModuleOp) -> PatternSet:
    """For one walk over `module` in program order."""
    pipes: _OpenPipes = {}
    return PatternSet(
        open_pipe.given(reserved=ReservedBuffers(module), pipes=pipes), use_pipe.given(pipes=pipes)
    )


@dataclass(frozen=True)
class LowerPipesPass(ModulePass):
    """Rewrite `aic_initialize_pipe`, `tpush_to_aiv` and their kin to ops on a `!pto.pipe`.

    ```mlir
    %slots = pto.addptr %workspace, %offset
    pto.aic_initialize_pipe {dir_mask = 1, slot_size = 1024}(gm_slot_buffer = %slots, ...)
    pto.tpush_to_aiv(%sum) {split = 0}
    // becomes, on a3
    %slots = pto.addptr %workspace, %offset
    %pipe = pto.initialize_l2g2l_pipe {dir_mask = 1, slot_size = 1024, slot_num = 8, ...}(%slots, ...)
    pto.tpush(%sum, %pipe) {split = 0}
    ```
    """

    name = "pto-lower-pipes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, pipe_patterns(op))
