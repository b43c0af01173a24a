"""What a release made public keeps working, and what it recorded still opens."""

import json
import math
from functools import cache
from pathlib import Path

import pytest
from support.commands import refusal, run
from support.recorded import EXAMPLE, assert_engine_replays
from support.surface import surface

import tilewright
from tilewright.runtime.cases import read_case

FOLDER = Path(__file__).parent / "released"
KERNEL = EXAMPLE / "kernel.ttir"
RELEASES = {path.parent.name: json.loads(path.read_bytes()) for path in FOLDER.glob("*/surface.json")}

each_release = pytest.mark.parametrize("released", RELEASES.values(), ids=RELEASES)
today = cache(surface)


def takes_the_same_calls(old, new):
    """Parameters may be added, but none renamed, moved or given another default."""
    old_positional, _, old_keywords = (part.split() for part in " ".join(old).partition(" * "))
    return new[: len(old_positional)] == old_positional and set(old_keywords) <= set(new)


@each_release
@pytest.mark.parametrize("part", ["functions", "constructors"])
def test_calls(released, part):
    assert released[part].keys() <= today()[part].keys()
    assert [
        name for name, old in released[part].items() if not takes_the_same_calls(old, today()[part][name])
    ] == []


@each_release
@pytest.mark.parametrize("part", ["errors", "flags", "xdsl"])
def test_names(released, part):
    missing = {key: set(names) - set(today()[part][key]) for key, names in released[part].items()}
    assert {key: names for key, names in missing.items() if names} == {}


@each_release
def test_passes_and_their_options(released):
    passes = today()["passes"]
    kept = {
        name: {key: passes[name].get(key) for key in options} for name, options in released["passes"].items()
    }
    assert kept == released["passes"]


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(
    ("level", "mark"),
    [("tts", "tts.view"), ("linalg", "linalg."), ("llvm", "define "), ("pto", "pto.tload"), ("cpp", "TLOAD")],
)
def test_levels(level, mark, arch):
    assert mark in tilewright.compile(KERNEL, level, arch=arch)


@pytest.mark.parametrize("flag", ["--to=ptx", "--arch=a9", "--fast"])
def test_a_malformed_command_line_has_status_two(flag):
    assert run("tilewright", "compile", KERNEL, flag).status == 2


@pytest.mark.parametrize("name", ["TILEWRIGHT_NUM_THREADS", "TILEWRIGHT_VECTOR_BITS"])
def test_variables_of_the_native_engine_are_read(name, monkeypatch):
    monkeypatch.setenv(name, "bad")
    arrays = [EXAMPLE / f"{array}.npy" for array in ("x", "y", "out")]
    assert name in refusal("tilewright", "run", KERNEL, "--grid", "3", *arrays, "10")


@pytest.mark.parametrize("name", ["TILEWRIGHT_ENGINE", "TILEWRIGHT_SANITIZE"])
def test_variables_of_the_triton_back_end_are_read(name, monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")

    @triton.jit
    def kernel():
        pass

    monkeypatch.setenv("TRITON_DEFAULT_BACKEND", "cpu")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel[(1,)](auto_blockify_size=2, debug=True, num_warps=8, num_stages=2, maxnreg=64, waves_per_eu=1)
    monkeypatch.setenv(name, "bad")
    with pytest.raises(tilewright.Error, match=name):
        kernel[(1,)]()


@pytest.mark.parametrize("engine", ["native", "reference", "ascend"])
@pytest.mark.parametrize("folder", sorted(FOLDER.glob("*/cases/*")), ids=lambda folder: folder.name)
def test_a_recorded_case_replays(folder, engine):
    assert_engine_replays(folder, engine)


def test_a_recorded_case_opens_whole():
    shifted, block = map(read_case, sorted(FOLDER.glob("0.1.0/cases/*")))
    source, target, limit, count = shifted.arguments(shifted.before)
    assert (source[:2].tolist(), target[:2].tolist(), limit, count) == ([1, 2], [12, 13], math.inf, 7)
    assert (shifted.grid, shifted.rtol, shifted.notes) == (
        (2, 1, 1),
        0.016,
        {"triton": "3.9.0", "device": "cpu cpu"},
    )
    assert shifted.arguments(shifted.after)[1][:3].tolist() == [0, 1.5, 3]
    assert block.arguments(block.before)[0][1:] == ([3, 6], [8, 1], "nan")
