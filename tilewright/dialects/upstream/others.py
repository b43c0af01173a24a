"""The ops of GPU and LLVM dialects that Triton puts in its IR. None changes what a program computes."""

from typing import Self

from xdsl.dialects.builtin import IntegerAttr, i1, i32
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, opt_prop_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryWriteEffect

_ADDRESS_SPACES = {
    "none": 0,
    "local": 1,
    "global_read": 2,
    "global_write": 4,
    "tensor_read": 8,
    "tensor_write": 16,
}
_ALL_SPACES = sum(_ADDRESS_SPACES.values())


@irdl_op_definition
class BarrierOp(IRDLOperation):
    """Joins the threads of one program. Here a program is one thread."""

    name = "gpu.barrier"

    traits = traits_def(MemoryWriteEffect())
    assembly_format = "attr-dict"


@irdl_op_definition
class TritonBarrierOp(IRDLOperation):
    """`gpu.barrier`, as Triton spells it from 3.7 on."""

    name = "ttg.barrier"

    spaces = prop_def(IntegerAttr, prop_name="addrSpace")

    traits = traits_def(MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        spaces = 0
        known = _ADDRESS_SPACES | {"all": _ALL_SPACES}
        while True:
            spaces |= known[
                parser.expect(lambda: parser.parse_optional_keyword_in(known), "expected a memory")
            ]
            if parser.parse_optional_punctuation("|") is None:
                break
        attributes = parser.parse_optional_attr_dict()
        return cls.create(properties={"addrSpace": IntegerAttr(spaces, i32)}, attributes=attributes)

    def print(self, printer: Printer) -> None:
        spaces = self.spaces.value.data
        names = "|".join(name for name, bit in _ADDRESS_SPACES.items() if spaces & bit)
        printer.print_string(f" {'all' if spaces == _ALL_SPACES else names or 'none'}")
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class AssumeOp(IRDLOperation):
    """A promise that a condition holds, which nothing here relies on."""

    name = "llvm.intr.assume"

    condition = operand_def(i1)
    op_bundle_sizes = opt_prop_def()
    op_bundle_tags = opt_prop_def()

    traits = traits_def(MemoryWriteEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_operand(i1)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        parser.parse_keyword("i1")
        return cls.create(operands=[condition], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : i1")


OPS: tuple[type[Operation], ...] = (BarrierOp, TritonBarrierOp, AssumeOp)
