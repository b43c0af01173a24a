"""What all ops that touch memory share, and the `ins(...) outs(...)` syntax of tile ops."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import ClassVar, Self

from xdsl.dialects.builtin import AnyFloatConstr, IndexType, IntegerType, MemRefType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AnyOf, IRDLOperation, OptionalDef, base, irdl_op_definition
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.pto.detours import Detour
from tilewright.dialects.pto.limits import Limit
from tilewright.dialects.pto.operands import Operand, known_operand
from tilewright.dialects.pto.rules import Rule
from tilewright.dialects.pto.target import A3_SCRATCH_START, ARCHES, capacity, declared_arch
from tilewright.dialects.pto.types import PartitionTensorViewType, TileBufType, space_of, view_shape

TILE = AnyOf.get(TileBufType, MemRefType)
TILE_OR_VIEW = AnyOf.get(TileBufType, MemRefType, PartitionTensorViewType)
NUMBER = base(IntegerType) | base(IndexType) | AnyFloatConstr


class Instruction(IRDLOperation):
    """An op that runs on a hardware pipe, and that a chip may refuse."""

    RULES: ClassVar[tuple[Rule, ...]] = ()
    LIMITS: ClassVar[tuple[Limit, ...]] = ()
    DETOURS: ClassVar[tuple[Detour, ...]] = ()
    # The operands whose memory the op changes. It reads the others.
    WRITES: ClassVar[tuple[str, ...]] = ("dst", "tmp")

    @classmethod
    def define(cls, mnemonic: str, meaning: str, *facts: Rule | Limit | Detour) -> type[Self]:
        """The member of this family that is called `pto.<mnemonic>`, with further facts of its own."""
        fields = {
            "name": f"pto.{mnemonic}",
            "RULES": (*filter(callable, facts), *cls.RULES),
            "LIMITS": (*(each for each in facts if isinstance(each, Limit)), *cls.LIMITS),
            "DETOURS": (*(each for each in facts if isinstance(each, Detour)), *cls.DETOURS),
            "__annotations__": dict.fromkeys(("RULES", "LIMITS", "DETOURS"), ClassVar),
            "__doc__": meaning,
            "__module__": cls.__module__,
        }
        return irdl_op_definition(type(mnemonic, (cls,), fields))

    @property
    def mnemonic(self) -> str:
        return self.name.removeprefix("pto.")

    def named_operands(self) -> dict[str, SSAValue]:
        """The operands that are present. Those of a variadic `srcs` are `srcs0`, `srcs1` and so on."""
        named: dict[str, SSAValue] = {}
        for name, _ in self.get_irdl_definition().operands:
            value = getattr(self, name)
            if isinstance(value, tuple):
                named |= {f"{name}{index}": each for index, each in enumerate(value)}
            elif value is not None:
                named[name] = value
        return named

    def accesses(self) -> list[tuple[SSAValue, bool]]:
        """Each operand that refers to memory, and whether the op writes there."""
        named = self.named_operands().items()
        return [(value, name.rstrip("0") in self.WRITES) for name, value in named if space_of(value.type)]

    def pipes(self, arch: str) -> tuple[str, ...]:
        """The pipes that do the work. Most ops have one, which follows from where their data moves."""
        accesses = self.accesses()
        source = next((space_of(value.type) for value, written in accesses if not written), None)
        target = next((space_of(value.type) for value, written in accesses if written), None)
        if target == "acc":
            return ("PIPE_M",)
        if source == "acc":
            return ("PIPE_FIX",)
        if target == "gm" or (source, target) == ("vec", "mat"):
            return ("PIPE_MTE3",)
        if source == "gm" or target == "mat":
            return ("PIPE_MTE2",)
        if target == "scaling":
            return ("PIPE_MTE1", "PIPE_FIX") if arch == "a5" else ("PIPE_FIX",)
        return ("PIPE_MTE1",) if source == "mat" else ("PIPE_V",)

    def accesses_on(self, pipe: str) -> list[tuple[SSAValue, bool]]:
        """Those of `accesses` that one of the op's pipes makes."""
        return self.accesses()

    def hands_over(self, arch: str) -> bool:
        """Whether the op's pipes work in turn, with a flag of the header's from the first to the second."""
        return False

    def uses_fixed_scratch(self) -> bool:
        """Whether the op, on a3, overwrites the top of the vector buffer."""
        return False

    def headroom(self, arch: str) -> int:
        """The bytes at the top of the vector buffer that must be free of tiles while the op runs."""
        return capacity(arch, "vec") - A3_SCRATCH_START if arch == "a3" and self.uses_fixed_scratch() else 0

    def known_operands(self) -> dict[str, Operand]:
        return {name: known_operand(value) for name, value in self.named_operands().items()}

    def detour(self, arch: str) -> Detour | None:
        """How the op passes data through the scalar unit, though it counts as vector work."""
        detours = (each for each in self.DETOURS if arch in each.chips)
        return next((each for each in detours if each.applies(**self.known_operands())), None)

    def limits_on(self, arch: str) -> list[Limit]:
        return [limit for limit in self.LIMITS if arch in limit.chips]

    def breaches(self, arch: str, operands: Mapping[str, Operand] | None = None) -> Iterator[str]:
        """The limits of `arch` that the op exceeds: with `operands`, or by what the IR says of them."""
        if limits := self.limits_on(arch):
            known = operands or self.known_operands()
            for limit in limits:
                if operands or limit.is_verified:
                    yield from limit.check(**known)

    def faults(self, arch: str) -> Iterator[str]:
        """Why `arch` cannot run this op."""
        types = {name: value.type for name, value in self.named_operands().items()}
        for rule in self.RULES:
            yield from rule(types, arch)

    def fault(self, arch: str) -> str | None:
        """The first reason why `arch` cannot run this op, or would get it wrong."""
        return next(self.faults(arch), None) or next(self.breaches(arch), None)

    def verify_(self) -> None:
        """An op must suit the module's chip, or some chip if the module names none."""
        arch = declared_arch(self)
        faults = []
        for each in (arch,) if arch else ARCHES:
            if (fault := self.fault(each)) is None:
                return
            faults.append(fault)
        raise VerifyException("; and ".join(dict.fromkeys(faults)))


def parse_type_or_tile(parser: Parser) -> Attribute:
    """A type. That of a tile may come without `!pto.tile_buf`."""
    return parser.parse_optional_type() or TileBufType(TileBufType.parse_parameter(parser))


def parse_operand_group(parser: Parser, attributes: dict[str, Attribute]) -> list[SSAValue]:
    """`(%a, %b {attributes} : type, type)`, or `(%a : type, %b : type)`."""
    start = parser.pos
    operands: list[UnresolvedOperand] = []
    types: list[Attribute] = []
    parser.parse_punctuation("(")
    while True:
        if operand := parser.parse_optional_unresolved_operand():
            operands.append(operand)
        attributes |= parser.parse_optional_attr_dict()
        if parser.parse_optional_punctuation(":") or (types and not operand):
            types.append(parse_type_or_tile(parser))
        if not parser.parse_optional_punctuation(","):
            break
    parser.parse_punctuation(")")
    return list(parser.resolve_operands(operands, types, start))


def print_with_type(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)
    printer.print_string(f" : {value.type}")


class TileOp(Instruction):
    """`pto.op ins(inputs : types) outs(destination : type)`."""

    OUTS: ClassVar[tuple[str, ...]] = ("dst",)
    # Where attributes are printed: among the inputs, or after everything.
    ATTRIBUTES_INSIDE: ClassVar[bool] = False
    # Whether each input is followed by its own type.
    TYPES_INTERLEAVED: ClassVar[bool] = False

    def faults(self, arch: str) -> Iterator[str]:
        for type in self.operand_types:
            is_view = isinstance(type, MemRefType | PartitionTensorViewType) and space_of(type) == "gm"
            if is_view and not view_shape(type):
                yield f"needs a view with at least one axis, not {type}"
        yield from super().faults(arch)

    @classmethod
    def name_operands(cls, ins: list[SSAValue], outs: list[SSAValue]) -> dict[str, SSAValue | list[SSAValue]]:
        """Which operand each value in the text is. Optional inputs are filled from the left."""
        definitions = [(n, d) for n, d in cls.get_irdl_definition().operands if n not in cls.OUTS]
        spare = len(ins) - sum(not isinstance(d, OptionalDef) for _, d in definitions)
        optional = [name for name, d in definitions if isinstance(d, OptionalDef)]
        names = [name for name, _ in definitions if name not in optional[max(spare, 0) :]]
        return dict([*zip(names, ins), *zip(cls.OUTS, outs)])

    @classmethod
    def parse_suffix(cls, parser: Parser, attributes: dict[str, Attribute]) -> dict[str, SSAValue]:
        """Further operands, after the attributes."""
        return {}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        attributes: dict[str, Attribute] = {}
        parser.parse_keyword("ins")
        ins = parse_operand_group(parser, attributes)
        outs = parse_operand_group(parser, attributes) if cls.OUTS and parser.parse_keyword("outs") else []
        attributes |= parser.parse_optional_attr_dict()
        named = cls.name_operands(ins, outs)
        definition = cls.get_irdl_definition()
        taken = sum(len(value) if isinstance(value, list) else 1 for value in named.values())
        required = {name for name, d in definition.operands if not isinstance(d, OptionalDef)}
        if taken != len(ins) + len(outs) or required - named.keys():
            names = ", ".join(name for name, _ in definition.operands)
            parser.raise_error(f"'{cls.name}' has the operands {names}", start)
        named |= cls.parse_suffix(parser, attributes)
        attributes.pop("operandSegmentSizes", None)
        properties = {name: attributes.pop(name) for name in definition.properties if name in attributes}
        operands = [named.get(name) for name, _ in definition.operands]
        return cls.build(operands=operands, properties=properties, attributes=attributes)

    def inputs(self) -> list[SSAValue]:
        """The operands that stand in `ins(...)`, in that order."""
        return [value for name, value in self.named_operands().items() if name.rstrip("0") not in self.OUTS]

    def outputs(self) -> list[SSAValue]:
        return [value for name, value in self.named_operands().items() if name.rstrip("0") in self.OUTS]

    def printed_attributes(self) -> dict[str, Attribute]:
        definitions = self.get_irdl_definition().properties
        return {
            name: value
            for name, value in self.properties.items()
            if name != "operandSegmentSizes" and value != definitions[name].default_value
        } | self.attributes

    def print_inner_attributes(self, printer: Printer) -> bool:
        """Print the attributes among the inputs if they belong there, and say whether they did."""
        if self.ATTRIBUTES_INSIDE:
            printer.print_op_attributes(self.printed_attributes())
        return self.ATTRIBUTES_INSIDE

    def print(self, printer: Printer) -> None:
        def print_types(values: list[SSAValue]) -> None:
            printer.print_string(f" : {', '.join(str(value.type) for value in values)}")

        printer.print_string(" ins(")
        print_input = partial(print_with_type, printer) if self.TYPES_INTERLEAVED else printer.print_ssa_value
        printer.print_list(self.inputs(), print_input)
        printed = self.print_inner_attributes(printer)
        if not self.TYPES_INTERLEAVED:
            print_types(self.inputs())
        if self.OUTS:
            printer.print_string(") outs(")
            printer.print_list(self.outputs(), printer.print_ssa_value)
            print_types(self.outputs())
        printer.print_string(")")
        if not printed:
            printer.print_op_attributes(self.printed_attributes())
