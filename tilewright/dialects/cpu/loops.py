"""Loops over the elements of tiles, and what their bodies hold beside arithmetic and accesses."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerType, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, Block, BlockArgument, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator, Pure

from tilewright.dialects.cpu.syntax import CpuOp, array, numbers_of, parse_value
from tilewright.dialects.forms import print_parts, require
from tilewright.dialects.shapes import element_of
from tilewright.dialects.tts.index_lists import INDEX, STATIC_LIST, Index, merged, parse_index, split


@irdl_op_definition
class LoopOp(CpuOp):
    """Runs its body for each point below `upper`, in row-major order, and gives the tiles that the body sets.

        %y = cpu.loop (%i < 16, %j < %n of 128) outs(%out) : tensor<16x128xf32> do { ... }

    The body takes an index for each axis, and then the tiles. `%out = %x` starts as `%x`; such outputs come
    first. In the others, an element that is not set has no value. With `lanes` the loop takes a block of that
    shape in each step, and its body ends in a `cpu.segment`. With `overruns` the last block of a row is
    taken whole. An `outlined` loop is a function of its own. With `switch %c` the loop has a copy for each
    value of that `i1`. The outputs at the positions `in_registers` reach memory only when the loop ends.
    """

    name = "cpu.loop"

    inputs = var_operand_def()
    shape_array = prop_def(STATIC_LIST, prop_name="shape")
    static_upper = prop_def(STATIC_LIST)
    lanes_array = opt_prop_def(STATIC_LIST, prop_name="lanes")
    overruns = opt_prop_def(UnitAttr)
    register_array = opt_prop_def(STATIC_LIST, prop_name="in_registers")
    outlined = opt_prop_def(UnitAttr)
    tiles = var_result_def(TensorType)
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @classmethod
    def over(cls, shape: Sequence[int], types: Sequence[Attribute], initial: Sequence[SSAValue] = ()) -> Self:
        """A loop over all of `shape`, with an empty body."""
        return cls.create(
            operands=initial,
            result_types=types,
            properties={"shape": array(shape), "static_upper": array(shape)},
            regions=[Region(Block(arg_types=[*[INDEX] * len(shape), *types]))],
        )

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def shape(self) -> tuple[int, ...]:
        return numbers_of(self, "shape")

    @property
    def lanes(self) -> tuple[int, ...]:
        return numbers_of(self, "lanes") if "lanes" in self.properties else (1,) * len(self.shape)

    @property
    def initial(self) -> list[SSAValue]:
        return [value for value in self.operands if isinstance(value.type, TensorType)]

    @property
    def upper(self) -> list[Index]:
        return merged(self.static_upper, [value for value in self.operands if value.type == INDEX])

    @property
    def in_registers(self) -> list[BlockArgument]:
        positions = numbers_of(self, "in_registers") if "in_registers" in self.properties else ()
        return [output for position, output in enumerate(self.outputs) if position in positions]

    @property
    def switch(self) -> list[SSAValue]:
        """None or one."""
        return [value for value in self.operands if value.type == i1]

    def set_upper(self, upper: Sequence[Index]) -> None:
        self.properties["static_upper"], dynamic = split(upper)
        self.operands = [*self.initial, *dynamic, *self.switch]

    @property
    def indices(self) -> Sequence[BlockArgument]:
        return self.block.args[: len(self.block.args) - len(self.results)]

    @property
    def outputs(self) -> Sequence[BlockArgument]:
        return self.block.args[len(self.block.args) - len(self.results) :]

    def verify_(self) -> None:
        rank = len(self.shape)
        require(self.block.arg_types == (*[INDEX] * rank, *self.result_types), "takes indices, then outputs")
        require(len(self.static_upper) == len(self.lanes) == rank, "needs a bound and lanes for each axis")
        require(min((*self.shape, *self.lanes), default=1) > 0, "needs a positive shape")
        starts = tuple(value.type for value in self.initial)
        require(starts == self.result_types[: len(starts)], "outputs must have the types that they start as")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_axis() -> tuple[Parser.UnresolvedArgument, Index, int]:
            index = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("<")
            bound = parse_index(parser)
            if isinstance(bound, int) and parser.parse_optional_keyword("of") is None:
                return index, bound, bound
            parser.parse_optional_keyword("of")
            return index, bound, parser.parse_integer()

        def parse_output() -> tuple[Parser.UnresolvedArgument, SSAValue | None]:
            output = parser.parse_argument(expect_type=False)
            return output, parse_value(parser) if parser.parse_optional_punctuation("=") else None

        axes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_axis)
        outputs = []
        if parser.parse_optional_keyword("outs"):
            outputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_output)
        static, dynamic = split([bound for _, bound, _ in axes])
        operands = [*(start for _, start in outputs if start is not None), *dynamic]
        operands += [parse_value(parser)] if parser.parse_optional_keyword("switch") else []
        op = cls.parse_rest(parser, operands, shape=array(size for *_, size in axes), static_upper=static)
        arguments = [index.resolve(INDEX) for index, *_ in axes]
        arguments += [output.resolve(type) for (output, _), type in zip(outputs, op.result_types)]
        parser.parse_keyword("do")
        op.add_region(parser.parse_region(arguments))
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" (")
        for axis, (index, bound, size) in enumerate(zip(self.indices, self.upper, self.shape)):
            print_parts(printer, ", " * bool(axis), index, " < ", bound, f" of {size}" * (bound != size))
        printer.print_string(")")
        for position, output in enumerate(self.outputs):
            print_parts(printer, ", " if position else " outs(", output)
            if position < len(self.initial):
                print_parts(printer, " = ", self.initial[position])
        printer.print_string(")" * bool(self.results))
        for condition in self.switch:
            print_parts(printer, " switch ", condition)
        self.print_rest(printer, "shape", "static_upper")
        printer.print_string(" do ")
        printer.print_region(self.body, print_entry_block_args=False)


@irdl_op_definition
class SegmentOp(CpuOp):
    """Runs its body on vectors, for the next `length` steps along the first axis that has lanes.

    With no `length` it goes to the end of that axis. The rest of the loop's body runs once for each segment,
    on scalars, with the indices of its first element.
    """

    name = "cpu.segment"

    length = opt_operand_def(INDEX)
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), LoopOp), "must be in the body of a cpu.loop")


@irdl_op_definition
class RampOp(CpuOp):
    """An integer that is `first` where its segment starts, with a step for each axis of a block."""

    name = "cpu.ramp"

    first = operand_def(IntegerType | IndexType)
    dynamic_steps = var_operand_def(INDEX)
    static_steps = prop_def(STATIC_LIST, prop_name="steps")
    result = result_def()

    traits = traits_def(Pure())

    @classmethod
    def of(cls, first: SSAValue, steps: Sequence[Index]) -> Self:
        static, dynamic = split(steps)
        return cls.create(operands=[first, *dynamic], result_types=[first.type], properties={"steps": static})

    @property
    def steps(self) -> list[Index]:
        return merged(self.static_steps, self.operands[1:])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        first = parse_value(parser)
        parser.parse_keyword("by")
        steps = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_index(parser))
        return cls.of(first, steps)

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.first, " by [", self.steps, "]")

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), SegmentOp), "must be in a cpu.segment")


@irdl_op_definition
class ReduceOp(CpuOp):
    """Combines values along the last axis of its loop. Takes the values, then an output for each.

    The outputs get one element for each row. A body with no identity needs rows of whole vectors.
    """

    name = "cpu.reduce"

    inputs = var_operand_def()
    body = region_def("single_block")

    @property
    def values(self) -> Sequence[SSAValue]:
        return self.operands[: len(self.operands) // 2]

    @property
    def outputs(self) -> Sequence[SSAValue]:
        return self.operands[len(self.operands) // 2 :]

    def verify_(self) -> None:
        types = tuple(value.type for value in self.values)
        require(types == tuple(element_of(tile.type) for tile in self.outputs), "needs a tile for each value")
        require(self.body.block.arg_types == types * 2, "its body must take the values twice")


@irdl_op_definition
class ScanOp(CpuOp):
    """Combines values with all that came before them along the last axis of its loop."""

    name = "cpu.scan"

    values = var_operand_def()
    totals = var_result_def()
    body = region_def("single_block")

    def verify_(self) -> None:
        require(self.result_types == self.operand_types, "the results must have the operands' types")
        takes = self.body.block.arg_types
        require(takes == tuple(self.operand_types) * 2, "its body must take the values twice")


@irdl_op_definition
class YieldOp(CpuOp):
    """Ends the body of a `cpu.reduce`, a `cpu.scan` or a `cpu.memoize`."""

    name = "cpu.yield"

    values = var_operand_def()

    traits = traits_def(IsTerminator())
