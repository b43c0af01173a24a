"""A kernel gives the same values without any one optimisation, or bisection would blame the wrong pass."""

import random

import pytest
from support.corpus import FULL
from support.guarded import compare_engines
from support.random_kernels import random_launch

from tilewright.targets import native


@pytest.mark.parametrize("name", native.optimisations())
def test_generated_kernels(name, monkeypatch):
    passes = native.cpu_passes
    monkeypatch.setattr(native, "cpu_passes", lambda *given: [p for p in passes(*given) if p.name != name])
    # The comparison sets this.
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "")
    draw = random.Random(name).choice
    for _ in range(150 if FULL else 3):
        compare_engines(random_launch(draw), "native")
