"""The grid on several threads."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright

PROGRAMS, BLOCK = 3000, 256


@pytest.fixture(autouse=True)
def four_threads(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "4")


@pytest.fixture(scope="module")
def counting():
    """Each program takes a ticket, adds one to a row of its own, and adds that row to a total."""
    k = Sketch(rows="*i32", tickets="*i32", total="*i32")
    lane = k.arange(BLOCK)
    k.store(k.tickets + 1 + k.pid(), k.atomic("add", k.tickets, 1))
    row = k.load(k.rows + k.pid() * BLOCK + lane) + 1
    k.store(k.rows + k.pid() * BLOCK + lane, row + row.fold("minsi", 0) - 1)
    k.atomic("add", k.total + lane, row)
    return tilewright.load(k.text())


def assert_each_program_runs_once(kernel):
    rows, tickets, total = (np.zeros(size, np.int32) for size in (PROGRAMS * BLOCK, PROGRAMS + 1, BLOCK))
    kernel[(PROGRAMS,)](rows, tickets, total)
    assert (rows == 1).all() and (total == PROGRAMS).all()
    np.testing.assert_array_equal(np.sort(tickets), np.arange(PROGRAMS + 1))


def test_launches_from_several_threads(counting):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(assert_each_program_runs_once, [counting] * 30))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_launch_in_a_forked_child(counting):
    assert_each_program_runs_once(counting)
    child = multiprocessing.get_context("fork").Process(
        target=assert_each_program_runs_once, args=[counting], daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_spin_lock_guards_plain_accesses():
    k = Sketch(lock="*i32", total="*i32")
    k.repeat([k.constant(1)], lambda held: held > 0, lambda _: [k.compare_and_swap(k.lock, 0, 1)])
    place = k.total + k.arange(BLOCK)
    k.store(place, k.load(place) + 1)
    k.atomic("exch", k.lock, 0)
    total = np.zeros(BLOCK, np.int32)
    tilewright.load(k.text())[(PROGRAMS,)](np.zeros(1, np.int32), total)
    assert (total == PROGRAMS).all()


@pytest.mark.parametrize("setting", ["0", "two", "99999"])
def test_bad_thread_count_is_refused(counting, monkeypatch, setting):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", setting)
    with pytest.raises(tilewright.LaunchError, match="TILEWRIGHT_NUM_THREADS must be from 1"):
        assert_each_program_runs_once(counting)
