"""Launches whose programs wait for each other.

A GPU runs hundreds of programs at once, and kernels count on that. Here, when every thread's program waits,
more threads are started for the programs that are left. If none is left, nothing can end the wait.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tilewright.errors import KernelError, LaunchError, Position

_MOST_THREADS = 2048
_MOST_BUSY_THREADS = 256
"""A loop that does work as it waits may be no wait at all, so it gets fewer."""
_PATIENCE_SECONDS = "5"
_LONGEST_SLEEP_SECONDS = 0.05


class Report(NamedTuple):
    """What a loop says every few thousand trips."""

    loop: Position | None
    program: tuple[int, ...]
    trips: int
    idle_trips: int
    """How many of the last trips changed nothing."""

    def continues(self, earlier: "Report") -> bool:
        return (self.loop, self.program) == (earlier.loop, earlier.program) and self.trips > earlier.trips

    def is_idle_since(self, earlier: "Report") -> bool:
        return self.idle_trips - earlier.idle_trips == self.trips - earlier.trips


def _patience() -> float:
    """For something outside the launch, such as another thread of the host, to write to memory."""
    setting = os.environ.get("TILEWRIGHT_WAIT_SECONDS") or _PATIENCE_SECONDS
    try:
        return float(setting)
    except ValueError:
        raise LaunchError(f"TILEWRIGHT_WAIT_SECONDS must be a number, not {setting!r}") from None


class Waits:
    """The waiting programs of one launch.

    A round is over when each thread has reported twice from the loop that it was in already. So it has read
    memory again since any other program last did something.
    """

    def __init__(
        self,
        working: Callable[[], int],
        unstarted: Callable[[], int],
        new_worker: Callable[[], Callable[[], None]],
    ) -> None:
        """The first two count threads at work and programs left. A worker is a new thread's function."""
        self._working = working
        self._unstarted = unstarted
        self._new_worker = new_worker
        self._lock = threading.RLock()
        self._helpers: list[threading.Thread] = []
        self._last: dict[int, tuple[Report, float]] = {}
        """Each thread's report, and when its loop first made one."""
        self._start_over(0)

    def _start_over(self, threads: int) -> None:
        self._threads = threads
        self._idle_since: float | None = None
        self._start_round()

    def _start_round(self) -> None:
        self._reports: Counter[int] = Counter()
        self._through = 0
        self._all_idle = True

    def report(self, report: Report) -> None:
        """Called by the thread that waits. It gives up its core for a while."""
        thread = threading.get_ident()
        now = time.monotonic()
        with self._lock:
            earlier, began = self._last.get(thread, (None, now))
            if earlier is None or not report.continues(earlier):
                self._last[thread] = report, now
                self._start_over(self._working())
                return
            self._last[thread] = report, began
            is_idle = report.is_idle_since(earlier)
            self._count(thread, is_idle, report)
        time.sleep(min((now - began) / 4, _LONGEST_SLEEP_SECONDS) if is_idle else 0)

    def _count(self, thread: int, is_idle: bool, report: Report) -> None:
        if (working := self._working()) != self._threads:
            self._start_over(working)
        self._all_idle &= is_idle
        self._reports[thread] += 1
        self._through += self._reports[thread] == 2
        if self._through < self._threads:
            return
        most = _MOST_THREADS if self._all_idle else _MOST_BUSY_THREADS
        if (
            self._add_threads(min(self._threads, self._unstarted(), most - self._threads))
            or not self._all_idle
        ):
            self._start_over(self._threads)
            return
        self._start_round()
        self._idle_since = self._idle_since or time.monotonic()
        if time.monotonic() - self._idle_since >= _patience():
            raise self._deadlock(report)

    def _add_threads(self, count: int) -> int:
        """As many as the system allows."""
        for started in range(count):
            helper = threading.Thread(target=self._new_worker(), name="tilewright", daemon=True)
            try:
                helper.start()
            except RuntimeError:
                return started
            self._helpers.append(helper)
        return max(count, 0)

    def _deadlock(self, report: Report) -> KernelError:
        if unstarted := self._unstarted():
            why = f"{self._threads} programs wait, and the other {unstarted} cannot start until one ends"
        else:
            why = f"all {self._threads} unfinished programs wait, and none changes memory"
        return KernelError(f"this loop never ends: {why} (program {report.program})", report.loop)

    def finish(self) -> None:
        for helper in self._helpers:
            helper.join()
