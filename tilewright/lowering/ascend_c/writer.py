"""The text of one C++ function, and what each IR value is called in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import singledispatch
from pathlib import PurePath
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from tilewright.analysis.pto.origins import Origins, allocation_of
from tilewright.analysis.pto.views import static_view, stored_tile
from tilewright.dialects import pto
from tilewright.errors import Position, source_line
from tilewright.lowering.ascend_c.spelling import (
    Names,
    camel_case,
    comment,
    element_type,
    scalar_type,
    tile_type,
)
from tilewright.syntax.diagnostics import assignments, error_at, source_position

_HANDLES: dict[type[Attribute], str] = {
    pto.AsyncSessionType: "pto::comm::AsyncSession",
    pto.AsyncEventType: "pto::comm::AsyncEvent",
    VectorType: "MrgSortExecutedNumList",
}


Argument = SSAValue | str | None


class View(NamedTuple):
    """A view has no C++ object until an instruction uses it. Each part is a name or a literal."""

    pointer: str
    shape: Sequence[str]
    strides: Sequence[str]


def is_view(value: SSAValue) -> bool:
    viewing = isinstance(value.type, pto.TensorViewType | pto.PartitionTensorViewType | MemRefType)
    return viewing and pto.space_of(value.type) == "gm"


def is_on_chip(value: SSAValue) -> bool:
    return pto.space_of(value.type) in pto.ON_CHIP_SPACES


class Writer:
    def __init__(
        self,
        arch: str,
        origins: Origins,
        functions: dict[str, str],
        trace_pointers: bool,
        from_source: bool = False,
    ) -> None:
        """Code that comes `from_source` in another language quotes that, and has aliases for long types."""
        self._from_source = from_source
        self.trace_pointers = trace_pointers
        self.arch = arch
        self.origins = origins
        self.functions = functions
        self.names = Names(functions.values())
        self.lines: list[str] = []
        self.texts: dict[SSAValue, str] = {}
        self.views: dict[SSAValue, View] = {}
        self._depth = 0
        self._aliases: dict[str, str] = {}
        self._quoted: tuple[str, int] | None = None
        self._position: Position | None = None

    def quote_source(self, op: Operation) -> None:
        """The next statement is for `op`. Flags stay with whatever is before them."""
        position = source_position(op)
        if self._from_source and position and not isinstance(op, pto.FlagOp | pto.BarrierOp):
            self._position = position

    def _write_quotation(self) -> None:
        position = self._position
        if position and position[:2] != self._quoted:
            self._quoted = position[:2]
            text = source_line(position).strip() if position.file.endswith(".py") else ""
            self.line(comment(f"{PurePath(position.file).name}:{position.line}{text and ': '}{text}"))

    def aliased(self, type: str, hint: str) -> str:
        if self._from_source and type not in self._aliases:
            self._aliases[type] = self.names.fresh(hint)
        return self._aliases.get(type, type)

    def declare_aliases(self, before: int) -> None:
        """Those that have been used, before the line with this number."""
        self.lines[before:before] = [f"  using {name} = {type};" for type, name in self._aliases.items()]

    def tile_type(self, tile: pto.Tile) -> str:
        type = tile_type(tile, self.arch)
        if type.endswith(f"{element_type(tile.element)}, {tile.rows}, {tile.cols}>"):
            return type  # An alias would say the same, and hide nothing.
        kind = "Part" if tile.valid != tile.shape else ""
        pad = camel_case(tile.pad) if tile.pad != "null" else ""
        hint = f"{tile.space.title()}{str(tile.element).upper()}_{tile.rows}x{tile.cols}{kind}{pad}"
        return self.aliased(type, hint)

    def line(self, text: str) -> None:
        if text != "}":
            self._write_quotation()
        self.lines.append(text if text.startswith("#") else "  " * self._depth + text)

    def statement(self, function: str, *arguments: Argument) -> str:
        given = (self.texts[each] if isinstance(each, SSAValue) else each for each in arguments if each)
        return f"{function}({', '.join(given)});"

    def call(self, function: str, *arguments: Argument) -> None:
        self.line(self.statement(function, *arguments))

    def by_build(self, simulator: str, device: str) -> None:
        """A statement that the CPU simulator spells in its own way."""
        for line in ("#if defined(__CPU_SIM)", simulator, "#else", device, "#endif"):
            self.line(line)

    @contextmanager
    def braces(self, heading: str) -> Iterator[None]:
        if heading == "else":
            self.lines[-1] += " else {"
        else:
            self.line(f"{heading} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def name(self, value: SSAValue, default: str = "v") -> str:
        self.texts[value] = self.names.fresh(value.name_hint or self._stem_from_source(value) or default)
        return self.texts[value]

    def _stem_from_source(self, value: SSAValue) -> str | None:
        """A view is named for what it is a view of, and a tile for the variable that it helps to compute."""
        if not self._from_source or not isinstance(op := value.owner, Operation):
            return None
        if (whole := allocation_of(value)) is not value and whole in self.texts:
            return f"{self.texts[whole]}_{'view' if is_on_chip(value) else 'at'}"
        return next((each.name for each in assignments(op) if each.name and is_on_chip(value)), None)

    def define(self, value: SSAValue, expression: str) -> None:
        self.line(f"{self.type_of(value)} {self.name(value)} = {expression};")

    def temporary(self, type: str, hint: str, expression: str) -> str:
        name = self.names.fresh(hint)
        self.line(f"{type} {name} = {expression};")
        return name

    def tile(self, value: SSAValue) -> pto.Tile:
        return stored_tile(value, self.origins)

    def type_of(self, value: SSAValue) -> str:
        if is_on_chip(value):
            return self.tile_type(self.tile(value))
        if pto.space_of(value.type):
            return f"__gm__ {element_type(value.type)}*"
        if text := _HANDLES.get(type(value.type)) or scalar_type(value.type):
            return text
        owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        assert owner is not None
        raise error_at(owner, f"cannot hold a {value.type} in C++")

    def declared_type(self, value: SSAValue) -> str:
        """The shortest way to name the type of a variable."""
        return self.type_of(value) if isinstance(value, BlockArgument) else f"decltype({self.texts[value]})"

    def variables(self, value: SSAValue) -> list[tuple[str, str]]:
        """Name a value that control flow passes on. Gives the type and name of each of its variables."""
        default = f"arg{value.index}" if isinstance(value, BlockArgument) else "v"
        variables = [(self.type_of(value), self.name(value, default))]
        if is_view(value):

            def part(known: int | None, hint: str) -> str:
                if known is None:
                    variables.append(("int64_t", self.names.fresh(f"{self.texts[value]}_{hint}")))
                return variables[-1][1] if known is None else str(known)

            shape, strides, _ = static_view(value, self.origins)
            self.views[value] = View(
                self.texts[value],
                [part(size, f"size{axis}") for axis, size in enumerate(shape)],
                [part(step, f"stride{axis}") for axis, step in enumerate(strides)],
            )
        return variables

    def passed(self, source: SSAValue, target: SSAValue) -> list[str]:
        """What goes into each of the variables of `target`."""
        if not is_view(source):
            return [self.texts[source]]
        view = self.views[source]
        known = static_view(target, self.origins)
        parts = zip([*view.shape, *view.strides], known.shape + known.strides)
        return [view.pointer, *(text for text, constant in parts if constant is None)]

    def alias(self, value: SSAValue, same: SSAValue) -> None:
        self.texts[value] = self.texts[same]
        if same in self.views:
            self.views[value] = self.views[same]


@singledispatch
def write(op: Operation, out: Writer) -> None:
    """Write the statements for one op. The rule for its most specific class counts."""
    raise error_at(op, "has no form in Ascend C++")
