"""Generated kernels leave the same memory as on the reference engine, whole and in chunks."""

import random

import pytest
from support.corpus import FULL
from support.guarded import compare_engines
from support.random_kernels import random_launch

from tilewright.lowering.pto import schedule


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("seed", range(400 if FULL else 10))
def test_generated_kernel(seed, monkeypatch):
    generator = random.Random(seed)
    while "f64" in (launch := random_launch(generator.choice)).text:
        pass
    if seed % 2:
        monkeypatch.setattr(schedule, "LARGEST_CHUNK", 256)
    # The comparison sets this for the native engine.
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "")
    compare_engines(launch, ("a3", "a5")[seed // 2 % 2])
