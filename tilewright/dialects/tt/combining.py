"""Ops that apply a body of scalar ops across the elements of tensors."""

from collections.abc import Sequence
from math import prod
from typing import Self

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, i32
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursiveMemoryEffect

from tilewright.dialects.forms import CustomSyntaxOp, parse_operands, parse_types, print_parts, require
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.tt.elementwise import require_one_shape
from tilewright.dialects.tt.types import require_axis, require_tensor


class ReturnLikeOp(CustomSyntaxOp):
    """Ends a body, and gives its results."""

    srcs = var_operand_def()

    traits = traits_def(IsTerminator(), Pure())

    def __init__(self, srcs: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[srcs])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        operands = parse_operands(parser)
        attributes |= parser.parse_optional_attr_dict()
        types = parse_types(parser) if operands and parser.parse_punctuation(":") else []
        return cls.assemble(parser, operands, types, [], attributes)

    def print(self, printer: Printer) -> None:
        if self.operands:
            print_parts(printer, " ", self.operands)
        self.print_attributes(printer)
        if self.operands:
            print_parts(printer, " : ", self.operand_types)


@irdl_op_definition
class ReduceReturnOp(ReturnLikeOp):
    """Ends the body of a `tt.reduce`."""

    name = "tt.reduce.return"


@irdl_op_definition
class ScanReturnOp(ReturnLikeOp):
    """Ends the body of a `tt.scan`."""

    name = "tt.scan.return"


@irdl_op_definition
class MapElementwiseReturnOp(ReturnLikeOp):
    """Ends the body of a `tt.map_elementwise`."""

    name = "tt.map_elementwise.return"


class _BodyOp(IRDLOperation):
    srcs = var_operand_def()
    result = var_result_def()
    body = region_def()

    traits = traits_def(RecursiveMemoryEffect())

    def verify_body(self, takes: Sequence[Attribute], gives: Sequence[Attribute]) -> None:
        require(self.srcs and self.body.blocks, "needs at least one operand, and a body")
        require_tensor("each operand", self.srcs[0])
        require_one_shape(self.srcs)
        require(self.body.blocks[0].arg_types == tuple(takes), f"the body must take ({_listed(takes)})")
        for block in self.body.blocks:
            if (end := block.last_op) is None or not end.successors:
                fits = end and end.name == f"{self.name}.return" and end.operand_types == tuple(gives)
                require(fits, f"the body must end in a {self.name}.return of ({_listed(gives)})")


def _listed(types: Sequence[Attribute]) -> str:
    return ", ".join(map(str, types))


def _reduced_types(srcs: Sequence[SSAValue], axis: int) -> tuple[Attribute, ...]:
    shape = shape_of(srcs[0].type)
    return tuple(tile_type((*shape[:axis], *shape[axis + 1 :]), element_of(src.type)) for src in srcs)


class _CombineOp(_BodyOp):
    axis = prop_def(IntegerAttr)

    def verify_combiner(self) -> None:
        elements = [element_of(type) for type in self.operand_types]
        self.verify_body(elements * 2, elements)
        require_axis(self.axis.value.data, len(shape_of(self.srcs[0].type)))


@irdl_op_definition
class ReduceOp(_CombineOp):
    """Combines the elements along `axis`, in any order and grouping."""

    name = "tt.reduce"

    def __init__(self, srcs: Sequence[SSAValue], axis: int, body: Region) -> None:
        super().__init__(
            operands=[srcs],
            result_types=[_reduced_types(srcs, axis)],
            regions=[body],
            properties={"axis": IntegerAttr(axis, i32)},
        )

    def verify_(self) -> None:
        self.verify_combiner()
        expected = _reduced_types(self.srcs, self.axis.value.data)
        require(self.result_types == expected, f"the results must be ({_listed(expected)})")


@irdl_op_definition
class ScanOp(_CombineOp):
    """Combines each element with all before it along `axis`, or with `reverse` all after it."""

    name = "tt.scan"

    reverse = prop_def(BoolAttr)

    def __init__(self, srcs: Sequence[SSAValue], axis: int, body: Region, *, reverse: bool = False) -> None:
        super().__init__(
            operands=[srcs],
            result_types=[[src.type for src in srcs]],
            regions=[body],
            properties={"axis": IntegerAttr(axis, i32), "reverse": BoolAttr.from_bool(reverse)},
        )

    @property
    def is_reversed(self) -> bool:
        return bool(self.reverse.value.data)

    def verify_(self) -> None:
        self.verify_combiner()
        require(self.result_types == self.operand_types, "the results must have the operands' types")


@irdl_op_definition
class MapElementwiseOp(_BodyOp):
    """Applies its body, which may branch, to `pack` elements of each operand at a time."""

    name = "tt.map_elementwise"

    pack = prop_def(IntegerAttr)

    def __init__(
        self, srcs: Sequence[SSAValue], result_types: Sequence[Attribute], body: Region, pack: int = 1
    ) -> None:
        properties = {"pack": IntegerAttr(pack, i32)}
        super().__init__(operands=[srcs], result_types=[result_types], regions=[body], properties=properties)

    def verify_(self) -> None:
        pack = self.pack.value.data
        arguments = self.body.blocks[0].args if self.body.blocks else ()
        require(
            self.srcs and 1 <= pack <= len(arguments), "the body must take `pack` elements of each operand"
        )
        takes, gives = (
            [element_of(type) for type in types for _ in range(pack)]
            for types in (self.operand_types, self.result_types)
        )
        self.verify_body(takes, gives)
        require_one_shape([*self.srcs, *self.results])
        require(prod(shape_of(self.srcs[0].type)) % pack == 0, "`pack` must divide the number of elements")
