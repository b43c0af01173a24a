"""LLVM's values and types, as text."""

from collections.abc import Iterable
from typing import NamedTuple


class Value(NamedTuple):
    """A scalar, or a vector of `lanes`. A scalar stands for all lanes wherever it meets a vector."""

    text: str
    element: str
    lanes: int = 1
    depth: int = 0
    """How many loops and branches enclose its definition."""

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    @property
    def is_constant(self) -> bool:
        return self.text[0] != "%"

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


Index = Value | int
"""An `i64`, or a number that takes the type of the value that it meets."""
Condition = Value | bool

_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
FALSE = Value("false", "i1")
TRUE = Value("true", "i1")


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def bits_of(element: str) -> int:
    return 64 if element == "ptr" else _FLOAT_BITS.get(element) or int(element[1:])


def bytes_of(element: str) -> int:
    return (bits_of(element) + 7) // 8


def overload(element: str, lanes: int) -> str:
    """How an intrinsic's name spells a type."""
    name = "p0" if element == "ptr" else f"f{_FLOAT_BITS[element]}" if element in _FLOAT_BITS else element
    return name if lanes == 1 else f"v{lanes}{name}"


def constant(number: Index, element: str = "i64") -> Value:
    if isinstance(number, Value):
        return number
    half = 1 << bits_of(element) - 1
    return Value(str((number + half) % (2 * half) - half), element)


def constants(numbers: Iterable[int], element: str) -> Value:
    lanes = [constant(number, element) for number in numbers]
    return lanes[0] if len(lanes) == 1 else Value(f"<{', '.join(map(str, lanes))}>", element, len(lanes))


def zero(element: str, lanes: int = 1) -> Value:
    return Value("zeroinitializer", element, lanes)


def is_zero(value: Value) -> bool:
    return value.text in ("zeroinitializer", "0", "0x0000000000000000")
