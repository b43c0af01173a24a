"""`pytest --tilewright`, on a file written as triton-cpu's tests are."""

import subprocess
import sys

import pytest

pytest.importorskip("triton")
pytest.importorskip("torch")

TESTS = """
import pytest
import triton
from triton._internal_testing import is_cpu

def test_runs_in_spite_of_another_back_ends_limits():
    if is_cpu():
        pytest.xfail("not yet")
    if True and is_cpu():
        pytest.skip("too slow")
    assert triton.runtime.driver.active.get_current_target().backend == "cpu"

def test_is_skipped_everywhere():
    if not is_cpu():
        pass
    else:
        pytest.skip("for every target")
"""


def pytest_in(folder, *flags):
    # Naming the plug-in keeps the other installed ones from loading, which takes seconds.
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "tilewright.pytest_plugin"]
    return subprocess.run([*command, *flags], cwd=folder, capture_output=True, text=True).stdout


def test_the_flag_supplies_is_cpu_and_lifts_only_its_skips(tmp_path):
    (tmp_path / "test_core.py").write_text(TESTS)
    assert "1 passed, 1 skipped" in pytest_in(tmp_path, "--tilewright")


def test_without_the_flag_nothing_is_imported(tmp_path):
    (tmp_path / "test_idle.py").write_text("import sys\ndef test_idle(): assert 'triton' not in sys.modules")
    assert "1 passed" in pytest_in(tmp_path)
