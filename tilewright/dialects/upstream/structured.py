"""The linalg ops that xDSL lacks, types too narrowly, or prints without their attributes."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, ArrayAttr, DenseArrayBase, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.forms import parse_after, print_parts
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import tensor_arith


def _cast_signed(block: Block, value: SSAValue, element: Attribute) -> SSAValue:
    """As MLIR converts each operand of a named op."""
    if value.type == element:
        return value
    widens = bit_width(value.type) < bit_width(element)
    kind: type[Operation]
    match isinstance(value.type, AnyFloat), isinstance(element, AnyFloat):
        case True, True:
            kind = arith.ExtFOp if widens else arith.TruncFOp
        case True, False:
            kind = tensor_arith.FPToSIOp
        case False, True:
            kind = tensor_arith.SIToFPOp
        case _:
            kind = tensor_arith.ExtSIOp if widens else tensor_arith.TruncIOp
    cast = kind.create(operands=[value], result_types=[element])
    block.add_op(cast)
    return cast.results[0]


class MatmulOp(linalg.MatmulOp):
    """Also of factors whose type is not that of the sum."""

    @classmethod
    def get_hidden_region(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        block = Block(arg_types=cls.body_arg_types((*inputs, *outputs)))
        *factors, total = block.args
        is_float = isinstance(total.type, AnyFloat)
        multiply, add = (arith.MulfOp, arith.AddfOp) if is_float else (arith.MuliOp, arith.AddiOp)
        left, right = (_cast_signed(block, factor, total.type) for factor in factors)
        product = multiply(left, right)
        sum = add(total, product)
        block.add_ops([product, sum, linalg.YieldOp(sum)])
        return Region(block)


_BATCH_MAPS = ArrayAttr(
    AffineMapAttr(AffineMap.from_callable(axes))
    for axes in (lambda b, i, _, k: (b, i, k), lambda b, _, j, k: (b, k, j), lambda b, i, j, _: (b, i, j))
)


@irdl_op_definition
class BatchMatmulOp(linalg.NamedOperation):
    name = "linalg.batch_matmul"

    PRINT_ATTRS_IN_FRONT: ClassVar[bool] = True

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr], default_value=_BATCH_MAPS)

    def __init__(self, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> None:
        types = [output.type for output in outputs]
        super().__init__(inputs, outputs, types, hidden_region=self.get_hidden_region(inputs, outputs))

    @classmethod
    def get_hidden_region(cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        return MatmulOp.get_hidden_region(inputs, outputs)

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return [each.data for each in self.indexing_maps]

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return ArrayAttr([*[IteratorTypeAttr.parallel()] * 3, IteratorTypeAttr.reduction()])


class _AttributesLast(Operation):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        op.attributes |= parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        super().print(printer)
        printer.print_op_attributes(self.attributes)


class BroadcastOp(_AttributesLast, linalg.BroadcastOp):
    pass


class TransposeOp(_AttributesLast, linalg.TransposeOp):
    pass


def _parse_operand(parser: Parser, label: str) -> SSAValue:
    parser.parse_keyword(label)
    with parser.in_parens():
        return parser.resolve_operand(parser.parse_unresolved_operand(), parse_after(parser, ":"))


class ReduceOp(linalg.ReduceOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = _parse_operand(parser, "ins")
        start = _parse_operand(parser, "outs")
        parser.parse_keyword("dimensions")
        parser.parse_punctuation("=")
        axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        attributes = parser.parse_optional_attr_dict()
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
        op = cls(source, start, DenseArrayBase.from_list(i64, axes), parser.parse_region(arguments))
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        for label, operand in (("ins", self.input), ("outs", self.init)):
            print_parts(printer, f" {label}(", operand, " : ", operand.type, ")")
        print_parts(printer, " dimensions = [", self.dimensions.get_values(), "]")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" (")
        printer.print_list(self.region.block.args, printer.print_block_argument)
        printer.print_string(") ")
        printer.print_region(self.region, print_entry_block_args=False)
