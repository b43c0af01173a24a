"""Addresses, masks and batched programs do on the ascend engine what they do on the reference engine."""

import pytest
from support.bench import assert_same_outcome, sketch
from support.blockify_patterns import KERNELS
from support.corpus import sample
from support.pointer_patterns import PATTERNS

import tilewright

LAUNCHES = [((2,), 5, 3), ((3,), 19, 0), ((1,), 1, -2), ((2,), 40, 1)]
REFUSED = {
    "constants_that_are_not_splats": "has elements that differ",
    "assertion_in_the_body_of_a_reduction": "is no arithmetic",
}


@pytest.mark.slow(keep=9)
@pytest.mark.parametrize("name", sample(PATTERNS, 25))
def test_addresses_and_masks(name):
    source = sketch(PATTERNS[name][0])
    assert_same_outcome(source, {"a3": tilewright.load(source, "ascend")}, LAUNCHES)


@pytest.mark.slow(keep=4)
@pytest.mark.parametrize("name", sample([name for name in KERNELS if name not in REFUSED], 15))
def test_batched_programs(name):
    source = sketch(KERNELS[name][0])
    kernel = tilewright.load(source, "ascend", blockify=3)
    assert_same_outcome(source, {"a3": kernel}, [((7,), 5, 3), ((1,), 2, 0)])


@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_refusals(name, reason):
    with pytest.raises(tilewright.Error, match=rf":\d+:\d+: error: .* {reason}"):
        tilewright.load(sketch(KERNELS[name][0]), "ascend")
