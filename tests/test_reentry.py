"""Launches that begin while another runs, and forks in the middle of another thread's work."""

import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from support.recorded import EXAMPLE
from support.sketch import Sketch

import tilewright
from tilewright import forks
from tilewright.runtime.native import scheduler

BLOCK = 256


@contextmanager
def timer(handler, seconds):
    """Calls `handler` after each stretch of processor time. Its own time does not count."""

    def on_signal(*_):
        handler()
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)

    previous = signal.signal(signal.SIGVTALRM, on_signal)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def repeated_sum(prints=False):
    k = Sketch(x="*i32", out="*i32", trips="i32")
    row = k.pid() * BLOCK + k.arange(BLOCK)

    def step(_, total):
        if prints:
            k.lines.append('tt.print "trip" {hex = false, isSigned = array<i32>}')
        return [total + k.load(k.x + row)]

    (total,) = k.loop(k.trips, [row * 0], step)
    # The program id is read again after the loop.
    k.store(k.out + k.pid() * BLOCK + k.arange(BLOCK), total)
    return k.text()


def assert_sums(kernel, programs, value, trips):
    out = np.zeros(programs * BLOCK, np.int32)
    kernel[programs](np.full_like(out, value), out, trips)
    np.testing.assert_array_equal(out, value * trips)


@pytest.mark.parametrize(
    ("engine", "threads", "trips"),
    [("native", 1, 2_000_000), ("native", 2, 2_000_000), ("reference", 1, 2000)],
)
def test_a_signal_handler_launches_while_a_kernel_runs(engine, threads, trips, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", str(threads))
    kernel = tilewright.load(repeated_sum(), engine)
    inner_launches = []

    def launch_another():
        assert_sums(kernel, 3, -7, 2)
        inner_launches.append(1)

    with timer(launch_another, 0.005):
        while len(inner_launches) < 3:
            assert_sums(kernel, 4, 1, trips)


SUM_OF_BLOCK_COUNTS = """
func.func @k(%out: !pto.ptr<i64>, %trips: index) attributes {pto.entry} {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %none = arith.constant 0 : i64
  %total = scf.for %trip = %zero to %trips step %one iter_args(%sum = %none) -> (i64) {
    %blocks = pto.get_block_num
    %more = arith.addi %sum, %blocks : i64
    scf.yield %more : i64
  }
  pto.store_scalar %total, %out[%zero] : !pto.ptr<i64>, i64
  return
}
"""


def test_a_signal_handler_launches_while_the_ascend_model_runs():
    kernel = tilewright.load(SUM_OF_BLOCK_COUNTS)
    out = np.zeros(1, np.int64)
    inner_launches = []
    with timer(lambda: inner_launches.append(kernel[3](out.copy(), 1)), 0.005):
        while len(inner_launches) < 3:
            kernel[1](out, 20_000)
            assert out.item() == 20_000


def test_the_stream_that_a_kernel_prints_to_launches(monkeypatch):
    outer = tilewright.load(repeated_sum(prints=True))
    inner = tilewright.load(repeated_sum())
    lines = []

    def write(text):
        lines.append(text)
        assert_sums(inner, 1, -7, 2)

    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=write))
    assert_sums(outer, 1, 1, 3)
    assert len(lines) == 3


def test_a_launch_while_workers_start(monkeypatch):
    pool = scheduler._Pool()
    library = scheduler._library()
    started = []

    def grow_again():
        if not started:
            started.append(1)
            pool.grow(1)
        return library

    monkeypatch.setattr(scheduler, "_library", grow_again)
    thread = threading.Thread(target=pool.grow, args=[1], daemon=True)
    thread.start()
    thread.join(60)
    assert started and not thread.is_alive()


FORKING = f"""
import os, signal, sys, threading, time
from pathlib import Path
import tilewright

def compile_and_launch():
    kernel = tilewright.load(Path({str(EXAMPLE / "kernel.ttir")!r}))
    import numpy as np
    x = np.ones(4, np.float32)
    kernel[1](x, x, x, 4)
    assert (x == 2).all()

def fork_and_compile():
    if (child := os.fork()) == 0:
        signal.alarm(50)
        compile_and_launch()
        os._exit(0)
    return os.waitpid(child, 0)[1]
"""

DURING_THE_FIRST_IMPORTS = """
threading.Thread(target=compile_and_launch).start()
while "xdsl.ir" not in sys.modules:
    time.sleep(0.001)
"""

INSIDE_LLVM = """
import llvmlite.binding as llvm
compile_and_launch()
inside = threading.Event()

def stay_inside():
    with llvm.ffi.lib._lock:
        inside.set()
        time.sleep(0.3)

threading.Thread(target=stay_inside).start()
inside.wait()
"""


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("moment", [DURING_THE_FIRST_IMPORTS, INSIDE_LLVM], ids=["imports", "llvm"])
def test_a_child_forked_while_another_thread_compiles_can_compile(moment):
    script = FORKING + moment + "sys.exit(fork_and_compile() != 0)"
    assert subprocess.run([sys.executable, "-c", script], timeout=300).returncode == 0


def test_a_fork_does_not_wait_for_its_own_thread_or_for_ever(monkeypatch):
    monkeypatch.setattr(forks, "_LONGEST_WAIT_SECONDS", 0.05)
    inside = threading.Event()
    forked = threading.Event()

    @forks.forks_delayed()
    def wait_for_the_fork():
        inside.set()
        forked.wait()

    thread = threading.Thread(target=wait_for_the_fork, daemon=True)
    thread.start()
    inside.wait()
    with forks.forks_delayed():
        # This argument makes `subprocess` run the hooks of a fork.
        assert subprocess.run(["true"], preexec_fn=int).returncode == 0
    assert thread.is_alive()
    forked.set()
