"""Write docs/reference from the definitions of the dialects and passes.

    python scripts/write_reference.py

Each op's example is printed from an input in tests/filecheck.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from inspect import cleandoc
from pathlib import Path
from typing import Any

from xdsl.ir import Attribute, Block, Dialect, Operation, TypeAttribute
from xdsl.irdl import EqAttrConstraint, IRDLOperation, OptionalDef, VariadicDef
from xdsl.passes import ModulePass

from tilewright.dialects.pto import KeywordAttr
from tilewright.passes.names import spelled_defaults
from tilewright.syntax.printer import print_module
from tilewright.syntax.reader import DIALECTS, parse
from tilewright.universe import UNIVERSE

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "docs" / "reference"

_NOTICE = "<!-- Written by scripts/write_reference.py. Change the definitions, then run it. -->"
_EXAMPLES = (
    "dialects/tt/*",
    "dialects/tts.mlir",
    "dialects/cpu.mlir",
    "dialects/pto/*",
    "lowering/ascend_c/*",
    "transforms/pto/lower_pipes.pto",
)
_LONG_TYPE = re.compile(r"(!pto\.tile_buf)<(?:[^<>]|<[^<>]*>)*>")


def _description(definition: type) -> str:
    if not definition.__doc__:
        raise SystemExit(f"{definition.__module__}: {definition.__name__} needs a docstring")
    return cleandoc(definition.__doc__)


def _code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _table(heading: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ("---",) * len(heading), *rows])


def _examples() -> dict[str, Operation]:
    """For each name, the first op with the most operands."""
    examples: dict[str, Operation] = {}
    paths = (path for pattern in _EXAMPLES for path in sorted((ROOT / "tests/filecheck").glob(pattern)))
    for text in (path.read_text(encoding="utf-8") for path in paths if "invalid" not in path.stem):
        for op in (op for piece in text.split("\n// -----\n") for op in parse(piece).walk()):
            if op.name not in examples or len(op.operands) > len(examples[op.name].operands):
                examples[op.name] = op
    return examples


def _syntax(op: IRDLOperation) -> str:
    """Values are named after their roles. Of a region there is only the line that opens it."""
    definition = op.get_irdl_definition()
    copy = op.clone()
    # An input may use one value in two roles.
    copy.operands = Block(arg_types=op.operand_types).args
    for name, _ in [*definition.operands, *definition.results]:
        values = getattr(copy, name)
        for value in values if isinstance(values, tuple) else filter(None, [values]):
            value.name_hint = name
    lines = _LONG_TYPE.sub(r"\1<...>", print_module(copy)).splitlines()
    return lines[0] if len(lines) == 1 else f"{lines[0]} ... {lines[-1]}"


def _allowed(constraint: Any) -> str:
    """The types or attributes that a field takes, if its constraint lists a few."""
    while inner := getattr(constraint, "constr", None) or getattr(constraint, "constraint", None):
        constraint = inner
    if isinstance(constraint, EqAttrConstraint):
        return _code([constraint.attr])
    names = sorted(kind.name.removesuffix("_type") for kind in constraint.get_bases() or ())
    return "a number" if "f32" in names and "memref" not in names else _code(names)


def _fields(op: type[IRDLOperation]) -> Iterator[tuple[str, ...]]:
    definition = op.get_irdl_definition()
    groups: dict[str, Iterable[tuple[str, Any]]] = {
        "operand": definition.operands,
        "result": definition.results,
        "property": definition.properties.items(),
    }
    for role, fields in groups.items():
        for name, field in fields:
            if name.endswith("SegmentSizes"):
                continue
            count = (
                "optional "
                if isinstance(field, OptionalDef)
                else "variadic " * isinstance(field, VariadicDef)
            )
            default = getattr(field, "default_value", None)
            notes = [_allowed(field.constr), "" if default is None else f"by default `{default}`"]
            yield f"`{name}`", count + role, "; ".join(filter(None, notes))


def _op_section(op: type[IRDLOperation], example: Operation | None) -> Iterator[str]:
    yield f"### `{op.name}`"
    yield _description(op)
    if isinstance(example, IRDLOperation):
        yield f"```mlir\n{_syntax(example)}\n```"
    if fields := list(_fields(op)):
        yield _table(("name", "role", "takes"), fields)


def _attribute_row(attribute: type[Attribute]) -> tuple[str, str]:
    spelled = ("!" if issubclass(attribute, TypeAttribute) else "#") + attribute.name
    if issubclass(attribute, KeywordAttr):
        return f"`{spelled}`", f"One of {_code(attribute.CASES)}."
    return f"`{spelled}`", " ".join(_description(attribute).split())


def _dialect_page(dialect: Dialect, summary: str, examples: dict[str, Operation]) -> Iterator[str]:
    yield f"# The `{dialect.name}` dialect"
    yield f"{summary} Import its ops from `tilewright.dialects.{dialect.name}`."
    yield "## Types and attributes"
    yield _table(("name", "meaning"), sorted(map(_attribute_row, dialect.attributes)))
    yield "## Ops"
    yield "The tables show only simple constraints. Verifiers check more, such as shapes and element types."
    for op in sorted(dialect.operations, key=lambda op: op.name):
        assert issubclass(op, IRDLOperation)
        yield from _op_section(op, examples.get(op.name))


def _pass_section(kind: type[ModulePass]) -> Iterator[str]:
    yield f"## `{kind.name}`"
    yield _description(kind)
    if defaults := spelled_defaults(kind).items():
        yield _table(("option", "default"), ((f"`{name}`", _code([value])) for name, value in defaults))


def _passes_page() -> Iterator[str]:
    yield "# Passes"
    yield (
        "Run one as `tilewright-opt FILE --PASS='OPTION=VALUE'` or `xdsl-opt FILE -p 'PASS{OPTION=VALUE}'`.\n"
        "[Architecture](../architecture.md) gives the order in which each target runs them."
    )
    for load in UNIVERSE.all_passes.values():
        yield from _pass_section(load())


def pages() -> dict[Path, str]:
    examples = _examples()
    parts = {"passes": _passes_page()}
    for name, load in DIALECTS.items():
        dialect = load()
        summary = sys.modules[f"tilewright.dialects.{name}"].__doc__ or ""
        parts[name] = _dialect_page(dialect, summary, examples)
    return {FOLDER / f"{name}.md": "\n\n".join([_NOTICE, *page]) + "\n" for name, page in parts.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
