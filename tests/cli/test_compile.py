"""`tilewright compile` and `tilewright explain`."""

import json
import os
import subprocess
import sys

import pytest
from support.commands import refusal, run
from support.recorded import EXAMPLE

KERNEL = EXAMPLE / "kernel.ttir"
PTO = "func.func @nothing(%p: !pto.ptr<f32>) {\n  return\n}\n"


@pytest.mark.parametrize(
    ("options", "sign"),
    [
        ([], "linalg.generic"),
        (["--to", "tts"], "tts.view"),
        (["--to", "tts", "--blockify", 4], "auto_blockify_size = 4"),
        (["--to", "llvm"], "fadd"),
        (["--to", "pto"], "pto.tadd"),
        (["--to", "cpp", "--arch", "a5"], "TADD("),
    ],
)
def test_each_level(options, sign):
    status, out, _ = run("tilewright", "compile", KERNEL, *options)
    assert status == 0
    assert sign in out


def test_pto_goes_to_cpp_by_default():
    assert "#include" in run("tilewright", "compile", "-", stdin=PTO).output
    assert "only Triton IR compiles to linalg" in refusal(
        "tilewright", "compile", "-", "--to", "linalg", stdin=PTO
    )


def test_standard_input_and_output_file(tmp_path):
    result = run("tilewright", "compile", "-", "-o", tmp_path / "out.mlir", stdin=KERNEL.read_text())
    assert result == (0, "", "")
    assert (tmp_path / "out.mlir").read_text() == run("tilewright", "compile", KERNEL).output
    assert os.listdir(tmp_path) == ["out.mlir"]


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("%a, %b :", "%a %b :", 17),
        ("arith.addf", "arith.plus", 17),
        ("%x_pointers, %mask", "%x_pointers, %lanes", 13),
    ],
    ids=["syntax", "unknown op", "ill-typed op"],
)
@pytest.mark.parametrize("command", ["compile", "explain"])
def test_bad_ir_is_shown_with_its_line(tmp_path, command, old, new, line):
    source, output = tmp_path / "bad.ttir", tmp_path / "out.mlir"
    source.write_text(KERNEL.read_text().replace(old, new))
    output.write_text("kept")
    heading, quoted, *_ = refusal(
        "tilewright", command, source, *["-o", output] * (command == "compile")
    ).splitlines()
    assert heading.startswith(f"{source}:{line}:")
    assert new in quoted
    assert output.read_text() == "kept"


def test_unusable_files_and_options(tmp_path):
    assert "missing.ttir" in refusal("tilewright", "compile", tmp_path / "missing.ttir")
    assert str(tmp_path) in refusal("tilewright", "compile", tmp_path)
    assert "cannot write" in refusal("tilewright", "compile", KERNEL, "-o", tmp_path / "no" / "out.mlir")
    assert "positive integer" in refusal("tilewright", "compile", KERNEL, "--blockify", 0)
    assert "as in kernels.py:KERNEL" in refusal("tilewright", "compile", "kernels.py")
    assert "no function" in refusal("tilewright", "compile", "-", stdin="module {}")


def test_explain_says_why_an_access_is_a_gather():
    source = KERNEL.read_text().replace("arith.addi %starts, %lanes", "arith.muli %lanes, %lanes")
    first, *_ = json.loads(run("tilewright", "explain", "--json", "-", stdin=source).output)
    assert (first["line"], first["kind"], first["form"], first["mask"]) == (13, "load", "gather", "predicate")
    assert "'arith.muli' at line 8" in first["reason"]
    text = run("tilewright", "explain", "-", stdin=source).output
    assert first["reason"] in text
    assert text.endswith("3 gather\n")


def test_help_imports_nothing_heavy():
    script = (
        "import atexit, sys; from tilewright.cli.main import main;"
        "atexit.register(lambda: print({'xdsl', 'numpy', 'llvmlite'} & set(sys.modules))); main()"
    )
    out = subprocess.check_output([sys.executable, "-c", script, "-h"], text=True)
    assert "explain" in out
    assert out.endswith("set()\n")
