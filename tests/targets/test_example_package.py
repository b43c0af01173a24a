"""`examples/numpy_target`, installed by pip as a user would, and the tutorial that builds it."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
from support.commands import run
from support.corpus import ROOT, cases
from support.recorded import EXAMPLE
from support.sketch import Sketch

import tilewright
from tilewright.targets import registry

PACKAGE = ROOT / "examples" / "numpy_target"


def can_build_offline():
    setuptools = next(iter(metadata.distributions(name="setuptools")), None)
    return setuptools is not None and int(setuptools.version.partition(".")[0]) >= 77


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not any(metadata.distributions(name="pip")):
        pytest.skip("pip is not installed")
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(PACKAGE, folder / "source")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--disable-pip-version-check"]
    offline = ["--no-build-isolation", "--no-index"] if can_build_offline() else []
    subprocess.run([*install, *offline, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    registry._entries.cache_clear()
    yield
    registry._entries.cache_clear()


def test_compile(installed):
    status, output, errors = run(
        "tilewright",
        "compile",
        EXAMPLE / "kernel.ttir",
        "--to=numpy",
        "--mlir-print-ir-after=numpy-floor-division",
    )
    assert (status, errors.count("IR Dump After FloorDivisionPass")) == (0, 1)
    assert "def kernel(grid, program" in output
    assert output == tilewright.compile(EXAMPLE / "kernel.ttir", "numpy")


def test_check(installed):
    names = {"aliased_arguments", "descriptor_padding", "dot_i8", "reshaped_pointers", "softmax_online"}
    folders = [folder for folder in cases() if folder.name in names]
    status, output, _ = run("tilewright", "check", EXAMPLE, *folders, "--engine", "numpy")
    assert (status, output.splitlines()[-1]) == (0, "6 passed, 0 failed")


def test_its_pass_keeps_division_rounding_towards_zero(installed):
    k = Sketch(x="*i32", divisor="i32")
    k.store(k.x + k.arange(4), k.load(k.x + k.arange(4)) // k.divisor)
    x = np.array([-7, -6, 6, 7], np.int32)
    tilewright.load(k.text(), "numpy")[1](x, 2)
    assert x.tolist() == [-3, -3, 3, 3]


def test_an_op_that_it_lacks_is_refused_at_its_line(installed):
    k = Sketch(x="*i32")
    k.atomic("add", k.x, 1)
    with pytest.raises(
        tilewright.CompileError, match=r"<text>:\d+:\d+: error: 'tts.atomic_rmw' is not supported"
    ):
        tilewright.load(k.text(), "numpy")


def test_behind_triton_jit(site, tmp_path):
    pytest.importorskip("triton")
    script = (
        "import runpy, sys\n"
        f"names = runpy.run_path({str(ROOT / 'examples/vector_add.py')!r}, run_name='__main__')\n"
        "assert 'tilewright_numpy.memory' in sys.modules\n"
        "x = names['pointer'](names['x'])\n"
        "assert 'def kernel' in names['add'].warmup(x, x, x, 10_000, BLOCK=1024, grid=(1,)).asm['numpy']\n"
    )
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")]),
        "TILEWRIGHT_ENGINE": "numpy",
        "TRITON_DEFAULT_BACKEND": "cpu",
        "TRITON_CACHE_DIR": str(tmp_path),
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_the_tutorial_quotes_the_package():
    page = (ROOT / "docs" / "adding-a-target.md").read_text("utf-8")
    excerpts = re.findall(r'^```\w+ title="(.+)"\n((?s:.*?))^```', page, re.MULTILINE)
    assert len(excerpts) > 4
    for name, excerpt in excerpts:
        for part in re.split(r"(?m)^ *\.\.\.\n", excerpt):
            assert part in (PACKAGE / name).read_text("utf-8"), f"{name} no longer has\n{part}"
