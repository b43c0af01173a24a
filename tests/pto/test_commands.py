"""`tilewright-ptoas`, and PTO through `tilewright compile` and `tilewright run`."""

import numpy as np
import pytest
from support.commands import refusal, run
from support.pto_checks import EXAMPLES

ADD = EXAMPLES / "add.pto"


def ptoas(*words, stdin=""):
    outcome = run("tilewright-ptoas", *words, stdin=stdin)
    assert outcome.status == 0, outcome.errors
    return outcome.output


def test_sync_is_inserted_only_on_request():
    assert "set_flag" not in ptoas(ADD)
    assert "set_flag" in ptoas(ADD, "--enable-insert-sync")


def test_options_in_the_spellings_of_llvm():
    assert ptoas("-pto-arch", "A5", "-enable-insert-sync=true", ADD) == ptoas(
        ADD, "--pto-arch=a5", "--enable-insert-sync"
    )
    assert ptoas("--enable-insert-sync=false", "--pto-level=level1", ADD, "-o", "-") == ptoas(ADD)


def for_chip(arch, element):
    text = ADD.read_text().replace("f32", element)
    return text.replace("func.func", f'module attributes {{pto.target_arch = "{arch}"}} {{ func.func') + "}"


def test_the_option_overrides_the_chip_that_the_module_names():
    assert ptoas("--pto-arch=a5", stdin=for_chip("a3", "bf16")) == ptoas(stdin=for_chip("A5", "bf16"))
    assert "on a3, not bf16" in refusal("tilewright-ptoas", "--pto-arch=a3", stdin=for_chip("a5", "bf16"))


def test_an_unknown_chip_is_refused():
    assert ptoas(stdin=for_chip("a2a3", "f32")) == ptoas(ADD)
    assert 'is for the chip "a6"' in refusal("tilewright-ptoas", stdin=for_chip("a6", "f32"))


def test_standard_input():
    assert ptoas(stdin=ADD.read_text()) == ptoas("-", stdin=ADD.read_text()) == ptoas(ADD)


def test_the_debug_option_prints_the_final_ir():
    outcome = run("tilewright-ptoas", ADD, "--enable-insert-sync", "--pto-insert-sync-debug=2")
    assert "pto.set_flag" in outcome.errors
    assert outcome.output == ptoas(ADD, "--enable-insert-sync")


@pytest.mark.parametrize("clean", [ADD, EXAMPLES / "matmul_relu.pto"], ids=lambda path: path.stem)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \t// 加法\n\n"], ids=ascii)
def test_line_ends_marks_comments_and_file_names_change_nothing(clean, line_end, tmp_path):
    path, text = (
        tmp_path / "a kernel.mlir",
        ("\ufeff// сложение\n" + clean.read_text()).replace("\n", line_end),
    )
    path.write_bytes(text.encode())
    outputs = {
        ptoas(path, "--enable-insert-sync"),
        ptoas("--enable-insert-sync", stdin=text),
        run("tilewright", "compile", path).output,
    }
    assert outputs == {ptoas(clean, "--enable-insert-sync")}


def test_bytecode_is_refused(tmp_path):
    (path := tmp_path / "kernel.ptobc").write_bytes(b"PTOBC\0\0\0\x80\xff")
    assert "kernel.ptobc" in refusal("tilewright-ptoas", path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("f32", "bf16", ":26:5: error: 'pto.tadd' takes i16, i32, f16 or f32 as dst on a3, not bf16"),
        ("f32", "ui32", ":26:5: error: 'pto.tadd' takes no unsigned integers as dst on a3"),
        (
            "<vec, 1x64xf32>",
            "<vec, 1x20000xf32, valid=1x64>",
            "overflows vec memory by 43392 bytes: it needs 240000, and a3 has 196608. Live here: "
            "%a (80000 bytes, line 17), %b (80000 bytes, line 18), %sum (80000 bytes, line 19)",
        ),
        ("pto.tadd", "pto.tplus", ":26:5: error: "),
        (
            "  return",
            "  %n = math.ctpop %first : index\n  return",
            ":29:3: error: 'math.ctpop' has no place in PTO",
        ),
    ],
)
def test_bad_input_leaves_the_output_as_it_was(old, new, message, tmp_path):
    source, output = tmp_path / "bad.pto", tmp_path / "out.cpp"
    source.write_text(ADD.read_text().replace(old, new))
    assert message in refusal("tilewright-ptoas", source, "-o", output)
    assert not output.exists()


def test_triton_ir_is_refused():
    assert "'tt.func' has no place in PTO" in refusal("tilewright-ptoas", EXAMPLES / "add" / "kernel.ttir")


def test_compiled_pto_compiles_again_at_level3():
    placed = run("tilewright", "compile", ADD, "--to", "pto").output
    assert ptoas("--pto-level=level3", stdin=placed) == ptoas(ADD, "--enable-insert-sync")


def test_run(tmp_path):
    x = np.arange(320, dtype="f").reshape(5, 64)
    paths = [tmp_path / f"{name}.npy" for name in ("x", "y", "out")]
    for path in paths:
        np.save(path, x)
    assert run("tilewright", "run", ADD, "--grid", 2, *paths, 5, "--out", tmp_path / "new").status == 0
    np.testing.assert_array_equal(np.load(tmp_path / "new" / "out.npy"), 2 * x)
