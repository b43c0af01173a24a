"""The example schedule fuses, tiles and vectorises the example kernels, which keep their values."""

import re

import numpy as np
import pytest
from support.commands import run
from support.corpus import ROOT
from support.upstream import STRICT_PIPELINE, load_linalg, needs_upstream, scheduled, tool

import tilewright
from tilewright.runtime.introspect import signature_of

pytest.importorskip("triton")
pytest.importorskip("torch")
pytestmark = [needs_upstream, pytest.mark.slow]

PIPELINE = scheduled(ROOT / "examples/schedule.mlir")


def build(kernel, signature):
    """The text after the schedule, which has no linalg op and bufferizes in place, and the built kernel."""
    command = (
        "tilewright",
        "compile",
        f"{ROOT / 'examples'}/{kernel}",
        "--signature",
        signature,
        "--to",
        "tts",
    )
    source = run(*command).output
    text = tilewright.compile(source)
    vectorized = tool("mlir-opt-22", *PIPELINE[:2], text=text)
    assert "linalg." not in vectorized
    tool("mlir-opt-22", *STRICT_PIPELINE[:2], text=vectorized)
    return vectorized, load_linalg(text, signature_of(tilewright.parse(source)), PIPELINE)


def test_matmul():
    text, kernel = build("autotune_matmul.py:matmul", "*fp32, *fp32, *fp32, i32, 64")
    assert re.search(r"scf\.for .* -> \(.*vector<4x16xf32>\)", text) and "vector.outerproduct" in text
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 70, 70)).astype(np.float32)
    kernel[2, 2](a, b, c, 70)
    np.testing.assert_array_equal(c, a @ b)


def test_softmax():
    text, kernel = build("softmax.py:softmax", "*fp32, *fp32, i32, 1024")
    total, division = [
        loop for loop in text.split("scf.for") if re.search("math.exp .* vector<16xf32>", loop)
    ]
    assert "reduction <add>" in total and "arith.divf" in division
    x, out = np.random.default_rng(0).standard_normal((2, 3, 1000), np.float32)
    kernel[3](x, out, 1000)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
