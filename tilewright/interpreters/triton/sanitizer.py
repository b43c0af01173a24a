"""The findings of a sanitized launch, and the state needed to make them."""

from typing import Literal, NamedTuple

from xdsl.ir import Operation

from tilewright.errors import KernelError
from tilewright.interpreters.triton.races import RaceDetector

Kind = Literal["out of bounds", "race", "offset overflow", "unset value"]


class Finding(NamedTuple):
    kind: Kind
    error: KernelError


class SanitizerError(KernelError):
    """Everything that the sanitizer found. Its own reason and position are those of the first finding."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(findings[0].error.reason, findings[0].error.position)
        self.findings = findings

    def __reduce__(self) -> tuple[type, tuple[list[Finding]]]:
        return SanitizerError, (self.findings,)

    def __str__(self) -> str:
        return "\n".join(str(finding.error) for finding in self.findings)


class Sanitizer:
    def __init__(self) -> None:
        self.races = RaceDetector()
        self.findings: dict[tuple[Kind, Operation], Finding] = {}
        self._loads: dict[Operation, int] = {}

    def report(self, kind: Kind, op: Operation, error: KernelError) -> None:
        """Only the first finding of a kind at an op is kept: loops and other programs repeat it."""
        self.findings.setdefault(
            (kind, op), Finding(kind, KernelError(f"{kind}: {error.reason}", error.position))
        )

    def number_of(self, load: Operation) -> int:
        return self._loads.setdefault(load, len(self._loads) + 1)

    def load_numbered(self, number: int) -> Operation:
        return list(self._loads)[number - 1]
