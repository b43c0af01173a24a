"""`memref.reinterpret_cast`, also of unranked memrefs, and with sizes that only the type fixes."""

from typing import Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, UnrankedMemRefType
from xdsl.parser import Parser

from tilewright.dialects.forms import parse_after, require
from tilewright.dialects.tts.index_lists import parse_labelled_list, require_list, split


class ReinterpretCastOp(memref.ReinterpretCastOp):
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
