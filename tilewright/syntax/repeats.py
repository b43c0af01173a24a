"""Reading an op from an earlier line that differed only in its names. Most of Triton's lines are such."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.syntax.lexer import SUFFIX

# The location shows that the op has ended. With no strings and no aliases, the text says all there is.
_LINE = re.compile(
    rf'%(?P<result>{SUFFIX}) = (?P<form>(?:tt|arith|math)\.(?:[^\n"#!/(]++|!tt\.ptr<)++)(?<= loc)(?=\()',
    re.ASCII,
)
_NAME = re.compile(rf"%({SUFFIX})", re.ASCII)
_MOST_FORMS = 1 << 13


class Line(NamedTuple):
    result: str
    form: tuple[str, ...]
    """The text between the operands."""
    operands: list[str]
    end: int
    """Where the parenthesis of its location opens."""


def line_at(text: str, start: int) -> Line | None:
    if (match := _LINE.match(text, start)) is None:
        return None
    parts = _NAME.split(match["form"])
    return Line(match["result"], tuple(parts[::2]), parts[1::2], match.end())


class _Model(NamedTuple):
    kind: type[Operation]
    operand_types: list[Attribute]
    result_type: Attribute
    properties: dict[str, Attribute]
    attributes: dict[str, Attribute]


_valid: dict[tuple[str, ...], _Model] = {}


class Repeats:
    """The forms of one file, and of all those that this process has read and found valid."""

    def __init__(self) -> None:
        self._own: dict[tuple[str, ...], _Model] = {}
        self.ops: set[Operation] = set()
        """Each is as valid as the op that it repeats."""

    def build(self, line: Line, values: Mapping[str, tuple[SSAValue, ...]]) -> Operation | None:
        model = self._own.get(line.form) or _valid.get(line.form)
        if model is None or (operands := _operands(line, values)) is None:
            return None
        if [operand.type for operand in operands] != model.operand_types:
            return None
        op = model.kind.create(
            operands=operands,
            result_types=[model.result_type],
            properties=model.properties,
            attributes=model.attributes,
        )
        self.ops.add(op)
        return op

    def learn(self, line: Line, op: Operation, values: Mapping[str, tuple[SSAValue, ...]]) -> None:
        # A name that stands twice would hide the order of the operands.
        if list(op.operands) == _operands(line, values) and len(set(line.operands)) == len(line.operands):
            types = list(op.operand_types), op.results[0].type
            self._own[line.form] = _Model(type(op), *types, dict(op.properties), dict(op.attributes))

    def share(self) -> None:
        """Call this once the file has been verified."""
        if len(_valid) > _MOST_FORMS:
            _valid.clear()
        _valid.update(self._own)


def _operands(line: Line, values: Mapping[str, tuple[SSAValue, ...]]) -> list[SSAValue] | None:
    found = [values.get(name) for name in line.operands]
    return [each[0] for each in found if each] if all(found) else None
