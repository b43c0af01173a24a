"""Mutated IR is compiled or refused: never a traceback, a crash or a hang."""

from collections import Counter

import pytest
from support.corpus import FULL, how_many
from support.mutation import compile_or_refuse, mutated_input

INPUTS_PER_TEST = how_many(500, full=1000)


@pytest.mark.parametrize("part", range(10 if FULL else 1))
def test_mutated_text(part, sandbox):
    outcomes = Counter()
    for seed in range(part * INPUTS_PER_TEST, (part + 1) * INPUTS_PER_TEST):
        text, target, blockify = mutated_input(seed)
        try:
            outcomes[sandbox.call(compile_or_refuse, text, target, blockify)] += 1
        except AssertionError as fault:
            pytest.fail(f"to {target}, with blockify={blockify}: {fault}\n{text!a}")
    assert outcomes["compiled"] and outcomes["refused by the reader"]
