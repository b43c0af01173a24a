"""`tilewright python` and `pytest --tilewright`, on code that was written for a GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")
pytest.importorskip("torch")

PYTHON = [Path(sys.executable).with_name("tilewright"), "python"]
# Naming the plug-in keeps the other installed ones from loading, which takes seconds.
PYTEST = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "tilewright.pytest_plugin"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    # As on a machine with CUDA's toolkit and no GPU.
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))

    def run(*command, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.py").write_bytes(text.encode())
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run


@pytest.mark.slow
def test_a_librarys_tests_pass(run):
    result = run(
        *PYTEST,
        "--tilewright",
        test_library=Path(__file__).with_name("written_for_a_gpu.py").read_text("utf-8"),
        conftest="import torch\nassert torch.cuda.is_available()",
    )
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout


SCRIPT = """\ufeffimport multiprocessing, sys, torch
from beside import NUMBER

def report():
    print(torch.full([1], NUMBER, device="cuda").device, flush=True)

if __name__ == "__main__":
    print(sys.argv, flush=True)
    child = multiprocessing.get_context("spawn").Process(target=report)
    child.start()
    child.join()
    sys.exit(NUMBER)
""".replace("\n", "\r\n")


@pytest.mark.slow
def test_a_script_has_its_arguments_neighbours_children_and_status(run):
    result = run(*PYTHON, "main.py", "--help", "--mlir-timing", "-m", main=SCRIPT, beside="NUMBER = 7")
    assert (result.returncode, result.stdout) == (7, "['main.py', '--help', '--mlir-timing', '-m']\ncuda:0\n")


def test_a_refusal_is_one_message_with_the_users_line(run):
    result = run(*PYTHON, "-m", "train", train="import torch\ntorch.distributed.init_process_group('nccl')")
    error, note = result.stderr.splitlines()
    assert result.returncode == 1 and error.startswith("error: NCCL needs a real GPU")
    assert note.endswith("train.py:2: note: called from here")


@pytest.mark.slow
def test_the_scripts_own_exception_has_pythons_traceback(run):
    assert run(*PYTHON, "main.py", main="1 / 0").stderr == run(sys.executable, "main.py").stderr
    # From 3.13, Python quotes the text of `-c` too, by private means.
    lines = run(sys.executable, "-c", "1 / 0").stderr.splitlines()
    unquoted = [line for line in lines if not line.startswith("    ")]
    assert run(*PYTHON, "-c", "1 / 0").stderr.splitlines() == unquoted


@pytest.mark.slow
def test_a_script_finds_itself_as_under_python(run, tmp_path):
    script = "import os, sys\nos.chdir(os.path.dirname(__file__))\nprint(__file__, sys.argv[0])"
    assert run(*PYTHON, "main.py", main=script).stdout == f"{tmp_path / 'main.py'} main.py\n"


@pytest.mark.slow
def test_a_folder_runs_its_main_module(run):
    assert run(*PYTHON, ".", __main__="print(__name__)").stdout == "__main__\n"


@pytest.mark.slow
def test_another_gpu_and_a_cuda_target(run, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CUDA_CAPABILITY", "9.0")
    monkeypatch.setenv("TILEWRIGHT_CUDA_TARGET", "1")
    script = "from written_for_a_gpu import *\nprint(scale(torch.ones(1).cuda(), 2.0).item())\n"
    script += "print(*torch.cuda.get_device_capability())\n"
    script += "print(triton.runtime.driver.active.get_current_target().backend)"
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    assert run(*PYTHON, "-c", script).stdout.split() == ["2.0", "9", "0", "cuda"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["absent.py"], 1, "cannot read absent.py"), ([], 2, "name a script"), (["-m"], 2, "expected one")],
)
def test_a_bad_command_line(run, arguments, status, message):
    result = run(*PYTHON, *arguments)
    assert result.returncode == status and message in result.stderr and "Traceback" not in result.stderr


def test_torch_is_untouched_afterwards():
    import torch

    from tilewright.stand_in import stand_in

    def state():
        tensor = torch.ones(1)
        return (
            torch.cuda.is_available(),
            torch.version.cuda,
            torch.Generator,
            torch.cuda.Stream,
            tensor.is_cuda,
        )

    before = state()
    with stand_in():
        assert torch.ones(1).cuda().is_cuda
    assert state() == before and not torch.overrides.has_torch_function([torch.ones(1)])


TUNED = """
import pytest, torch, triton, triton.language as tl

def all_alike(launch, quantiles):
    launch()
    return [1.0] * 3

@triton.autotune([triton.Config({"BLOCK": size}) for size in (2, 8, 16)], key=[], do_bench=all_alike)
@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 8)
    tl.store(out + tl.arange(0, BLOCK), BLOCK)

def test_first():
    out = torch.zeros(16, device="cuda")
    fill[(1,)](out)
    assert out.tolist() == [8] * 8 + [0] * 8

def test_stray():
    fill[(1,)](torch.zeros(7, device="cuda"))
"""


@pytest.mark.slow
def test_one_configuration_is_sanitized_and_recorded(run, tmp_path):
    result = run(
        *PYTEST, "--tilewright-sanitize", "--tilewright-record", "cases", "--tb=line", test_tuned=TUNED
    )
    assert "1 failed, 1 passed" in result.stdout and "FAILED test_tuned.py::test_stray" in result.stdout
    assert [case.name for case in (tmp_path / "cases").iterdir()] == ["0000_fill"]
    assert run(PYTHON[0], "check", "cases").returncode == 0


@pytest.mark.slow
def test_all_configurations_run_when_asked_for(run):
    tests = TUNED.replace("[8] * 8 + [0] * 8", "[8] * 8 + [16] * 8")
    assert "1 passed" in run(*PYTEST, "--tilewright-autotune=all", "-k", "first", test_tuned=tests).stdout
