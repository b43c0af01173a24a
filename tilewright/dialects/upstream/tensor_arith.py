"""The `arith` ops that xDSL lacks, or refuses on tensors. Each of the latter is a subclass of xDSL's."""

from collections.abc import Callable
from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, IntegerType, TensorType, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.forms import (
    parse_after,
    parse_operands,
    parse_types,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import bit_width, element_of, with_element

_NO_FLAGS = arith.FastMathFlagsAttr("none")


class _Comparison(IRDLOperation):
    PREDICATES: ClassVar[list[str]]
    ELEMENTS: ClassVar[type | tuple[type, ...]]

    def __init__(self, lhs: SSAValue | Operation, rhs: SSAValue | Operation, predicate: int | str) -> None:
        number = self.PREDICATES.index(predicate) if isinstance(predicate, str) else predicate
        Operation.__init__(
            self,
            operands=[SSAValue.get(lhs), SSAValue.get(rhs)],
            result_types=[with_element(SSAValue.get(lhs).type, i1)],
            properties={"predicate": _PREDICATE_NUMBERS[number]},
        )

    @property
    def predicate_name(self) -> str:
        predicate = self.properties["predicate"]
        assert isinstance(predicate, IntegerAttr)
        require(0 <= predicate.value.data < len(self.PREDICATES), "has no such predicate")
        return self.PREDICATES[predicate.value.data]

    def verify_(self) -> None:
        require(len(self.operands) == 2 and len(self.results) == 1, "takes two operands and gives one result")
        lhs, rhs = self.operands
        require(
            isinstance(element_of(lhs.type), self.ELEMENTS),
            f"cannot apply '{self.predicate_name}' to this type",
        )
        require_type("the second operand", rhs, lhs.type)
        require_type("the result", self.results[0], with_element(lhs.type, i1))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        predicate = parser.parse_optional_identifier_or_str_literal()
        if predicate is None or predicate not in cls.PREDICATES:
            parser.raise_error(f"expected a predicate: {', '.join(cls.PREDICATES)}", position)
        parser.parse_punctuation(",")
        operands = parse_operands(parser)
        flags = (
            arith.FastMathFlagsAttr.parse_parameter(parser)
            if parser.parse_optional_keyword("fastmath")
            else None
        )
        attributes = parser.parse_optional_attr_dict()
        type = parse_after(parser, ":")
        lhs, rhs = parser.resolve_operands(operands, [type, type], position)
        op = cls(lhs, rhs, predicate)
        op.attributes |= attributes
        if flags:
            op.properties["fastmath"] = arith.FastMathFlagsAttr(flags)
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", [self.predicate_name, *self.operands])
        if (
            isinstance(flags := self.properties.get("fastmath"), arith.FastMathFlagsAttr)
            and flags != _NO_FLAGS
        ):
            printer.print_string(" fastmath")
            flags.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        print_parts(printer, " : ", self.operands[0].type)


_PREDICATE_NUMBERS = [IntegerAttr(number, i64) for number in range(16)]


class CmpiOp(_Comparison, arith.CmpiOp):
    PREDICATES = arith.CMPI_COMPARISON_OPERATIONS
    ELEMENTS = (IntegerType, IndexType)
    # xDSL's canonicalization would put a scalar constant in place of a tensor.
    traits = traits_def(Pure())


class CmpfOp(_Comparison, arith.CmpfOp):
    PREDICATES = arith.CMPF_COMPARISON_OPERATIONS
    ELEMENTS = AnyFloat.__args__


class SelectOp(arith.SelectOp):
    def verify_(self) -> None:
        require(
            len(self.operands) == 3 and len(self.results) == 1, "takes three operands and gives one result"
        )
        if self.cond.type != i1:
            require_type("the condition", self.cond, with_element(self.result.type, i1))
        for choice in (self.lhs, self.rhs):
            require_type("each choice", choice, self.result.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        *condition, type = parse_types(parser)
        op = cls(*parser.resolve_operands(operands, [*(condition or [i1]), type, type], position))
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        condition = [self.cond.type] if isinstance(self.cond.type, TensorType) else []
        print_parts(printer, " : ", [*condition, self.result.type])


def _is_integer(type: Attribute) -> bool:
    return isinstance(type, IntegerType)


def _widens(source: Attribute, target: Attribute) -> bool:
    return _is_integer(source) and _is_integer(target) and bit_width(source) < bit_width(target)


def _narrows(source: Attribute, target: Attribute) -> bool:
    return _widens(target, source)


def _to_float(source: Attribute, target: Attribute) -> bool:
    return _is_integer(source) and isinstance(target, AnyFloat)


def _from_float(source: Attribute, target: Attribute) -> bool:
    return _to_float(target, source)


def _to_or_from_index(source: Attribute, target: Attribute) -> bool:
    return {type(source), type(target)} == {IntegerType, IndexType}


class _Cast(IRDLOperation):
    CONVERTS: ClassVar[Callable[[Attribute, Attribute], bool]]

    def __init__(self, input: SSAValue | Operation, target_type: Attribute) -> None:
        Operation.__init__(self, operands=[SSAValue.get(input)], result_types=[target_type])

    def verify_(self) -> None:
        require(len(self.operands) == len(self.results) == 1, "takes one operand and gives one result")
        source = self.operands[0].type
        target = self.results[0].type
        converts = type(self).CONVERTS(element_of(source), element_of(target))
        if not converts or with_element(source, element_of(target)) != target:
            raise VerifyException(f"cannot convert {source} to {target}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        op = cls(parser.resolve_operand(operand, parse_after(parser, ":")), parse_after(parser, "to"))
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        printer.print_op_attributes(self.attributes)
        print_parts(printer, " : ", self.operand_types, " to ", self.result_types)


class ExtSIOp(_Cast, arith.ExtSIOp):
    CONVERTS = _widens


class ExtUIOp(_Cast, arith.ExtUIOp):
    CONVERTS = _widens


class TruncIOp(_Cast, arith.TruncIOp):
    CONVERTS = _narrows


class SIToFPOp(_Cast, arith.SIToFPOp):
    CONVERTS = _to_float


class UIToFPOp(_Cast, arith.UIToFPOp):
    CONVERTS = _to_float


class FPToSIOp(_Cast, arith.FPToSIOp):
    CONVERTS = _from_float


class FPToUIOp(_Cast, arith.FPToUIOp):
    CONVERTS = _from_float


class IndexCastOp(_Cast, arith.IndexCastOp):
    CONVERTS = _to_or_from_index


@irdl_op_definition
class IndexCastUIOp(_Cast):
    name = "arith.index_castui"

    CONVERTS: ClassVar = _to_or_from_index
    input = operand_def()
    result = result_def()

    traits = traits_def(Pure())


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"

    traits = traits_def(Pure())


OPS: tuple[type[Operation], ...] = (
    *(CmpiOp, CmpfOp, SelectOp, RemfOp, IndexCastOp, IndexCastUIOp),
    *(ExtSIOp, ExtUIOp, TruncIOp, SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp),
)
