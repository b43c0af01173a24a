"""Each kind of address and mask gets the view that it should, and reads what it read before."""

import pytest
from support.bench import assert_same_outcome, native, rewritten, sketch
from support.pointer_patterns import PATTERNS

import tilewright
from tilewright.analysis.explanation import explain_accesses
from tilewright.passes.runner import run_passes
from tilewright.targets.structured import structured_passes
from tilewright.targets.triton_shared import TritonToStructuredPass, TritonToUnstructuredPass

LAUNCHES = [((2,), 5, 3), ((3,), 19, 0), ((1,), 1, -2), ((2,), 40, 1)]
"""The grid, `n` and `m`. Loops of `m` steps also run zero times."""

each_pattern = pytest.mark.parametrize("name", PATTERNS)


@each_pattern
def test_form_and_mask(name):
    build, form, mask = PATTERNS[name]
    module = run_passes(tilewright.parse(sketch(build)), structured_passes())
    last_read = [access for access in explain_accesses(module) if access.kind == "load"][-1]
    assert (last_read.form, last_read.mask) == (form, mask)
    assert (last_read.reason is None) == (form in ("scalar", "strided"))


@pytest.mark.slow(keep=8)
@each_pattern
def test_views_keep_the_values(name):
    source = sketch(PATTERNS[name][0])
    kernels = {
        "views": rewritten(source, structured_passes()),
        "batched views": rewritten(source, structured_passes(blockify=2)),
        "native": native(source),
        "batched native": native(source, blockify=2),
    }
    assert_same_outcome(source, kernels, LAUNCHES)


@pytest.mark.slow(keep=7)
@each_pattern
def test_triton_shared_spelling_keeps_the_values(name):
    source = sketch(PATTERNS[name][0])
    both = [TritonToStructuredPass(), TritonToUnstructuredPass()]
    kernels = {
        "structured": rewritten(source, both),
        "unstructured": rewritten(source, [TritonToUnstructuredPass()]),
        "raised again": rewritten(source, [*both, *structured_passes()]),
    }
    assert_same_outcome(source, kernels, LAUNCHES[:2])
