"""`tilewright run`."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import contextmanager

import ml_dtypes
import numpy as np
import pytest
from support.commands import refusal, run
from support.engines import each_engine
from support.recorded import EXAMPLE
from support.sketch import Sketch

KERNEL, X, Y, OUT = (EXAMPLE / name for name in ("kernel.ttir", "x.npy", "y.npy", "out.npy"))
PATIENCE = 120


@pytest.mark.parametrize("engine", ["reference", "native", "ascend"])
def test_writes_only_the_changed_arrays(tmp_path, engine):
    out = tmp_path / "new folder"
    assert (
        run("tilewright", "run", KERNEL, "--grid", 3, X, Y, OUT, 10, "--out", out, "--engine", engine)[0] == 0
    )
    assert os.listdir(out) == ["out.npy"]
    np.testing.assert_array_equal(np.load(out / "out.npy"), np.load(X) + np.load(Y))


def test_prints_without_out_and_takes_a_file_named_twice_as_one_array():
    result = run("tilewright", "run", KERNEL, "--grid", "1,1,1", X, X, X, 3)
    assert result == (0, "x.npy:\n[0. 2. 4. 3. 4. 5. 6. 7. 8. 9.]\n", "")


def test_negative_numbers_narrow_floats_and_files_of_one_name(tmp_path):
    k = Sketch(a="*bf16", b="*i32", scale="bf16", n="i32")
    k.store(k.a, k.scale)
    k.store(k.b, k.n)
    for folder, dtype in (("a", ml_dtypes.bfloat16), ("b", np.int32)):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "data.npy", np.zeros(1, dtype))
    arguments = [tmp_path / "a" / "data.npy", tmp_path / "b" / "data.npy", "-inf", "-5"]
    result = run("tilewright", "run", "-", "--grid", 1, *arguments, "--out", tmp_path, stdin=k.text())
    assert result.status == 0
    assert np.load(tmp_path / "0_data.npy").view(ml_dtypes.bfloat16)[0] == -np.inf
    assert np.load(tmp_path / "1_data.npy")[0] == -5


@pytest.mark.parametrize(
    ("grid", "arguments", "reason"),
    [
        ("3", [X, Y, OUT], "takes 4 arguments (x, y, out, n), but got 3"),
        ("3", [X, Y, OUT, "1.5"], "argument 3 (n) must be an integer"),
        ("3", [X, Y, OUT, 2**40], "does not fit i32"),
        ("3", [X, Y, "7", 10], "argument 2 (out) needs a .npy file"),
        ("3", [X, KERNEL, OUT, 10], "numpy.save did not write it"),
        ("3", [X, Y, OUT, 10, "--engin", "native"], "no option --engin"),
        ("3", [X, Y, OUT, 10, "--sanitize", "--engine", "native"], "part of the reference engine"),
        ("3", [X, Y, OUT, 11, "--sanitize"], "kernel.ttir:13:"),
        ("1,1,1,1", [X, Y, OUT, 10], "one to three sizes"),
        ("-1", [X, Y, OUT, 10], "one to three sizes"),
        ("4294967296", [X, Y, OUT, 10], "each size of the grid"),
    ],
)
def test_bad_launch_writes_nothing(tmp_path, grid, arguments, reason):
    assert reason in refusal(
        "tilewright", "run", KERNEL, "--grid", grid, *arguments, "--out", tmp_path / "out"
    )
    assert os.listdir(tmp_path) == []


def test_array_of_the_wrong_type_or_cut_short(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(10))
    assert "the array holds float64" in refusal(
        "tilewright", "run", KERNEL, "--grid", 3, tmp_path / "x.npy", Y, OUT, 10
    )
    (tmp_path / "x.npy").write_bytes(X.read_bytes()[:-4])
    assert "needs a .npy file" in refusal(
        "tilewright", "run", KERNEL, "--grid", 3, tmp_path / "x.npy", Y, OUT, 10
    )


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("my data/größe (2).NPY", lambda file, x: np.save(file, x)),
        ("big-endian.npy", lambda file, x: np.save(file, x.astype(">f4"))),
        ("matrix.npy", lambda file, x: np.save(file, x.reshape(2, 5))),
        ("version 3.npy", lambda file, x: np.lib.format.write_array(file, x, (3, 0))),
    ],
)
def test_array_however_it_was_saved(tmp_path, name, save):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        save(file, np.load(X))
    words = ["tilewright", "run", KERNEL, "--grid", 3, "--engine", "reference"]
    assert run(*words, path, Y, OUT, 10) == run(*words, X, Y, OUT, 10)


def test_fortran_order_is_kept(tmp_path):
    np.save(tmp_path / "x.npy", np.load(X).reshape(5, 2).T)
    np.save(tmp_path / "out.npy", np.load(OUT).reshape(5, 2).T)
    run(
        "tilewright",
        "run",
        KERNEL,
        "--grid",
        3,
        tmp_path / "x.npy",
        Y,
        tmp_path / "out.npy",
        10,
        "-o",
        tmp_path,
    )
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy").T.ravel(), np.load(X) + np.load(Y))


def test_unusable_paths(tmp_path):
    (loop := tmp_path / "loop.npy").symlink_to(loop)
    words = ["tilewright", "run", KERNEL, "--grid", 3, "--engine", "reference"]
    assert "needs a .npy file" in refusal(*words, loop, Y, OUT, 10)
    assert "too long" in refusal(*words, X, Y, OUT, 10, "-o", "a" * 5000)


@contextmanager
def on_a_terminal(*words):
    """Gives the running command, and a function that waits for some bytes on its screen."""
    # A test run in the background inherits an ignored SIGINT.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += "from tilewright.cli.main import main; main()"
    screen, terminal = pty.openpty()

    def wait_for(text):
        shown = b""
        while text not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 4096)

    command, environment = [sys.executable, "-c", script, *map(str, words)], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        try:
            yield process, wait_for
        finally:
            process.kill()
            os.close(screen)


def test_native_code_that_strays_ends_in_an_error(tmp_path):
    with on_a_terminal("run", KERNEL, "--grid", 10**6, X, Y, OUT, 4 * 10**6, "-o", tmp_path) as (
        process,
        wait_for,
    ):
        wait_for(b"error: add reached outside its arrays; --sanitize shows where")
        assert process.wait(PATIENCE) == 1
    assert os.listdir(tmp_path) == []


def test_kernel_of_a_script_is_sanitized_at_its_python_line(tmp_path):
    pytest.importorskip("triton")
    (script := tmp_path / "kernels.py").write_text(
        "import triton, triton.language as tl\n"
        "@triton.jit\n"
        "def clear(x, BLOCK: tl.constexpr):\n"
        "    tl.store(x + tl.arange(0, BLOCK), 0)\n"
    )
    words = ["tilewright", "run", f"{script}:clear", "--grid", 1, X, "--sanitize", "--signature"]
    assert run(*words, "*fp32, 8") == (0, "x.npy:\n[0. 0. 0. 0. 0. 0. 0. 0. 8. 9.]\n", "")
    assert refusal(*words, "*fp32, 16").startswith(f"{script}:4:")


@pytest.mark.slow
@each_engine
def test_large_grid_shows_progress_and_stops_on_ctrl_c(tmp_path, engine):
    words = ["run", KERNEL, "--grid", "1,1000000,1000000", X, Y, OUT, 10, "--engine", engine]
    with on_a_terminal(*words, "--out", tmp_path) as (process, wait_for):
        wait_for(b"0%")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert os.listdir(tmp_path) == []


@pytest.mark.slow
@each_engine
def test_endless_program_stops_on_ctrl_c(tmp_path, engine):
    k = Sketch(x="*i32")
    k.lines.append('tt.print " started" {hex = false, isSigned = array<i32>}')
    k.repeat([k.pid()], lambda _: k.atomic("add", k.x, 2).compare("ne", 1), lambda count: [count + 1])
    (source := tmp_path / "endless.ttir").write_text(k.text())
    np.save(counter := tmp_path / "counter.npy", np.zeros(1, np.int32))
    with on_a_terminal("run", source, "--grid", 1, counter, "--engine", engine) as (process, wait_for):
        wait_for(b"started")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
