"""The pipes between a cube core and its vector cores, in C++."""

from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects import pto
from tilewright.lowering.ascend_c.spelling import template
from tilewright.lowering.ascend_c.writer import Writer, write

_DIRECTIONS = {pto.CUBE_TO_VECTOR: "DIR_C2V", pto.VECTOR_TO_CUBE: "DIR_V2C", pto.BOTH_WAYS: "DIR_BOTH"}
_SPLITS = ("TILE_NO_SPLIT", "TILE_UP_DOWN", "TILE_LEFT_RIGHT")

_BY_DMA = """\
// The steps of a pop, one by one. The vendor's cycle model then has its DMA on the load pipe.
#if defined(__CPU_SIM)
namespace by_dma = pto;
#else
namespace by_dma {
template <typename Pipe, typename T, TileSplitAxis Split>
AICORE inline void TPOP(Pipe& pipe, T& tile) {
  static_assert(T::ValidRow > 0 && T::ValidCol > 0, "a slot has a static shape");
  using SlotShape = pto::Shape<1, 1, 1, T::ValidRow, T::ValidCol>;
  using Slot = GlobalTensor<typename T::DType, SlotShape, pto::Stride<1, 1, 1, T::ValidCol, 1>>;
  Slot slot(nullptr);
  pto::TPOP<Pipe, Slot, Split>(pipe, slot);
  pto::TASSIGN(tile, T::Loc == TileType::Vec ? pipe.fifo.C2V_CONSUMER_BUF : pipe.fifo.V2C_CONSUMER_BUF);
  pto::TLOAD(tile, slot);
  pto::TFREE<Pipe, Slot, Split>(pipe, slot);
}
}  // namespace by_dma
#endif"""


def helpers_for(module: ModuleOp) -> list[str]:
    """The definitions that the pops of `module` need."""
    return [_BY_DMA] if any(pto.BY_DMA_ATTRIBUTE in op.attributes for op in module.walk()) else []


@write.register
def _open_pipe(op: pto.PipeInitOp, out: Writer) -> None:
    default_local_slots = 2
    parameters = [
        0 if op.flag_base is None else op.flag_base.value.data,
        f"Direction::{_DIRECTIONS[op.direction]}",
        op.slot_size.value.data,
        op.slot_num.value.data,
        op.local_slots if op.slot_buffer else default_local_slots,
        "false" if op.nosplit is None else str(op.nosplit),
    ]
    type = template("TPipe", parameters, (default_local_slots, "false"))
    buffers = (op.consumer_buffers.get(each, "0") for each in (pto.CUBE_TO_VECTOR, pto.VECTOR_TO_CUBE))
    out.call(f"auto {out.name(op.pipe, 'pipe')} = {type}", op.slot_buffer or "nullptr", *buffers)


@write.register
def _transfer(op: pto.TransferOp, out: Writer) -> None:
    operands = op.operands[::-1]
    parameters = [*map(out.declared_type, operands), f"TileSplitAxis::{_SPLITS[op.split.value.data]}"]
    is_by_dma = isinstance(op, pto.TPopOp) and pto.BY_DMA_ATTRIBUTE in op.end.attributes
    out.call(template("by_dma::" * is_by_dma + op.mnemonic.upper(), parameters), *operands)
