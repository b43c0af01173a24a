"""Matrix products."""

from typing import Self

from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IntegerAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_operands,
    parse_types,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tt.keywords import PRECISIONS, SCALED_FORMATS
from tilewright.dialects.tt.types import is_float, is_integer, is_number, require_tensor

_TRUE = BoolAttr.from_bool(True)


def _require_product(a: tuple[int, ...], b: tuple[int, ...], c: tuple[int, ...]) -> None:
    require(len(a) == len(b) == len(c) >= 2, "the operands must have one rank, of at least two")
    fits = a[:-2] == b[:-2] and a[-1] == b[-2] and c == (*a[:-1], b[-1])
    require(fits, f"cannot multiply {list(a)} by {list(b)} into {list(c)}")


@irdl_op_definition
class DotOp(CustomSyntaxOp):
    """`a @ b + c`, over any leading batch axes. Integers are signed. `inputPrecision` is only a hint."""

    name = "tt.dot"

    a = operand_def()
    b = operand_def()
    c = operand_def()
    input_precision = prop_def(IntegerAttr, default_value=PRECISIONS["ieee"], prop_name="inputPrecision")
    max_imprecise = prop_def(IntegerAttr, default_value=IntegerAttr(0, i32), prop_name="maxNumImpreciseAcc")
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue) -> None:
        super().__init__(operands=[a, b, c], result_types=[c.type])

    def verify_(self) -> None:
        _require_product(*(require_tensor("each operand", operand) for operand in self.operands))
        types = self.operand_types
        require(
            all(map(is_float, types)) or all(map(is_integer, types)), "takes floats only, or integers only"
        )
        require_type("the result", self.result, self.c.type)
        PRECISIONS.verify(self.input_precision)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        precision = PRECISIONS.parse_setting(parser, "inputPrecision")
        attributes = parser.parse_optional_attr_dict()
        types = [parse_after(parser, separator) for separator in (":", "*", "->")]
        return cls.assemble(parser, operands, types, types[2:], attributes, inputPrecision=precision)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        if (precision := PRECISIONS.name_of(self.input_precision)) != "ieee":
            print_parts(printer, ", inputPrecision = ", precision)
        self.print_attributes(printer, ["inputPrecision"])
        print_parts(printer, " : ", self.a.type, " * ", self.b.type, " -> ", self.result.type)


@irdl_op_definition
class DotScaledOp(CustomSyntaxOp):
    """A product of microscaled operands: each run along `k` has a scale. `e2m1` packs two values a byte."""

    name = "tt.dot_scaled"

    a = operand_def()
    b = operand_def()
    c = operand_def()
    a_scale = opt_operand_def()
    b_scale = opt_operand_def()
    a_elem_type = prop_def(IntegerAttr)
    b_elem_type = prop_def(IntegerAttr)
    fast_math = prop_def(BoolAttr, prop_name="fastMath")
    lhs_k_pack = prop_def(BoolAttr, default_value=_TRUE)
    rhs_k_pack = prop_def(BoolAttr, default_value=_TRUE)
    result = result_def()

    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        a: SSAValue,
        b: SSAValue,
        c: SSAValue,
        formats: tuple[str, str],
        a_scale: SSAValue | None = None,
        b_scale: SSAValue | None = None,
    ) -> None:
        properties = {"a_elem_type": SCALED_FORMATS[formats[0]], "b_elem_type": SCALED_FORMATS[formats[1]]}
        super().__init__(
            operands=[a, b, c, a_scale, b_scale],
            result_types=[c.type],
            properties=properties | {"fastMath": BoolAttr.from_bool(False)},
        )

    @property
    def formats(self) -> tuple[str, str]:
        return SCALED_FORMATS.name_of(self.a_elem_type), SCALED_FORMATS.name_of(self.b_elem_type)

    @property
    def packs_along_k(self) -> tuple[bool, bool]:
        """For each operand: whether the two `e2m1` values of a byte are neighbours along `k`."""
        return self.lhs_k_pack == _TRUE, self.rhs_k_pack == _TRUE

    def verify_(self) -> None:
        shapes = []
        sides = zip(
            (self.a, self.b), (self.a_scale, self.b_scale), self.formats, self.packs_along_k, (-1, -2)
        )
        for value, scale, format, along_k, k_axis in sides:
            shape = list(require_tensor("each operand", value))
            other_axis = -3 - k_axis
            width = 16 if format in ("bf16", "fp16") else 8
            fits = len(shape) >= 2 and is_number(value.type) and bit_width(value.type) == width
            require(fits, f"{value.type} is no matrix of {format}")
            if format == "e2m1":
                shape[k_axis if along_k else other_axis] *= 2
            if scale is not None:
                *rows, runs = require_tensor("each scale", scale)
                fits = rows == [*shape[:-2], shape[other_axis]] and shape[k_axis] % runs == 0
                require(fits and bit_width(scale.type) == 8, f"{scale.type} cannot scale {value.type}")
            shapes.append(tuple(shape))
        _require_product(shapes[0], shapes[1], require_tensor("the accumulator", self.c))
        require(is_float(self.c.type), "the accumulator must be floats")
        require_type("the result", self.result, self.c.type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        sides: list[list[UnresolvedOperand]] = []
        for _ in range(2):
            sides.append([parser.parse_unresolved_operand()])
            if parser.parse_optional_keyword("scale"):
                sides[-1].append(parser.parse_unresolved_operand())
            parser.parse_punctuation(",")
        (a, *a_scale), (b, *b_scale), c = *sides, parser.parse_unresolved_operand()
        a_format, b_format = (SCALED_FORMATS.parse_setting(parser, side) for side in ("lhs", "rhs"))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        a_types = parse_types(parser)
        parser.parse_punctuation("*")
        b_types = parse_types(parser)
        result = parse_after(parser, "->")
        return cls.assemble(
            parser,
            [a, b, c, *a_scale, *b_scale],
            [a_types[0], b_types[0], result, *a_types[1:], *b_types[1:]],
            [result],
            attributes,
            a_elem_type=a_format,
            b_elem_type=b_format,
            operandSegmentSizes=DenseArrayBase.from_list(i32, [1, 1, 1, len(a_scale), len(b_scale)]),
        )

    def print(self, printer: Printer) -> None:
        types: list[list[Attribute]] = []
        for value, scale in ((self.a, self.a_scale), (self.b, self.b_scale)):
            print_parts(printer, " ", value, scale and " scale ", scale, ",")
            types.append([value.type, scale.type] if scale else [value.type])
        print_parts(printer, " ", self.c, " lhs = {} rhs = {}".format(*self.formats))
        self.print_attributes(printer, ["a_elem_type", "b_elem_type"])
        print_parts(printer, " : ", types[0], " * ", types[1], " -> ", self.result.type)
