"""What the time model says of a launch on Ascend: a summary, a report of it, and a timeline."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.analysis.pto.cycles import CYCLES_PER_MICROSECOND
from tilewright.dialects import pto
from tilewright.errors import Position, source_line
from tilewright.interpreters.pto.clocks import Span
from tilewright.syntax.diagnostics import source_position

_LINES_LISTED = 10


@dataclass(frozen=True)
class PipeUse:
    core: str
    pipe: str
    cycles: int


@dataclass(frozen=True)
class LineCost:
    file: str
    line: int
    cycles: int
    """Summed over all pipes, which work at once."""
    instructions: dict[str, int]
    """The cycles of each kind, the costliest first."""


@dataclass(frozen=True)
class Profile:
    """Blocks run side by side, so a launch takes as long as its slowest. All figures are for that one."""

    cycles: int
    blocks: int
    pipes: list[PipeUse]
    lines: list[LineCost]

    @staticmethod
    def of(log: Sequence[Span], blocks: int) -> "Profile":
        last = max(log, key=lambda span: span.end, default=None)
        pipes: Counter[tuple[str, str]] = Counter()
        lines: dict[tuple[str, int], Counter[str]] = {}
        for span in log:
            if last and span.block == last.block:
                pipes[span.core, span.pipe] += span.end - span.start
                file, line, _ = source_position(span.op) or ("<unknown>", 0, 0)
                lines.setdefault((file, line), Counter())[span.op.name] += span.end - span.start
        costs = [LineCost(*place, each.total(), dict(each.most_common())) for place, each in lines.items()]
        return Profile(
            last.end if last else 0,
            blocks,
            [PipeUse(*key, pipes[key]) for key in sorted(pipes, key=_track_order)],
            sorted(costs, key=lambda cost: -cost.cycles),
        )


def _track_order(track: tuple[str, str]) -> tuple[str, int]:
    return track[0], pto.PIPES.index(track[1])


def _track_name(core: str, pipe: str) -> str:
    return f"{pipe} of {core}" if core else pipe


def report(name: str, arch: str, profile: Profile) -> str:
    microseconds = profile.cycles / CYCLES_PER_MICROSECOND
    blocks = "one block" if profile.blocks == 1 else f"the slowest of {profile.blocks} blocks"
    rows = [f"{name}: {profile.cycles:,} cycles ({microseconds:.1f} us) for {blocks}, on the model of {arch}"]
    rows += ["", f"{'cycles':>11}  busy  pipe"]
    for use in profile.pipes:
        rows.append(
            f"{use.cycles:>11,}  {use.cycles / profile.cycles:>4.0%}  {_track_name(use.core, use.pipe)}"
        )
    rows += ["", f"{'cycles':>11}  line"]
    for cost in profile.lines[:_LINES_LISTED]:
        kinds = ", ".join(
            f"{kind.removeprefix('pto.')} {n:,}" for kind, n in [*cost.instructions.items()][:3]
        )
        rows.append(f"{cost.cycles:>11,}  {cost.file}:{cost.line}: {kinds}")
        if text := source_line(Position(cost.file, cost.line, 0)).strip():
            rows.append(f"{'':>15}{text}")
    return "\n".join(rows) + "\n"


def timeline(log: Sequence[Span]) -> str:
    """In the Trace Event format: a process for each block, and a thread for each pipe."""
    tracks = sorted({(span.core, span.pipe) for span in log}, key=_track_order)
    events: list[dict[str, object]] = []
    for block in sorted({span.block for span in log}):
        events.append(
            {"ph": "M", "name": "process_name", "pid": block + 1, "args": {"name": f"block {block}"}}
        )
        for number, track in enumerate(tracks):
            place = {"pid": block + 1, "tid": block * len(tracks) + number + 1}
            events.append({"ph": "M", "name": "thread_name", **place, "args": {"name": _track_name(*track)}})
    for span in log:
        events.append(
            {
                "ph": "X",
                "name": span.op.name,
                "pid": span.block + 1,
                "tid": span.block * len(tracks) + tracks.index((span.core, span.pipe)) + 1,
                "ts": _microseconds(span.start),
                "dur": round(_microseconds(span.end) - _microseconds(span.start), 3),
                "args": {"cycles": span.end - span.start, "source": str(source_position(span.op) or "")},
            }
        )
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events}) + "\n"


def _microseconds(cycles: int) -> float:
    """In whole nanoseconds, or a viewer's rounding would make neighbours overlap."""
    return round(cycles / CYCLES_PER_MICROSECOND, 3)
