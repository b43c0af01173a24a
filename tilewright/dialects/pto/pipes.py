"""Queues of tiles between a cube core and its two vector cores, and the buffers reserved for them."""

from collections.abc import Iterator
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    I8,
    I32,
    BoolAttr,
    FlatSymbolRefAttrConstr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    i8,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.forms import require
from tilewright.dialects.pto.attributes import AddressSpaceAttr
from tilewright.dialects.pto.indexed import POINTER
from tilewright.dialects.pto.instruction import TILE, Instruction, parse_operand_group, print_with_type
from tilewright.dialects.pto.rules import located
from tilewright.dialects.pto.target import BY_DMA_ATTRIBUTE, HALF_SLOT_ATTRIBUTE, core_kind
from tilewright.dialects.pto.types import PipeType, space_of

# The bits of `dir_mask`.
CUBE_TO_VECTOR = 1
VECTOR_TO_CUBE = 2
BOTH_WAYS = 3
CONSUMER_SPACES = {CUBE_TO_VECTOR: "vec", VECTOR_TO_CUBE: "mat"}
# The values of `split`: how the two vector cores share a tile.
NO_SPLIT = 0
SPLIT_ROWS = 1
SPLIT_COLUMNS = 2


def _i32(value: int | None) -> IntegerAttr | None:
    return None if value is None else IntegerAttr(value, i32)


@irdl_op_definition
class ReserveBufferOp(IRDLOperation):
    """On-chip memory for the slots that a pipe delivers to this function. The result is its address."""

    name = "pto.reserve_buffer"
    buffer_name = prop_def(StringAttr, prop_name="name")
    size = prop_def(IntegerAttr[I32])
    space = prop_def(AddressSpaceAttr, prop_name="location")
    autoAlloc = prop_def(BoolAttr)
    base = opt_prop_def(IntegerAttr[I32])
    addr = result_def(I32)
    assembly_format = (
        "`{` `name` `=` $name `,` `size` `=` $size `,` `location` `=` $location `,` `auto` `=` $autoAlloc "
        "(`,` `base` `=` $base^)? `}` attr-dict `->` type($addr)"
    )

    def __init__(self, name: str, size: int, space: str, base: int | None = None) -> None:
        properties = {
            "name": StringAttr(name),
            "size": _i32(size),
            "location": AddressSpaceAttr(space),
            "autoAlloc": BoolAttr.from_bool(base is None),
            "base": _i32(base),
        }
        super().__init__(properties=properties, result_types=[i32])

    def verify_(self) -> None:
        require(self.size.value.data > 0, "needs a size above zero")
        require(self.space.data in ("vec", "mat"), "reserves vec or mat memory only")
        require(self.autoAlloc.value.data or self.base is not None, "needs a base, or `auto = true`")
        require(self.base is None or self.base.value.data >= 0, "cannot have a negative base")


@irdl_op_definition
class ImportReservedBufferOp(IRDLOperation):
    """The address of a buffer that another function reserves."""

    name = "pto.import_reserved_buffer"
    buffer_name = prop_def(StringAttr, prop_name="name")
    peer_func = prop_def(FlatSymbolRefAttrConstr)
    addr = result_def(I32)
    assembly_format = "`{` `name` `=` $name `,` `peer_func` `=` $peer_func `}` attr-dict `->` type($addr)"

    def __init__(self, name: str, peer: str) -> None:
        super().__init__(
            properties={"name": StringAttr(name), "peer_func": SymbolRefAttr(peer)}, result_types=[i32]
        )


class PipeEndOp(IRDLOperation):
    dir_mask = prop_def(IntegerAttr[I8])
    slot_size = prop_def(IntegerAttr[I32])
    nosplit = opt_prop_def(BoolAttr)

    @property
    def direction(self) -> int:
        return self.dir_mask.value.data

    def verify_(self) -> None:
        require(CUBE_TO_VECTOR <= self.direction <= BOTH_WAYS, "takes 1, 2 or 3 as dir_mask")
        require(self.slot_size.value.data > 0, "needs a slot_size above zero")


class PipeInitOp(PipeEndOp):
    """One end of a pipe. The consumer's slots are at `local_addr`; two-way, the cube's are at the second."""

    slot_num = prop_def(IntegerAttr[I32])
    flag_base = opt_prop_def(IntegerAttr[I32])
    pipe = result_def(PipeType)

    @property
    def slot_buffer(self) -> SSAValue | None:
        return None

    @property
    def consumer_buffers(self) -> dict[int, SSAValue]:
        """For each direction that the pipe has, the address of the slots at its receiving end."""
        addresses = [value for value in self.operands if value is not self.slot_buffer]
        directions = (CUBE_TO_VECTOR, VECTOR_TO_CUBE) if self.direction == BOTH_WAYS else (self.direction,)
        return dict(zip(directions, addresses))

    @property
    def local_slots(self) -> int:
        return self.slot_num.value.data

    def local_bytes(self, direction: int) -> int:
        """What the consumer needs for its slots."""
        size = self.slot_size.value.data
        is_halved = direction == CUBE_TO_VECTOR and HALF_SLOT_ATTRIBUTE in self.attributes
        return self.local_slots * size - (size // 2 if is_halved else 0)

    def verify_(self) -> None:
        PipeEndOp.verify_(self)
        addresses = [value for value in self.operands if value is not self.slot_buffer]
        two_way = self.direction == BOTH_WAYS
        require(len(addresses) == 1 + two_way, "takes a second local address exactly when dir_mask is 3")
        require(1 <= self.local_slots <= self.slot_num.value.data, "needs from one to slot_num local slots")
        require(self.flag_base is None or self.flag_base.value.data >= 0, "has a negative flag_base")
        if BY_DMA_ATTRIBUTE in self.attributes:
            is_simple = self.slot_buffer is not None and self.local_slots == 1 and not two_way
            require(is_simple, "moves by DMA only one way, from global memory to one local slot")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        definition = cls.get_irdl_definition()
        properties: dict[str, Attribute] = {}

        def parse_parameter() -> None:
            name = parser.parse_keyword_in(definition.properties)
            parser.parse_punctuation("=")
            if name == "nosplit":
                properties[name] = BoolAttr.from_bool(parser.parse_boolean())
            else:
                properties[name] = IntegerAttr(parser.parse_integer(), i8 if name == "dir_mask" else i32)

        parser.parse_comma_separated_list(parser.Delimiter.BRACES, parse_parameter)
        attributes: dict[str, Attribute] = {}
        operands = parse_operand_group(parser, attributes)
        if not 0 <= len(definition.operands) - len(operands) <= 1:
            parser.raise_error(f"'{cls.name}' has the operands {', '.join(dict(definition.operands))}", start)
        attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation("->")
        types = [parser.parse_type()]
        return cls.create(operands=operands, result_types=types, properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        order = ("dir_mask", "slot_size", "slot_num", "local_slot_num", "flag_base", "nosplit")
        given = [(name, self.properties[name]) for name in order if name in self.properties]
        parameters = ", ".join(f"{name} = {str(value).split(' : ')[0]}" for name, value in given)
        printer.print_string(f" {{{parameters}}}")
        with printer.in_parens():
            printer.print_list(self.operands, lambda value: print_with_type(printer, value))
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" -> {self.pipe.type}")


@irdl_op_definition
class InitializeL2LPipeOp(PipeInitOp):
    """A pipe whose producer writes straight into the consumer's on-chip slots."""

    name = "pto.initialize_l2l_pipe"
    local_addr = operand_def(I32)
    peer_local_addr = opt_operand_def(I32)

    def __init__(self, direction: int, slot_size: int, slots: int, *addresses: SSAValue) -> None:
        properties = {
            "dir_mask": IntegerAttr(direction, i8),
            "slot_size": _i32(slot_size),
            "slot_num": _i32(slots),
        }
        super().__init__(
            operands=[addresses[0], addresses[1:]], properties=properties, result_types=[PipeType()]
        )


@irdl_op_definition
class InitializeL2G2LPipeOp(PipeInitOp):
    """A pipe whose slots are in global memory, from where the consumer loads them into its own."""

    name = "pto.initialize_l2g2l_pipe"
    gm_addr = operand_def(POINTER)
    local_addr = operand_def(I32)
    peer_local_addr = opt_operand_def(I32)
    local_slot_num = opt_prop_def(IntegerAttr[I32])

    def __init__(
        self,
        direction: int,
        slot_size: int,
        slots: int,
        local_slots: int,
        gm_addr: SSAValue,
        *addresses: SSAValue,
    ) -> None:
        properties = {
            "dir_mask": IntegerAttr(direction, i8),
            "slot_size": _i32(slot_size),
            "slot_num": _i32(slots),
            "local_slot_num": _i32(local_slots),
        }
        operands = (gm_addr, addresses[0], addresses[1:])
        super().__init__(operands=operands, properties=properties, result_types=[PipeType()])

    @property
    def slot_buffer(self) -> SSAValue | None:
        return self.gm_addr

    @property
    def local_slots(self) -> int:
        return (self.slot_num if self.local_slot_num is None else self.local_slot_num).value.data


class SplitOp(IRDLOperation):
    """A push, a pop or a free."""

    split = prop_def(IntegerAttr[I8])

    def verify_(self) -> None:
        require(NO_SPLIT <= self.split.value.data <= SPLIT_COLUMNS, "takes 0, 1 or 2 as split")


SPLIT_FORMAT = "`{` `split` `=` $split `}` attr-dict"


class TransferOp(SplitOp, Instruction):
    """Acts on the pipe that is its last operand."""

    @property
    def end(self) -> PipeInitOp:
        end = self.operands[-1].owner
        assert isinstance(end, PipeInitOp)
        return end

    @property
    def direction(self) -> int:
        """Which way the tile travels."""
        return CUBE_TO_VECTOR if (core_kind(self) == "cube") == isinstance(self, TPushOp) else VECTOR_TO_CUBE

    def pipes(self, arch: str) -> tuple[str, ...]:
        if isinstance(self, TPushOp):
            return ("PIPE_FIX",) if self.direction == CUBE_TO_VECTOR else ("PIPE_MTE3",)
        if self.end.slot_buffer:
            return ("PIPE_MTE2",)
        return ("PIPE_V",) if self.direction == CUBE_TO_VECTOR else ("PIPE_MTE1",)

    def faults(self, arch: str) -> Iterator[str]:
        yield from super().faults(arch)
        if not isinstance(self.operands[-1].owner, PipeInitOp):
            yield "needs a pipe that comes straight from the op that opens it"
        elif core_kind(self) is None:
            yield "belongs in a cube or vector function or section"
        elif not self.direction & self.end.direction:
            yield f"goes against the direction of its pipe, whose dir_mask is {self.end.direction}"
        elif len(self.operands) == 2 and (space_of(self.operands[0].type) == "vec") != (
            core_kind(self) == "vector"
        ):
            yield f"cannot reach {space_of(self.operands[0].type)} memory from a {core_kind(self)} core"

    def verify_(self) -> None:
        SplitOp.verify_(self)
        Instruction.verify_(self)


class _TileTransferOp(TransferOp):
    tile = operand_def(TILE)
    pipe_handle = operand_def(PipeType)
    assembly_format = f"`(` $tile `,` $pipe_handle `:` type($tile) `,` type($pipe_handle) `)` {SPLIT_FORMAT}"

    def __init__(self, tile: SSAValue, pipe: SSAValue, split: int) -> None:
        super().__init__(operands=[tile, pipe], properties={"split": IntegerAttr(split, i8)})


@irdl_op_definition
class TPushOp(_TileTransferOp):
    """Waits for a free slot, and copies a tile into it."""

    name = "pto.tpush"
    RULES: ClassVar = (located("tile", "acc vec"),)


@irdl_op_definition
class TPopOp(_TileTransferOp):
    """Waits for the next tile, and points `tile` at the on-chip slot that holds it."""

    name = "pto.tpop"
    WRITES: ClassVar = ("tile",)
    RULES: ClassVar = (located("tile", "vec mat"),)


@irdl_op_definition
class TFreeOp(TransferOp):
    """Gives the oldest popped slot back to the producer."""

    name = "pto.tfree"
    pipe_handle = operand_def(PipeType)
    assembly_format = f"`(` $pipe_handle `:` type($pipe_handle) `)` {SPLIT_FORMAT}"

    def __init__(self, pipe: SSAValue, split: int) -> None:
        super().__init__(operands=[pipe], properties={"split": IntegerAttr(split, i8)})
