"""The vocabulary in which ops state what a chip accepts.

A rule gets an op's operands by name, and the chip. It yields a reason for each thing that is wrong. Rules
pass over absent operands. Those about shape and layout also pass over memrefs, which do not state them.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from xdsl.ir import Attribute

from tilewright.dialects.pto.types import Tile, TileBufType, byte_width, element_type_of, space_of, spelling

OperandTypes = Mapping[str, Attribute]
Rule = Callable[[OperandTypes, str], Iterator[str]]

FLOATS = "f16 f32"
WORDS = "i16 i32 f16 f32"
WORDS_AND_BYTES = "i8 i16 i32 f16 f32"
NUMBERS = "i8 i16 i32 f16 bf16 f32"
INTEGERS = "i8 i16 i32"

ROW_MAJOR = ("row_major", "none_box")
NZ = ("col_major", "row_major")
ZN = ("row_major", "col_major")


def element_kind(type: Attribute) -> str:
    """An element type as rules spell it: with no sign, and with all 8-bit floats alike."""
    text = spelling(element_type_of(type)).lstrip("su")
    return "f8" if text.startswith("f8") else text


def tiles_named(operands: OperandTypes, names: str) -> list[tuple[str, Tile]]:
    return [(name, t.data) for name in names.split() if isinstance(t := operands.get(name), TileBufType)]


def _present(operands: OperandTypes, names: str) -> list[tuple[str, Attribute]]:
    return [(name, operands[name]) for name in names.split() if name in operands]


def _choices(options: str) -> str:
    *others, last = options.split()
    return f"{', '.join(others)} or {last}" if others else last


def only_a5(operands: OperandTypes, arch: str) -> Iterator[str]:
    if arch != "a5":
        yield "exists only on a5"


def elements(names: str, a3: str, a5: str | None = None) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        allowed = a5 if arch == "a5" and a5 else a3
        for name, type in _present(operands, names):
            if element_kind(type) not in allowed.split():
                yield f"takes {_choices(allowed)} as {name} on {arch}, not {element_type_of(type)}"

    return rule


def signed_on_a3(names: str) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        for name, type in _present(operands, names):
            if arch == "a3" and str(element_type_of(type)).startswith("u"):
                yield f"takes no unsigned integers as {name} on a3, so not {element_type_of(type)}"

    return rule


def _same(names: str, what: str, key: Callable[[Attribute], object]) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        present = _present(operands, names)
        for (first, a), (second, b) in pairwise(present):
            if key(a) != key(b):
                yield (
                    f"needs the same {what} in {first} and {second}, "
                    f"not {element_type_of(a)} and {element_type_of(b)}"
                )

    return rule


def same_element(names: str) -> Rule:
    return _same(names, "element type", element_kind)


def same_width(names: str) -> Rule:
    return _same(names, "element width", lambda type: byte_width(element_type_of(type)))


def _pairs(verb: str, key: Callable[[Attribute], object], names: str, a3: str, a5: str | None) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        allowed = a5 if arch == "a5" and a5 else a3
        source, destination = (str(key(operands[name])) for name in names.split())
        targets = dict(entry.split(":") for entry in allowed.split()).get(source, "").replace(",", " ")
        if destination not in targets.split():
            only = f": only to {_choices(targets)}" if targets else ""
            yield f"cannot {verb} {source} to {destination} on {arch}{only}"

    return rule


def converts(a3: str, a5: str | None = None, names: str = "src dst") -> Rule:
    """Pairs of element types, written `f32:f16,bf16 i32:i8`."""
    return _pairs("convert", element_kind, names, a3, a5)


def moves(a3: str, a5: str | None = None, names: str = "src dst") -> Rule:
    """Pairs of memory spaces, written like those of `converts`."""
    return _pairs("move from", space_of, names, a3, a5)


def located(names: str, spaces: str) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        for name, type in _present(operands, names):
            if space_of(type) not in spaces.split():
                yield f"needs {name} in {_choices(spaces)} memory, not {type}"

    return rule


def laid_out(names: str, *layouts: tuple[str, str]) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        for name, tile in tiles_named(operands, names):
            if tile.layout not in layouts:
                wanted = " or ".join(f"blayout={outer}, slayout={inner}" for outer, inner in layouts)
                yield f"needs {wanted} for {name}"

    return rule


def row_major(names: str) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        for name, tile in tiles_named(operands, names):
            if tile.blayout != "row_major":
                yield f"needs {name} to be row-major"

    return rule


def same_valid(names: str, axes: tuple[int, ...] = (0, 1)) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        for axis in axes:
            sizes = {n: t.valid[axis] for n, t in tiles_named(operands, names) if t.valid[axis] is not None}
            if len(set(sizes.values())) > 1:
                found = ", ".join(f"{size} in {name}" for name, size in sizes.items())
                yield f"needs the same number of valid {('rows', 'columns')[axis]}, not {found}"

    return rule


def same_shape(names: str) -> Rule:
    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        shapes = {name: tile.shape for name, tile in tiles_named(operands, names)}
        if len(set(shapes.values())) > 1:
            yield "needs one shape, not " + ", ".join(f"{r}x{c} for {n}" for n, (r, c) in shapes.items())

    return rule


def where(name: str, space: str, *rules: Rule) -> Rule:
    """`rules`, for when the operand `name` is a tile in `space`."""

    def rule(operands: OperandTypes, arch: str) -> Iterator[str]:
        if any(tile.space == space for _, tile in tiles_named(operands, name)):
            for each in rules:
                yield from each(operands, arch)

    return rule


def on(chip: str, inner: Rule) -> Rule:
    return lambda operands, arch: inner(operands, arch) if arch == chip else iter(())
