"""docs/reference says what the definitions do."""

import runpy

import pytest
from support.corpus import ROOT

from tilewright.targets import Options, find_target
from tilewright.universe import PASSES


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["pages"]()
    assert set(pages) == set((ROOT / "docs/reference").iterdir())
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run python scripts/write_reference.py"


@pytest.mark.parametrize("engine", ["reference", "native", "ascend"])
def test_every_pass_that_bisection_can_name_is_listed(engine):
    passes = find_target(engine).pipeline(Options(blockify=2))
    assert {each.name for each in passes} <= set(PASSES)
