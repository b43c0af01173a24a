"""The two queues of tiles between a block's cube core and its vector cores."""

from typing import NamedTuple

from xdsl.dialects.builtin import BoolAttr, UnitAttr
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import ascend, pto
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.lowering.pto.pto_builder import PTOBuilder


class PipeEnd(NamedTuple):
    code: PTOBuilder
    handle: SSAValue
    split: int
    has_spare_rows: bool
    """Whether a second vector core that computes nothing puts rows of its own below each tile."""

    def push(self, tile: SSAValue) -> None:
        self.code.emit(pto.TPushOp(tile, self.handle, self.split))

    def pop(self, space: str, type: Attribute) -> SSAValue:
        """The pipe owns the tile until `free`."""
        rows, cols = shape_of(type)
        declared = pto.TileBufType.of(space, element_of(type), rows * (2 if self.has_spare_rows else 1), cols)
        tile = self.code.value(pto.DeclareTileOp(declared))
        self.code.emit(pto.TPopOp(tile, self.handle, self.split))
        return tile

    def free(self) -> None:
        self.code.emit(pto.TFreeOp(self.handle, self.split))


def open_pipe(
    code: PTOBuilder,
    direction: int,
    pipe: ascend.Pipe,
    core: str,
    receiver: str,
    workspace: SSAValue | None,
    has_idle_core: bool,
) -> PipeEnd:
    """`receiver` names the function at the receiving end."""
    name, space = ("c2v", "vec") if direction == pto.CUBE_TO_VECTOR else ("v2c", "mat")
    local_slots = pipe.slots if code.arch == "a5" else 1
    is_halved = space == "vec" and pipe.split != pto.NO_SPLIT
    if (core == "vector") == (space == "vec"):
        share = pipe.slot_size // 2 if is_halved else pipe.slot_size
        address = code.value(pto.ReserveBufferOp(f"{name}_fifo", local_slots * share, space))
    else:
        address = code.value(pto.ImportReservedBufferOp(f"{name}_fifo", receiver))
    end: pto.PipeInitOp
    if code.arch == "a5" or workspace is None:
        end = pto.InitializeL2LPipeOp(direction, pipe.slot_size, pipe.slots, address)
    else:
        slots = code.value(pto.AddPtrOp(workspace, code.index(pipe.start))) if pipe.start else workspace
        end = pto.InitializeL2G2LPipeOp(direction, pipe.slot_size, pipe.slots, local_slots, slots, address)
        end.attributes[pto.BY_DMA_ATTRIBUTE] = UnitAttr()
    end.properties["nosplit"] = BoolAttr.from_bool(pipe.split == pto.NO_SPLIT)
    if is_halved:
        end.attributes[pto.HALF_SLOT_ATTRIBUTE] = UnitAttr()
    end.pipe.name_hint = name
    return PipeEnd(code, code.value(end), pipe.split, has_idle_core and pipe.split == pto.SPLIT_ROWS)
