"""Reading source locations. They are over half of Triton's text, so they bypass the lexer."""

import re
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple, NoReturn, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import StringLiteral

from tilewright.limits import MAX_NESTING
from tilewright.syntax.lexer import BLANK, STRING, SUFFIX

_DEFINITION = re.compile(rf"^[ \t]*+(#{SUFFIX})[ \t]*+=[ \t]*+loc\b", re.MULTILINE)
_START = re.compile(
    rf"""{BLANK}(?:
        (?P<alias>\#{SUFFIX})
      | (?P<text>{STRING})(?:\s*+:\s*+(?P<line>\d{{1,18}})(?::(?P<column>\d{{1,18}}))?(?:\ to\ \d*+:\d++)?)?
      | (?P<keyword>unknown|callsite|fused)(?:<(?:{STRING}|[^">\n]|>(?!\s*+\[))*+>)?
    )""",
    re.ASCII | re.VERBOSE,
)
_MARK = re.compile(rf"{BLANK}(at\b|.?)")

# Aliases can name a tree of exponential size. A location with more parts than this keeps only its first.
_MOST_PARTS = 128

_Kind = TypeVar("_Kind", bound=ParametrizedAttribute)


def _unverified(kind: type[_Kind], **parameters: Attribute) -> _Kind:
    """An attribute that is right by construction. xDSL's checks would take most of the reading time."""
    attribute = object.__new__(kind)
    attribute.__dict__.update(parameters)
    return attribute


class _Read(NamedTuple):
    location: LocationAttr
    parts: int
    end: int


class LocationReader:
    """The locations of one file. Triton uses most aliases before it defines them."""

    def __init__(self, input: Input) -> None:
        self._input = input
        self._text = input.content
        self._strings: dict[str, StringAttr] = {}
        self._definitions = {match[1]: match.end() for match in _DEFINITION.finditer(self._text)}
        self._aliases: dict[str, _Read] = {}
        # In file order, each alias finds those that it uses already read, however long the chain.
        for alias, start in self._definitions.items():
            self._aliases[alias] = self._enclosed(start, 0)

    def read(self, start: int) -> tuple[LocationAttr, int]:
        """The location whose parenthesis opens at `start`, and where it ends."""
        location, _, end = self._enclosed(start, 0)
        return location, end

    def end_of_definition(self, alias: str) -> int | None:
        return self._aliases[alias].end if alias in self._aliases else None

    def at(self, offset: int) -> FileLineColLoc:
        """A place in the IR text itself."""
        line = bisect_right(self._line_starts, offset)
        column = offset - self._line_starts[line - 1] + 1
        return _unverified(FileLineColLoc, filename=self._name, line=IntAttr(line), column=IntAttr(column))

    @cached_property
    def _name(self) -> StringAttr:
        return StringAttr(self._input.name)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self._text))]

    def _fail(self, offset: int, reason: str) -> NoReturn:
        raise ParseError(Span(offset, offset, self._input), reason)

    def _next_mark(self, start: int) -> re.Match[str]:
        match = _MARK.match(self._text, start)
        assert match is not None
        return match

    def _expect(self, mark: str, start: int) -> int:
        match = self._next_mark(start)
        if match[1] != mark:
            self._fail(match.start(1), f"expected '{mark}' in this location")
        return match.end()

    def _enclosed(self, start: int, depth: int) -> _Read:
        location, parts, end = self._location(self._expect("(", start), depth)
        return _Read(location, parts, self._expect(")", end))

    def _location(self, start: int, depth: int) -> _Read:
        if (match := _START.match(self._text, start)) is None:
            self._fail(start, "expected a location")
        if depth > MAX_NESTING:
            self._fail(
                start, f"locations nest deeper than the limit of {MAX_NESTING}, or refer to themselves"
            )
        end = match.end()
        if alias := match["alias"]:
            if alias not in self._aliases:
                if alias not in self._definitions:
                    self._fail(match.start("alias"), f"the location {alias} is not defined")
                self._aliases[alias] = self._enclosed(self._definitions[alias], depth + 1)
            return self._aliases[alias]._replace(end=end)
        if match["line"]:
            line = IntAttr(int(match["line"]))
            column = IntAttr(int(match["column"] or 0))
            return _Read(
                _unverified(FileLineColLoc, filename=self._string(match), line=line, column=column), 1, end
            )
        if match["text"]:
            if self._next_mark(end)[1] != "(":
                return _Read(_unverified(NameLoc, desc=self._string(match), location=NoneAttr()), 1, end)
            inner = self._enclosed(end, depth + 1)
            return _bounded(
                _unverified(NameLoc, desc=self._string(match), location=inner.location), [inner], inner.end
            )
        if match["keyword"] == "callsite":
            callee = self._location(self._expect("(", end), depth + 1)
            caller = self._location(self._expect("at", callee.end), depth + 1)
            location = _unverified(CallSiteLoc, callee=callee.location, caller=caller.location)
            return _bounded(location, [callee, caller], self._expect(")", caller.end))
        if match["keyword"] == "fused":
            members = [self._location(self._expect("[", end), depth + 1)]
            while (mark := self._next_mark(members[-1].end))[1] == ",":
                members.append(self._location(mark.end(), depth + 1))
            locations = ArrayAttr(member.location for member in members)
            fused = _unverified(FusedLoc, locations=locations, metadata=NoneAttr())
            return _bounded(fused, members, self._expect("]", members[-1].end))
        return _Read(UnknownLoc(), 1, end)

    def _string(self, match: re.Match[str]) -> StringAttr:
        if (spelled := match["text"]) not in self._strings:
            contents = StringLiteral(*match.span("text"), self._input).bytes_contents
            self._strings[spelled] = StringAttr(contents.decode(errors="replace"))
        return self._strings[spelled]


def _bounded(location: LocationAttr, members: list[_Read], end: int) -> _Read:
    parts = 1 + sum(member.parts for member in members)
    return _Read(location, parts, end) if parts <= _MOST_PARTS else members[0]._replace(end=end)
