"""Writing a long program as several LLVM functions.

LLVM's loop passes and its register allocator take time with the square of a function's length. So stretches
of whole ops are called rather than kept in line. What a stretch reads becomes its arguments, and what it
defines for later comes back through stack slots.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

Lines: TypeAlias = "list[str | Lines]"
"""A list within is a part: it is entered at its top, and left at its end or by a `ret` that is not zero."""

PART_LINES = 1000
_MOST_LINES_IN_ONE = 5000
"""A shorter program stays whole, so that LLVM can share and hoist across all of it."""

_NAME = re.compile(r"%[\w.]+")
_DEFINITION = re.compile(r"^  (%[\w.]+) = ", re.MULTILINE)
_ALLOCATION = re.compile(r"^  (%[\w.]+) = alloca (.*)", re.MULTILINE)


def _in_line(lines: Lines) -> Iterator[str]:
    for entry in lines:
        yield from [entry] if isinstance(entry, str) else _in_line(entry)


def _function(head: str, lines: list[str]) -> str:
    return "\n".join([f"define {head} #0 {{", "entry:", *lines, "}\n"])


class _Cutter:
    def __init__(self, symbol: str, text: str, types: dict[str, str]) -> None:
        self.slots = dict(_ALLOCATION.findall(text))
        """What each stack slot holds, until a part takes it as its own."""
        self._symbol, self._types = symbol, types | dict.fromkeys(self.slots, "ptr")
        self._mentions = Counter(_NAME.findall(_ALLOCATION.sub("", text)))
        """How often each name occurs in what has not been cut out yet."""
        self.functions: list[str] = []

    def with_calls(self, lines: Lines) -> list[str]:
        groups = ([entry] if isinstance(entry, str) else self._cut(self.with_calls(entry)) for entry in lines)
        return [line for group in groups for line in group]

    def _cut(self, lines: list[str]) -> list[str]:
        """Make a function of `lines`, and return its call."""
        text, part, types = "\n".join(lines), f"part{len(self.functions)}", self._types
        mentions, defined = Counter(_NAME.findall(text)), set(_DEFINITION.findall(text))
        self._mentions.subtract(mentions)
        own = {
            name: self.slots.pop(name) for name in mentions if name in self.slots and not self._mentions[name]
        }
        inputs = [name for name in mentions if name in types and name not in defined and name not in own]
        outputs = {name: f"{name}.{part}" for name in mentions if name in defined and self._mentions[name]}
        for name, slot in outputs.items():
            self.slots[slot], types[slot] = types[name], "ptr"

        arguments = ", ".join(f"{types[name]} {name}" for name in [*inputs, *outputs.values()])
        signature = f"i32 @{self._symbol}.{part}({arguments})"
        stores = [f"  store {types[name]} {name}, ptr {slot}" for name, slot in outputs.items()]
        body = [*_allocations(own), *lines, *stores, "  ret i32 0"]
        self.functions.append(_function(f"internal {signature} noinline", body))
        call = [
            f"  %{part} = call {signature}",
            f"  %{part}.stops = icmp ne i32 %{part}, 0",
            f"  br i1 %{part}.stops, label %{part}.stop, label %{part}.done",
            f"{part}.stop:",
            f"  ret i32 %{part}",
            f"{part}.done:",
            *(f"  {name} = load {types[name]}, ptr {slot}" for name, slot in outputs.items()),
        ]
        self._mentions.update(_NAME.findall("\n".join(call)))
        return call


def _allocations(slots: dict[str, str]) -> list[str]:
    return [f"  {name} = alloca {type}" for name, type in slots.items()]


def definitions(symbol: str, parameters: str, lines: Lines, types: dict[str, str]) -> str:
    """The function `symbol` and its parts. `types` has the values that `lines` define, stack slots aside."""
    head, whole = f"i32 @{symbol}({parameters})", list(_in_line(lines))
    if len(whole) <= _MOST_LINES_IN_ONE:
        return _function(head, whole)
    given = {words[-1]: words[0] for words in map(str.split, parameters.split(","))}
    cutter = _Cutter(symbol, "\n".join(whole), types | given)
    body = [line for line in cutter.with_calls(lines) if not _ALLOCATION.match(line)]
    return "\n".join([_function(head, [*_allocations(cutter.slots), *body]), *cutter.functions])
