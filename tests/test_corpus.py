"""Every launch that was recorded on a GPU, on both CPU engines."""

import math

import pytest
from support.corpus import SHARED, case_id, cases, needs_shared, sample
from support.engines import each_engine
from support.recorded import assert_engine_replays
from xdsl.rewriter import Rewriter

import tilewright
from tilewright.dialects import tt
from tilewright.dialects.tt.keywords import PADDINGS
from tilewright.dialects.tt.types import is_float
from tilewright.interpreters.triton.sanitizer import SanitizerError
from tilewright.rewriting import TileBuilder
from tilewright.runtime.cases import KERNEL_FILE, read_case
from tilewright.runtime.replay import replay
from tilewright.syntax.printer import print_module
from tilewright.targets import Options, find_target

OWN_CASES = {folder.name: folder for folder in cases("reports", "tutorial", "language")}
RELEASES = sorted((SHARED / "versions").glob("*/*.ttir"))


@pytest.mark.slow(keep=100)
@each_engine
@pytest.mark.parametrize("folder", cases(), ids=case_id)
def test_recorded_case(folder, engine):
    assert_engine_replays(folder, engine)


@pytest.mark.slow(keep=15)
@needs_shared
@each_engine
@pytest.mark.parametrize("source", RELEASES, ids=case_id)
def test_other_triton_release(source, engine):
    assert_engine_replays(OWN_CASES[source.stem], engine, source)


@pytest.mark.slow(keep=10)
@pytest.mark.parametrize("folder", sample(cases(), 30), ids=case_id)
def test_generic_form(folder):
    generic = print_module(tilewright.parse(folder / KERNEL_FILE), generic=True, locations=True)
    assert '"tt.func"' in generic
    assert_engine_replays(folder, "reference", generic)


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("folder", sample(cases(), 8), ids=case_id)
def test_bisection_follows_the_native_pipeline_to_its_end(folder):
    tilewright.check_passes(find_target("native").pipeline(Options()), folder)


def fill_unset_elements(module):
    """Give each load that has no `other` one of its own, which spoils whatever depends on it."""
    loads = [op for op in module.walk() if isinstance(op, tt.LoadOp) and not op.other]
    for number, load in enumerate(loads, 1):
        holds_floats = is_float(load.result.type)
        if load.mask:
            other = TileBuilder(load).constant(math.nan if holds_floats else number % 2, load.result.type)
            Rewriter.replace_op(load, tt.LoadOp(load.ptr, load.mask, other))
        elif load.checked_axes and load.padding is None and holds_floats:
            load.padding = PADDINGS["nan"]
    return module


@pytest.mark.slow(keep=8)
@pytest.mark.parametrize("folder", sample(cases(), 60), ids=case_id)
def test_sanitizer_reports_just_the_kernels_that_rely_on_unset_elements(folder):
    filled = tilewright.load(fill_unset_elements(tilewright.parse(folder / KERNEL_FILE)), "reference")
    relies_on_them = bool(replay(read_case(folder), filled))
    kinds = set()
    try:
        assert_engine_replays(folder, "reference", sanitize="strict,nan")
    except SanitizerError as error:
        kinds = {finding.kind for finding in error.findings}
    assert kinds == ({"unset value"} if relies_on_them else set())
