"""The text of an inline assembly block, as statements."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tilewright.errors import CompileError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_BRACED_OPERAND = re.compile(r"\$\{(\d+)(?::\w+)?\}")
_STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|[\w$%]+:(?!:)|(?P<text>[^;]*)(?:;|\Z))")
_INSTRUCTION = re.compile(r"(?:@\s*(!?\s*[\w$%]+)\s+)?([a-z][\w.:]*)(.*)", re.DOTALL)
_DECLARATION = re.compile(r"\.reg\s*\.(\w+)\s+([^.]+)")
_NAMES = re.compile(r"([A-Za-z_$%][\w$]*)(?:<(\d{1,9})>)?")
_OPERAND = re.compile(r"\{[^}]*\}|[^,]+")
_INTEGER = re.compile(
    r"(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|(?P<octal>0[0-7]{0,22})|[1-9][0-9]{0,19})U?"
)
_FLOAT_BITS = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")
_DECIMAL = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Declaration(NamedTuple):
    type: str
    name: str
    numbered: int | None
    """`r<2>` declares `r0` and `r1`."""

    def declares(self, name: str) -> bool:
        if self.numbered is None:
            return name == self.name
        found = re.fullmatch(re.escape(self.name) + r"([0-9]{1,9})", name)
        return found is not None and int(found[1]) < self.numbered


class Instruction(NamedTuple):
    guard: str | None
    name: str
    """With its modifiers and types, as in `cvt.rn.f16.f32`."""
    operands: list[str]


def statements(text: str) -> Iterator[Declaration | Instruction | str]:
    """A string is a brace, which opens or closes a scope. Labels and pragmas are left out."""
    text = _BRACED_OPERAND.sub(r"$\1", _COMMENT.sub(" ", text))
    for found in _STATEMENT.finditer(text):
        statement = (found["text"] or "").strip()
        if found["brace"]:
            yield found["brace"]
        elif declaration := _DECLARATION.fullmatch(statement):
            yield from _declarations(*declaration.groups())
        elif instruction := _INSTRUCTION.fullmatch(statement):
            guard, name, operands = ("".join((part or "").split()) for part in instruction.groups())
            yield Instruction(guard or None, name, _OPERAND.findall(operands))
        elif statement and not statement.startswith(".pragma"):
            raise _unreadable(statement)


def _declarations(type: str, names: str) -> Iterator[Declaration]:
    for name in "".join(names.split()).split(","):
        if not (found := _NAMES.fullmatch(name)):
            raise _unreadable(f".reg .{type} {names}")
        yield Declaration(type, found[1], int(found[2]) if found[2] else None)


def _unreadable(statement: str) -> CompileError:
    return CompileError(f"holds inline assembly that cannot be read as PTX that computes: {statement[:80]!r}")


def vector(operand: str) -> list[str] | None:
    """The members of `{a, b}`."""
    return operand[1:-1].split(",") if operand.startswith("{") and operand.endswith("}") else None


def literal(operand: str) -> int | float | None:
    sign = -1 if operand.startswith("-") else 1
    digits = operand.removeprefix("-")
    if found := _INTEGER.fullmatch(digits):
        return sign * int(digits.removesuffix("U"), 8 if found["octal"] else 0)
    if _FLOAT_BITS.fullmatch(digits):
        return sign * struct.unpack(f">{digits[1].lower()}", bytes.fromhex(digits[2:]))[0]
    return sign * float(digits) if _DECIMAL.fullmatch(digits) else None
