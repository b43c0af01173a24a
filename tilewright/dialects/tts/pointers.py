"""triton-shared's structured pointers, spelled as it spells them."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, i1, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    AttrSizedResultSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.forms import parse_after, print_parts, require, require_type
from tilewright.dialects.shapes import shape_of, tile_type
from tilewright.dialects.tt.types import (
    PointerType,
    accessed_type,
    is_integer,
    parse_short_type,
    print_short_type,
    require_axis,
)
from tilewright.dialects.tts.index_lists import (
    STATIC_LIST,
    Index,
    merged,
    parse_label,
    parse_labelled_integers,
    parse_labelled_list,
    require_list,
    split,
)


class _StructuredPointerOp(IRDLOperation):
    sizes = prop_def(STATIC_LIST)
    static_strides = prop_def(STATIC_LIST)
    static_offsets = prop_def(STATIC_LIST)
    result = result_def()

    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_layout(self, strides: Sequence[SSAValue], offsets: Sequence[SSAValue]) -> None:
        sizes = self.sizes.get_values()
        require(sizes, "needs at least one size")
        require_list("strides", self.static_strides, strides, len(sizes))
        require_list("offsets", self.static_offsets, offsets, len(sizes))
        fits = accessed_type(self.result.type) == tile_type(sizes, accessed_type(self.operands[0].type))
        require(fits, "the result must point to the base's elements, in a tile of the stated sizes")

    def print_types(self, printer: Printer, *leading: SSAValue) -> None:
        printer.print_op_attributes(self.attributes)
        print_parts(printer, " : ", *(part for value in leading for part in (value.type, " ")))
        print_short_type(printer, self.operands[0].type)
        print_parts(printer, " to ", self.result.type)


def _block_pointer(base: SSAValue, sizes: Sequence[int]) -> Attribute:
    return PointerType(tile_type(sizes, accessed_type(base.type)))


@irdl_op_definition
class MakeTensorPtrOp(_StructuredPointerOp):
    """Element `i` is at `base + sum(offsets[d] + i[d] * strides[d])`: offsets are already scaled.

    With an `order` it is a block pointer into an array of `shape`. Without one, a `shape[d]` other than zero
    is the scaled bound at which axis `d` wraps.
    """

    name = "tts.make_tptr"

    base = operand_def(PointerType)
    dynamic_strides = var_operand_def(IndexType)
    dynamic_offsets = var_operand_def(IndexType)
    dynamic_shape = var_operand_def(IndexType)
    static_shape = prop_def(STATIC_LIST)
    order = prop_def(DenseArrayBase.constr(i32))

    def __init__(
        self,
        base: SSAValue,
        sizes: Sequence[int],
        strides: Sequence[Index],
        offsets: Sequence[Index],
        shape: Sequence[Index] | None = None,
        order: Sequence[int] = (),
        result_type: Attribute | None = None,
    ) -> None:
        lists = {
            "strides": split(strides),
            "offsets": split(offsets),
            "shape": split(shape or [0] * len(sizes)),
        }
        properties = {f"static_{name}": static for name, (static, _) in lists.items()}
        properties |= {
            "sizes": DenseArrayBase.from_list(i64, sizes),
            "order": DenseArrayBase.from_list(i32, order),
        }
        super().__init__(
            operands=[base, *(dynamic for _, dynamic in lists.values())],
            result_types=[
                result_type or (_block_pointer(base, sizes) if order else tile_type(sizes, base.type))
            ],
            properties=properties,
        )

    @property
    def strides(self) -> list[Index]:
        return merged(self.static_strides, self.dynamic_strides)

    @property
    def offsets(self) -> list[Index]:
        return merged(self.static_offsets, self.dynamic_offsets)

    @property
    def shape(self) -> list[Index]:
        return merged(self.static_shape, self.dynamic_shape)

    def verify_(self) -> None:
        self.verify_layout(self.dynamic_strides, self.dynamic_offsets)
        require_list("entries of shape", self.static_shape, self.dynamic_shape, len(self.sizes))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        base = parser.parse_unresolved_operand()
        parser.parse_keyword("to")
        sizes = parse_labelled_integers(parser, "sizes")
        strides, offsets, shape = (
            parse_labelled_list(parser, label) for label in ("strides", "offsets", "shape")
        )
        order = parse_labelled_integers(parser, "order")
        attributes = parser.parse_optional_attr_dict()
        pointer = parser.resolve_operand(base, parse_after(parser, ":", lambda: parse_short_type(parser)))
        op = cls(pointer, sizes, strides, offsets, shape, order, parse_after(parser, "to"))
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.base, " to sizes: [", self.sizes.get_values())
        print_parts(printer, "], strides: [", self.strides, "], offsets: [", self.offsets)
        print_parts(printer, "], shape: [", self.shape, "], order: [", self.order.get_values(), "]")
        self.print_types(printer)


@irdl_op_definition
class MakeGatherScatterTensorPtrOp(_StructuredPointerOp):
    """Strided on all axes but one, where element `i` adds `gather_scatter_offset[i] * stride`."""

    name = "tts.make_gather_scatter_tptr"

    base = operand_def(PointerType)
    gather_scatter_offset = operand_def()
    dynamic_strides = var_operand_def(IndexType)
    dynamic_offsets = var_operand_def(IndexType)
    gather_scatter_mask = opt_operand_def()
    gather_scatter_dim = prop_def(IntegerAttr)

    def __init__(
        self,
        base: SSAValue,
        sizes: Sequence[int],
        axis: int,
        index: SSAValue,
        strides: Sequence[Index],
        offsets: Sequence[Index],
        mask: SSAValue | None = None,
        result_type: Attribute | None = None,
    ) -> None:
        (static_strides, dynamic_strides) = split(strides)
        (static_offsets, dynamic_offsets) = split(offsets)
        super().__init__(
            operands=[base, index, dynamic_strides, dynamic_offsets, mask],
            result_types=[result_type or _block_pointer(base, sizes)],
            properties={
                "gather_scatter_dim": IntegerAttr(axis, i32),
                "sizes": DenseArrayBase.from_list(i64, sizes),
                "static_strides": static_strides,
                "static_offsets": static_offsets,
            },
        )

    @property
    def strides(self) -> list[Index]:
        return merged(self.static_strides, self.dynamic_strides)

    @property
    def offsets(self) -> list[Index]:
        return merged(self.static_offsets, self.dynamic_offsets)

    def verify_(self) -> None:
        self.verify_layout(self.dynamic_strides, self.dynamic_offsets)
        axis = self.gather_scatter_dim.value.data
        sizes = self.sizes.get_values()
        index = self.gather_scatter_offset
        require_axis(axis, len(sizes))
        fits = is_integer(index.type) and shape_of(index.type) == (sizes[axis],)
        require(fits, f"the gathered offsets must be {sizes[axis]} integers")
        require_type("the mask", self.gather_scatter_mask, tile_type([sizes[axis]], i1))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        base = parser.parse_unresolved_operand()
        parser.parse_keyword("to")
        sizes = parse_labelled_integers(parser, "sizes")
        parse_label(parser, "gather_scatter_dim")
        axis = parser.parse_integer()
        parse_label(parser, "gather_scatter_offset")
        vectors = [parser.parse_unresolved_operand()]
        if parser.parse_optional_keyword("gather_scatter_mask"):
            parser.parse_punctuation(":")
            vectors.append(parser.parse_unresolved_operand())
        strides, offsets = (parse_labelled_list(parser, label) for label in ("strides", "offsets"))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        index, *mask = (parser.resolve_operand(vector, parser.parse_type()) for vector in vectors)
        pointer = parser.resolve_operand(base, parse_short_type(parser))
        op = cls(
            pointer,
            sizes,
            axis,
            index,
            strides,
            offsets,
            mask[0] if mask else None,
            parse_after(parser, "to"),
        )
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        index = self.gather_scatter_offset
        mask = self.gather_scatter_mask
        print_parts(printer, " ", self.base, " to sizes: [", self.sizes.get_values(), "]")
        print_parts(printer, " gather_scatter_dim: ", self.gather_scatter_dim.value.data)
        print_parts(printer, " gather_scatter_offset: ", index, mask and " gather_scatter_mask: ", mask)
        print_parts(printer, ", strides: [", self.strides, "], offsets: [", self.offsets, "]")
        self.print_types(printer, *([index, mask] if mask else [index]))


@irdl_op_definition
class GetStructuredStateOp(IRDLOperation):
    """Gives a value again, with an offset and a stride for each axis. triton-shared uses it internally."""

    name = "tts.get_structured_state"

    input = operand_def()
    structured = result_def()
    offsets = var_result_def(IndexType)
    strides = var_result_def(IndexType)

    traits = traits_def(Pure())
    irdl_options = (AttrSizedResultSegments(as_property=True),)

    def __init__(self, input: SSAValue) -> None:
        rank = len(shape_of(accessed_type(input.type) if isinstance(input.type, PointerType) else input.type))
        super().__init__(
            operands=[input], result_types=[input.type, [IndexType()] * max(rank, 1), [IndexType()] * rank]
        )

    def verify_(self) -> None:
        require_type("the first result", self.structured, self.input.type)
