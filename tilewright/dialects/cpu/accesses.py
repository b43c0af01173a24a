"""Accesses to one element, of a tile or of memory. In a `cpu.segment` they take a vector of them."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import StringAttr, TensorType, UnitAttr, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from tilewright.dialects.cpu.syntax import CpuOp, array, numbers_of, parse_value, parse_values
from tilewright.dialects.forms import print_parts, require
from tilewright.dialects.shapes import element_of
from tilewright.dialects.tt.types import PointerType, is_integer
from tilewright.dialects.tts.index_lists import INDEX, STATIC_LIST

Term = tuple[SSAValue, int]
"""A signed index, and its stride."""


class AccessOp(CpuOp):
    """Written `%source[%i * 64, %j] if %masks, with %values`. It does nothing unless all masks hold.

    The place is the sum of the terms. It counts the elements of a tile, or what a pointer points at.
    """

    source = operand_def()
    rest = var_operand_def()
    stride_array = prop_def(STATIC_LIST, prop_name="strides")

    VALUES: ClassVar[int] = 0
    SOURCE: ClassVar[type[Attribute]] = PointerType

    @classmethod
    def at(
        cls,
        source: SSAValue,
        terms: Sequence[Term],
        masks: Sequence[SSAValue] = (),
        values: Sequence[SSAValue] = (),
        result: Attribute | None = None,
        **properties: Attribute,
    ) -> Self:
        return cls.create(
            operands=[source, *(index for index, _ in terms), *masks, *values],
            result_types=[] if result is None else [result],
            properties={"strides": array(stride for _, stride in terms), **properties},
        )

    @property
    def terms(self) -> list[Term]:
        return list(zip(self._operands[1:], numbers_of(self, "strides")))

    @property
    def masks(self) -> Sequence[SSAValue]:
        return self._operands[1 + len(self.stride_array) : len(self._operands) - self.VALUES]

    @property
    def values(self) -> Sequence[SSAValue]:
        return self._operands[len(self._operands) - self.VALUES :]

    @property
    def unit(self) -> Attribute:
        """What the terms count."""
        type = self._operands[0].type
        return type.pointee if isinstance(type, PointerType) else element_of(type)

    def redirect(self, terms: Sequence[Term], masks: Sequence[SSAValue]) -> None:
        self.operands = [self._operands[0], *(index for index, _ in terms), *masks, *self.values]
        self.properties["strides"] = array(stride for _, stride in terms)

    def verify_(self) -> None:
        require(isinstance(self.source.type, self.SOURCE), f"cannot access a {self.source.type}")
        require(len(self.rest) >= len(self.stride_array) + self.VALUES, "has too few operands")
        require(all(each.type == INDEX or is_integer(each.type) for each, _ in self.terms), "needs integers")
        require(all(mask.type == i1 for mask in self.masks), "masks must be i1")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_term() -> Term:
            index = parse_value(parser)
            return index, parser.parse_integer() if parser.parse_optional_punctuation("*") else 1

        source = parse_value(parser)
        terms = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_term)
        masks = parse_values(parser) if parser.parse_optional_keyword("if") else []
        values = parse_values(parser) if parser.parse_optional_keyword("with") else []
        operands = [source, *(index for index, _ in terms), *masks, *values]
        return cls.parse_rest(parser, operands, strides=array(stride for _, stride in terms))

    def print(self, printer: Printer) -> None:
        print_parts(printer, " ", self.source, "[")
        for position, (index, stride) in enumerate(self.terms):
            print_parts(printer, ", " * bool(position), index, f" * {stride}" * (stride != 1))
        printer.print_string("]")
        for keyword, values in ((" if ", self.masks), (" with ", self.values)):
            if values:
                print_parts(printer, keyword, values)
        self.print_rest(printer, "strides")


@irdl_op_definition
class GetOp(AccessOp):
    """An element of a tile."""

    name = "cpu.get"

    result = result_def()

    SOURCE: ClassVar[type[Attribute]] = TensorType
    traits = traits_def(MemoryReadEffect())


@irdl_op_definition
class SetOp(AccessOp):
    """Sets an element of an output of the enclosing loop."""

    name = "cpu.set"

    VALUES: ClassVar[int] = 1
    SOURCE: ClassVar[type[Attribute]] = TensorType
    traits = traits_def(MemoryWriteEffect())


@irdl_op_definition
class LoadOp(AccessOp):
    """Reads memory. Where a mask is off it gives its value instead."""

    name = "cpu.load"

    result = result_def()

    VALUES: ClassVar[int] = 1
    traits = traits_def(MemoryReadEffect())


@irdl_op_definition
class StoreOp(AccessOp):
    """Writes memory."""

    name = "cpu.store"

    VALUES: ClassVar[int] = 1
    traits = traits_def(MemoryWriteEffect())


@irdl_op_definition
class AtomicRMWOp(AccessOp):
    """`tt.atomic_rmw`, sequentially consistent. Where a mask is off it gives zero."""

    name = "cpu.atomic_rmw"

    kind = prop_def(StringAttr)
    result = result_def()

    VALUES: ClassVar[int] = 1
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


@irdl_op_definition
class AtomicCASOp(AccessOp):
    """`tt.atomic_cas`, sequentially consistent. Where a mask is off it gives zero."""

    name = "cpu.atomic_cas"

    result = result_def()

    VALUES: ClassVar[int] = 2
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())


@irdl_op_definition
class LockOp(AccessOp):
    """Takes the process's lock for the page that holds the element.

    With `keeps` there is no `cpu.unlock`: the lock is held until this op wants another, or its loop ends.
    """

    name = "cpu.lock"

    keeps = opt_prop_def(UnitAttr)

    PAGE_BYTES: ClassVar[int] = 4096


@irdl_op_definition
class UnlockOp(AccessOp):
    """Gives that lock back."""

    name = "cpu.unlock"


@irdl_op_definition
class PrefetchOp(AccessOp):
    """Asks for the element's cache line. Any address will do."""

    name = "cpu.prefetch"
