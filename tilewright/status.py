"""A line on the terminal that says what a long compile or search is at."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 0.2
"""Steps that follow each other more closely are one wait, as a model's first call is."""
_STANDARD_ERROR = 2
_ERASE_LINE = "\r\x1b[K"


class _Line:
    # A forked child inherits this as held, if the line is in use, and so leaves it to its parent.
    in_use = threading.Lock()
    wait_began = 0.0
    last_ended = -_LONGEST_PAUSE_SECONDS


def _write(text: str) -> None:
    """Not through `sys.stderr`, whose lock a fork could catch held."""
    with suppress(OSError):
        os.write(_STANDARD_ERROR, os.fsencode(_ERASE_LINE + text))


def _tick(text: str, done: threading.Event) -> None:
    if done.wait(_Line.wait_began + _QUIET_SECONDS - time.monotonic()):
        return
    while not done.is_set():
        line = f"tilewright: {text} ({time.monotonic() - _Line.wait_began:.0f} s)"
        _write("".join(filter(str.isprintable, line))[: shutil.get_terminal_size().columns - 1])
        done.wait(_TICK_SECONDS)
    _write("")


def _has_terminal() -> bool:
    return sys.stderr is sys.__stderr__ and os.isatty(_STANDARD_ERROR) and os.environ.get("TERM") != "dumb"


@contextmanager
def status(text: str) -> Iterator[None]:
    """Shows `text` once the wait is long, and erases it at the end. Of nested steps, the outermost shows."""
    if not (_has_terminal() and _Line.in_use.acquire(blocking=False)):
        yield
        return
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(text, done), daemon=True)
    try:
        if time.monotonic() - _Line.last_ended > _LONGEST_PAUSE_SECONDS:
            _Line.wait_began = time.monotonic()
        ticker.start()
        yield
    finally:
        done.set()
        _Line.last_ended = time.monotonic()
        _Line.in_use.release()
        if ticker.is_alive():
            ticker.join()
