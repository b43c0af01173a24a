"""Compiling takes work in proportion to the kernel. Calls are counted, because times vary."""

import cProfile
import pstats
import runpy

import pytest
from support.corpus import ROOT

import tilewright

_KERNELS = runpy.run_path(str(ROOT / "benchmarks/growing_kernels.py"))
kernel = _KERNELS["kernel"]

pytestmark = [
    pytest.mark.parametrize("kind", _KERNELS["STEPS"]),
    pytest.mark.parametrize("level", ["linalg", "llvm"]),
]


def calls(source, level):
    with cProfile.Profile() as profile:
        tilewright.compile(source, to=level)
    return pstats.Stats(profile).total_calls


@pytest.mark.slow(keep=1)
def test_ten_times_the_ops_take_at_most_twelve_times_the_calls(kind, level):
    tilewright.compile(kernel(kind, 1), to=level)
    assert calls(kernel(kind, 50), level) <= 12 * calls(kernel(kind, 5), level)


def test_code_does_not_grow_with_the_block(kind, level):
    narrow, wide = (tilewright.compile(kernel(kind, 2, block), to=level) for block in (1024, 65536))
    assert wide.count("\n") <= narrow.count("\n")
