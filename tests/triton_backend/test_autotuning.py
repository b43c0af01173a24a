"""The autotuner's trials: what is run, and what is kept."""

import os

import numpy as np
import pytest

from tilewright import pointer
from tilewright.forks import side_by_side

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))


def mark(out, SLOT: tl.constexpr, LIMIT: tl.constexpr):
    tl.static_assert(SLOT < LIMIT)
    tl.store(out + SLOT, 1)


def mark_warps(out, num_warps: tl.constexpr, LIMIT: tl.constexpr):
    tl.store(out + num_warps, 1)


def tuned(function, configs, limit=8):
    """As a new process would: which slots were marked, the configurations that ran, and the choice."""
    kernel, out, launched = triton.jit(function), np.zeros(8, np.int32), set()
    kernel.add_pre_run_hook(lambda *_, **given: launched.add((given.get("SLOT"), given["num_warps"])))
    tuner = triton.autotune(configs, key=[])(kernel)
    tuner[(1,)](pointer(out), LIMIT=limit)
    return np.flatnonzero(out).tolist(), launched, tuner.best_config


def configurations():
    return [triton.Config({"SLOT": slot}, num_warps=warps) for slot in (0, 1, 2, 3) for warps in (1, 2, 4)]


def test_configurations_that_give_the_same_code_run_once():
    marked, ran, best = tuned(mark, configurations())
    assert marked == [0, 1, 2, 3]
    assert ran == {(slot, 1) for slot in range(4)}
    assert best.num_warps == 1


def test_a_kernel_that_reads_its_warps_is_timed_for_each():
    assert tuned(mark_warps, [triton.Config({}, num_warps=warps) for warps in (1, 2, 4)])[0] == [1, 2, 4]


def test_the_choice_is_kept_between_runs(monkeypatch):
    *_, first = tuned(mark, configurations())
    marked, _, second = tuned(mark, configurations())
    assert marked == [first.kwargs["SLOT"]] == [second.kwargs["SLOT"]]
    monkeypatch.setenv("TRITON_CACHE_AUTOTUNING", "0")
    assert tuned(mark, configurations())[0] == [0, 1, 2, 3]


def test_a_kept_choice_is_not_used_for_constants_that_refuse_it():
    tuned(mark, configurations()[::-1])
    assert tuned(mark, configurations()[::-1], limit=1)[0] == [0]


def test_damaged_times_are_a_miss(tmp_path):
    tuned(mark, configurations()[:6])
    (times,) = tmp_path.rglob("trials.times")
    times.write_bytes(times.read_bytes()[:-9])
    assert tuned(mark, configurations()[:6])[0] == [0, 1]


def test_the_benchmarker_times_any_other_function():
    assert triton.runtime.driver.active.get_benchmarker()(lambda: sum(range(9999)), warmup=1, rep=1) > 0


def test_jobs_are_all_done_here_whatever_children_do():
    done = []
    side_by_side([lambda: done.append(1), lambda: 1 / 0, lambda: done.append(os.getpid())], processes=3)
    assert done == [1, os.getpid()]
