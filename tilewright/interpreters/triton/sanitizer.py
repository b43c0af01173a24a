"""The findings of a sanitized launch, and the state needed to make them."""

import warnings
from collections import defaultdict
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from xdsl.ir import Operation

from tilewright.errors import KernelError, KernelWarning
from tilewright.interpreters.triton.races import ProgramId, RaceDetector

Kind = Literal[
    "out of bounds",
    "race",
    "offset overflow",
    "mask overflow",
    "control overflow",
    "unset value",
    "outside the view",
    "colliding store",
    "not finite",
    "failure",
]

_shown_warnings: dict[Any, Any] = {}
"""Python's record, by which a warning that repeats word for word is shown once."""


class Finding(NamedTuple):
    kind: Kind
    error: KernelError
    is_warning: bool = False


class SanitizerError(KernelError):
    """Everything that the sanitizer found. Its own reason and position are those of the first finding."""

    def __init__(self, findings: list[Finding]) -> None:
        first = findings[0].error
        super().__init__(first.reason, first.position, notes=first.notes)
        self.findings = findings

    def __reduce__(self) -> tuple[type, tuple[list[Finding]]]:
        return SanitizerError, (self.findings,)

    def __str__(self) -> str:
        return "\n".join(str(finding.error) for finding in self.findings)


class Sanitizer:
    def __init__(self, modes: Collection[str] = ()) -> None:
        self.is_strict = "strict" in modes
        self.follows_nonfinite = "nan" in modes
        self.races = RaceDetector()
        self.findings: dict[tuple[Kind, Operation], Finding] = {}
        """Only the first of a kind at an op is kept: loops and other programs repeat it."""
        self.births: dict[ProgramId, list[Any]] = defaultdict(list)
        """Of the NaNs and infinities in each running program."""
        self._loads: dict[Operation, int] = {}

    def conclude(self, failure: KernelError | None) -> None:
        """Give the warnings, and raise the errors. `failure` is what stopped the launch, if anything did."""
        errors = []
        for finding in self.findings.values():
            if finding.is_warning:
                _warn(finding.error)
            else:
                errors.append(finding)
        if failure and not errors:
            raise failure
        # What was found on the way comes first: it is likely to be the cause.
        if failure and all(failure.reason not in finding.error.reason for finding in errors):
            errors.append(Finding("failure", failure))
        if errors:
            raise SanitizerError(errors) from None

    def number_of(self, load: Operation) -> int:
        return self._loads.setdefault(load, len(self._loads) + 1)

    def load_numbered(self, number: int) -> Operation:
        return list(self._loads)[number - 1]


def _warn(error: KernelError) -> None:
    """At the kernel's own line, which Python quotes."""
    file, line, _ = error.position or ("<kernel>", 0, 0)
    text = "\n".join([error.reason, *map(str, error.notes)])
    warnings.warn_explicit(text, KernelWarning, file, line, registry=_shown_warnings)
