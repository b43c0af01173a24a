"""The time model, and `tilewright profile` on it."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support.commands import refusal, run

import tilewright
from tilewright.targets.ascend_timing import TimedKernel
from tilewright.targets.record import Options

EXAMPLES = Path(__file__).parents[2] / "examples"


def chain(*instructions):
    return f"""
    !tile = !pto.tile_buf<vec, 16x256xf32>
    !part = !pto.partition_tensor_view<16x256xf32>
    func.func @kernel(%x: !pto.ptr<f32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c16 = arith.constant 16 : index
      %c256 = arith.constant 256 : index
      %view = pto.make_tensor_view %x, shape = [%c16, %c256], strides = [%c256, %c1]
        : !pto.tensor_view<?x?xf32>
      %part = pto.partition_view %view, offsets = [%c0, %c0], sizes = [%c16, %c256]
        : !pto.tensor_view<?x?xf32> -> !part
      %a = pto.alloc_tile : !tile
      %b = pto.alloc_tile : !tile
      {" ".join(instructions)}
      return
    }}"""


LOAD = "pto.tload ins(%part : !part) outs(%a : !tile)"
EXP_A = "pto.texp ins(%a : !tile) outs(%a : !tile)"
EXP_B = "pto.texp ins(%b : !tile) outs(%b : !tile)"


@pytest.mark.parametrize(
    ("instructions", "cycles"),
    [
        ([LOAD], 279),
        ([EXP_A], 25 + 128),
        # The second waits for the first, by a flag.
        ([LOAD, EXP_A], 279 + 25 + 128),
        # With nothing between them, pipes work at once, and a start-up is hidden.
        ([LOAD, EXP_B], 279),
        ([EXP_A, EXP_B], 25 + 2 * 128),
    ],
)
def test_cycles(instructions, cycles):
    timed = TimedKernel(tilewright.parse(chain(*instructions)), Options())
    assert timed.profile((1, 1, 1), [np.zeros(4096, np.float32)]).cycles == cycles


def test_a_recorded_case(tmp_path):
    trace = tmp_path / "trace.json"
    status, output, _ = run("tilewright", "profile", EXAMPLES / "add", "--trace", trace, "--json")
    profile = json.loads(output)
    assert status == 0
    assert {use["pipe"] for use in profile["pipes"]} == {"PIPE_V", "PIPE_MTE2", "PIPE_MTE3"}
    assert sum(line["cycles"] for line in profile["lines"]) == sum(use["cycles"] for use in profile["pipes"])
    spans = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert {"pto.tload", "pto.tadd", "pto.tstore"} <= {span["name"] for span in spans}
    for first, second in pairwise(sorted(spans, key=lambda span: (span["tid"], span["ts"]))):
        assert first["tid"] != second["tid"] or round(first["ts"] + first["dur"], 3) <= second["ts"]


def test_hand_written_pto_with_its_arguments(tmp_path):
    (tmp_path / "kernel.pto").write_text(chain(LOAD, "\n", EXP_A))
    np.save(tmp_path / "x.npy", np.zeros(4096, np.float32))
    output = run("tilewright", "profile", tmp_path / "kernel.pto", "--grid", 3, tmp_path / "x.npy").output
    assert "kernel: 432 cycles (0.2 us) for the slowest of 3 blocks, on the model of a3" in output
    assert "279   65%  PIPE_MTE2" in output
    assert f"kernel.pto:16: texp 153\n{'':>15}{EXP_A}" in output


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["add", "--grid", "2"], "has its own grid"),
        (["add.pto"], "needs --grid"),
        (["add.pto", "--grid", "2", "--blocks", "1"], "its count of blocks"),
        (["add.pto", "--grid", "2", "7"], "4 arguments"),
        (["add", "--cuda"], "applies to a script only"),
    ],
)
def test_refusals(words, reason):
    assert reason in refusal("tilewright", "profile", EXAMPLES / words[0], *words[1:])
