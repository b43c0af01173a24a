"""Running one test on each engine that runs all of Triton IR."""

import pytest

each_engine = pytest.mark.parametrize("engine", ["reference", "native"])
