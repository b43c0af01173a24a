"""The line that a long compile shows on a terminal."""

import os
import pty
import subprocess
import sys

import pytest

STEPS = """
import time
from tilewright.status import status
for name in {names}:
    with status(name), status("inner"):
        time.sleep({seconds})
"""


def on_a_terminal(script, tmp_path):
    """What the script writes to standard error."""
    (tmp_path / "script.py").write_text(script)
    screen, terminal = pty.openpty()
    environment = os.environ | {
        "TERM": "xterm",
        "TRITON_CACHE_DIR": str(tmp_path),
        "CUDA_VISIBLE_DEVICES": "",
    }
    with open(screen, "rb", 0) as reader, open(terminal, "wb", 0) as writer:
        subprocess.run([sys.executable, tmp_path / "script.py"], stderr=writer, env=environment, check=True)
        writer.write(b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += reader.read(1 << 16)
    return shown.removesuffix(b"END").decode()


def test_a_short_step_shows_nothing(tmp_path):
    assert on_a_terminal(STEPS.format(names=["only"], seconds=0), tmp_path) == ""


def test_short_steps_add_up_and_the_line_is_erased(tmp_path):
    shown = on_a_terminal(STEPS.format(names=["first", "second"], seconds=0.8), tmp_path)
    assert "tilewright: second (" in shown and "inner" not in shown and shown.endswith("\r\x1b[K")


def test_a_pipe_gets_nothing():
    script = STEPS.format(names=["only"], seconds=1.2)
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""


KERNELS = """
import numpy as np, tilewright, tilewright.status, triton, triton.language as tl
tilewright.status._QUIET_SECONDS = 0

@triton.jit
def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), 1)

out = tilewright.pointer(np.zeros(8, np.int32))
fill[(1,)](out, 2)
triton.autotune([triton.Config({"BLOCK": size}) for size in (4, 8)], key=[])(fill)[(1,)](out)
"""


@pytest.mark.slow
def test_compiling_and_autotuning_name_the_kernel(tmp_path):
    pytest.importorskip("triton")
    shown = on_a_terminal(KERNELS, tmp_path)
    assert "compiling fill" in shown and "autotuning fill, configuration 1 of up to 2" in shown
