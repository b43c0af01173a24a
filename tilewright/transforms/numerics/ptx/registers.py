"""PTX's types, and registers that hold expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, bf16, f16, f32, f64, i1, i8, i16, i32
from xdsl.ir import Attribute

from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tt.types import is_float
from tilewright.errors import CompileError
from tilewright.transforms.numerics.expression import Expr, where
from tilewright.transforms.numerics.ptx.parser import Declaration, literal, vector


class Type(NamedTuple):
    name: str
    element: Attribute
    parts: int = 1
    """How many elements it packs into a register."""

    @property
    def signed(self) -> bool:
        return self.name.startswith("s")

    @property
    def width(self) -> int:
        return bit_width(self.element) * self.parts


_FLOATS = {"f16": f16, "bf16": bf16, "f32": f32, "f64": f64}
TYPES = {
    type.name: type
    for type in (
        Type("pred", i1),
        *(Type(f"{kind}{width}", IntegerType(width)) for kind in "bus" for width in (8, 16, 32, 64)),
        *(Type(name, element) for name, element in _FLOATS.items()),
        *(Type(f"{name}x2", _FLOATS[name], 2) for name in ("f16", "bf16", "f32")),
        *(Type(f"{kind}16x2", i16, 2) for kind in "us"),
        # Only `cvt` knows these, so they are held as bits.
        Type("tf32", i32),
        Type("e4m3x2", i16),
        Type("e5m2x2", i16),
        Type("e2m1x2", i8),
    )
}


def integer_bits(x: Expr) -> Expr:
    return x.bits() if is_float(x.element) else x


def reinterpreted(x: Expr, element: Attribute, *, signed: bool = False) -> Expr:
    """The low bits of `x`, extended if they are too few."""
    if x.element == element:
        return x
    bits = integer_bits(x).to(IntegerType(bit_width(element)), signed=signed)
    return bits.as_float(element) if is_float(element) else bits


def packed(parts: Sequence[Expr]) -> Expr:
    """The first lies in the lowest bits."""
    if len(parts) == 1:
        return parts[0]
    width = parts[0].width
    first, *others = (reinterpreted(part, IntegerType(width * len(parts))) for part in parts)
    return reduce(or_, (part << width * index for index, part in enumerate(others, 1)), first)


def unpacked(x: Expr, element: Attribute, count: int) -> list[Expr]:
    if count == 1:
        return [reinterpreted(x, element)]
    width = bit_width(element)
    bits = reinterpreted(x, IntegerType(width * count))
    return [reinterpreted(bits >> width * index if index else bits, element) for index in range(count)]


@dataclass
class Register:
    width: int
    value: Expr | None = None
    """It may have fewer bits than the register, whose others are then zero."""
    holds_pointer: bool = False


class Registers:
    """The block's operands, `$0` and up, and those that its open scopes declare."""

    def __init__(self, operands: dict[str, Register], constant: Callable[[float, Attribute], Expr]) -> None:
        self.constant = constant
        self._scopes: list[tuple[list[Declaration], dict[str, Register]]] = [([], dict(operands))]

    def open_scope(self) -> None:
        self._scopes.append(([], {}))

    def close_scope(self) -> None:
        if len(self._scopes) == 1:
            raise CompileError("holds inline assembly with a '}' that closes nothing")
        self._scopes.pop()

    def declare(self, declaration: Declaration) -> None:
        if declaration.type not in TYPES:
            raise CompileError(f"holds inline assembly with a register of the type .{declaration.type}")
        self._scopes[-1][0].append(declaration)

    def _find(self, name: str) -> Register:
        for declarations, registers in reversed(self._scopes):
            if name in registers:
                return registers[name]
            for declaration in declarations:
                if declaration.declares(name):
                    return registers.setdefault(name, Register(TYPES[declaration.type].width))
        raise CompileError(
            f"holds inline assembly that uses {name[:40]!r}, which is neither an operand nor declared in it"
        )

    def read(self, operand: str, element: Attribute) -> Expr:
        """A register that was never written reads as zero."""
        if members := vector(operand):
            part = _part_of(bit_width(element), operand, members)
            return reinterpreted(packed([self.read(member, part) for member in members]), element)
        if operand.startswith("!") and element == i1:
            return ~self.read(operand.lstrip("!"), element)
        number = literal(operand)
        if isinstance(number, float) and not is_float(element):
            as_float = {16: f16, 64: f64}.get(bit_width(element), f32)
            return reinterpreted(self.constant(number, as_float), element)
        if number is not None:
            return self.constant(number, element)
        register = self._find(operand)
        if register.holds_pointer:
            raise CompileError("holds inline assembly that computes with a pointer")
        value = register.value
        return self.constant(0, element) if value is None else reinterpreted(value, element)

    def write(self, operand: str, value: Expr, guard: Expr | None, *, signed: bool = False) -> None:
        if members := vector(operand):
            parts = unpacked(value, _part_of(value.width, operand, members), len(members))
            for member, part in zip(members, parts):
                self.write(member, part, guard)
        elif operand != "_":
            register = self._find(operand)
            if signed and register.width > value.width:
                value = value.to(IntegerType(register.width))
            if guard is not None and register.value is not None:
                if register.value.width > value.width:
                    value = reinterpreted(value, register.value.element)
                value = where(guard, value, reinterpreted(register.value, value.element))
            register.value = value


def _part_of(width: int, operand: str, members: Sequence[str]) -> Attribute:
    if len(members) not in (1, 2, 4) or width < 8 * len(members):
        raise CompileError(f"holds inline assembly that splits {width} bits into {operand[:40]}")
    return IntegerType(width // len(members))
