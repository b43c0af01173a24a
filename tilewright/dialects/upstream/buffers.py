"""The ops on memrefs that xDSL does not read as MLIR prints them."""

from typing import Self

from xdsl.dialects import bufferization, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, TensorType, UnitAttr, UnrankedMemRefType
from xdsl.irdl import IRDLOperation, base, irdl_op_definition, operand_def, opt_prop_def, opt_result_def
from xdsl.parser import Parser

from tilewright.dialects.forms import parse_after, parse_operands, require
from tilewright.dialects.tts.index_lists import parse_labelled_list, require_list, split


class ReinterpretCastOp(memref.ReinterpretCastOp):
    """Also of an unranked memref, and with sizes that only the type fixes."""

    def verify_(self) -> None:
        require(isinstance(self.source.type, MemRefType | UnrankedMemRefType), "takes a memref")
        require(len(self.results) == 1 and isinstance(self.result.type, MemRefType), "gives a ranked memref")
        shape = self.result.type.get_shape()
        require_list("offset", self.static_offsets, self.offsets, 1)
        require_list("sizes", self.static_sizes, self.sizes, len(shape))
        require_list("strides", self.static_strides, self.strides, len(shape))
        agree = all(size in (own, DYNAMIC_INDEX) for size, own in zip(self.static_sizes.get_values(), shape))
        require(agree, "has sizes that are not those of its result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        parser.parse_keyword("to")
        lists = [split(parse_labelled_list(parser, label)) for label in ("offset", "sizes", "strides")]
        static, dynamic = zip(*lists)
        attributes = parser.parse_optional_attr_dict()
        buffer = parser.resolve_operand(source, parse_after(parser, ":"))
        op = cls(buffer, *dynamic, *static, parse_after(parser, "to"))  # type: ignore[call-arg]
        op.attributes |= attributes
        return op


class CopyOp(memref.CopyOp):
    """Printed in generic form, the only one that xDSL reads."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        types = parse_after(parser, ":"), parse_after(parser, "to")
        return cls.create(operands=parser.resolve_operands(operands, types, position), attributes=attributes)


class CastOp(memref.CastOp):
    """Printed in generic form, the only one that xDSL reads."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        operands = [parser.resolve_operand(source, parse_after(parser, ":"))]
        return cls.create(operands=operands, result_types=[parse_after(parser, "to")], attributes=attributes)


@irdl_op_definition
class MaterializeInDestinationOp(IRDLOperation):
    """xDSL's refuses a strided destination."""

    name = "bufferization.materialize_in_destination"

    source = operand_def(TensorType)
    dest = operand_def(base(TensorType) | base(MemRefType))
    result = opt_result_def(TensorType)
    restrict = opt_prop_def(UnitAttr)
    writable = opt_prop_def(UnitAttr)

    assembly_format = bufferization.MaterializeInDestinationOp.assembly_format

    def verify_(self) -> None:
        source, dest = ((type.get_shape(), type.element_type) for type in self.operand_types)  # type: ignore[attr-defined]
        require(source == dest, "needs a destination of its source's shape and element type")
