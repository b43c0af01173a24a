"""triton-shared's accesses, spelled as it spells them."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerType, i1, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from tilewright.dialects.forms import CustomSyntaxOp, parse_after, print_parts, require, require_type
from tilewright.dialects.shapes import element_of, shape_of, with_element
from tilewright.dialects.tt.types import (
    PointerType,
    accessed_type,
    is_integer,
    is_tile,
    parse_short_type,
    print_short_type,
    require_tensor,
)
from tilewright.dialects.tts.index_lists import STATIC_LIST, Index, merged, require_list, split


def _verify_prefixes(
    ptr: SSAValue, value: SSAValue, static: DenseArrayBase[IntegerType], dynamic: Sequence[SSAValue]
) -> None:
    rank = len(require_tensor("the value", value))
    require_type("the value", value, accessed_type(ptr.type))
    require_list("mask lengths", static, dynamic, rank if len(static) else 0)


@irdl_op_definition
class LoadOp(IRDLOperation):
    """Reads a prefix of each axis, or all if there are no `mask_dims`. Other elements give `other`."""

    name = "tts.load"

    ptr = operand_def()
    dynamic_mask_dims = var_operand_def(IndexType)
    other = opt_operand_def()
    static_mask_dims = prop_def(STATIC_LIST)
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(self, ptr: SSAValue, mask_dims: Sequence[Index] = (), other: SSAValue | None = None) -> None:
        static, dynamic = split(mask_dims)
        super().__init__(
            operands=[ptr, dynamic, other],
            result_types=[accessed_type(ptr.type)],
            properties={"static_mask_dims": static},
        )

    @property
    def mask_dims(self) -> list[Index]:
        return merged(self.static_mask_dims, self.dynamic_mask_dims)

    def verify_(self) -> None:
        _verify_prefixes(self.ptr, self.result, self.static_mask_dims, self.dynamic_mask_dims)
        require_type("`other`", self.other, element_of(self.result.type))


@irdl_op_definition
class StoreOp(IRDLOperation):
    """Writes a prefix of each axis, or all if there are no `mask_dims`."""

    name = "tts.store"

    ptr = operand_def()
    value = operand_def()
    dynamic_mask_dims = var_operand_def(IndexType)
    static_mask_dims = prop_def(STATIC_LIST)

    traits = traits_def(MemoryWriteEffect())

    def __init__(self, ptr: SSAValue, value: SSAValue, mask_dims: Sequence[Index] = ()) -> None:
        static, dynamic = split(mask_dims)
        super().__init__(operands=[ptr, value, dynamic], properties={"static_mask_dims": static})

    @property
    def mask_dims(self) -> list[Index]:
        return merged(self.static_mask_dims, self.dynamic_mask_dims)

    def verify_(self) -> None:
        _verify_prefixes(self.ptr, self.value, self.static_mask_dims, self.dynamic_mask_dims)


class _UnstructuredOp(CustomSyntaxOp):
    ptr = operand_def(PointerType)
    offset = operand_def()

    def verify_elements(self, value: SSAValue, mask: SSAValue | None) -> None:
        offsets = self.offset.type
        element = accessed_type(self.ptr.type)
        require(is_integer(offsets) and is_tile(offsets), "the offsets must be integers")
        require(not shape_of(element), "the base must point to a scalar")
        require_type("the value", value, with_element(offsets, element))
        require_type("the mask", mask, with_element(offsets, i1))

    @staticmethod
    def parse_address(parser: Parser) -> list[UnresolvedOperand]:
        base = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            return [base, parser.parse_unresolved_operand()]

    @staticmethod
    def parse_address_types(parser: Parser) -> list[Attribute]:
        with parser.in_parens():
            return [parse_short_type(parser), parse_after(parser, ",")]

    def print_address_types(self, printer: Printer) -> None:
        with printer.in_parens():
            print_short_type(printer, self.ptr.type)
            print_parts(printer, ", ", self.offset.type)


def _parse_named_operand(parser: Parser, name: str) -> list[UnresolvedOperand]:
    if parser.parse_optional_keyword(name) is None:
        return []
    parser.parse_punctuation("=")
    return [parser.parse_unresolved_operand()]


@irdl_op_definition
class GatherOp(_UnstructuredOp):
    """Reads at offsets from one base. Elements that the mask switches off give the scalar `default`."""

    name = "tts.gather"

    ptr = operand_def(PointerType)
    offset = operand_def()
    mask = opt_operand_def()
    other = opt_operand_def()
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self, ptr: SSAValue, offset: SSAValue, mask: SSAValue | None = None, other: SSAValue | None = None
    ) -> None:
        result = with_element(offset.type, accessed_type(ptr.type))
        super().__init__(operands=[ptr, offset, mask, other], result_types=[result])

    def verify_(self) -> None:
        self.verify_elements(self.result, self.mask)
        require_type("the default", self.other, element_of(self.result.type))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        address = cls.parse_address(parser)
        mask = _parse_named_operand(parser, "mask")
        other = _parse_named_operand(parser, "default")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = cls.parse_address_types(parser)
        result = parse_after(parser, "->")
        types += [with_element(result, i1)] * len(mask) + [element_of(result)] * len(other)
        sizes = DenseArrayBase.from_list(i32, [1, 1, len(mask), len(other)])
        return cls.assemble(
            parser, address + mask + other, types, [result], attributes, operandSegmentSizes=sizes
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.ptr, "[", self.offset, "]")
        print_parts(printer, self.mask and " mask = ", self.mask, self.other and " default = ", self.other)
        self.print_attributes(printer)
        printer.print_string(" : ")
        self.print_address_types(printer)
        print_parts(printer, " -> ", self.result.type)


@irdl_op_definition
class ScatterOp(_UnstructuredOp):
    """Writes at offsets from one base."""

    name = "tts.scatter"

    ptr = operand_def(PointerType)
    offset = operand_def()
    value = operand_def()
    mask = opt_operand_def()

    traits = traits_def(MemoryWriteEffect())

    def __init__(
        self, ptr: SSAValue, offset: SSAValue, value: SSAValue, mask: SSAValue | None = None
    ) -> None:
        super().__init__(operands=[ptr, offset, value, mask])

    def verify_(self) -> None:
        self.verify_elements(self.value, self.mask)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_keyword("into")
        address = cls.parse_address(parser)
        mask = _parse_named_operand(parser, "mask")
        attributes = parser.parse_optional_attr_dict()
        type = parse_after(parser, ":")
        parser.parse_keyword("into")
        types = [*cls.parse_address_types(parser), type, *[with_element(type, i1)] * len(mask)]
        return cls.assemble(parser, [*address, value, *mask], types, [], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, " into ", self.ptr, "[", self.offset, "]")
        print_parts(printer, self.mask and " mask = ", self.mask)
        self.print_attributes(printer)
        print_parts(printer, " : ", self.value.type, " into ")
        self.print_address_types(printer)
