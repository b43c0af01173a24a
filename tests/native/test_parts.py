"""A program that is cut into several LLVM functions does what it does whole."""

import re

import pytest
from support.bench import Bench, assert_same_outcome, outcome
from support.corpus import case_id, cases, sample
from support.recorded import assert_engine_replays

import tilewright
from tilewright.lowering.llvm import parts


@pytest.fixture
def cut_often(monkeypatch):
    monkeypatch.setattr(parts, "PART_LINES", 5)
    monkeypatch.setattr(parts, "_MOST_LINES_IN_ONE", 0)


def running_sums(count):
    k = Bench()
    total = k.arange(32)
    for step in range(count):
        total = total + k.load(k.index + k.arange(32) + step, k.arange(32) < k.n).fold("addi", 0)
        k.store(k.y + k.arange(32), total, k.arange(32) < k.n)
    k.show(total)
    return k.text()


@pytest.mark.slow(keep=5)
@pytest.mark.parametrize("folder", sample(cases(), 25), ids=case_id)
def test_corpus(cut_often, folder):
    assert_engine_replays(folder, "native")


def test_a_failed_assertion_leaves_every_part(cut_often):
    k = Bench()
    k.show(k.arange(8))
    k.lines.append(f'tt.assert {k.arange(8) < k.n}, "too far" : tensor<8xi1>')
    kernel = tilewright.load(k.text())
    outcome(kernel, (1,), 8, 0)
    with pytest.raises(tilewright.KernelError, match="too far"):
        outcome(kernel, (1,), 7, 0)


@pytest.mark.slow
def test_only_a_long_program_is_cut():
    assert tilewright.compile(running_sums(2), to="llvm").count("define ") == 1
    source = running_sums(60)
    bodies = re.findall(r"^define .*?^}", tilewright.compile(source, to="llvm"), re.MULTILINE | re.DOTALL)
    assert len(bodies) > 1 and max(body.count("\n") for body in bodies) < 2 * parts.PART_LINES
    assert_same_outcome(source, {"native": tilewright.load(source)}, [((1,), 19, 0)])
