"""Ops that order work: between the pipes of a core, and between cores."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import I32, IndexType, IntegerAttr, MemRefType, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyOf,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.forms import require
from tilewright.dialects.pto.attributes import (
    PIPE_OF_OP_KIND,
    EventAttr,
    PipeAttr,
    PipeEventTypeAttr,
    SyncOpTypeAttr,
)
from tilewright.dialects.pto.instruction import TILE_OR_VIEW
from tilewright.dialects.pto.target import PIPES
from tilewright.dialects.pto.types import EventIdArrayType

# On a5, the cube core reaches the second vector core through ids that are this much higher.
SECOND_VECTOR_CORE = 16
_OP_KIND = AnyOf.get(PipeEventTypeAttr, SyncOpTypeAttr)


class FlagOp(IRDLOperation):
    """A set signals once its pipe has finished all earlier work. A wait holds the other pipe until then."""

    SETS: ClassVar[bool]

    @property
    def route(self) -> tuple[str, str]:
        """The pipe that signals, and the pipe that waits."""
        raise NotImplementedError

    @property
    def event(self) -> int | SSAValue:
        return self.operands[0] if self.operands else EventAttr.CASES.index(self.properties["event_id"].data)  # type: ignore[attr-defined]

    def verify_(self) -> None:
        require(set(self.route) <= set(PIPES), f"joins two of {', '.join(PIPES)}")


class _PipeFlagOp(FlagOp):
    src_pipe = prop_def(PipeAttr)
    dst_pipe = prop_def(PipeAttr)
    assembly_format = "`[` $src_pipe `,` $dst_pipe `,` $event_id `]` attr-dict"

    @property
    def route(self) -> tuple[str, str]:
        return self.src_pipe.data, self.dst_pipe.data


class _StaticFlagOp(_PipeFlagOp):
    event_id = prop_def(EventAttr)

    def __init__(self, source: str, destination: str, event: int) -> None:
        pipes = {"src_pipe": PipeAttr(source), "dst_pipe": PipeAttr(destination)}
        super().__init__(properties=pipes | {"event_id": EventAttr(EventAttr.CASES[event])})


class _DynamicFlagOp(_PipeFlagOp):
    event_id = operand_def(IndexType)

    def __init__(self, source: str, destination: str, event: SSAValue) -> None:
        super().__init__(
            operands=[event], properties={"src_pipe": PipeAttr(source), "dst_pipe": PipeAttr(destination)}
        )


class _EventOp(FlagOp):
    """A flag whose pipes are named by the kinds of op that run on them."""

    src_op = prop_def(_OP_KIND)
    dst_op = prop_def(_OP_KIND)
    event_id = prop_def(EventAttr)
    assembly_format = "`[` $src_op `,` $dst_op `,` $event_id `]` attr-dict"

    def __init__(self, source: str, destination: str, event: int) -> None:
        kinds = {"src_op": SyncOpTypeAttr(source), "dst_op": SyncOpTypeAttr(destination)}
        super().__init__(properties=kinds | {"event_id": EventAttr(EventAttr.CASES[event])})

    @property
    def route(self) -> tuple[str, str]:
        return PIPE_OF_OP_KIND[self.src_op.data], PIPE_OF_OP_KIND[self.dst_op.data]


@irdl_op_definition
class SetFlagOp(_StaticFlagOp):
    """Signals `dst_pipe` once `src_pipe` has finished its earlier work."""

    name = "pto.set_flag"
    SETS: ClassVar = True


@irdl_op_definition
class WaitFlagOp(_StaticFlagOp):
    """Holds `dst_pipe` until the matching `set_flag` has signalled."""

    name = "pto.wait_flag"
    SETS: ClassVar = False


@irdl_op_definition
class SetFlagDynOp(_DynamicFlagOp):
    """`set_flag` with an event id that is computed."""

    name = "pto.set_flag_dyn"
    SETS: ClassVar = True


@irdl_op_definition
class WaitFlagDynOp(_DynamicFlagOp):
    """`wait_flag` with an event id that is computed."""

    name = "pto.wait_flag_dyn"
    SETS: ClassVar = False


@irdl_op_definition
class RecordEventOp(_EventOp):
    """`set_flag` between the pipes that run two kinds of op."""

    name = "pto.record_event"
    SETS: ClassVar = True


@irdl_op_definition
class WaitEventOp(_EventOp):
    """`wait_flag` between the pipes that run two kinds of op."""

    name = "pto.wait_event"
    SETS: ClassVar = False


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Holds a pipe until it has finished its earlier work. `PIPE_ALL` holds every pipe until all have."""

    name = "pto.barrier"
    pipe = prop_def(PipeAttr)
    assembly_format = "$pipe attr-dict"

    def __init__(self, pipe: str = "PIPE_ALL") -> None:
        super().__init__(properties={"pipe": PipeAttr(pipe)})

    @property
    def held_pipe(self) -> str:
        return self.pipe.data

    def verify_(self) -> None:
        require(self.held_pipe in (*PIPES, "PIPE_ALL"), f"takes PIPE_ALL or one of {', '.join(PIPES)}")


@irdl_op_definition
class BarrierSyncOp(IRDLOperation):
    """A barrier on the pipe that runs a kind of op."""

    name = "pto.barrier_sync"
    op_type = prop_def(SyncOpTypeAttr)
    assembly_format = "`[` $op_type `]` attr-dict"

    def __init__(self, kind: str) -> None:
        super().__init__(properties={"op_type": SyncOpTypeAttr(kind)})

    @property
    def held_pipe(self) -> str:
        return PIPE_OF_OP_KIND[self.op_type.data]


@irdl_op_definition
class TSyncOp(IRDLOperation):
    """Waits for the work on some tiles."""

    name = "pto.tsync"
    events = var_operand_def(TILE_OR_VIEW)
    assembly_format = "`ins` `(` $events `:` type($events) `)` attr-dict"

    def __init__(self, *tiles: SSAValue) -> None:
        super().__init__(operands=[tiles])

    @property
    def held_pipe(self) -> str:
        return "PIPE_ALL"


class BufferTokenOp(IRDLOperation):
    """On a5, pipes take a numbered token in turn: each `get_buf` waits for the `rls_buf` before it."""

    op_type = prop_def(_OP_KIND)
    buf_id = prop_def(IntegerAttr[I32])
    mode = prop_def(IntegerAttr[I32], default_value=IntegerAttr(0, i32))
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "`[` $op_type `,` $buf_id `]` attr-dict"

    def __init__(self, kind: str, token: int) -> None:
        super().__init__(properties={"op_type": SyncOpTypeAttr(kind), "buf_id": IntegerAttr(token, i32)})

    @property
    def pipe(self) -> str:
        return PIPE_OF_OP_KIND[self.op_type.data]

    def verify_(self) -> None:
        require(0 <= self.buf_id.value.data < 32, "takes a token from 0 to 31")


@irdl_op_definition
class GetBufOp(BufferTokenOp):
    """On a5, holds a pipe until it can take a numbered token."""

    name = "pto.get_buf"


@irdl_op_definition
class RlsBufOp(BufferTokenOp):
    """On a5, gives back the token that `get_buf` took."""

    name = "pto.rls_buf"


class CrossCoreOp(IRDLOperation):
    """A counted signal between a cube core and its vector cores."""

    event_id_dyn = opt_operand_def(IndexType)
    pipe = prop_def(PipeAttr)
    event_id = opt_prop_def(IntegerAttr[I32])

    def __init__(self, pipe: str, event: int | SSAValue) -> None:
        static = IntegerAttr(event, i32) if isinstance(event, int) else None
        super().__init__(
            operands=[None if isinstance(event, int) else event],
            properties={"pipe": PipeAttr(pipe), "event_id": static},
        )

    @property
    def event(self) -> int | SSAValue:
        return self.event_id.value.data if self.event_id is not None else self.operands[0]

    def verify_(self) -> None:
        require((self.event_id is None) != (self.event_id_dyn is None), "needs exactly one event id")
        require(self.pipe.data in PIPES, f"takes one of {', '.join(PIPES)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        pipe = PipeAttr.parse_parameter(parser)
        parser.parse_punctuation(",")
        dynamic = parser.parse_optional_unresolved_operand()
        op = cls(pipe, parser.resolve_operand(dynamic, IndexType()) if dynamic else parser.parse_integer())
        for name, value in parser.parse_optional_attr_dict().items():
            (op.properties if name in cls.get_irdl_definition().properties else op.attributes)[name] = value
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.pipe.data}>, ")
        if isinstance(event := self.event, int):
            printer.print_int(event)
        else:
            printer.print_ssa_value(event)
        printer.print_op_attributes(
            self.properties | self.attributes, reserved_attr_names=("pipe", "event_id")
        )


@irdl_op_definition
class SyncSetOp(CrossCoreOp):
    """Signals other cores once a pipe has finished its earlier work."""

    name = "pto.sync.set"
    # On a3, who is signalled: 0 all cores of this kind, 1 both vector cores, 2 the other kind.
    ffts_mode = prop_def(IntegerAttr[I32], default_value=IntegerAttr(2, i32))

    @property
    def reaches_both_on_a5(self) -> bool:
        """Whether the one op signals both vector cores."""
        return self.pipe.data == "PIPE_FIX" and not (
            isinstance(self.event, int) and self.event >= SECOND_VECTOR_CORE
        )

    def verify_(self) -> None:
        super().verify_()
        require(0 <= self.ffts_mode.value.data <= 2, "takes an ffts_mode from 0 to 2")


@irdl_op_definition
class SyncWaitOp(CrossCoreOp):
    """Waits for one `sync.set` from other cores."""

    name = "pto.sync.wait"


@irdl_op_definition
class SetFFTsOp(IRDLOperation):
    """Gives the hardware the memory that it needs for signals between cores."""

    name = "pto.set_ffts"
    ffts = operand_def(MemRefType)
    assembly_format = "$ffts attr-dict `:` type($ffts)"

    def __init__(self, ffts: SSAValue) -> None:
        super().__init__(operands=[ffts])


@irdl_op_definition
class DeclareEventIdArrayOp(IRDLOperation):
    """A new local array of event ids."""

    name = "pto.declare_eventid_array"
    array = result_def(EventIdArrayType)
    assembly_format = "attr-dict `->` type($array)"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[type])


@irdl_op_definition
class EventIdArrayGetOp(IRDLOperation):
    """Reads an event id from an array."""

    name = "pto.eventid_array_get"
    array = operand_def(EventIdArrayType)
    index = operand_def(IndexType)
    result = result_def(IndexType)
    assembly_format = "$array `[` $index `]` attr-dict `:` type($array)"

    def __init__(self, array: SSAValue, index: SSAValue) -> None:
        super().__init__(operands=[array, index], result_types=[IndexType()])


@irdl_op_definition
class EventIdArraySetOp(IRDLOperation):
    """Writes an event id to an array."""

    name = "pto.eventid_array_set"
    array = operand_def(EventIdArrayType)
    index = operand_def(IndexType)
    value = operand_def(IndexType)
    assembly_format = "$array `[` $index `]` `,` $value attr-dict `:` type($array)"

    def __init__(self, array: SSAValue, index: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[array, index, value])
