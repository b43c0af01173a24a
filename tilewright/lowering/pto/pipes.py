"""The two queues of tiles between a block's cube core and its vector cores."""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def

from tilewright.analysis.flow import operations
from tilewright.dialects import pto, tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.lowering.pto.code import Code

_SLOTS = 4


@irdl_op_definition
class SendOp(IRDLOperation):
    name = "ascend.send"
    tensor = operand_def()


@irdl_op_definition
class ReceiveOp(IRDLOperation):
    name = "ascend.receive"
    tensor = result_def()


class Pipe(NamedTuple):
    direction: int
    slot_size: int
    split: int
    start: int | None
    """Where its slots lie in the block's workspace. On a5 they are in the receiver's own memory."""

    def open(self, code: Code, core: str, receiver: str, workspace: SSAValue | None) -> "PipeEnd":
        """`receiver` names the function at the receiving end."""
        name, space = ("c2v_fifo", "vec") if self.direction == pto.CUBE_TO_VECTOR else ("v2c_fifo", "mat")
        local_slots = _SLOTS if self.start is None else 1
        if (core == "vector") == (space == "vec"):
            address = code.value(pto.ReserveBufferOp(name, local_slots * self.slot_size, space))
        else:
            address = code.value(pto.ImportReservedBufferOp(name, receiver))
        end: pto.PipeInitOp
        if self.start is None or workspace is None:
            end = pto.InitializeL2LPipeOp(self.direction, self.slot_size, _SLOTS, address)
        else:
            slots = code.value(pto.AddPtrOp(workspace, code.index(self.start))) if self.start else workspace
            end = pto.InitializeL2G2LPipeOp(
                self.direction, self.slot_size, _SLOTS, local_slots, slots, address
            )
        end.properties["nosplit"] = BoolAttr.from_bool(self.split == pto.NO_SPLIT)
        end.pipe.name_hint = name.removesuffix("_fifo")
        return PipeEnd(code, code.value(end), self.split)


class PipeEnd(NamedTuple):
    code: Code
    handle: SSAValue
    split: int

    def push(self, tile: SSAValue) -> None:
        self.code.emit(pto.TPushOp(tile, self.handle, self.split))

    def pop(self, space: str, type: Attribute) -> SSAValue:
        """The pipe owns the tile until `free`. One that is split has the second vector core's rows below."""
        rows, cols = shape_of(type)
        declared = pto.TileBufType.of(space, element_of(type), rows * (2 if self.split else 1), cols)
        tile = self.code.value(pto.DeclareTileOp(declared))
        self.code.emit(pto.TPopOp(tile, self.handle, self.split))
        return tile

    def free(self) -> None:
        self.code.emit(pto.TFreeOp(self.handle, self.split))


def pipes_of(cube: tt.FuncOp, arch: str, reserve: Callable[[int], int]) -> list[Pipe]:
    """`reserve` finds room for some bytes in the workspace.

    On a3 both vector cores must push, and would write over each other unless each has its half of a slot.
    """
    pipes = []
    for direction, kind in ((pto.CUBE_TO_VECTOR, SendOp), (pto.VECTOR_TO_CUBE, ReceiveOp)):
        types = [op.tensor.type for op in operations(cube) if isinstance(op, kind)]
        sizes = [shape_of(type)[0] * shape_of(type)[1] * pto.byte_width(element_of(type)) for type in types]
        if sizes:
            is_halved = (arch, direction) == ("a3", pto.VECTOR_TO_CUBE)
            size = max(sizes) * (2 if is_halved else 1)
            start = reserve(_SLOTS * size) if arch == "a3" else None
            pipes.append(Pipe(direction, size, pto.SPLIT_ROWS if is_halved else pto.NO_SPLIT, start))
    return pipes
