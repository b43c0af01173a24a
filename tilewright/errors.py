"""The exceptions that bad input raises."""

import linecache
import os
from collections.abc import Sequence
from typing import NamedTuple

_LONGEST_QUOTED_LINE = 240


class Position(NamedTuple):
    """A place in a source file: Python, or IR text."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def source_line(position: Position) -> str:
    """A location may name anything, such as a pipe, or a path that the system refuses."""
    is_readable = position.file in linecache.cache or os.path.isfile(position.file)
    return linecache.getline(position.file, position.line) if is_readable else ""


def _diagnostic(severity: str, text: str, position: Position | None, line_text: str | None = None) -> str:
    if position is None:
        return f"{severity}: {text}"
    heading = f"{position}: {severity}: {text}"
    line = (line_text or source_line(position)).rstrip()
    if not line:
        return heading
    caret = max(position.column - 1, 0)
    start = max(caret - _LONGEST_QUOTED_LINE // 2, 0) if len(line) > _LONGEST_QUOTED_LINE else 0
    return f"{heading}\n{line[start : start + _LONGEST_QUOTED_LINE]}\n{' ' * (caret - start)}^"


class Note(NamedTuple):
    """More about an error, perhaps at another place."""

    text: str
    position: Position | None = None

    def __str__(self) -> str:
        return _diagnostic("note", self.text, self.position)


class Error(Exception):
    """Something is wrong with the input. Prints as `file:line:column: error: reason`."""

    def __init__(
        self,
        reason: str,
        position: Position | None = None,
        line_text: str | None = None,
        *,
        notes: Sequence[Note] = (),
    ) -> None:
        super().__init__(reason, position, line_text)
        self.reason = reason
        self.position = position
        self.line_text = line_text
        self.notes = tuple(notes)

    def __str__(self) -> str:
        return "\n".join(
            [_diagnostic("error", self.reason, self.position, self.line_text), *map(str, self.notes)]
        )


class CompileError(Error):
    """The IR is malformed, or holds something that cannot be compiled."""


class LaunchError(Error):
    """The grid or the arguments do not fit the kernel. Nothing has run."""


class KernelError(Error):
    """A running kernel failed: an assertion, or a fault that the engine detects."""


class PassError(Error):
    """A pass changed what a recorded kernel computes."""


class KernelWarning(UserWarning):
    """The sanitizer saw a kernel do what is legal, but usually a bug."""
