"""Pipe ops as a front end writes them, with one implicit pipe to a function."""

from typing import ClassVar

from xdsl.dialects.builtin import (
    I32,
    IndexType,
    IntegerAttr,
    i8,
    i32,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    result_def,
)

from tilewright.dialects.forms import require
from tilewright.dialects.pto.buffers import tile_of
from tilewright.dialects.pto.instruction import TILE
from tilewright.dialects.pto.pipes import SPLIT_FORMAT, PipeEndOp, SplitOp
from tilewright.dialects.pto.target import core_kind
from tilewright.dialects.pto.types import PtrType, TileBufType


def _require_core(op: IRDLOperation, kind: str) -> None:
    require(core_kind(op) == kind, f"belongs in a {kind} function or section")


class FrontEndInitOp(PipeEndOp):
    """Opens this function's end of its pipe. On a3, tiles travel through `gm_slot_buffer`."""

    CORE: ClassVar[str]
    gm_slot_buffer = opt_operand_def(PtrType)
    c2v_consumer_buf = operand_def(I32)
    v2c_consumer_buf = operand_def(I32)
    assembly_format = (
        "`{` `dir_mask` `=` $dir_mask `,` `slot_size` `=` $slot_size (`,` `nosplit` `=` $nosplit^)? `}` "
        "`(` (`gm_slot_buffer` `=` $gm_slot_buffer^ `:` type($gm_slot_buffer) `,`)? "
        "`c2v_consumer_buf` `=` $c2v_consumer_buf `:` type($c2v_consumer_buf) `,` "
        "`v2c_consumer_buf` `=` $v2c_consumer_buf `:` type($v2c_consumer_buf) `)` attr-dict"
    )

    def __init__(
        self, direction: int, slot_size: int, gm_slot_buffer: SSAValue | None, c2v: SSAValue, v2c: SSAValue
    ) -> None:
        properties = {"dir_mask": IntegerAttr(direction, i8), "slot_size": IntegerAttr(slot_size, i32)}
        super().__init__(operands=[gm_slot_buffer, c2v, v2c], properties=properties)

    def verify_(self) -> None:
        PipeEndOp.verify_(self)
        _require_core(self, self.CORE)


@irdl_op_definition
class AicInitializePipeOp(FrontEndInitOp):
    """Opens the cube core's end of its function's pipe."""

    name = "pto.aic_initialize_pipe"
    CORE: ClassVar = "cube"


@irdl_op_definition
class AivInitializePipeOp(FrontEndInitOp):
    """Opens a vector core's end of its function's pipe."""

    name = "pto.aiv_initialize_pipe"
    CORE: ClassVar = "vector"


class FrontEndTransferOp(SplitOp):
    """Acts on the pipe that this function has opened."""

    CORE: ClassVar[str]

    def verify_(self) -> None:
        SplitOp.verify_(self)
        _require_core(self, self.CORE)


class FrontEndPushOp(FrontEndTransferOp):
    tile = operand_def(TILE)
    assembly_format = f"`(` $tile `:` type($tile) `)` {SPLIT_FORMAT}"

    def __init__(self, tile: SSAValue, split: int) -> None:
        super().__init__(operands=[tile], properties={"split": IntegerAttr(split, i8)})


class FrontEndPopOp(FrontEndTransferOp):
    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)
    tile = result_def(TileBufType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = f"(`(` $valid_row^ `,` $valid_col `)`)? {SPLIT_FORMAT} `->` type($tile)"

    def __init__(self, type: TileBufType, split: int, valid: tuple[SSAValue, SSAValue] | None = None) -> None:
        super().__init__(
            operands=valid or (None, None), properties={"split": IntegerAttr(split, i8)}, result_types=[type]
        )

    def verify_(self) -> None:
        FrontEndTransferOp.verify_(self)
        fits = not self.operands or (len(self.operands) == 2 and tile_of(self.tile).valid == (None, None))
        require(fits, "takes valid sizes only for a tile with `?` for both")


class FrontEndFreeOp(FrontEndTransferOp):
    assembly_format = SPLIT_FORMAT

    def __init__(self, split: int) -> None:
        super().__init__(properties={"split": IntegerAttr(split, i8)})


@irdl_op_definition
class TPushToAivOp(FrontEndPushOp):
    """Sends a tile from the cube core to its vector cores."""

    name = "pto.tpush_to_aiv"
    CORE: ClassVar = "cube"


@irdl_op_definition
class TPushToAicOp(FrontEndPushOp):
    """Sends a tile from a vector core to the cube core."""

    name = "pto.tpush_to_aic"
    CORE: ClassVar = "vector"


@irdl_op_definition
class TPopFromAicOp(FrontEndPopOp):
    """Waits for the next tile from the cube core."""

    name = "pto.tpop_from_aic"
    CORE: ClassVar = "vector"


@irdl_op_definition
class TPopFromAivOp(FrontEndPopOp):
    """Waits for the next tile from the vector cores."""

    name = "pto.tpop_from_aiv"
    CORE: ClassVar = "cube"


@irdl_op_definition
class TFreeFromAicOp(FrontEndFreeOp):
    """Gives the oldest popped slot back to the cube core."""

    name = "pto.tfree_from_aic"
    CORE: ClassVar = "vector"


@irdl_op_definition
class TFreeFromAivOp(FrontEndFreeOp):
    """Gives the oldest popped slot back to the vector cores."""

    name = "pto.tfree_from_aiv"
    CORE: ClassVar = "cube"
