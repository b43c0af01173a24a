"""Running a grid's programs so that those which wait on each other make progress."""

import math
from collections import deque
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from xdsl.ir import Operation

from tilewright.interpreters.triton.machine import Machine

_Result = TypeVar("_Result")

_SHARE_RESUMED = 1 / 16
"""Of the paused programs, for each new one: enough that long loops do not pile up, each holding its tiles."""


class Pause(NamedTuple):
    """A loop's offer to let other programs run."""

    loop: Operation
    stuck_at: int | None
    """The version of memory under which the loop can only repeat itself."""


Running = Generator[Pause, None, _Result]


class _Paused(NamedTuple):
    program_id: tuple[int, int, int]
    steps: Running
    pause: Pause


def run_grid(
    machine: Machine, start: Callable[[], Running], group: int, progress: Callable[[float], None] | None
) -> None:
    """Enter every `group`-th program, z fastest. New programs and paused ones take turns."""
    _, size_y, size_z = machine.grid
    numbers = range(0, math.prod(machine.grid), group)
    paused: deque[_Paused] = deque()

    def advance(program_id: tuple[int, int, int], steps: Running) -> None:
        machine.program_id = program_id
        if (pause := next(steps, None)) is not None:
            paused.append(_Paused(program_id, steps, pause))

    def resume_oldest() -> bool:
        oldest = paused.popleft()
        if oldest.pause.stuck_at == machine.memory.version:
            paused.append(oldest)
            return False
        advance(oldest.program_id, oldest.steps)
        return True

    for started, number in enumerate(numbers, 1):
        advance((number // (size_y * size_z), number // size_z % size_y, number % size_z), start())
        for _ in range(math.ceil(len(paused) * _SHARE_RESUMED)):
            resume_oldest()
        if progress:
            progress((started - len(paused)) / len(numbers))
    while paused:
        if not any(resume_oldest() for _ in range(len(paused))):
            machine.program_id = paused[0].program_id
            reason = (
                f"this loop never ends: all {len(paused)} unfinished programs wait, and none changes memory"
            )
            raise machine.fault(paused[0].pause.loop, reason)
        if progress:
            progress(1 - len(paused) / len(numbers))
