"""A bad address ends the process as it always would, but a kernel that touched it is named first."""

import signal
import subprocess
import sys

import pytest
from support.recorded import EXAMPLE

pytestmark = pytest.mark.slow(keep=1)

SETUP = f"""
import ctypes, faulthandler, pathlib, resource, numpy as np, tilewright
from tilewright.runtime.guards import between_guards
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
x = between_guards(np.zeros(1024, np.float32))
load = lambda: tilewright.load(pathlib.Path({str(EXAMPLE / "kernel.ttir")!r}))
stray = lambda add: add[1 << 18](x, x, x, 1 << 20)
"""
REPORT = (
    "error: the kernel add reached outside its arrays; to see the line, run it with TILEWRIGHT_SANITIZE=1"
)


@pytest.mark.parametrize(
    ("code", "reports", "tracebacks"),
    [
        ("stray(load())", 1, 0),
        ("faulthandler.enable(); stray(load())", 1, 1),
        ("add = load(); faulthandler.enable(); stray(add)", 1, 1),
        ("faulthandler.enable(); load()[1](x, x, x, 4); ctypes.string_at(8)", 0, 1),
    ],
    ids=["alone", "after faulthandler", "before faulthandler", "not in a kernel"],
)
def test_report(code, reports, tracebacks):
    ended = subprocess.run([sys.executable, "-c", SETUP + code], capture_output=True, text=True, timeout=300)
    assert ended.returncode in (-signal.SIGSEGV, -signal.SIGBUS)
    assert (ended.stderr.count(REPORT), ended.stderr.count("Fatal Python error")) == (reports, tracebacks)
