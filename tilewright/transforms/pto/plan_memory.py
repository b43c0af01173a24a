"""Give every on-chip buffer the address that `analysis.pto.placement` finds for it."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32, i64
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.analysis.pto.placement import plan_memory
from tilewright.dialects import pto
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites


@rewrites(pto.ReserveBufferOp, pto.AllocTileOp, memref.AllocOp, memref.AllocaOp)
def place_buffer(b: TileBuilder, op: Operation, addresses: Mapping[Operation, int]) -> Operation | None:
    if op not in addresses:
        return None
    if isinstance(op, pto.ReserveBufferOp):
        op.properties["base"] = IntegerAttr(addresses[op], i32)
        return op
    address = b.constant(addresses[op], i64)
    if isinstance(op, pto.AllocTileOp):
        placed: Operation = pto.AllocTileOp(op.result.type, op.valid_row, op.valid_col, addr=address)
    else:
        placed = pto.PointerCastOp(address, op.results[0].type)
    placed.attributes |= op.attributes
    return placed


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Place the tiles and reserved buffers that have no address, sharing memory where lifetimes allow.

    ```mlir
    %a = pto.alloc_tile : !pto.tile_buf<vec, 1x64xf32>
    // becomes
    %at = arith.constant 256 : i64
    %a = pto.alloc_tile addr = %at : !pto.tile_buf<vec, 1x64xf32>
    ```
    """

    name = "pto-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        plan = plan_memory(op)
        if plan.shortage:
            raise plan.shortage.error()
        apply_patterns(op, place_buffer.given(addresses={each.op: each.address for each in plan.buffers}))
