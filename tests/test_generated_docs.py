"""docs/reference says what the definitions do."""

import runpy
from typing import get_args

import pytest
from support.corpus import ROOT

from tilewright.pipelines.pto import pto_passes
from tilewright.runtime.options import Level, Options
from tilewright.universe import PASSES


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts/write_reference.py"))["pages"]()
    assert set(pages) == set((ROOT / "docs/reference").iterdir())
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run python scripts/write_reference.py"


@pytest.mark.parametrize("level", get_args(Level))
def test_every_pass_of_a_pipeline_is_listed(level):
    passes = pto_passes("a3") if level == "cpp" else Options(blockify=2).passes_to(level)
    assert {each.name for each in passes} <= set(PASSES)
