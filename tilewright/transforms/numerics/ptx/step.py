"""One instruction, as the rule that expands it sees it."""

from collections.abc import Callable

from xdsl.dialects.builtin import IntegerType, i1

from tilewright.errors import CompileError
from tilewright.transforms.numerics.expression import Expr
from tilewright.transforms.numerics.ptx.parser import Instruction
from tilewright.transforms.numerics.ptx.registers import TYPES, Registers, Type, packed, unpacked

INTEGERS = "b16 b32 b64 u16 u32 u64 s16 s32 s64"
PACKED_INTEGERS = "u16x2 s16x2"
FLOATS = "f16 bf16 f32 f64 f16x2 bf16x2 f32x2"

_DIRECTIONS = {"rn": "rn", "rz": "rz", "rm": "rd", "rp": "ru"}


class Step:
    """A rule takes the modifiers that it knows. An instruction with any other is refused."""

    def __init__(self, instruction: Instruction, registers: Registers) -> None:
        self.opcode, *suffixes = instruction.name.split(".")
        self.types = [TYPES[suffix] for suffix in suffixes if suffix in TYPES]
        self.operands = instruction.operands
        self._name = instruction.name
        self._registers = registers
        self._modifiers = {suffix for suffix in suffixes if suffix not in TYPES}
        self._taken: set[str] = set()
        self._guard = registers.read(instruction.guard, i1) if instruction.guard else None

    @property
    def type(self) -> Type:
        """That of the operands, where the result has another."""
        return self.types[-1]

    def refusal(self, reason: str = "which only a GPU can run") -> CompileError:
        return CompileError(f"holds inline assembly with the instruction {self._name[:60]!r}, {reason}")

    def take(self, *choices: str) -> str | None:
        """The one of these modifiers that the instruction has."""
        found = next((choice for choice in choices if choice in self._modifiers), None)
        self._taken.update([found] if found else [])
        return found

    def rounding(self, suffix: str = "") -> str | None:
        """As `directed` names it."""
        found = self.take(*(name + suffix for name in _DIRECTIONS))
        return _DIRECTIONS[found[:2]] if found else None

    def finish(self) -> None:
        if self._modifiers != self._taken:
            raise self.refusal()

    def sources(self, *types: Type | str) -> list[Expr]:
        """The operands after the destination. A packed one is read as bits."""
        if len(self.operands) != len(types) + 1:
            raise self.refusal(f"which takes {len(types) + 1} operands, not {len(self.operands)}")
        known = [TYPES[type] if isinstance(type, str) else type for type in types]
        elements = [type.element if type.parts == 1 else IntegerType(type.width) for type in known]
        return list(map(self._registers.read, self.operands[1:], elements))

    def parts(self, count: int, *others: Type | str) -> list[tuple[Expr, ...]]:
        """For each part of a packed type, that part of `count` operands, and the `others` whole."""
        values = self.sources(*[self.type] * count, *others)
        columns = [unpacked(value, self.type.element, self.type.parts) for value in values[:count]]
        return [(*row, *values[count:]) for row in zip(*columns)]

    def write(self, *values: Expr) -> None:
        """To the destination, or to each of `p|q`."""
        destinations = self.operands[0].split("|")
        if len(destinations) > len(values):
            raise self.refusal("which has too many destinations")
        for destination, value in zip(destinations, values):
            signed = self.opcode == "cvt" and self.types[0].signed
            self._registers.write(destination, value, self._guard, signed=signed)


Rule = Callable[[Step], None]
Formula = Callable[..., Expr]


class Rules:
    """Rules by opcode, and by the type that the instruction's name ends with."""

    def __init__(self) -> None:
        self.table: dict[tuple[str, str], tuple[Rule, int]] = {}

    def rule(self, opcodes: str, types: str, *, type_count: int = 1) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for opcode in opcodes.split():
                self.table.update({(opcode, type): (rule, type_count) for type in types.split()})
            return rule

        return register

    def formula(self, opcodes: str, types: str, count: int) -> Callable[[Formula], Formula]:
        """For `formula(step, *operands)` of `count` operands of the instruction's type, a part at a time."""

        def register(formula: Formula) -> Formula:
            def rule(step: Step) -> None:
                step.write(packed([formula(step, *operands) for operands in step.parts(count)]))

            self.rule(opcodes, types)(rule)
            return formula

        return register
