"""The format of recorded cases."""

import json

import numpy as np
import pytest
from support.recorded import EXAMPLE

import tilewright
from tilewright.runtime.cases import capture_case, read_case, write_case
from tilewright.runtime.replay import differences, replay

KERNEL = (EXAMPLE / "kernel.ttir").read_text()

# Every later release must read this as it stands. Add a new version beside it.
VERSION_1 = {
    "version": 1,
    "grid": [2],
    "args": [
        {"buffer": "b0", "dtype": "f32", "offset": 1},
        {"buffer": "b0", "dtype": "f32", "shape": [2], "strides": [1], "padding": "nan"},
        {"scalar": "-inf", "dtype": "f16"},
        {"scalar": -3, "dtype": "i64"},
    ],
    "rtol": 0.01,
    "atol": 0.5,
    "device": "any",
}


def floats(*numbers):
    return np.array(numbers, "<f4").view(np.uint8)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(VERSION_1))
    np.savez(tmp_path / "data.npz", b0_before=floats(1, 2), b0_after=floats(100, np.nan), b1_before=floats(0))
    return tmp_path


def test_version_1(folder):
    case = read_case(folder)
    pointer, descriptor, *scalars = case.arguments(case.fresh_buffers())
    assert (case.grid, case.notes) == ((2, 1, 1), {"device": "any"})
    assert (pointer.tolist(), scalars) == ([2], [-np.inf, -3])
    assert (descriptor.base.tolist(), *descriptor[1:]) == ([1, 2], [2], [1], "nan")


def test_tolerance_applies_only_to_floats_that_the_launch_changed(folder):
    case = read_case(folder)
    assert differences(case, {"b0": floats(101.5, np.nan), "b1": floats(0)}) == []
    assert differences(case, {"b0": floats(101.6, np.nan)})
    assert differences(case, {"b0": floats(100, 0)})
    assert "should not have" in differences(case, {"b1": floats(-0.0)})[0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 2}, "format version 2; this release reads up to 1"),
        ({"version": "1"}, "'version' must be an integer"),
        ({"args": [{"buffer": "b0", "dtype": "f32", "offset": 0.0}]}, "offset 0.0, which is not an integer"),
        ({"grid": [1.5]}, "one to three integers"),
        ({"rtol": -1}, "'rtol' must be a finite number"),
        ({"args": None}, "'args' must be a list"),
        ({"args": [{"scalar": 1, "dtype": "f33"}]}, "argument 0 has dtype 'f33'"),
        ({"args": [{"scalar": [], "dtype": "f32"}]}, "is not a number"),
        ({"args": [{"buffer": "b9", "dtype": "f32"}]}, "has no b9_before"),
        ({"args": [{"buffer": "b0", "dtype": "f32", "offset": 3}]}, "outside b0"),
    ],
)
def test_damaged_launch_is_refused(folder, change, reason):
    (folder / "case.json").write_text(json.dumps(VERSION_1 | change))
    with pytest.raises(tilewright.Error, match=f"case.json: .*{reason}"):
        read_case(folder)


def test_broken_json_is_refused_with_its_line(folder):
    (folder / "case.json").write_text('{\n  "grid": [1,]\n}')
    with pytest.raises(tilewright.Error, match=r"case.json:2:\d+: error: this is not valid JSON"):
        read_case(folder)


def test_a_captured_launch_keeps_views_of_one_buffer_together(tmp_path):
    kernel, memory = tilewright.load(KERNEL, "reference"), np.arange(12, dtype=np.float32)
    arguments = [memory[:4], memory[4:], memory[8:], 3]
    write_case(
        tmp_path, KERNEL, capture_case(kernel.signature, (1, 1, 1), arguments, lambda: kernel[1](*arguments))
    )
    case = read_case(tmp_path)
    assert [(entry["buffer"], entry["offset"]) for entry in case.args[:3]] == [
        ("b0", 0),
        ("b0", 4),
        ("b0", 8),
    ]
    assert case.after["b0"].view(np.float32)[8:].tolist() == [4, 6, 8, 11]
    assert replay(case, kernel) == []
