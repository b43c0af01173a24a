"""Running one test on each way of running all of Triton IR."""

import pytest
from support.upstream import load_upstream, needs_upstream

import tilewright

each_engine = pytest.mark.parametrize("engine", ["reference", "native"])
each_engine_and_upstream = pytest.mark.parametrize(
    "engine", ["reference", "native", pytest.param("upstream", marks=needs_upstream)]
)


def load(source, engine):
    """The engine `upstream` is the linalg output, built by upstream MLIR."""
    return load_upstream(source) if engine == "upstream" else tilewright.load(source, engine)
