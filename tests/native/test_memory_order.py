"""Threads hand data over by acquire and release. x86 would forgive a lapse, so ThreadSanitizer judges."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest
from support.emulation import Guest
from support.sketch import Sketch
from support.thread_sanitizer import compile_sanitized, use_scheduler

import tilewright
from tilewright.runtime.native import build, scheduler

PROGRAMS = 4096
BLOCK = 4
"""The sanitizer sees no access of over 16 bytes."""
LAUNCHES = 5

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux" or not (shutil.which("opt-22") and shutil.which("gcc")),
        reason="needs opt-22, and gcc's ThreadSanitizer",
    ),
]


@contextmanager
def sanitized(relaxed=None):
    """Gives a list that gets the report. The scheduler or the kernels may be `relaxed` of their orderings."""
    library = subprocess.check_output(["gcc", "-print-file-name=libtsan.so"], text=True).strip()
    # The sanitizer needs addresses that are not too random.
    command = ["setarch", "-R", "env", f"LD_PRELOAD={library}", sys.executable]
    guest = Guest(command, TSAN_OPTIONS="symbolize=0")
    compile_object = partial(compile_sanitized, is_relaxed=relaxed == "kernels")
    report = []
    try:
        guest.call(use_scheduler, compile_sanitized(scheduler.source(), guest.cpu, relaxed == "scheduler"))
        with (
            mock.patch.multiple(build, compile_object=compile_object, _compiled=build._compiled.__wrapped__),
            mock.patch.dict("os.environ", TILEWRIGHT_NUM_THREADS="4"),
            guest.as_native(),
        ):
            yield report
    finally:
        report.append(guest.close())


def overlapping():
    """The first program waits until the last has begun, so two threads are surely at work together."""
    k = Sketch(total="*i32", lock="*i32", begun="*i32")
    k.atomic("exch", k.begun, 1, k.pid() >= PROGRAMS - 1)
    k.repeat([k.pid()], lambda may_go: may_go < 1, lambda _: [k.atomic("max", k.begun, 0)])
    return k


def under_a_spin_lock():
    k = overlapping()
    k.repeat([k.constant(1)], lambda held: held > 0, lambda _: [k.compare_and_swap(k.lock, 0, 1)])
    place = k.total + k.arange(BLOCK)
    k.store(place, k.load(place) + 1)
    k.atomic("exch", k.lock, 0)
    return k.text()


def by_locked_rows():
    k = overlapping()
    k.atomic("add", k.total + k.arange(BLOCK), 1)
    return k.text()


def count_with(source):
    kernel = tilewright.load(source)
    total = np.zeros(BLOCK, np.int32)
    for _ in range(LAUNCHES):
        kernel[PROGRAMS](total, np.zeros(1, np.int32), np.zeros(1, np.int32))
    assert (total == LAUNCHES * PROGRAMS).all()


def test_the_scheduler_and_the_atomics_have_no_race():
    with sanitized() as report:
        count_with(under_a_spin_lock())
        count_with(by_locked_rows())
    assert report == [""]


@pytest.mark.parametrize(
    ("relaxed", "source"),
    [("scheduler", by_locked_rows), ("kernels", by_locked_rows), ("kernels", under_a_spin_lock)],
)
def test_a_lapse_is_seen(relaxed, source):
    with sanitized(relaxed) as report:
        count_with(source())
    assert "ThreadSanitizer: data race" in report[0]
