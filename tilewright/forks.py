"""Compiling in forked processes, and making `fork` wait for other threads to finish compiling.

A child has only the thread that forked, so a lock that another thread held stays held for ever. A thread that
compiles holds many: those of the modules that it imports, of cached properties, of LLVM and of MLIR.
"""

# Before a fork, the latest hook runs first. Ours must precede logging's, whose lock a compile may need.
import logging  # noqa: F401
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

# A compile may itself be waiting for the thread that forks, so the wait has an end.
_LONGEST_WAIT_SECONDS = 60
_POLL_SECONDS = 0.002

_entrance = threading.RLock()
_compiling: set[int] = set()
_forking: set[int] = set()
_foreign_locks: list[AbstractContextManager[object]] = []
_held = ExitStack()


@contextmanager
def forks_delayed() -> Iterator[None]:
    """Inside, a fork by another thread waits. It nests, and threads do not wait for each other."""
    thread = threading.get_ident()
    if thread in _compiling:
        yield
        return
    try:
        with _entrance:
            _compiling.add(thread)
        yield
    finally:
        _compiling.discard(thread)


def hold_across_forks(lock: AbstractContextManager[object]) -> None:
    """A fork takes this re-entrant lock of another library, once no other thread compiles."""
    _foreign_locks.append(lock)


def side_by_side(jobs: Sequence[Callable[[], object]], processes: int) -> None:
    """Run jobs that fill a cache on disk, and ignore their errors.

    This process runs them all, while children work back from the end. So it never waits for a child.
    """
    helpers = min(processes, len(jobs)) - 1
    with ExitStack() as stack:
        for number in range(helpers):
            with suppress(OSError):
                stack.callback(_end, _start(jobs[::-1][number::helpers]))
        _attempt(jobs)


def _attempt(jobs: Sequence[Callable[[], object]]) -> None:
    for job in jobs:
        with suppress(Exception):
            job()


def _start(jobs: Sequence[Callable[[], object]]) -> int:
    sys.stdout.flush()
    # Python warns that a child of a process with threads may hang. Nothing waits for this one.
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if child == 0:
        try:
            _attempt(jobs)
        finally:
            os._exit(0)
    return child


def _end(child: int) -> None:
    with suppress(OSError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _before_fork() -> None:
    _forking.add(threading.get_ident())
    _entrance.acquire()
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while _compiling - _forking and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    for lock in _foreign_locks:
        _held.enter_context(lock)


def _after_fork() -> None:
    _forking.discard(threading.get_ident())
    _held.close()
    _entrance.release()


def _in_child() -> None:
    _compiling.intersection_update([threading.get_ident()])
    _forking.clear()
    _after_fork()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
