"""The scripts in `examples/`."""

import runpy
from contextlib import nullcontext
from pathlib import Path

import pytest

from tilewright.stand_in import stand_in

pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]
EXPECTED = {
    "autotune_matmul.py": "GFLOP/s",
    "find_bug.py": "tl.store(x_ptr + i, 2 * x)",
    "record_launches.py": "saved",
    "slow_kernels.py": "the last sine is 0.",
    "softmax.py": "on cpu matches",
    "torch_compile.py": "matches eager",
    "vector_add.py": "9999.5",
    "written_for_cuda.py": "right on cuda:0",
}


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_example(script, tmp_path, monkeypatch, capsys):
    if "import torch" in script.read_text():
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILEWRIGHT_SANITIZE", "0")  # So that it is put back.
    with stand_in() if "tilewright python" in script.read_text() else nullcontext():
        runpy.run_path(str(script), run_name="__main__")
    assert EXPECTED[script.name] in capsys.readouterr().out
