"""The threads that run a grid: torch's own if it is loaded, so that two pools do not fight, or else ours."""

import ctypes
import os
import sys
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from tilewright.errors import LaunchError
from tilewright.runtime.native.host import compile_object, host_cpu, link

_POOL_BYTES, _MUTEX_OFFSET, _CONDITION_OFFSET = 296, 40, 168
_LOCKS_BYTES = 1024 * 64
_MOST_THREADS = 1024
_FORKED_WITHOUT_EXEC = 0x40


def thread_count() -> int:
    """All the cores that this process may use, or `TILEWRIGHT_NUM_THREADS`."""
    return _thread_count(os.environ.get("TILEWRIGHT_NUM_THREADS"))


@cache
def _thread_count(setting: str | None) -> int:
    if not setting:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if not (setting.isdecimal() and len(setting) < 5 and 1 <= int(setting) <= _MOST_THREADS):
        raise LaunchError(f"TILEWRIGHT_NUM_THREADS must be from 1 to {_MOST_THREADS}, not {setting!r}")
    return int(setting)


@cache
def _library() -> Any:
    library = link(
        [compile_object((files(__package__) / "scheduler.ll").read_text("utf-8"), host_cpu())],
        "launch",
        "serve",
        "locks",
    )
    # Workers are in this code until the process ends, so it is never unloaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    return library


@cache
def launch_function() -> Any:
    """Takes a job's address. ctypes raises what a signal handler raised during the launch."""
    return ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(_library()["launch"])


class _Pool:
    def __init__(self) -> None:
        self._libc = libc = ctypes.CDLL(None)
        libc.calloc.restype = ctypes.c_void_p
        self.address: int = libc.calloc(1, _POOL_BYTES)
        libc.pthread_mutex_init(ctypes.c_void_p(self.address + _MUTEX_OFFSET), None)
        libc.pthread_cond_init(ctypes.c_void_p(self.address + _CONDITION_OFFSET), None)
        self._workers = 0

    def grow(self, workers: int) -> None:
        """A worker that cannot be started is not missed: the launching thread does its share.

        One too many does no harm either, so there is no lock for a signal handler's launch to wait on.
        """
        while self._workers < workers:
            self._workers += 1
            serve = ctypes.c_void_p(_library()["serve"])
            thread = ctypes.c_void_p()
            self._libc.pthread_create(ctypes.byref(thread), None, serve, ctypes.c_void_p(self.address))


_pool = cache(_Pool)


@cache
def _openmp() -> int:
    """The address of `GOMP_parallel`, if torch has loaded GNU OpenMP and it can be used, or else 0."""
    if sys.platform != "linux":
        return 0
    # In a forked child, GNU OpenMP waits for ever on the threads of the parent.
    if int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
        return 0
    function = getattr(ctypes.CDLL(sys.modules["torch._C"].__file__), "GOMP_parallel", 0)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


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
