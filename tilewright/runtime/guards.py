"""Catching native code that strays from its arrays, which it does not check for itself."""

import ctypes
import mmap
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tilewright.errors import Error

_GUARD_BYTES = 4 << 20
_FAULTS = (signal.SIGSEGV, signal.SIGBUS)
_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)

_libc = ctypes.CDLL(None)
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.signal.argtypes = [ctypes.c_int, ctypes.c_void_p]
_libc.signal.restype = ctypes.c_void_p


def between_guards(array: np.ndarray) -> np.ndarray:
    """A copy that ends at unreadable pages. It starts at some too, if it fills whole pages."""
    end = _GUARD_BYTES + -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, end + _GUARD_BYTES, mmap.MAP_PRIVATE)
    start = np.frombuffer(memory, np.uint8).ctypes.data
    if any(_libc.mprotect(guard, _GUARD_BYTES, 0) for guard in (start, start + end)):
        raise MemoryError
    copy: np.ndarray = np.ndarray(
        array.shape, array.dtype, memory, end - array.nbytes, order="F" if array.flags.fnc else "C"
    )
    copy[...] = array
    return copy


@contextmanager
def exiting_on_stray_access(subject: str) -> Iterator[None]:
    """A bad address ends the process with an error and status 1, since the kernel cannot be resumed."""
    error = Error(f"{subject} reached outside its arrays; --sanitize shows where")
    first = threading.Lock()

    # The `signal` module defers its handlers, so the faulting instruction would repeat for ever.
    @_HANDLER
    def report(number: int) -> None:
        with first:
            print(error, file=sys.stderr, flush=True)
            os._exit(1)

    previous = [_libc.signal(number, report) for number in _FAULTS]
    try:
        yield
    finally:
        for number, handler in zip(_FAULTS, previous):
            _libc.signal(number, handler)
