"""Generated kernels leave the same memory on every engine."""

import random

import hypothesis
import pytest
from hypothesis import strategies
from support.corpus import FULL, how_many
from support.guarded import compare_engines
from support.native import changing_passes
from support.random_kernels import random_launch
from support.upstream import needs_upstream

from tilewright.targets import native


@strategies.composite
def launches(draw):
    return random_launch(lambda choices: choices[draw(strategies.integers(0, len(choices) - 1))])


def check_kernels(sandbox, engine, seed, count):
    passed = set()

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(launches())
    def check(launch):
        hypothesis.note(launch.text)
        sandbox.call(compare_engines, launch, engine)
        passed.add(launch.text)

    check()
    print(f"{len(passed)} different kernels")


@pytest.mark.parametrize("seed", range(40 if FULL else 1))
def test_native(sandbox, seed):
    check_kernels(sandbox, "native", seed, how_many(100, full=250))


@needs_upstream
@pytest.mark.parametrize("seed", range(100, 104 if FULL else 101))
def test_upstream(sandbox, seed):
    check_kernels(sandbox, "upstream", seed, how_many(25, full=250))


@pytest.mark.slow
def test_the_kernels_reach_every_native_optimisation(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "128")
    unreached = {each.name for each in native.tile_passes() if each.name.startswith("cpu-")}
    unreached |= set(native.optimisations()) - {"cpu-outline"}
    draw = random.Random(0).choice
    for _ in range(600):
        unreached -= changing_passes(random_launch(draw).text, among=unreached)
        if not unreached:
            break
    assert not unreached
