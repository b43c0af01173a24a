"""From the log of a kernel's launches to its rates, its costliest lines and what would help."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from xdsl.dialects.builtin import IntegerAttr

from tilewright.dialects import tt
from tilewright.passes.runner import run_passes
from tilewright.profiling.costs import Costs, by_line_and_cause, costs_of
from tilewright.profiling.counts import Counts, count_ops
from tilewright.profiling.launches import Group, KernelLog, Source
from tilewright.profiling.limits import Limits
from tilewright.runtime.introspect import kernel_of
from tilewright.syntax.reader import parse
from tilewright.targets.native import CPU
from tilewright.targets.record import Options

_MOST_GROUPS = 8
"""The launches that took the most time stand for the others."""
_SHORT_LAUNCH_SECONDS = 20e-6
_SHORT_PROGRAM_CYCLES = 50
_LARGE_TILES_BYTES = 1 << 20
_MANY_BUILDS = 5
_SECONDS_PER_PAGE_FAULT = 0.5e-6
_NOTABLE_SHARE = 0.1


@dataclass
class LineCost:
    file: str | None
    line: int | None
    share: float
    cause: str
    """The one that costs the line most."""
    advice: str


@dataclass
class Rates:
    """Each is per second."""

    bytes: float
    bytes_limit: float
    operations: float
    operations_limit: float


@dataclass
class KernelProfile:
    name: str
    calls: int
    compile_seconds: float
    tuning_seconds: float
    run_seconds: float
    median_seconds: float
    rates: Rates | None = None
    lines: list[LineCost] = field(default_factory=list)
    """The costliest first."""
    remarks: list[str] = field(default_factory=list)
    """On the kernel as a whole."""


def profile_kernel(name: str, log: KernelLog, limits: Limits) -> KernelProfile:
    seconds = log.seconds
    median = statistics.median(seconds or [0.0])
    profile = KernelProfile(name, len(seconds), log.compile_seconds, log.tuning_seconds, sum(seconds), median)
    groups = sorted((each for each in log.groups if each.seconds), key=_usual_total, reverse=True)
    if groups := groups[:_MOST_GROUPS]:
        lowered = cache(_lowered)
        counts = [count_ops(lowered(group.source), group, limits.threads) for group in groups]
        costs = [costs_of(each, limits) for each in counts]
        if not any(each.has_unknown_loops for each in counts):
            profile.rates = _rates(groups, costs, limits)
        profile.lines = _lines(groups, costs)
        profile.remarks = [*_remarks(lowered(groups[0].source), groups[0], counts[0], costs[0], limits)]
    if log.builds >= _MANY_BUILDS and log.compile_seconds > profile.run_seconds:
        profile.remarks.append(
            f"It was compiled {log.builds} times, which took longer than running it. "
            "Pass what varies as a plain argument, not as a tl.constexpr."
        )
    return profile


def _usual_total(group: Group) -> float:
    """Without the outliers, such as a first launch that meets fresh pages."""
    return statistics.median(group.seconds) * len(group.seconds)


def _lowered(source: Source) -> tt.FuncOp:
    return kernel_of(run_passes(parse(source.text), CPU.pipeline(Options(blockify=source.blockify))))


def _rates(groups: list[Group], costs: list[Costs], limits: Limits) -> Rates:
    seconds = sum(map(_usual_total, groups))
    launches = [(len(group.seconds), each) for group, each in zip(groups, costs)]
    moved = sum(calls * each.bytes for calls, each in launches)
    least_seconds = sum(
        calls * each.bytes / limits.bytes_per_second(each.footprint) for calls, each in launches
    )
    return Rates(
        moved / seconds,
        moved / least_seconds if moved else limits.bytes_per_second(0),
        sum(calls * each.operations for calls, each in launches) / seconds,
        limits.operations_per_second,
    )


def _total_cycles(costs: Costs) -> float:
    return sum(sum(by_cause.values()) for by_cause in costs.lines.values())


def _lines(groups: list[Group], costs: list[Costs]) -> list[LineCost]:
    seconds = sum(map(_usual_total, groups))
    shares = by_line_and_cause()
    for group, each in zip(groups, costs):
        share_per_cycle = _usual_total(group) / seconds / (_total_cycles(each) or 1)
        for line, by_cause in each.lines.items():
            for cause, cycles in by_cause.items():
                shares[line][cause] += cycles * share_per_cycle
    lines = [
        LineCost(*line, sum(own.values()), *max(own, key=own.__getitem__)) for line, own in shares.items()
    ]
    return sorted(lines, key=lambda each: each.share, reverse=True)


def _remarks(
    function: tt.FuncOp, group: Group, counts: Counts, costs: Costs, limits: Limits
) -> Iterator[str]:
    if counts.has_unknown_loops:
        yield "A loop's length depends on data, so there are no rates, and its lines count for one trip."
    seconds = statistics.median(group.seconds)
    page_faults = statistics.median_low(group.page_faults)
    if page_faults * _SECONDS_PER_PAGE_FAULT > _NOTABLE_SHARE * seconds * limits.threads:
        yield f"A launch meets {page_faults} page faults, as its tensors are new to the process. Reuse them."
    if seconds < _SHORT_LAUNCH_SECONDS:
        yield "A launch is so short that starting it is much of the time. Give each launch more work."
        return
    if counts.programs < limits.threads:
        yield f"The grid keeps only {counts.programs} of {limits.threads} threads busy. Use more programs."
    elif _total_cycles(costs) / counts.programs < _SHORT_PROGRAM_CYCLES and not counts.has_unknown_loops:
        yield "Each program does very little. Use a larger block, or the launch option auto_blockify_size."
    arena = function.attributes.get("cpu.arena_size")
    has_memos = any(op.name == "cpu.memoize" for op in counts.ops)
    if isinstance(arena, IntegerAttr) and arena.value.data > _LARGE_TILES_BYTES and not has_memos:
        size = arena.value.data >> 10
        yield f"A program's tiles take {size} KiB, too much for a core's cache. Use smaller blocks."
