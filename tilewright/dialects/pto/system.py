"""Ops about the machine itself: core ids, sections, transfers between devices, and debugging."""

import re
from collections.abc import Iterator
from math import prod
from typing import ClassVar

from xdsl.dialects.builtin import I1, I32, I64, IndexType, IntegerAttr, IntegerType, StringAttr, i1, i64
from xdsl.ir import Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.traits import NoTerminator, Pure

from tilewright.dialects.forms import require
from tilewright.dialects.pto.indexed import POINTER
from tilewright.dialects.pto.instruction import NUMBER, TILE, TILE_OR_VIEW, Instruction, TileOp
from tilewright.dialects.pto.rules import OperandTypes, elements, located, same_element
from tilewright.dialects.pto.types import AsyncEventType, AsyncSessionType, space_of, view_shape


class CoreIdOp(IRDLOperation):
    result = result_def(I64)
    traits = traits_def(Pure())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__(result_types=[i64])


@irdl_op_definition
class GetBlockIdxOp(CoreIdOp):
    """Which block of the launch this is."""

    name = "pto.get_block_idx"


@irdl_op_definition
class GetBlockNumOp(CoreIdOp):
    """How many blocks the launch has."""

    name = "pto.get_block_num"


@irdl_op_definition
class GetSubBlockIdxOp(CoreIdOp):
    """Which of a block's vector cores this is."""

    name = "pto.get_subblock_idx"


@irdl_op_definition
class GetSubBlockNumOp(CoreIdOp):
    """How many vector cores a block has."""

    name = "pto.get_subblock_num"


class SectionOp(IRDLOperation):
    """Code that only one kind of core runs."""

    body = region_def()
    traits = traits_def(NoTerminator())
    assembly_format = "$body attr-dict"

    def __init__(self, body: Region) -> None:
        super().__init__(regions=[body])


@irdl_op_definition
class SectionCubeOp(SectionOp):
    """Code that only the cube core runs."""

    name = "pto.section.cube"


@irdl_op_definition
class SectionVectorOp(SectionOp):
    """Code that only the vector cores run."""

    name = "pto.section.vector"


class _AsyncOp(Instruction):
    """The scalar unit hands these to the DMA engine."""

    def pipes(self, arch: str) -> tuple[str, ...]:
        return ("PIPE_S",)


@irdl_op_definition
class BuildAsyncSessionOp(_AsyncOp):
    """Prepares a DMA queue for transfers between devices."""

    name = "pto.build_async_session"
    scratch = operand_def(TILE)
    workspace = operand_def(POINTER)
    sync_id = opt_prop_def(IntegerAttr[I32])
    block_bytes = opt_prop_def(IntegerAttr[I64])
    comm_block_offset = opt_prop_def(IntegerAttr[I64])
    queue_num = opt_prop_def(IntegerAttr[I32])
    channel_group_idx = opt_prop_def(IntegerAttr[I64])
    session = result_def(AsyncSessionType)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = (
        "`(` $scratch `,` $workspace `:` type($scratch) `,` type($workspace) `)` "
        "attr-dict `->` type($session)"
    )
    WRITES: ClassVar = ("scratch",)
    RULES: ClassVar = (located("scratch", "vec"), located("workspace", "gm"), elements("workspace", "i8"))

    def __init__(self, scratch: SSAValue, workspace: SSAValue) -> None:
        super().__init__(operands=[scratch, workspace], result_types=[AsyncSessionType()])


def _flat_and_alike(operands: OperandTypes, arch: str) -> Iterator[str]:
    shapes = {name: view_shape(operands[name]) for name in ("dst", "src") if space_of(operands[name]) == "gm"}
    for name, shape in shapes.items():
        if not shape or not all(shape) or prod(size or 1 for size in shape[:-1]) != 1:
            yield f"needs {name} to be one row of a static size"
    if len(set(shapes.values())) > 1:
        yield "needs src and dst to have one shape"


class AsyncTransferOp(_AsyncOp):
    """Starts a copy between this device's global memory and another's."""

    dst = operand_def(TILE_OR_VIEW)
    src = operand_def(TILE_OR_VIEW)
    session = operand_def(AsyncSessionType)
    event = result_def(AsyncEventType)
    assembly_format = (
        "`(` $dst `,` $src `,` $session `:` type($dst) `,` type($src) `,` type($session) `)` attr-dict "
        "`->` type($event)"
    )
    RULES: ClassVar = (located("src dst", "gm"), same_element("src dst"), _flat_and_alike)

    def __init__(self, dst: SSAValue, src: SSAValue, session: SSAValue) -> None:
        super().__init__(operands=[dst, src, session], result_types=[AsyncEventType()])


class AsyncEventOp(_AsyncOp):
    """Whether a transfer has finished. `wait_async_event` waits for it first."""

    event = operand_def(AsyncEventType)
    session = operand_def(AsyncSessionType)
    completed = result_def(I1)
    assembly_format = (
        "`(` $event `,` $session `:` type($event) `,` type($session) `)` attr-dict `->` type($completed)"
    )

    def __init__(self, event: SSAValue, session: SSAValue) -> None:
        super().__init__(operands=[event, session], result_types=[i1])


TPutAsyncOp = AsyncTransferOp.define("tput_async", "Starts a copy to another device's global memory.")
TGetAsyncOp = AsyncTransferOp.define("tget_async", "Starts a copy from another device's global memory.")
WaitAsyncEventOp = AsyncEventOp.define("wait_async_event", "Waits for a transfer to finish.")
TestAsyncEventOp = AsyncEventOp.define("test_async_event", "Whether a transfer has finished.")


@irdl_op_definition
class TPrintOp(TileOp):
    """Prints a tile or a view."""

    name = "pto.tprint"
    src = operand_def(TILE_OR_VIEW)
    OUTS: ClassVar = ()
    RULES: ClassVar = (located("src", "vec gm"),)

    def __init__(self, src: SSAValue) -> None:
        super().__init__(operands=[src])

    def pipes(self, arch: str) -> tuple[str, ...]:
        return ("PIPE_V",)


@irdl_op_definition
class PrintOp(IRDLOperation):
    """Prints a scalar with a `printf` format."""

    name = "pto.print"
    scalar = operand_def(NUMBER)
    format = prop_def(StringAttr)
    assembly_format = "`ins` `(` $format `,` $scalar `:` type($scalar) `)` attr-dict"

    def __init__(self, format: str, scalar: SSAValue) -> None:
        super().__init__(operands=[scalar], properties={"format": StringAttr(format)})

    def format_with_length(self, length: str) -> str:
        """The format, with another length modifier in its conversion."""
        return re.sub(
            r"%%|(%[-+ #0-9.]*)[hlzjt]*",
            lambda found: found[1] + length if found[1] else "%%",
            self.format.data,
        )

    def verify_(self) -> None:
        kinds = "diuxX" if isinstance(self.scalar.type, IndexType | IntegerType) else "fFeEgG"
        text = "([^%]|%%)*"
        conversion = rf"%[-+ #0]*\d{{0,3}}(\.\d{{0,3}})?[hlzjt]{{0,2}}[{kinds}]"
        fits = re.fullmatch(f"{text}({conversion}{text})?", self.format.data)
        require(fits, f"needs a format with at most one conversion, for {self.scalar.type}")


@irdl_op_definition
class TrapOp(IRDLOperation):
    """Stops the kernel with an error."""

    name = "pto.trap"
    assembly_format = "attr-dict"
