"""The threads that run a grid: torch's own if it is loaded, so that two pools do not fight, or else ours."""

import ctypes
import os
import signal
import sys
from functools import cache
from importlib.resources import files
from typing import Any

from tilewright.errors import LaunchError
from tilewright.runtime.native import operating_system
from tilewright.runtime.native.host import compile_object, host_cpu, link

# `%Pool` in scheduler.ll.
_MUTEX_OFFSET = 40
_CONDITION_OFFSET = _MUTEX_OFFSET + operating_system.PARKING_BYTES
_POOL_BYTES = _CONDITION_OFFSET + operating_system.PARKING_BYTES
_LOCKS_BYTES = 1024 * 64
_MOST_THREADS = 1024


def thread_count() -> int:
    """All the cores that this process may use, or `TILEWRIGHT_NUM_THREADS`."""
    return _thread_count(os.environ.get("TILEWRIGHT_NUM_THREADS"))


@cache
def _thread_count(setting: str | None) -> int:
    if not setting:
        return operating_system.processor_count()
    if not (setting.isdecimal() and len(setting) < 5 and 1 <= int(setting) <= _MOST_THREADS):
        raise LaunchError(f"TILEWRIGHT_NUM_THREADS must be from 1 to {_MOST_THREADS}, not {setting!r}")
    return int(setting)


def source() -> str:
    return "".join(
        (files(__package__) / name).read_text("utf-8") for name in ("scheduler.ll", "stray_access.ll")
    )


@cache
def _library() -> Any:
    symbols = ["launch", "serve", "work_in", "locks", "report.key", "earlier.handlers", "on.bad.address"]
    library = link([compile_object(source(), host_cpu())], *symbols)
    # Workers are in this code until the process ends, so it is never unloaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    _report_stray_accesses(library)
    return library


def _report_stray_accesses(library: Any) -> None:
    ctypes.CDLL(None).pthread_key_create(ctypes.c_void_p(library["report.key"]), None)
    for number in (signal.SIGSEGV, signal.SIGBUS):
        earlier = ctypes.c_uint64.from_address(library["earlier.handlers"] + 8 * number)
        earlier.value = operating_system.handle_signal(number, library["on.bad.address"])


@cache
def launch_function() -> Any:
    """Takes a job's address. ctypes raises what a signal handler raised during the launch."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_library()["launch"])


def work_in(job: object, arena: int) -> None:
    """Makes this thread one more of those that run a job, until no program is left."""
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_library()["work_in"])(job, arena)


class _Pool:
    def __init__(self) -> None:
        libc = ctypes.CDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        self.address: int = libc.calloc(1, _POOL_BYTES)
        operating_system.prepare_parking(self.address + _MUTEX_OFFSET, self.address + _CONDITION_OFFSET)
        self._workers = 0

    def grow(self, workers: int) -> None:
        """A worker that cannot be started is not missed: the launching thread does its share.

        One too many does no harm either, so there is no lock for a signal handler's launch to wait on.
        """
        while self._workers < workers:
            self._workers += 1
            operating_system.start_thread(_library()["serve"], self.address)


_pool = cache(_Pool)


@cache
def _openmp() -> int:
    return operating_system.openmp_of(sys.modules["torch._C"].__file__ or "")


def team(threads: int) -> tuple[int, int]:
    """The addresses of our pool and of `GOMP_parallel`. One is 0, and the other has `threads` ready."""
    if "torch._C" in sys.modules and (openmp := _openmp()):
        return 0, openmp
    pool = _pool()
    pool.grow(threads - 1)
    return pool.address, 0


def _release_locks() -> None:
    """The threads that held them are gone."""
    if _library.cache_info().currsize:
        ctypes.memset(_library()["locks"], 0, _LOCKS_BYTES)


os.register_at_fork(after_in_child=_release_locks)
os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=_openmp.cache_clear)
