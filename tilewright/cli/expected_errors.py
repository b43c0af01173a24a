"""`--verify-diagnostics`: holding a command's error to the `expected-error` comments of its input."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tilewright.errors import Error, Position

_DESIGNATOR = re.compile(
    r"expected-(?P<kind>error|note|remark|warning)(?P<regex>-re)? *"
    r"(?:@(?P<place>[+-]\d{1,18}|above|below|unknown))? *\{\{(?P<text>.*)\}\}$"
)
_POSIX_CLASSES = {
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "[:digit:]": "0-9",
    "[:xdigit:]": "0-9a-fA-F",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:space:]": r"\s",
}


class Errors(Error):
    """Several, each on lines of its own."""

    def __init__(self, errors: Sequence[Error]) -> None:
        super().__init__(errors[0].reason, errors[0].position)
        self.errors = errors

    def __str__(self) -> str:
        return "\n".join(map(str, self.errors))


class _Expectation(NamedTuple):
    kind: str
    text: str
    pattern: re.Pattern[str]
    place: tuple[str, int] | None
    """The file and line of the error, or nothing for one that has no position."""
    written_at: Position
    line_text: str

    def is_met_by(self, error: Error) -> bool:
        place = error.position and error.position[:2]
        return self.kind == "error" and place == self.place and bool(self.pattern.search(error.reason))

    def unmet(self) -> Error:
        return Error(f'expected {self.kind} "{self.text}" was not produced', self.written_at, self.line_text)


@contextmanager
def expecting_errors(text: str, name: str, *, only_expected: bool = False) -> Iterator[None]:
    """Errors that `text` expects end the block quietly. Any other is raised, as is one that never came."""
    expectations = list(_expectations(text, name))
    errors: Sequence[Error] = []
    try:
        yield
    except Error as raised:
        errors = raised.errors if isinstance(raised, Errors) else [raised]
    unexpected = []
    for error in errors:
        if met := next((each for each in expectations if each.is_met_by(error)), None):
            expectations.remove(met)
        elif not only_expected:
            unexpected.append(Error(f"unexpected error: {error.reason}", error.position, error.line_text))
    if faults := [*unexpected, *(each.unmet() for each in expectations)]:
        raise Errors(faults)


def _expectations(text: str, name: str) -> Iterator[_Expectation]:
    lines = text.split("\n")
    found = ((number, _DESIGNATOR.search(line.rstrip())) for number, line in enumerate(lines, 1))
    designators = {number: match for number, match in found if match}
    for number, match in designators.items():
        written_at = Position(name, number, match.start() + 1)
        try:
            pattern = re.compile(_regex(match["text"]) if match["regex"] else re.escape(match["text"]))
        except re.error as error:
            raise Error(f"invalid regex: {error.msg}", written_at, match.string) from None
        if match["place"] == "unknown":
            place = None
        elif step := {"above": -1, "below": 1}.get(match["place"]):
            # These two pass over other designators, and over nothing else.
            line = number
            while line in designators:
                line += step
            place = name, line
        else:
            place = name, number + int(match["place"] or 0)
        yield _Expectation(match["kind"], match["text"], pattern, place, written_at, match.string)


def _regex(text: str) -> str:
    """Only what is between inner double braces is a regular expression."""
    literal, opening, rest = text.partition("{{")
    if not opening:
        return re.escape(literal)
    expression, closing, rest = rest.partition("}}")
    if not closing:
        raise re.error("found start of regex with no end '}}'")
    for posix, python in _POSIX_CLASSES.items():
        expression = expression.replace(posix, python)
    return f"{re.escape(literal)}(?:{expression}){_regex(rest)}"
