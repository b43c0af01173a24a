"""Ops that compute each element from the same element of their operands."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Pure

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_operands,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import bit_width, shape_of, with_element
from tilewright.dialects.traits import Elementwise
from tilewright.dialects.tt.keywords import NAN_RULES, ROUNDINGS
from tilewright.dialects.tt.types import is_float, is_integer, is_number, is_plain_pointer, is_tile


def require_one_shape(values: Sequence[SSAValue]) -> None:
    require(
        all(is_tile(value.type) for value in values), "takes and gives numbers, pointers or tensors of them"
    )
    require(len({shape_of(value.type) for value in values}) <= 1, "operands and results must have one shape")


@irdl_op_definition
class AddPtrOp(IRDLOperation):
    """Moves pointers by signed offsets, in elements."""

    name = "tt.addptr"

    T: ClassVar = VarConstraint("T", AnyAttr())
    ptr = operand_def(T)
    offset = operand_def()
    result = result_def(T)

    traits = traits_def(Pure(), Elementwise())
    assembly_format = "$ptr `,` $offset attr-dict `:` type($result) `,` type($offset)"

    def __init__(self, ptr: SSAValue, offset: SSAValue) -> None:
        super().__init__(operands=[ptr, offset], result_types=[ptr.type])

    def verify_(self) -> None:
        require(is_plain_pointer(self.ptr.type), "the first operand must be pointers")
        require(is_integer(self.offset.type), "the offsets must be integers")
        require_one_shape(self.operands)


class CastOp(IRDLOperation):
    """The same bits as another type."""

    src = operand_def()
    result = result_def()

    traits = traits_def(Pure(), Elementwise())
    assembly_format = "$src attr-dict `:` type($src) `->` type($result)"

    def __init__(self, src: SSAValue, result_type: Attribute) -> None:
        super().__init__(operands=[src], result_types=[result_type])


@irdl_op_definition
class BitcastOp(CastOp):
    """Reads numbers as others of the same width, or changes what pointers point to."""

    name = "tt.bitcast"

    def verify_(self) -> None:
        require_one_shape([self.src, self.result])
        source = self.src.type
        target = self.result.type
        numbers = is_number(source) and is_number(target) and bit_width(source) == bit_width(target)
        pointers = is_plain_pointer(source) and is_plain_pointer(target)
        require(numbers or pointers, "casts between pointers, or between numbers of one width")


@irdl_op_definition
class IntToPtrOp(CastOp):
    """Reads byte addresses as pointers."""

    name = "tt.int_to_ptr"

    def verify_(self) -> None:
        require(
            is_plain_pointer(self.result.type) and is_tile(self.result.type), "the result must be pointers"
        )
        require_type("the operand", self.src, with_element(self.result.type, i64))


@irdl_op_definition
class PtrToIntOp(CastOp):
    """The byte addresses of pointers."""

    name = "tt.ptr_to_int"

    def verify_(self) -> None:
        require(is_plain_pointer(self.src.type) and is_tile(self.src.type), "the operand must be pointers")
        require_type("the result", self.result, with_element(self.src.type, i64))


@irdl_op_definition
class FpToFpOp(CustomSyntaxOp):
    """Converts between float types, with a stated rounding."""

    name = "tt.fp_to_fp"

    src = operand_def()
    rounding = opt_prop_def(IntegerAttr)
    result = result_def()

    traits = traits_def(Pure(), Elementwise())

    def __init__(self, src: SSAValue, result_type: Attribute, rounding: str | None = None) -> None:
        properties = {"rounding": ROUNDINGS[rounding] if rounding else None}
        super().__init__(operands=[src], result_types=[result_type], properties=properties)

    @property
    def rounds_toward_zero(self) -> bool:
        return self.rounding is not None and ROUNDINGS.name_of(self.rounding) == "rtz"

    def verify_(self) -> None:
        require(is_float(self.src.type) and is_float(self.result.type), "converts floats to floats")
        require_one_shape([self.src, self.result])
        ROUNDINGS.verify(self.rounding)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        rounding = (
            ROUNDINGS.parse_setting(parser, "rounding") if parser.parse_optional_punctuation(",") else None
        )
        attributes |= parser.parse_optional_attr_dict()
        source = parse_after(parser, ":")
        result = parse_after(parser, "->")
        return cls.assemble(parser, [operand], [source], [result], attributes, rounding=rounding)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.src)
        self.print_attributes(printer, ["rounding"])
        if self.rounding is not None:
            print_parts(printer, ", rounding = ", ROUNDINGS.name_of(self.rounding))
        print_parts(printer, " : ", self.src.type, " -> ", self.result.type)


class ArithmeticOp(CustomSyntaxOp):
    """Operands and a result of one type, which holds floats unless `ON_INTEGERS`."""

    ON_INTEGERS: ClassVar[bool] = False

    x = operand_def()
    result = result_def()

    traits = traits_def(Pure(), Elementwise())

    def __init__(self, *operands: SSAValue) -> None:
        super().__init__(operands=operands, result_types=[operands[0].type])

    def verify_(self) -> None:
        type = self.result.type
        fits = is_integer(type) if self.ON_INTEGERS else is_float(type)
        require(fits and is_tile(type), f"works on {'integers' if self.ON_INTEGERS else 'floats'}")
        for operand in self.operands:
            require_type("each operand", operand, type)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        rule = NAN_RULES.parse_setting(parser, "propagateNan")
        attributes = parser.parse_optional_attr_dict()
        type = parse_after(parser, ":")
        return cls.assemble(parser, operands, [type] * len(operands), [type], attributes, propagateNan=rule)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        if isinstance(rule := self.properties.get("propagateNan"), IntegerAttr):
            print_parts(printer, ", propagateNan = ", NAN_RULES.name_of(rule))
        self.print_attributes(printer, ["propagateNan"])
        print_parts(printer, " : ", self.result.type)


@irdl_op_definition
class ClampFOp(ArithmeticOp):
    """Limits floats to an interval."""

    name = "tt.clampf"

    x = operand_def()
    min = operand_def()
    max = operand_def()
    nan_rule = prop_def(IntegerAttr, default_value=NAN_RULES["none"], prop_name="propagateNan")

    @property
    def propagates_nan(self) -> bool:
        return NAN_RULES.name_of(self.nan_rule) == "all"

    def verify_(self) -> None:
        ArithmeticOp.verify_(self)
        NAN_RULES.verify(self.nan_rule)


@irdl_op_definition
class MulhiUIOp(ArithmeticOp):
    """The high half of an unsigned product."""

    name = "tt.mulhiui"

    ON_INTEGERS: ClassVar[bool] = True
    x = operand_def()
    y = operand_def()


@irdl_op_definition
class PreciseSqrtOp(ArithmeticOp):
    """A correctly rounded square root."""

    name = "tt.precise_sqrt"


@irdl_op_definition
class PreciseDivFOp(ArithmeticOp):
    """A correctly rounded quotient."""

    name = "tt.precise_divf"

    x = operand_def()
    y = operand_def()


@irdl_op_definition
class ApproxDivFOp(ArithmeticOp):
    """A quotient that a GPU may approximate. Here it is correctly rounded."""

    name = "tt.approx_divf"

    x = operand_def()
    y = operand_def()


class _EffectsUnlessPure(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        if op.properties["pure"] == BoolAttr.from_bool(True):
            return set()
        return {EffectInstance(MemoryEffectKind.READ), EffectInstance(MemoryEffectKind.WRITE)}


@irdl_op_definition
class ExternElementwiseOp(IRDLOperation):
    """Calls a library function, such as one of libdevice's, on each element."""

    name = "tt.extern_elementwise"

    srcs = var_operand_def()
    libname = prop_def(StringAttr)
    libpath = prop_def(StringAttr)
    pure = prop_def(BoolAttr)
    symbol = prop_def(StringAttr)
    result = result_def()

    traits = traits_def(_EffectsUnlessPure(), Elementwise())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "operands attr-dict `:` functional-type(operands, $result)"

    def __init__(self, symbol: str, srcs: Sequence[SSAValue], result_type: Attribute) -> None:
        library = {"libname": StringAttr(""), "libpath": StringAttr("")}
        properties = library | {"pure": BoolAttr.from_bool(True), "symbol": StringAttr(symbol)}
        super().__init__(operands=[srcs], result_types=[result_type], properties=properties)

    def verify_(self) -> None:
        require_one_shape([*self.operands, self.result])


@irdl_op_definition
class ElementwiseInlineAsmOp(IRDLOperation):
    """A GPU's own assembly. `tt-expand-libdevice` expands PTX that only computes."""

    name = "tt.elementwise_inline_asm"

    args = var_operand_def()
    asm_string = prop_def(StringAttr)
    constraints = prop_def(StringAttr)
    packed_element = prop_def(IntegerAttr)
    pure = prop_def(BoolAttr)
    result = var_result_def()

    traits = traits_def(_EffectsUnlessPure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$asm_string attr-dict ($args^ `:` type($args))? `->` type($result)"
