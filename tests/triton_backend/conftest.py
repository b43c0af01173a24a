import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
# A `torch.py` that raises would not do: other threads can see a module while it is being imported.
PROLOGUE = f"""
import sys
class NoTorch:
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoTorch)
sys.path.append({str(EXAMPLES)!r})
"""


@pytest.fixture(scope="session")
def cache_root(tmp_path_factory):
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def cpu_back_end(cache_root, monkeypatch):
    """The CPU even on a GPU machine, and caches that no earlier run has filled."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache_root / "triton"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(cache_root / "inductor"))
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["native", "reference"])
def engine(request, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_ENGINE", request.param)
    return request.param


@pytest.fixture
def python(tmp_path):
    """Runs a script in new processes that cannot import torch, and gives what each printed."""

    def run(source, processes=1, **environment):
        script = tmp_path / "script.py"
        script.write_text(PROLOGUE + textwrap.dedent(source))
        command, environment = [sys.executable, script], os.environ | environment
        started = [
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            for _ in range(processes)
        ]
        try:
            outputs = [process.communicate(timeout=300)[0].strip() for process in started]
        finally:
            for process in started:
                process.kill()
        assert [process.returncode for process in started] == [0] * processes
        return outputs

    return run
