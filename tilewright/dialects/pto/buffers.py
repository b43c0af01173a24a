"""Ops that make pointers, views and tiles. None of them moves data."""

from collections.abc import Sequence
from functools import cache
from typing import Self

from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, IndexType, IntegerAttr, MemRefType, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyOf,
    AttrSizedOperandSegments,
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.forms import require
from tilewright.dialects.pto.attributes import LayoutAttr, TileBufConfigAttr
from tilewright.dialects.pto.instruction import TILE, parse_type_or_tile
from tilewright.dialects.pto.operands import constant_of, tile_of
from tilewright.dialects.pto.types import (
    PartitionTensorViewType,
    PtrType,
    TensorViewType,
    TileBufType,
    element_type_of,
    tile_of_type,
    view_shape,
)

_SEGMENTS = AttrSizedOperandSegments(as_property=True)


@cache
def _segment_sizes(*sizes: int) -> DenseArrayBase:
    return DenseArrayBase.from_list(i32, sizes)


def _parse_indices(parser: Parser) -> list[SSAValue]:
    operands = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_unresolved_operand)
    return [parser.resolve_operand(operand, IndexType()) for operand in operands]


@irdl_op_definition
class AddPtrOp(IRDLOperation):
    """A pointer plus a number of elements."""

    name = "pto.addptr"
    ptr = operand_def(PtrType)
    offset = operand_def(IndexType)
    result = result_def(PtrType)
    traits = traits_def(Pure())

    def __init__(self, ptr: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[ptr, offset], result_types=[ptr.type])

    def verify_(self) -> None:
        require(self.ptr.type == self.result.type, "cannot change the type of a pointer")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_pointer_type() -> Attribute:
            return parser.parse_optional_type() or PtrType.new(PtrType.parse_parameters(parser))

        ptr = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        offset = parser.resolve_operand(parser.parse_unresolved_operand(), IndexType())
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(ptr, parse_pointer_type()), offset]
        parser.parse_punctuation("->")
        return cls.build(operands=operands, result_types=[parse_pointer_type()], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_ssa_value)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.ptr.type} -> {self.result.type}")


@irdl_op_definition
class MakeTensorViewOp(IRDLOperation):
    """Gives a pointer a shape, and strides in elements."""

    name = "pto.make_tensor_view"
    ptr = operand_def(PtrType)
    shape = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    layout = opt_prop_def(LayoutAttr)
    result = result_def(TensorViewType)
    irdl_options = (_SEGMENTS,)
    traits = traits_def(Pure())

    def __init__(self, ptr: SSAValue, shape: Sequence[SSAValue], strides: Sequence[SSAValue]) -> None:
        view = TensorViewType([None] * len(shape), element_type_of(ptr.type))
        super().__init__(operands=[ptr, shape, strides], result_types=[view])

    def verify_(self) -> None:
        rank = len(self.result.type.shape)
        require(len(self.shape) == len(self.strides) == rank, f"needs {rank} sizes and {rank} strides")
        same_element = element_type_of(self.ptr.type) == self.result.type.element_type
        require(same_element, "cannot change the element type")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_list(keyword: str) -> list[SSAValue]:
            parser.parse_optional_punctuation(",")
            parser.parse_keyword(keyword)
            parser.parse_punctuation("=")
            return _parse_indices(parser)

        ptr = parser.parse_unresolved_operand()
        shape = parse_list("shape")
        strides = parse_list("strides")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        properties = {"layout": attributes.pop("layout", None)}
        view = parser.parse_type()
        operands = parser.resolve_operand(ptr, PtrType(element_type_of(view))), shape, strides
        return cls.build(operands=operands, result_types=[view], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.ptr)
        for keyword, values in (("shape", self.shape), ("strides", self.strides)):
            printer.print_string(f", {keyword} = ")
            with printer.in_square_brackets():
                printer.print_list(values, printer.print_ssa_value)
        printer.print_op_attributes(({"layout": self.layout} if self.layout else {}) | self.attributes)
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class PartitionViewOp(IRDLOperation):
    """The box of a tensor view that starts at `offsets`."""

    name = "pto.partition_view"
    source = operand_def(TensorViewType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    result = result_def(PartitionTensorViewType)
    irdl_options = (_SEGMENTS,)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `,` `offsets` `=` ` ` `[` $offsets `]` `,` `sizes` `=` ` ` `[` $sizes `]` attr-dict "
        "`:` type($source) `->` type($result)"
    )

    def __init__(self, source: SSAValue, offsets: Sequence[SSAValue], sizes: Sequence[SSAValue]) -> None:
        view = PartitionTensorViewType([constant_of(size) for size in sizes], element_type_of(source.type))
        super().__init__(operands=[source, offsets, sizes], result_types=[view])

    def verify_(self) -> None:
        rank = len(view_shape(self.source.type))
        require(len(self.offsets) == len(self.sizes) == rank, f"needs {rank} offsets and {rank} sizes")
        same_element = element_type_of(self.source.type) == self.result.type.element_type
        require(same_element, "cannot change the element type")
        sizes = [constant_of(size) for size in self.sizes]
        require(all(size is None or size > 0 for size in sizes), "needs sizes above zero")
        if len(stated := self.result.type.shape) == rank:
            agree = all(None in pair or pair[0] == pair[1] for pair in zip(sizes, stated))
            require(agree, f"has sizes that disagree with {self.result.type}")


@irdl_op_definition
class GetTensorViewDimOp(IRDLOperation):
    """The size of a view along one axis."""

    name = "pto.get_tensor_view_dim"
    tensor_view = operand_def(AnyOf.get(TensorViewType, MemRefType))
    dim_index = operand_def(IndexType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$tensor_view `,` $dim_index `:` type($tensor_view) `->` type($result) attr-dict"

    def __init__(self, tensor_view: SSAValue, dim_index: SSAValue) -> None:
        super().__init__(operands=[tensor_view, dim_index], result_types=[IndexType()])


@irdl_op_definition
class AllocTileOp(IRDLOperation):
    """A tile at `addr`, or where memory planning puts it. In a loop it has the same place each time."""

    name = "pto.alloc_tile"
    addr = opt_operand_def(I64)
    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)
    result = result_def(TileBufType)
    irdl_options = (_SEGMENTS,)
    assembly_format = (
        "(`addr` `=` $addr^)? (`valid_row` `=` $valid_row^)? (`valid_col` `=` $valid_col^)? attr-dict "
        "`:` type($result)"
    )

    def __init__(
        self,
        type: TileBufType,
        valid_row: SSAValue | None = None,
        valid_col: SSAValue | None = None,
        *,
        addr: SSAValue | None = None,
    ) -> None:
        # Nearly every instruction gets a new tile, and IRDL's constructor builds the segment sizes anew.
        optional = addr, valid_row, valid_col
        sizes = _segment_sizes(*(int(each is not None) for each in optional))
        Operation.__init__(
            self,
            operands=[each for each in optional if each is not None],
            result_types=[type],
            properties={_SEGMENTS.attribute_name: sizes},
        )

    def verify_(self) -> None:
        for name, size in zip(("valid_row", "valid_col"), self.result.type.data.valid):
            given = getattr(self, name) is not None
            require(given == (size is None), f"takes {name} exactly when the type has `?` for it")


class DeclarationOp(IRDLOperation):
    """A tile with no address yet. `tpop` or `tassign` gives it one."""

    result = result_def(TILE)
    assembly_format = "attr-dict `->` type($result)"

    def __init__(self, type: Attribute) -> None:
        super().__init__(result_types=[type])


@irdl_op_definition
class DeclareTileOp(DeclarationOp):
    """A tile with no memory yet: `tpop` or `tassign` gives it some."""

    name = "pto.declare_tile"


@irdl_op_definition
class DeclareTileMemRefOp(DeclarationOp):
    """`declare_tile` for a tile that is typed as a memref."""

    name = "pto.declare_tile_memref"


@irdl_op_definition
class PointerCastOp(IRDLOperation):
    """The on-chip memref at an address."""

    name = "pto.pointer_cast"
    addrs = var_operand_def(I64)
    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)
    config = opt_prop_def(TileBufConfigAttr)
    result = result_def(MemRefType)
    irdl_options = (_SEGMENTS, ParsePropInAttrDict())
    assembly_format = "`(` $addrs `)` ($valid_row^ `,` $valid_col)? attr-dict `:` type($result)"

    def __init__(self, addr: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[[addr], None, None], result_types=[type])

    @property
    def addr(self) -> SSAValue:
        return self.addrs[0]

    def verify_(self) -> None:
        require(self.addrs and tile_of_type(self.result.type), "needs an address and an on-chip memref")


@irdl_op_definition
class BindTileOp(IRDLOperation):
    """Gives an on-chip memref a layout and a valid shape."""

    name = "pto.bind_tile"
    source = operand_def(MemRefType)
    valid_row = opt_operand_def(IndexType)
    valid_col = opt_operand_def(IndexType)
    config = prop_def(TileBufConfigAttr)
    result = result_def(MemRefType)
    irdl_options = (_SEGMENTS, ParsePropInAttrDict())
    traits = traits_def(Pure())
    assembly_format = (
        "$source (`,` $valid_row^ `,` $valid_col)? attr-dict `:` type($source) `->` type($result)"
    )

    def __init__(self, source: SSAValue, config: TileBufConfigAttr) -> None:
        super().__init__(
            operands=[source, None, None], result_types=[source.type], properties={"config": config}
        )

    def verify_(self) -> None:
        require(tile_of_type(self.source.type) and tile_of_type(self.result.type), "takes on-chip memrefs")


@irdl_op_definition
class TAssignOp(IRDLOperation):
    """Moves a tile to another address. The result is the same tile."""

    name = "pto.tassign"
    tile = operand_def(TILE)
    addr = operand_def(I64)
    result = result_def(TILE)
    assembly_format = "$tile `,` $addr attr-dict `:` type($tile) `->` type($result)"

    def __init__(self, tile: SSAValue, addr: SSAValue) -> None:
        super().__init__(operands=[tile, addr], result_types=[tile.type])

    def verify_(self) -> None:
        require(self.tile.type == self.result.type, "cannot change the type of a tile")
        require(tile_of_type(self.tile.type), "takes an on-chip tile")


@irdl_op_definition
class SetValidShapeOp(IRDLOperation):
    """Changes the valid rows and columns of a tile whose type has `?` for both."""

    name = "pto.set_validshape"
    source = operand_def(TILE)
    valid_row = operand_def(IndexType)
    valid_col = operand_def(IndexType)
    assembly_format = "$source `,` $valid_row `,` $valid_col attr-dict `:` type($source)"

    def __init__(self, source: SSAValue, valid_row: SSAValue, valid_col: SSAValue) -> None:
        super().__init__(operands=[source, valid_row, valid_col])

    def verify_(self) -> None:
        dynamic = tile_of_type(self.source.type) and tile_of(self.source).valid == (None, None)
        require(dynamic, "needs a tile with `?` for both valid sizes")
        for value, size in zip((self.valid_row, self.valid_col), tile_of(self.source).shape):
            require(0 <= (constant_of(value) or 0) <= size, f"needs a valid size from 0 to {size}")


@irdl_op_definition
class SubsetOp(IRDLOperation):
    """A window of a tile, which shares its memory and keeps its strides."""

    name = "pto.subset"
    source = operand_def(TileBufType)
    offsets = var_operand_def(IndexType)
    sizes = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(TileBufType)

    def __init__(self, source: SSAValue, offsets: Sequence[SSAValue], sizes: Sequence[int]) -> None:
        parent = tile_of(source)

        def valid_size(valid: int | None, offset: int | None, size: int) -> int | None:
            # The parent's valid size repeats, so that each half of a double buffer is valid alike.
            return None if valid is None or offset is None else valid and min(size, valid - offset % valid)

        valid = tuple(map(valid_size, parent.valid, map(constant_of, offsets), sizes))
        super().__init__(
            operands=[source, offsets],
            result_types=[TileBufType(parent._replace(rows=sizes[0], cols=sizes[1], valid=valid))],
            properties={"sizes": ArrayAttr(IntegerAttr(size, i64) for size in sizes)},
        )

    def verify_(self) -> None:
        parent = tile_of(self.source)
        window = tile_of(self.result)
        sizes = tuple(size.value.data for size in self.sizes)
        require(len(self.offsets) == 2 and sizes == window.shape, "needs two offsets and two sizes")
        for offset, size, whole, box in zip(self.offsets, sizes, parent.shape, parent.box):
            start = constant_of(offset) or 0
            require(0 <= start <= whole - size, f"takes {size} from {start} on, of an axis of {whole}")
            require(start % box == size % box == 0, f"cuts through fractals of {box}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        source = parser.parse_unresolved_operand()
        offsets = _parse_indices(parser)
        parser.parse_keyword("sizes")
        sizes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parse_type_or_tile(parser)
        if not isinstance(type, TileBufType) or not len(offsets) == len(sizes) == 2:
            parser.raise_error("'pto.subset' needs a tile, two offsets and two sizes", start)
        op = cls(parser.resolve_operand(source, type), offsets, sizes)
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        with printer.in_square_brackets():
            printer.print_list(self.offsets, printer.print_ssa_value)
        printer.print_string(f" sizes {list(tile_of(self.result).shape)}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.source.type}")


class ReinterpretOp(IRDLOperation):
    """The bytes of a tile, seen as a tile of another type."""

    source = operand_def(TileBufType)
    result = result_def(TileBufType)
    assembly_format = "$source attr-dict `:` type($source) `->` type($result)"

    def __init__(self, source: SSAValue, type: TileBufType) -> None:
        super().__init__(operands=[source], result_types=[type])


@irdl_op_definition
class TReshapeOp(ReinterpretOp):
    """The same bytes with another shape or layout."""

    name = "pto.treshape"

    def verify_(self) -> None:
        old = tile_of(self.source)
        new = tile_of(self.result)
        require((old.space, old.size) == (new.space, new.size), "must keep the space and the size in bytes")
        require((old.box == (1, 1)) == (new.box == (1, 1)), "cannot add or remove fractals")


@irdl_op_definition
class BitcastOp(ReinterpretOp):
    """The same shape with another element type, which may be narrower."""

    name = "pto.bitcast"

    def verify_(self) -> None:
        old = tile_of(self.source)
        new = tile_of(self.result)
        require(old._replace(element=new.element) == new, "changes the element type and nothing else")
        require(new.size <= old.size, "cannot give more bytes than its source has")
