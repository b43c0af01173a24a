"""Tensor descriptors. Elements outside the described array read as its padding and are not written."""

from collections.abc import Sequence
from math import prod
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, TensorType, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_bracketed_operands,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.tt.keywords import PADDINGS, REDUCE_KINDS
from tilewright.dialects.tt.memory import CacheHintedOp, require_scalars
from tilewright.dialects.tt.types import (
    PointerType,
    TensorDescType,
    accessed_type,
    is_integer,
    parse_short_type,
    print_short_type,
    require_tensor,
)


def _descriptor_of(value: SSAValue) -> TensorDescType:
    assert isinstance(value.type, TensorDescType)
    return value.type


@irdl_op_definition
class MakeTensorDescOp(CustomSyntaxOp):
    """Describes a strided array."""

    name = "tt.make_tensor_descriptor"

    base = operand_def(PointerType)
    shape = var_operand_def()
    strides = var_operand_def()
    padding = prop_def(IntegerAttr, default_value=PADDINGS["zero"])
    result = result_def(TensorDescType)

    traits = traits_def(Pure())
    irdl_options = (SameVariadicOperandSize(),)

    def __init__(
        self,
        base: SSAValue,
        shape: Sequence[SSAValue],
        strides: Sequence[SSAValue],
        block_shape: Sequence[int],
        padding: str = "zero",
    ) -> None:
        super().__init__(
            operands=[base, shape, strides],
            result_types=[TensorDescType(TensorType(accessed_type(base.type), block_shape))],
            properties={"padding": PADDINGS[padding]},
        )

    @property
    def pads_with_nan(self) -> bool:
        return PADDINGS.name_of(self.padding) == "nan"

    def verify_(self) -> None:
        descriptor = _descriptor_of(self.result)
        rank = len(shape_of(descriptor.block))
        require(
            accessed_type(self.base.type) == descriptor.element, "the base must point to the block's elements"
        )
        require_scalars("sizes", self.shape, rank, i32)
        require_scalars("strides", self.strides, rank, i64)
        PADDINGS.verify(self.padding)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        base = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        shape = parse_bracketed_operands(parser)
        parser.parse_punctuation(",")
        strides = parse_bracketed_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        pointer = parse_after(parser, ":", lambda: parse_short_type(parser))
        result = parse_after(parser, ",", lambda: parse_short_type(parser, TensorDescType))
        types = [pointer, *[i32] * len(shape), *[i64] * len(strides)]
        return cls.assemble(parser, [base, *shape, *strides], types, [result], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.base, ", [", self.shape, "], [", self.strides, "]")
        self.print_attributes(printer)
        for separator, type in ((" : ", self.base.type), (", ", self.result.type)):
            printer.print_string(separator)
            print_short_type(printer, type)


def _verify_block(desc: SSAValue, indices: Sequence[SSAValue], value: SSAValue) -> None:
    descriptor = _descriptor_of(desc)
    block = shape_of(descriptor.block)
    require_scalars("indices", indices, len(block), i32)
    fits = (
        prod(require_tensor("the value", value)) == prod(block)
        and element_of(value.type) == descriptor.element
    )
    require(fits, "the value must have the elements of one block")


def _parse_indexed(parser: Parser) -> list[UnresolvedOperand]:
    return [parser.parse_unresolved_operand(), *parse_bracketed_operands(parser)]


@irdl_op_definition
class DescriptorLoadOp(CacheHintedOp):
    """Reads the block at `indices`."""

    name = "tt.descriptor_load"

    desc = operand_def(TensorDescType)
    indices = var_operand_def()
    result = result_def()

    traits = traits_def(MemoryReadEffect())

    def __init__(self, desc: SSAValue, indices: Sequence[SSAValue]) -> None:
        descriptor = _descriptor_of(desc)
        result = tile_type(shape_of(descriptor.block), descriptor.element)
        super().__init__(operands=[desc, indices], result_types=[result])

    def verify_(self) -> None:
        _verify_block(self.desc, self.indices, self.result)
        self.verify_hints()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = _parse_indexed(parser)
        attributes = cls.parse_hints(parser)
        types = [parse_after(parser, ":"), *[i32] * (len(operands) - 1)]
        return cls.assemble(parser, operands, types, [parse_after(parser, "->")], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.desc, "[", self.indices, "]")
        self.print_hints(printer)
        print_parts(printer, " : ", self.desc.type, " -> ", self.result.type)


class _BlockWriteOp(CustomSyntaxOp):
    desc = operand_def(TensorDescType)
    src = operand_def()
    indices = var_operand_def()

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = None
        if "kind" in cls.get_irdl_definition().properties:
            kind = REDUCE_KINDS.parse(parser)
            parser.parse_punctuation(",")
        desc, *indices = _parse_indexed(parser)
        parser.parse_punctuation(",")
        src = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        types: list[Attribute] = [parse_after(parser, ":"), parse_after(parser, ","), *[i32] * len(indices)]
        return cls.assemble(parser, [desc, src, *indices], types, [], attributes, kind=kind)

    def print(self, printer: Printer) -> None:
        if isinstance(kind := self.properties.get("kind"), IntegerAttr):
            print_parts(printer, " ", REDUCE_KINDS.name_of(kind), ",")
        print_parts(printer, " ", self.desc, "[", self.indices, "], ", self.src)
        self.print_attributes(printer, ["kind"])
        print_parts(printer, " : ", [self.desc.type, self.src.type])


@irdl_op_definition
class DescriptorStoreOp(_BlockWriteOp):
    """Writes the block at `indices`."""

    name = "tt.descriptor_store"

    def __init__(self, desc: SSAValue, src: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[desc, src, indices])

    def verify_(self) -> None:
        _verify_block(self.desc, self.indices, self.src)


@irdl_op_definition
class DescriptorReduceOp(_BlockWriteOp):
    """Combines a block into memory, atomically."""

    name = "tt.descriptor_reduce"

    kind = prop_def(IntegerAttr)

    def __init__(self, kind: str, desc: SSAValue, src: SSAValue, indices: Sequence[SSAValue]) -> None:
        super().__init__(operands=[desc, src, indices], properties={"kind": REDUCE_KINDS[kind]})

    @property
    def kind_name(self) -> str:
        return REDUCE_KINDS.name_of(self.kind)

    def verify_(self) -> None:
        _verify_block(self.desc, self.indices, self.src)
        REDUCE_KINDS.verify(self.kind)


def _rows_type(desc: SSAValue, rows: SSAValue) -> Attribute:
    descriptor = _descriptor_of(desc)
    block = shape_of(descriptor.block)
    shape = require_tensor("the rows", rows)
    require(len(block) == 2 and block[0] == 1, "the descriptor's block must be one row")
    require(len(shape) == 1 and is_integer(rows.type), "the rows must be integers along one axis")
    return tile_type([shape[0], block[1]], descriptor.element)


@irdl_op_definition
class DescriptorGatherOp(IRDLOperation):
    """Reads the rows `x_offsets`, from the column `y_offset` on."""

    name = "tt.descriptor_gather"

    desc = operand_def(TensorDescType)
    x_offsets = operand_def()
    y_offset = operand_def(i32)
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    assembly_format = (
        "$desc `[` $x_offsets `,` $y_offset `]` attr-dict `:` functional-type(operands, results)"
    )

    def __init__(self, desc: SSAValue, x_offsets: SSAValue, y_offset: SSAValue) -> None:
        super().__init__(operands=[desc, x_offsets, y_offset], result_types=[_rows_type(desc, x_offsets)])

    def verify_(self) -> None:
        require_type("the result", self.result, _rows_type(self.desc, self.x_offsets))


@irdl_op_definition
class DescriptorScatterOp(IRDLOperation):
    """Writes the rows `x_offsets`, from the column `y_offset` on."""

    name = "tt.descriptor_scatter"

    desc = operand_def(TensorDescType)
    x_offsets = operand_def()
    y_offset = operand_def(i32)
    src = operand_def()

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "$desc `[` $x_offsets `,` $y_offset `]` `,` $src attr-dict `:` type(operands)"

    def __init__(self, desc: SSAValue, x_offsets: SSAValue, y_offset: SSAValue, src: SSAValue) -> None:
        super().__init__(operands=[desc, x_offsets, y_offset, src])

    def verify_(self) -> None:
        require_type("the value", self.src, _rows_type(self.desc, self.x_offsets))
