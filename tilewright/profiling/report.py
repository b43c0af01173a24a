"""A profile as text."""

import linecache
import os
from collections.abc import Iterator, Sequence

from tilewright.profiling.findings import KernelProfile, LineCost

_MOST_LINES = 5
_LEAST_LINE_SHARE = 0.05
_WIDEST_NAME = 32
"""A longer one gets a line to itself."""
_HEADINGS = ["kernel", "calls", "compile", "run", "per call", "GB/s", "limit", "GFLOP/s", "limit"]


def report(profiles: Sequence[KernelProfile], threads: int) -> str:
    rows = [_HEADINGS, *map(_row, profiles)]
    name_width, *widths = (max(map(len, column)) for column in zip(*rows))
    name_width = min(name_width, _WIDEST_NAME)
    lines = []
    for name, *cells in rows:
        start = name.ljust(name_width) if len(name) <= name_width else f"{name}\n{'':{name_width}}"
        lines.append("  ".join([start, *map(str.rjust, cells, widths)]))
    lines += [
        "",
        f"The limits were measured just now, on {threads} thread{'s' * (threads > 1)}: "
        "a copy of as much memory, and f32 multiply-adds.",
        "The shares of lines are estimates, from the compiled loops and the launches' arguments.",
    ]
    for profile in profiles:
        if details := [*_details(profile)]:
            lines += ["", profile.name, *details]
    return "".join(f"{line}\n" for line in lines)


def _figure(number: float) -> str:
    return f"{number:.0f}" if number >= 10 else f"{number:.2g}" if number >= 0.01 else "0"


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1 if seconds * scale < 100 else 0}f} {unit}"


def _row(profile: KernelProfile) -> list[str]:
    times = (profile.compile_seconds, profile.run_seconds, profile.median_seconds)
    rates = [_figure(rate / 1e9) for rate in vars(profile.rates).values()] if profile.rates else ["-"] * 4
    return [profile.name, str(profile.calls), *(_duration(each) if each else "-" for each in times), *rates]


def _place(cost: LineCost) -> str:
    if cost.file is None or cost.line is None:
        return "(no line)"
    file = min(cost.file, os.path.relpath(cost.file), key=len)
    return f"{file}:{cost.line}  {linecache.getline(cost.file, cost.line).strip()}"


def _details(profile: KernelProfile) -> Iterator[str]:
    advised = set()
    for cost in profile.lines[:_MOST_LINES]:
        if cost.share >= _LEAST_LINE_SHARE or cost is profile.lines[0]:
            yield f"  {cost.share:4.0%}  {_place(cost)}".rstrip()
            advice = "" if cost.cause in advised else f". {cost.advice}"
            yield f"        {cost.cause}{advice}"
            advised.add(cost.cause)
    yield from (f"  {remark}" for remark in profile.remarks)
    if profile.tuning_seconds:
        yield f"  The autotuner's trials took {_duration(profile.tuning_seconds)} more."
