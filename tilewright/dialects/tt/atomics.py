"""Atomic accesses. Every engine orders them sequentially, which meets any `sem` and `scope`."""

from typing import Self

from xdsl.dialects.builtin import IntegerAttr, i1, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from tilewright.dialects.forms import (
    CustomSyntaxOp,
    parse_after,
    parse_operands,
    parse_types,
    print_parts,
    require,
    require_type,
)
from tilewright.dialects.shapes import with_element
from tilewright.dialects.tt.keywords import ORDERINGS, RMW_KINDS, SCOPES
from tilewright.dialects.tt.types import accessed_type, is_float, is_integer, is_plain_pointer


def require_kind_fits(kind: str, type: Attribute) -> None:
    fits = kind == "exch" or (is_float(type) if kind == "fadd" else is_integer(type))
    require(fits, f"cannot apply '{kind}' to {type}")


class _AtomicOp(CustomSyntaxOp):
    ptr = operand_def()
    sem = prop_def(IntegerAttr, default_value=ORDERINGS["acq_rel"])
    scope = prop_def(IntegerAttr, default_value=SCOPES["gpu"])

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    def verify_access(self, mask: SSAValue | None, *values: SSAValue) -> None:
        require(is_plain_pointer(self.ptr.type), "the first operand must be pointers")
        for value in values:
            require_type("each value", value, accessed_type(self.ptr.type))
        require_type("the mask", mask, with_element(self.ptr.type, i1))
        ORDERINGS.verify(self.sem)
        SCOPES.verify(self.scope)

    @classmethod
    def parse_keywords(cls, parser: Parser) -> dict[str, Attribute]:
        found: dict[str, Attribute] = {}
        for name, keywords in (("atomic_rmw_op", RMW_KINDS), ("sem", ORDERINGS), ("scope", SCOPES)):
            if name in cls.get_irdl_definition().properties:
                found[name] = keywords.parse(parser)
                parser.parse_punctuation(",")
        return found

    def print_keywords(self, printer: Printer) -> None:
        if isinstance(kind := self.properties.get("atomic_rmw_op"), IntegerAttr):
            print_parts(printer, " ", RMW_KINDS.name_of(kind), ",")
        print_parts(printer, " ", [ORDERINGS.name_of(self.sem), SCOPES.name_of(self.scope)], ", ")

    def print_attributes_and_colon(self, printer: Printer) -> None:
        self.print_attributes(printer, ["atomic_rmw_op", "sem", "scope"])
        printer.print_string(" : ")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        keywords = cls.parse_keywords(parser)
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict() | keywords
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        return cls.assemble(parser, operands, type.inputs.data, type.outputs.data, attributes)

    def print(self, printer: Printer) -> None:
        self.print_keywords(printer)
        print_parts(printer, self.operands)
        self.print_attributes_and_colon(printer)
        printer.print_operation_type(self)


@irdl_op_definition
class AtomicRMWOp(_AtomicOp):
    """Combines each live element into memory, and gives what was there before."""

    name = "tt.atomic_rmw"

    ptr = operand_def()
    value = operand_def()
    mask = opt_operand_def()
    atomic_rmw_op = prop_def(IntegerAttr)
    result = result_def()

    def __init__(self, kind: str, ptr: SSAValue, value: SSAValue, mask: SSAValue | None = None) -> None:
        properties = {"atomic_rmw_op": RMW_KINDS[kind]}
        super().__init__(operands=[ptr, value, mask], result_types=[value.type], properties=properties)

    @property
    def kind(self) -> str:
        return RMW_KINDS.name_of(self.atomic_rmw_op)

    def verify_(self) -> None:
        self.verify_access(self.mask, self.value, self.result)
        require_kind_fits(self.kind, self.value.type)


@irdl_op_definition
class AtomicCASOp(_AtomicOp):
    """Writes `value` where memory has the bits of `expected`, and gives what was there before."""

    name = "tt.atomic_cas"

    ptr = operand_def()
    expected = operand_def()
    value = operand_def()
    result = result_def()

    def __init__(self, ptr: SSAValue, expected: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[ptr, expected, value], result_types=[value.type])

    def verify_(self) -> None:
        self.verify_access(None, self.expected, self.value, self.result)


@irdl_op_definition
class AtomicLoadOp(_AtomicOp):
    """Reads each live element atomically."""

    name = "tt.atomic_load"

    ptr = operand_def()
    mask = opt_operand_def()
    result = result_def()

    def __init__(self, ptr: SSAValue, mask: SSAValue | None = None) -> None:
        properties = {"sem": ORDERINGS["acquire"]}
        super().__init__(operands=[ptr, mask], result_types=[accessed_type(ptr.type)], properties=properties)

    def verify_(self) -> None:
        self.verify_access(self.mask, self.result)


@irdl_op_definition
class AtomicStoreOp(_AtomicOp):
    """Writes each live element atomically."""

    name = "tt.atomic_store"

    ptr = operand_def()
    value = operand_def()
    mask = opt_operand_def()

    def __init__(self, ptr: SSAValue, value: SSAValue, mask: SSAValue | None = None) -> None:
        super().__init__(operands=[ptr, value, mask], properties={"sem": ORDERINGS["release"]})

    def verify_(self) -> None:
        self.verify_access(self.mask, self.value)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        keywords = cls.parse_keywords(parser)
        operands = parse_operands(parser)
        attributes = parser.parse_optional_attr_dict() | keywords
        pointers = parse_after(parser, ":")
        types = [pointers, accessed_type(pointers), with_element(pointers, i1)][: len(operands)]
        return cls.assemble(parser, operands, types, [], attributes)

    def print(self, printer: Printer) -> None:
        self.print_keywords(printer)
        print_parts(printer, self.operands)
        self.print_attributes_and_colon(printer)
        printer.print_attribute(self.ptr.type)


@irdl_op_definition
class AtomicPollOp(_AtomicOp):
    """Waits until memory holds `expected`, or for `timeout` nanoseconds, and says where it did."""

    name = "tt.atomic_poll"

    ptr = operand_def()
    expected = operand_def()
    timeout = opt_operand_def(i64)
    result = result_def()

    def __init__(self, ptr: SSAValue, expected: SSAValue, timeout: SSAValue | None = None) -> None:
        super().__init__(
            operands=[ptr, expected, timeout],
            result_types=[with_element(ptr.type, i1)],
            properties={"sem": ORDERINGS["acquire"]},
        )

    def verify_(self) -> None:
        self.verify_access(self.result, self.expected)
        require(is_integer(self.expected.type), "polls integers")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        keywords = cls.parse_keywords(parser)
        operands = parse_operands(parser)
        timeout = [parser.parse_unresolved_operand()] if parser.parse_optional_keyword("timeout") else []
        attributes = parser.parse_optional_attr_dict() | keywords
        parser.parse_punctuation(":")
        types = [*parse_types(parser), *[i64] * len(timeout)]
        return cls.assemble(parser, operands + timeout, types, [parse_after(parser, "->")], attributes)

    def print(self, printer: Printer) -> None:
        self.print_keywords(printer)
        print_parts(printer, [self.ptr, self.expected], self.timeout and " timeout ", self.timeout)
        self.print_attributes_and_colon(printer)
        print_parts(printer, [self.ptr.type, self.expected.type], " -> ", self.result.type)
