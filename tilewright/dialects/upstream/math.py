"""MLIR's `math`: all of xDSL's, and the ops that it lacks."""

from typing import Self

from xdsl.dialects.builtin import AnyFloat, i1
from xdsl.dialects.math import *  # noqa: F403
from xdsl.dialects.math import FloatingPointLikeUnaryMathOperation
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.forms import CustomSyntaxOp, parse_after, print_parts, require, require_type
from tilewright.dialects.shapes import element_of, with_element


@irdl_op_definition
class ErfcOp(FloatingPointLikeUnaryMathOperation):
    name = "math.erfc"

    traits = traits_def(Pure())


class _Classification(CustomSyntaxOp):
    operand = operand_def()
    fastmath = opt_prop_def()
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, operand: SSAValue) -> None:
        super().__init__(operands=[operand], result_types=[with_element(operand.type, i1)])

    def verify_(self) -> None:
        require(isinstance(element_of(self.operand.type), AnyFloat), "works on floats")
        require_type("the result", self.result, with_element(self.operand.type, i1))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        type = parse_after(parser, ":")
        return cls.assemble(parser, [operand], [type], [with_element(type, i1)], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operand)
        self.print_attributes(printer, ["fastmath"])
        print_parts(printer, " : ", self.operand.type)


@irdl_op_definition
class IsNaNOp(_Classification):
    name = "math.isnan"


@irdl_op_definition
class IsInfOp(_Classification):
    name = "math.isinf"


@irdl_op_definition
class IsFiniteOp(_Classification):
    name = "math.isfinite"


OPS: tuple[type[Operation], ...] = (ErfcOp, IsNaNOp, IsInfOp, IsFiniteOp)
