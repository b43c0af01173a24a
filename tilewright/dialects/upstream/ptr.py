"""The scalar pointer arithmetic of MLIR's `ptr` dialect, which Meta's triton-shared writes and xDSL lacks."""

from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    base,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.forms import CustomSyntaxOp, parse_after, parse_operands, parse_types, print_parts

_OFFSET = base(IntegerType) | base(IndexType)


@irdl_attr_definition
class GenericSpaceAttr(ParametrizedAttribute):
    name = "ptr.generic_space"


@irdl_attr_definition
class DefaultSpaceAttr(ParametrizedAttribute):
    name = "tptr.default_memory_space"


@irdl_attr_definition
class PtrType(ParametrizedAttribute, TypeAttribute):
    """An address, with no element type."""

    name = "ptr.ptr"

    space: GenericSpaceAttr | DefaultSpaceAttr


@irdl_op_definition
class PtrAddOp(CustomSyntaxOp):
    """The address that is `offset` bytes on."""

    name = "ptr.ptr_add"

    base = operand_def(PtrType)
    offset = operand_def(_OFFSET)
    result = result_def(PtrType)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parse_types(parser)
        return cls.assemble(parser, operands, types, types[:1], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        self.print_attributes(printer)
        print_parts(printer, " : ", self.operand_types)


@irdl_op_definition
class TypeOffsetOp(CustomSyntaxOp):
    """The bytes from one element of a type to the next."""

    name = "ptr.type_offset"

    element = prop_def(Attribute, prop_name="elementType")
    result = result_def(_OFFSET)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        element = parser.parse_type()
        attributes = parser.parse_optional_attr_dict()
        return cls.assemble(parser, [], [], [parse_after(parser, ":")], attributes, elementType=element)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.element)
        self.print_attributes(printer, ["elementType"])
        print_parts(printer, " : ", self.result.type)


PTR = Dialect("ptr", [PtrAddOp, TypeOffsetOp], [PtrType, GenericSpaceAttr])
TPTR = Dialect("tptr", [], [DefaultSpaceAttr])
