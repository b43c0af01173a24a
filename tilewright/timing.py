"""Where a compile's time goes, reported as `mlir-opt --mlir-timing` does."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_RULE = f"==={'-' * 73}==="


@dataclass
class _Timer:
    seconds: float = 0.0
    parts: dict[tuple[str, int], "_Timer"] = field(default_factory=dict)


_running: ContextVar[_Timer | None] = ContextVar("timer", default=None)


@contextmanager
def _counting(timer: _Timer) -> Iterator[None]:
    token = _running.set(timer)
    started = time.perf_counter()
    try:
        yield
    finally:
        timer.seconds += time.perf_counter() - started
        _running.reset(token)


@contextmanager
def timed(name: str, place: int = 0) -> Iterator[None]:
    """A row of the report, if one is wanted. Work with the same name and `place` shares a row."""
    if (whole := _running.get()) is None:
        yield
        return
    with _counting(whole.parts.setdefault((name, place), _Timer())):
        yield


@contextmanager
def reporting_times() -> Iterator[None]:
    """Afterwards, prints what was `timed` inside to standard error."""
    total = _Timer()
    try:
        with _counting(total):
            yield
    finally:
        sys.stderr.write(_report(total))


def _rows(timer: _Timer, depth: int) -> Iterator[tuple[float, str]]:
    for (name, _), part in timer.parts.items():
        yield part.seconds, "  " * depth + name
        yield from _rows(part, depth + 1)


def _report(total: _Timer) -> str:
    rest = total.seconds - sum(part.seconds for part in total.parts.values())
    rows = [*_rows(total, 0), (rest, "Rest"), (total.seconds, "Total")]
    lines = [
        _RULE,
        f"{' ' * 25}... Execution time report ...",
        _RULE,
        f"  Total Execution Time: {total.seconds:.4f} seconds",
        "",
        "  ----Wall Time----  ----Name----",
        *(f"{seconds:10.4f} ({seconds / total.seconds:6.1%})  {name}" for seconds, name in rows),
    ]
    return "".join(f"{line}\n" for line in lines)
