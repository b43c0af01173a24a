"""`tilewright compile script.py:kernel`."""

import numpy as np
import pytest
from support import commands

import tilewright

pytest.importorskip("triton")

SCRIPT = """\
import triton
import triton.language as tl
from neighbour import OFFSET

print("noise")

@triton.autotune([triton.Config({"BLOCK": 4})], key=[])
@triton.jit
def fill(out, value, DTYPE: tl.constexpr, BLOCK: tl.constexpr, MODE: tl.constexpr = "plain"):
    tl.static_assert(MODE == "plain", "unknown mode")
    tl.store(out + tl.arange(0, BLOCK), tl.cast(value, DTYPE) + OFFSET)

@triton.jit
def clear(tiles):
    tiles.store([0, 0], tl.zeros((4, 8), tl.float32))

if __name__ == "__main__":
    raise SystemExit("ran as a program")
"""


@pytest.fixture
def compile_(tmp_path, monkeypatch):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "neighbour.py").write_text("import triton.language as tl\nOFFSET = tl.constexpr(10)\n")
    monkeypatch.chdir(tmp_path)

    def run(kernel, *options, script=SCRIPT):
        (folder / "k.py").write_bytes(script.encode())
        return commands.run("tilewright", "compile", f"my kernels/k.py{kernel}", *options)

    return run


@pytest.mark.parametrize(
    "script", [SCRIPT, "\ufeff" + SCRIPT.replace("\n", "\r\n")], ids=["plain", "bom-crlf"]
)
def test_the_output_is_the_kernel_and_nothing_else(compile_, script):
    status, text, _ = compile_(
        ":fill", "--signature", "*fp32:16, fp32, int8, 4", "--to", "tts", script=script
    )
    assert status == 0
    out = np.zeros(5, np.float32)
    tilewright.load(text, "reference")[(1,)](out, 2.5)
    assert out.tolist() == [12, 12, 12, 12, 0]


@pytest.mark.parametrize(("short", "long"), [("i8", "int8"), ("u16", "uint16"), ("i64", "int64")])
def test_a_constant_dtype_has_the_spelling_of_an_argument_too(compile_, short, long):
    outcomes = [compile_(":fill", "--signature", f"*fp32, fp32, {dtype}, 4") for dtype in (short, long)]
    assert outcomes[0] == outcomes[1]
    assert outcomes[0].status == 0


def test_a_descriptor_s_type_has_commas(compile_):
    status, text, _ = compile_(":clear", "--signature", "tensordesc<fp32[4,8]>")
    assert status == 0
    assert "@clear(%0: memref<*xf32>" in text


@pytest.mark.parametrize(
    ("kernel", "signature", "message"),
    [
        ("", "i32", "name the kernel, as in my kernels/k.py:KERNEL"),
        (":missing", "i32", "no @triton.jit function named 'missing'; it has fill, clear"),
        (":fill", "*fp32", "each of out, value, DTYPE, BLOCK, MODE, but has 1"),
        (":fill", "*float, fp32, int8, 4", "out needs a type such as"),
        (":fill", "*fp32:3, fp32, int8, 4", "out needs a type such as"),
        (":fill", "*fp32, , int8, 4", "value needs a type such as"),
        (":fill", "*fp32, fp32, int8, many", "BLOCK is a constexpr"),
        (":fill", "*fp32, fp32, int8, 3", "k.py:11:20: error: arange's range must be a power of 2"),
        (":fill", "*fp32, fp32, int8, 4, 'other'", "k.py:10:5: error: unknown mode"),
    ],
)
def test_bad_command_lines(compile_, kernel, signature, message):
    status, text, errors = compile_(kernel, "--signature", signature)
    assert (status, text) == (1, "")
    assert message in errors


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("x = 1\ndef (", "k.py:2:5: error: invalid syntax"),
        ("\nx = 1 / 0", "k.py:2:5: error: the script raised Zero"),
    ],
)
def test_bad_scripts(compile_, script, message):
    status, _, errors = compile_(":fill", script=script)
    assert status == 1
    assert message in errors
