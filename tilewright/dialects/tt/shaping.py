"""Ops that make tiles, or move their elements without changing them."""

from collections.abc import Sequence
from math import prod
from typing import Self

from xdsl.dialects.builtin import BoolAttr, DenseArrayBase, IntegerAttr, UnitAttr, i1, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_operands,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import element_of, shape_of, tile_type, with_element
from tilewright.dialects.traits import HasFolds, MovesElements, Rearranges
from tilewright.dialects.tt.types import is_integer, require_axis, require_tensor


def _like(value: SSAValue, shape: Sequence[int]) -> Attribute:
    return tile_type(shape, element_of(value.type))


@irdl_op_definition
class MakeRangeOp(IRDLOperation):
    """The integers from `start` up to `end`."""

    name = "tt.make_range"

    end = prop_def(IntegerAttr)
    start = prop_def(IntegerAttr)
    result = result_def()

    traits = traits_def(Pure())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, start: int, end: int) -> None:
        properties = {"end": IntegerAttr(end, i32), "start": IntegerAttr(start, i32)}
        super().__init__(result_types=[tile_type([end - start], i32)], properties=properties)

    def verify_(self) -> None:
        require(self.start.value.data < self.end.value.data, "start must be below end")
        require_type("the result", self.result, tile_type([self.end.value.data - self.start.value.data], i32))


class RearrangeOp(CustomSyntaxOp):
    """One result, made of the elements of operands that have one type."""

    src = operand_def()
    result = result_def()

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        source = parse_after(parser, ":")
        result = parse_after(parser, "->")
        return cls.assemble(parser, operands, [source] * len(operands), [result], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        self.print_attributes(printer)
        print_parts(printer, " : ", self.src.type, " -> ", self.result.type)


@irdl_op_definition
class SplatOp(RearrangeOp):
    """A tensor with one scalar in every element."""

    name = "tt.splat"

    traits = traits_def(Rearranges(), HasFolds())

    def __init__(self, src: SSAValue, shape: Sequence[int]) -> None:
        super().__init__(operands=[src], result_types=[_like(src, shape)])

    def verify_(self) -> None:
        require_tensor("the result", self.result)
        require_type("the operand", self.src, element_of(self.result.type))


@irdl_op_definition
class ExpandDimsOp(RearrangeOp):
    """Adds an axis of length one."""

    name = "tt.expand_dims"

    axis = prop_def(IntegerAttr)

    traits = traits_def(Rearranges(), HasFolds())

    def __init__(self, src: SSAValue, axis: int) -> None:
        shape = shape_of(src.type)
        result = _like(src, (*shape[:axis], 1, *shape[axis:]))
        super().__init__(operands=[src], result_types=[result], properties={"axis": IntegerAttr(axis, i32)})

    def verify_(self) -> None:
        shape = require_tensor("the operand", self.src)
        axis = self.axis.value.data
        require_axis(axis, len(shape) + 1)
        require_type("the result", self.result, _like(self.src, (*shape[:axis], 1, *shape[axis:])))


@irdl_op_definition
class BroadcastOp(RearrangeOp):
    """Repeats a tensor along its axes of length one."""

    name = "tt.broadcast"

    traits = traits_def(Rearranges(), HasFolds())

    def __init__(self, src: SSAValue, shape: Sequence[int]) -> None:
        super().__init__(operands=[src], result_types=[_like(src, shape)])

    def verify_(self) -> None:
        source = require_tensor("the operand", self.src)
        shape = require_tensor("the result", self.result)
        fits = len(source) == len(shape) and all(old in (1, new) for old, new in zip(source, shape))
        require(fits, f"cannot broadcast {list(source)} to {list(shape)}")
        require_type("the result", self.result, _like(self.src, shape))


@irdl_op_definition
class ReshapeOp(RearrangeOp):
    """The same elements, in row-major order, in another shape."""

    name = "tt.reshape"

    allow_reorder = opt_prop_def(base(UnitAttr) | base(BoolAttr))
    efficient_layout = opt_prop_def(UnitAttr)

    traits = traits_def(Rearranges(), HasFolds())

    def __init__(self, src: SSAValue, shape: Sequence[int]) -> None:
        super().__init__(operands=[src], result_types=[_like(src, shape)])

    def verify_(self) -> None:
        source = require_tensor("the operand", self.src)
        shape = require_tensor("the result", self.result)
        require(prod(source) == prod(shape), f"cannot reshape {list(source)} to {list(shape)}")
        require_type("the result", self.result, _like(self.src, shape))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        hints = [
            hint for hint in ("allow_reorder", "efficient_layout") if parser.parse_optional_keyword(hint)
        ]
        attributes = parser.parse_optional_attr_dict() | dict.fromkeys(hints, UnitAttr())
        source = parse_after(parser, ":")
        result = parse_after(parser, "->")
        return cls.assemble(parser, [operand], [source], [result], attributes)

    def print(self, printer: Printer) -> None:
        hints = [name for name, value in self.properties.items() if isinstance(value, UnitAttr)]
        print_parts(printer, " ", self.src, *(f" {hint}" for hint in sorted(hints)))
        self.print_attributes(printer, hints)
        print_parts(printer, " : ", self.src.type, " -> ", self.result.type)


@irdl_op_definition
class TransOp(RearrangeOp):
    """Permutes axes: axis `d` of the result is axis `order[d]` of the operand."""

    name = "tt.trans"

    order = prop_def(DenseArrayBase.constr(i32))

    traits = traits_def(Rearranges(), HasFolds())

    def __init__(self, src: SSAValue, order: Sequence[int]) -> None:
        shape = shape_of(src.type)
        super().__init__(
            operands=[src],
            result_types=[_like(src, [shape[axis] for axis in order])],
            properties={"order": DenseArrayBase.from_list(i32, order)},
        )

    def verify_(self) -> None:
        shape = require_tensor("the operand", self.src)
        order = self.order.get_values()
        require(sorted(order) == list(range(len(shape))), f"order {list(order)} must name each axis once")
        require_type("the result", self.result, _like(self.src, [shape[axis] for axis in order]))


@irdl_op_definition
class CatOp(RearrangeOp):
    """One tensor after another, along the first axis."""

    name = "tt.cat"

    src = operand_def()
    rhs = operand_def()

    traits = traits_def(MovesElements())

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        length, *rest = shape_of(lhs.type)
        super().__init__(operands=[lhs, rhs], result_types=[_like(lhs, [2 * length, *rest])])

    def verify_(self) -> None:
        length, *rest = require_tensor("the operand", self.src)
        require_type("the second operand", self.rhs, self.src.type)
        require_type("the result", self.result, _like(self.src, [2 * length, *rest]))


@irdl_op_definition
class JoinOp(RearrangeOp):
    """Pairs two tensors along a new last axis."""

    name = "tt.join"

    src = operand_def()
    rhs = operand_def()

    traits = traits_def(MovesElements())

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(operands=[lhs, rhs], result_types=[_like(lhs, [*shape_of(lhs.type), 2])])

    def verify_(self) -> None:
        shape = require_tensor("the operand", self.src)
        require_type("the second operand", self.rhs, self.src.type)
        require_type("the result", self.result, _like(self.src, [*shape, 2]))


@irdl_op_definition
class SplitOp(CustomSyntaxOp):
    """Takes apart a last axis of length two."""

    name = "tt.split"

    src = operand_def()
    lhs = result_def()
    rhs = result_def()

    traits = traits_def(Pure(), MovesElements())

    def __init__(self, src: SSAValue) -> None:
        super().__init__(operands=[src], result_types=[_like(src, shape_of(src.type)[:-1])] * 2)

    def verify_(self) -> None:
        *shape, last = require_tensor("the operand", self.src)
        require(last == 2, f"the last axis must have length 2, not {last}")
        for result in self.results:
            require_type("each result", result, _like(self.src, shape))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        source = parse_after(parser, ":")
        result = parse_after(parser, "->")
        return cls.assemble(parser, [operand], [source], [result] * 2, attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.src)
        self.print_attributes(printer)
        print_parts(printer, " : ", self.src.type, " -> ", self.lhs.type)


@irdl_op_definition
class UnsplatOp(CustomSyntaxOp):
    """The only element of a tensor."""

    name = "tt.unsplat"

    src = operand_def()
    result = result_def()

    traits = traits_def(Pure(), MovesElements(), HasFolds())

    def __init__(self, src: SSAValue) -> None:
        super().__init__(operands=[src], result_types=[element_of(src.type)])

    def verify_(self) -> None:
        require(prod(require_tensor("the operand", self.src)) == 1, "the operand must have one element")
        require_type("the result", self.result, element_of(self.src.type))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        attributes = parser.parse_optional_attr_dict()
        source = parse_after(parser, ":")
        return cls.assemble(parser, [operand], [source], [element_of(source)], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.src)
        self.print_attributes(printer)
        print_parts(printer, " : ", self.src.type)


@irdl_op_definition
class GatherOp(IRDLOperation):
    """Picks elements along one axis: `result[i, j] = src[indices[i, j], j]` for axis 0."""

    name = "tt.gather"

    src = operand_def()
    indices = operand_def()
    axis = prop_def(IntegerAttr)
    efficient_layout = opt_prop_def(UnitAttr)
    result = result_def()

    traits = traits_def(Pure(), MovesElements())
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$src `[` $indices `]` attr-dict `:` functional-type(operands, results)"

    def __init__(self, src: SSAValue, indices: SSAValue, axis: int) -> None:
        result = _like(src, shape_of(indices.type))
        super().__init__(
            operands=[src, indices], result_types=[result], properties={"axis": IntegerAttr(axis, i32)}
        )

    def verify_(self) -> None:
        source = require_tensor("the source", self.src)
        shape = require_tensor("the indices", self.indices)
        axis = self.axis.value.data
        require_axis(axis, len(source))
        require(is_integer(self.indices.type), "the indices must be integers")
        agree = len(source) == len(shape) and shape == (*source[:axis], shape[axis], *source[axis + 1 :])
        require(agree, f"the source and the indices must agree on all axes but {axis}")
        require_type("the result", self.result, _like(self.src, shape))


@irdl_op_definition
class HistogramOp(CustomSyntaxOp):
    """Counts how often each integer from zero up occurs in the live elements. Others are not counted."""

    name = "tt.histogram"

    src = operand_def()
    mask = opt_operand_def()
    result = result_def()

    traits = traits_def(Pure())

    def __init__(self, src: SSAValue, bins: int, mask: SSAValue | None = None) -> None:
        super().__init__(operands=[src, mask], result_types=[tile_type([bins], i32)])

    def verify_(self) -> None:
        for role, value in (("the operand", self.src), ("the result", self.result)):
            is_vector = len(require_tensor(role, value)) == 1
            require(is_vector and is_integer(value.type), f"{role} must be integers along one axis")
        require_type("the mask", self.mask, with_element(self.src.type, i1))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict()
        source = parse_after(parser, ":")
        result = parse_after(parser, "->")
        types = [source, with_element(source, i1)][: len(operands)]
        return cls.assemble(parser, operands, types, [result], attributes)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.operands)
        self.print_attributes(printer)
        print_parts(printer, " : ", self.src.type, " -> ", self.result.type)
