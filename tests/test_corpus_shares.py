"""The shares of the corpus that keep their form, counted as the benchmarks count them."""

import runpy
from collections import Counter

import pytest
from support.corpus import FULL, ROOT, cases, sample


def total(benchmark, folders, *options):
    tally = runpy.run_path(str(ROOT / "benchmarks" / benchmark))["tally"]
    return sum((tally(folder, *options) for folder in folders), Counter())


@pytest.mark.parametrize("family", sorted({case.parent.name for case in cases()}) if FULL else ["tutorial"])
def test_nine_accesses_in_ten_have_strides_or_runs(family):
    count = total("access_forms.py", cases(family))
    assert count["strided"] + count["indexed"] >= 0.9 * count["accesses"] > 0


def test_batching_needs_few_program_loops_and_keeps_strides():
    count = total("blockify.py", sample(cases(), 30), 3)
    assert count["whole"] >= 0.85 * count["cases"]
    assert count["kept"] >= 0.9 * count["strided"] > 0
