"""The syntax that the ops of `cpu` share. An operand is defined before its use, so its type is left out."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Self

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from tilewright.dialects.forms import CustomSyntaxOp, parse_operands, parse_types, print_parts


@lru_cache(maxsize=4096)
def _array(numbers: tuple[int, ...]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, numbers)


def array(numbers: Iterable[int]) -> DenseArrayBase:
    return _array(tuple(numbers))


def integer(number: int) -> IntegerAttr:
    return IntegerAttr(number, i64)


def numbers_of(op: Operation, name: str) -> tuple[int, ...]:
    """The property `name`, an array."""
    numbers = op.properties[name]
    assert isinstance(numbers, DenseArrayBase)
    return numbers.get_values()


def _defined(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is used before it is defined", operand.span)
    return values[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return _defined(parser, parser.parse_unresolved_operand())


def parse_values(parser: Parser) -> list[SSAValue]:
    return [_defined(parser, operand) for operand in parse_operands(parser)]


class CpuOp(CustomSyntaxOp):
    """Written `name %operands {properties} : result types`, and then any region."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_values(parser)
        op = cls.parse_rest(parser, operands)
        if cls.get_irdl_definition().regions:
            parser.parse_keyword("do")
            op.add_region(parser.parse_region())
        return op

    @classmethod
    def parse_rest(cls, parser: Parser, operands: list[SSAValue], **spelled: Attribute) -> Self:
        attributes = parser.parse_optional_attr_dict()
        types = parse_types(parser) if parser.parse_optional_punctuation(":") else []
        op = cls.assemble(parser, [], [], types, attributes, **spelled)
        op.operands = operands
        return op

    def print(self, printer: Printer) -> None:
        if self.operands:
            print_parts(printer, " ", self.operands)
        self.print_rest(printer)
        for region in self.regions:
            printer.print_string(" do ")
            printer.print_region(region)

    def print_rest(self, printer: Printer, *spelled: str) -> None:
        self.print_attributes(printer, spelled)
        if self.results:
            print_parts(printer, " : ", self.result_types)
