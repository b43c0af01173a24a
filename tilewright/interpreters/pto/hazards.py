"""The faults that the engine reports."""

from collections.abc import Callable
from typing import Literal

from xdsl.ir import Operation

from tilewright.errors import KernelError
from tilewright.syntax.diagnostics import source_position

Kind = Literal[
    "race",
    "flag deadlock",
    "leftover flag",
    "pipe deadlock",
    "leftover tile",
    "misalignment",
    "overflow",
    "bad shape",
    "device limit",
]


class Hazard(KernelError):
    """Something that would go wrong on the chip."""

    kind: Kind


Report = Callable[[Hazard], None]
"""Is given each hazard. If it returns, the run goes on, which is only sound when no values are computed."""


def hazard(kind: Kind, op: Operation, reason: str) -> Hazard:
    found = Hazard(f"{kind}: '{op.name}' {reason}", source_position(op))
    found.kind = kind
    return found


def stop_at(found: KernelError) -> None:
    raise found


def failure(op: Operation, reason: str) -> KernelError:
    return KernelError(f"'{op.name}' {reason}", source_position(op))


def mention(op: Operation) -> str:
    position = source_position(op)
    return f"'{op.name}' at {position}" if position else f"'{op.name}'"
