"""A program that is cut into several LLVM functions does what it does whole."""

import re

import pytest
from support.bench import Bench, assert_same_outcome, outcome
from support.corpus import case_id, cases, sample
from support.recorded import assert_engine_replays

import tilewright
from tilewright.transforms.cpu.outline import OutlinePass


@pytest.fixture
def cut_often(monkeypatch):
    monkeypatch.setattr("tilewright.targets.native.OutlinePass", lambda: OutlinePass(most_loops=0))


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
    assert "@loop." not in tilewright.compile(running_sums(2), to="llvm")
    source = running_sums(60)
    text = tilewright.compile(source, to="llvm")
    assert (
        1 < len(re.findall(r"^define .*@loop", text, re.MULTILINE)) < len(re.findall(r"call .*@loop", text))
    )
    assert_same_outcome(source, {"native": tilewright.load(source)}, [((1,), 19, 0)])
