"""What the hand-written syntax and verifiers of `tt` and `tts` have in common."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Self

from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException


def require(holds: object, reason: str) -> None:
    if not holds:
        raise VerifyException(reason)


def require_type(role: str, value: SSAValue | None, expected: Attribute) -> None:
    if value is not None and value.type != expected:
        raise VerifyException(f"{role} must be {expected}, not {value.type}")


class Keywords:
    """An enumeration that is a keyword in an op's own syntax, and an `i32` in the generic form."""

    def __init__(self, meaning: str, names: str, numbers: Iterable[int]) -> None:
        self._meaning = meaning
        self._attributes = {name: IntegerAttr(number, i32) for name, number in zip(names.split(), numbers)}
        self._names = {attribute.value.data: name for name, attribute in self._attributes.items()}

    def __getitem__(self, name: str) -> IntegerAttr:
        return self._attributes[name]

    def name_of(self, attribute: IntegerAttr) -> str:
        if attribute.value.data not in self._names:
            raise VerifyException(f"{attribute.value.data} is no {self._meaning}")
        return self._names[attribute.value.data]

    def verify(self, attribute: IntegerAttr | None) -> None:
        if attribute is not None:
            self.name_of(attribute)

    def parse(self, parser: Parser) -> IntegerAttr:
        position = parser.pos
        name = parser.parse_optional_identifier()
        if name not in self._attributes:
            parser.raise_error(f"expected a {self._meaning}: {', '.join(self._attributes)}", position)
        return self._attributes[name]

    def parse_setting(self, parser: Parser, key: str) -> IntegerAttr | None:
        """An optional `key = keyword`."""
        if parser.parse_optional_keyword(key) is None:
            return None
        parser.parse_punctuation("=")
        return self.parse(parser)


def parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    """Operands with commas between them. A comma after the last one, before a keyword, is consumed."""
    operands = []
    while (operand := parser.parse_optional_unresolved_operand()) is not None:
        operands.append(operand)
        if parser.parse_optional_punctuation(",") is None:
            break
    return operands


def parse_bracketed_operands(parser: Parser) -> list[UnresolvedOperand]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_unresolved_operand)


def parse_types(parser: Parser) -> list[Attribute]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)


def parse_after(parser: Parser, separator: str, parse: Callable[[], Attribute] | None = None) -> Attribute:
    """A separator, then a type."""
    parser.parse_characters(separator)
    return (parse or parser.parse_type)()


Part = str | SSAValue | Attribute | int | Sequence["Part"] | None


def print_parts(printer: Printer, *parts: Part) -> None:
    """Print text as it is, values by name, and sequences with commas."""
    for part in parts:
        if isinstance(part, str | int):
            printer.print_string(str(part))
        elif isinstance(part, SSAValue):
            printer.print_ssa_value(part)
        elif isinstance(part, Attribute):
            printer.print_attribute(part)
        elif part is not None:
            printer.print_list(part, lambda item: print_parts(printer, item))


class CustomSyntaxOp(IRDLOperation):
    """An op whose syntax leaves out types that follow from others, and keeps properties in its attr-dict.

    xDSL puts a subclass's operands before inherited ones, so a subclass that adds some lists them all.
    """

    @classmethod
    def assemble(
        cls,
        parser: Parser,
        operands: Sequence[UnresolvedOperand],
        operand_types: Sequence[Attribute],
        result_types: Sequence[Attribute],
        attributes: dict[str, Attribute],
        **spelled: Attribute | None,
    ) -> Self:
        """The op, from its attr-dict and the properties that its syntax spells."""
        if len(operands) != len(operand_types):
            position = operands[0].span if operands else None
            parser.raise_error(f"'{cls.name}' cannot take {len(operands)} operands here", position)
        known = cls.get_irdl_definition().properties
        properties = {name: attributes.pop(name) for name in list(attributes) if name in known}
        return cls.create(
            operands=list(map(parser.resolve_operand, operands, operand_types)),
            result_types=result_types,
            properties=properties | {name: value for name, value in spelled.items() if value is not None},
            attributes=attributes,
        )

    def print_attributes(self, printer: Printer, spelled: Collection[str] = ()) -> None:
        """The attr-dict: all but what the syntax spells, and properties at their defaults."""
        known = self.get_irdl_definition().properties
        properties = {
            name: value
            for name, value in self.properties.items()
            if name not in spelled and name != "operandSegmentSizes" and value != known[name].default_value
        }
        printer.print_op_attributes(dict(sorted((self.attributes | properties).items())))
