"""Programs that wait for each other."""

import threading

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright

VOLATILE = "{isVolatile = true}"


@pytest.fixture(autouse=True)
def two_threads_and_little_patience(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "2")
    monkeypatch.setenv("TILEWRIGHT_WAIT_SECONDS", "0.05")


def by_atomic(k, flag, goal):
    k.repeat([k.pid()], lambda _: k.atomic("add", flag, 0) < goal, lambda count: [count + 1])


def by_carried_load(k, flag, goal):
    k.repeat([k.constant(-1)], lambda seen: seen < goal, lambda _: [k.load(flag, attributes=VOLATILE)])


def by_tile(k, flag, goal):
    flags = flag + k.arange(4) * 0
    k.repeat(
        [k.arange(4) - 4],
        lambda seen: seen.fold("minsi", 0) < goal,
        lambda _: [k.load(flags, attributes=VOLATILE)],
    )


def with_a_time_limit(k, flag, goal):
    k.repeat(
        [k.constant(0, "i64")],
        lambda count: (k.atomic("add", flag, 0) < goal) & (count < 2**60),
        lambda count: [count + 1],
    )


def barriers(wait):
    """Each program writes its number, and after each of two barriers takes that of the next program."""
    k = Sketch(arrived="*i32", rows="*i32", count="i32")
    k.store(k.rows + k.pid(), k.pid())
    for step in range(2):
        k.atomic("add", k.arrived + step, 1)
        wait(k, k.arrived + step, k.count)
        taken = k.load(k.rows + step * k.count + (k.pid() + 1) % k.count)
        k.store(k.rows + (step + 1) * k.count + k.pid(), taken)
    return k.text()


@pytest.mark.parametrize(
    ("wait", "count"),
    [(by_atomic, 2), (by_atomic, 132), (by_carried_load, 9), (by_tile, 9), (with_a_time_limit, 9)],
)
def test_a_barrier_across_the_grid_opens(wait, count):
    threads = threading.active_count()
    rows = np.zeros((3, count), np.int32)
    tilewright.load(barriers(wait))[count](np.zeros(2, np.int32), rows, count)
    assert (rows[2] == (np.arange(count) + 2) % count).all()
    assert threading.active_count() == threads


@pytest.mark.parametrize("wait", [by_atomic, by_carried_load, by_tile])
def test_a_barrier_that_cannot_open_is_reported(wait):
    with pytest.raises(tilewright.KernelError, match="never ends: all 5 unfinished programs wait") as raised:
        tilewright.load(barriers(wait))[5](np.zeros(2, np.int32), np.zeros(18, np.int32), 6)
    assert "scf.while" in barriers(wait).splitlines()[raised.value.position.line - 1]


def test_a_lock_that_is_never_released_in_a_large_grid(monkeypatch):
    monkeypatch.setattr("tilewright.runtime.native.waiting._MOST_THREADS", 8)
    k = Sketch(lock="*i32")
    k.repeat([k.constant(1)], lambda held: held > 0, lambda _: [k.compare_and_swap(k.lock, 0, 1)])
    with pytest.raises(tilewright.KernelError, match="8 programs wait, and the other 991 cannot start"):
        tilewright.load(k.text())[1000](np.zeros(1, np.int32))


def test_a_program_may_work_for_long_while_another_waits():
    k = Sketch(flag="*i32", counter="*i32", goal="i32")

    def work():
        k.repeat([k.pid()], lambda _: k.atomic("add", k.counter, 1) < k.goal, lambda same: [same])
        k.atomic("exch", k.flag, 1)
        return []

    k.branch(k.pid() > 0, work)
    by_atomic(k, k.flag, 1)
    counter = np.zeros(1, np.int32)
    tilewright.load(k.text())[2](np.zeros(1, np.int32), counter, 50_000_000)
    assert counter[0] == 50_000_001


def test_the_host_may_end_a_wait(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_WAIT_SECONDS", "inf")
    k = Sketch(flag="*i32")
    by_atomic(k, k.flag, 1)
    kernel, flag = tilewright.load(k.text()), np.zeros(1, np.int32)
    threading.Timer(0.3, flag.fill, [1]).start()
    kernel[1](flag)
    assert flag[0] == 1
