"""Each PTX instruction, against what a GPU computed."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from support.corpus import FULL
from support.elementwise import assert_within
from support.engines import each_engine
from support.ptx import CASES, data_for, kernel_text, width
from support.upstream import load_upstream, needs_upstream

import tilewright
from tilewright.dtypes import DTYPES

BATCHES = [CASES[start::12] for start in range(12)]


@cache
def recorded():
    with np.load(Path(__file__).with_name("ptx_on_gpu.npz")) as file:
        return dict(zip(file["texts"], file["results"]))


def compare(case, rows):
    element = case.result.removesuffix("x2")
    found, exact, *operands = (
        row.astype(f"i{width(case.result) // 8}").view(DTYPES.get(element, f"i{width(element) // 8}"))
        for row in (rows[0], recorded()[case.text], *rows[1:])
    )
    if case.text.startswith(("sin", "cos")):
        # The GPU's error is absolute, and is bounded only near zero.
        near = abs(operands[0]) < 100
        assert np.abs(found - exact)[near].max() < 2e-5
    elif ".approx" in case.text or ".full" in case.text:
        is_tanh_f32 = case.text.startswith("tanh.approx.f32")
        assert_within(2**13 if is_tanh_f32 else 4, found, exact, operands, floor=case.text.startswith("lg2"))
    else:
        assert_within(0, found, exact, operands)


def check(cases, kernel):
    data = data_for(cases)
    kernel[1](data)
    wrong = {}
    for case, rows in zip(cases, data):
        try:
            with np.errstate(all="ignore"):
                compare(case, rows)
        except AssertionError as error:
            wrong[case.text] = str(error).partition("\n")[0]
    assert not wrong, "\n".join(map(str, wrong.items()))


@pytest.mark.slow(keep=2)
@each_engine
@pytest.mark.parametrize("batch", range(len(BATCHES)))
def test_instructions(batch, engine):
    check(BATCHES[batch], tilewright.load(kernel_text(BATCHES[batch]), engine))


@pytest.mark.slow
@needs_upstream
@pytest.mark.parametrize("batch", range(len(BATCHES) if FULL else 1))
def test_in_linalg(batch):
    check(BATCHES[batch], load_upstream(kernel_text(BATCHES[batch])))


@pytest.mark.slow
def test_on_the_ascend_model():
    names = ("lop3.b32", "prmt.b32 $0, $1, $2, 0x5140", "shr.u32", "cvt.rni.s32.f32")
    cases = [next(case for case in CASES if name in case.text) for name in names]
    check(cases, tilewright.load(kernel_text(cases), "ascend"))
