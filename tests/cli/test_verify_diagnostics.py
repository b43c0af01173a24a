"""`--verify-diagnostics`. Where `mlir-opt` is installed, it must give the same verdicts."""

import shutil
import subprocess

import pytest
from support.commands import run
from support.corpus import ROOT
from support.recorded import EXAMPLE

# Both tools say what they "expected" in this line, and neither adds a note.
BAD = "func.func private @f() -> tensor<4x>"
GOOD = "module {}"
WORD = "{{xpected}}"
VERDICTS = {
    "same line": (f"{BAD} // expected-error {WORD}", True),
    "next line": (f"// expected-error @+1 {WORD}\n{BAD}", True),
    "no spaces": (f"//expected-error@+2{WORD}  \n\n{BAD}", True),
    "earlier line": (f"{BAD}\n// expected-error @-1 {WORD}", True),
    "below": (f"// expected-error @below {WORD}\n{BAD}", True),
    "above": (f"{BAD}\n// expected-error @above {WORD}", True),
    "below stops at a comment": (f"// expected-error @below {WORD}\n// so\n{BAD}", False),
    "above stops at a blank": (f"{BAD}\n\n// expected-error @above {WORD}", False),
    "any text": (BAD + " // expected-error {{}}", True),
    "regex": (BAD + " // expected-error-re {{xp{{[a-e]+t}}ed}}", True),
    "posix class": (BAD + " // expected-error-re {{xp{{[[:alpha:]]+}}ed}}", True),
    "regex needs its suffix": (BAD + " // expected-error {{xp{{[a-e]+t}}ed}}", False),
    "regex needs its braces": (BAD + " // expected-error-re {{xp.cted}}", False),
    "bad regex": (BAD + " // expected-error-re {{{{(}}}}", False),
    "open regex": (BAD + " // expected-error-re {{xp{{e}}", False),
    "other text": (BAD + " // expected-error {{banana}}", False),
    "other line": (f"// expected-error @+2 {WORD}\n{BAD}", False),
    "other kind": (f"{BAD} // expected-warning {WORD}", False),
    "no position": (f"{BAD} // expected-error @unknown {WORD}", False),
    "words after it": (f"{BAD} // expected-error {WORD} here", False),
    "twice": (f"// expected-error @below {WORD}\n" * 2 + BAD, False),
    "unannounced": (BAD, False),
    "never comes": (GOOD + " // expected-error {{x}}", False),
    "none": (GOOD, True),
    "pieces": (f"{GOOD}\n// -----\n// expected-error @+1 {WORD}\n{BAD}\n// -----\n{GOOD}", True),
    "another piece": (f"// expected-error @+2 {WORD}\n// -----\n{BAD}", True),
    "blank piece": (GOOD + "\n// -----\n// expected-error {{x}}", False),
}
FLAGS = "--verify-diagnostics", "--split-input-file"
each_verdict = pytest.mark.parametrize(("text", "passes"), VERDICTS.values(), ids=VERDICTS)


@each_verdict
def test_verdict(text, passes):
    status, _, errors = run("tilewright-opt", *FLAGS, stdin=text + "\n")
    assert (status, bool(errors)) == ((0, False) if passes else (1, True)), errors


@pytest.mark.skipif(not shutil.which("mlir-opt-22"), reason="mlir-opt-22 is not installed")
@each_verdict
def test_mlir_opt_agrees(text, passes):
    outcome = subprocess.run(["mlir-opt-22", *FLAGS], input=text + "\n", capture_output=True, text=True)
    assert (outcome.returncode == 0) == passes, outcome.stderr


def test_both_sides_of_a_mismatch_are_reported_at_their_lines():
    errors = run(
        "tilewright-opt", *FLAGS, stdin=f"{GOOD}\n// -----\n// expected-error @+1 {{{{no}}}}\n{BAD}"
    ).errors
    assert "<stdin>:4:36: error: unexpected error: " in errors
    assert '<stdin>:3:4: error: expected error "no" was not produced' in errors


def test_only_expected_allows_other_errors():
    assert run("tilewright-opt", "--verify-diagnostics=only-expected", stdin=BAD).status == 0
    assert run("tilewright-opt", "--verify-diagnostics=all", stdin=BAD).status == 1


def test_an_error_with_no_position():
    text = "// expected-error @unknown {{holds no function}}\n" + GOOD
    assert run("tilewright", "compile", "--verify-diagnostics", "-", stdin=text) == (0, "", "")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "command", [["tilewright-opt", "--inline"], ["tilewright", "compile"], ["tilewright", "explain"]], ids=str
)
def test_the_error_of_a_pass_in_one_piece_leaves_the_others_their_output(command, newline):
    bad = "tt.func @k() {\n// expected-error @below {{is recursive}}\ntt.call @k() : () -> ()\ntt.return\n}\n"
    good = (EXAMPLE / "kernel.ttir").read_text()
    text = f"\ufeff{good}// -----\n{bad}".replace("\n", newline)
    alone = run(*command, "-", stdin=good).output
    assert run(*command, *FLAGS, "-", stdin=text) == (0, alone + "// -----\n", "")


def test_ptoas():
    text = (ROOT / "examples" / "add.pto").read_text()
    line = next(line for line in text.splitlines() if "pto.alloc_tile" in line)
    announced = text.replace(line, line + " // expected-error {{level3}}")
    words = "tilewright-ptoas", "--pto-level=level3", "-verify-diagnostics"
    assert run(*words, stdin=announced) == (0, "", "")
    assert "unexpected error" in run(*words, stdin=text).errors


def test_an_error_in_a_launch(tmp_path):
    case = shutil.copytree(EXAMPLE, tmp_path / "case")
    kernel = case / "kernel.ttir"
    text = kernel.read_text().replace("%x_pointers, %mask :", "%x_pointers :")
    arrays = [case / f"{name}.npy" for name in ("x", "y", "out")]
    for words in (["check", case], ["run", kernel, "--grid", "3", *arrays, "10"]):
        words = "tilewright", *words, "--sanitize", "--verify-diagnostics"
        kernel.write_text(text)
        assert run(*words).status == 1
        kernel.write_text(text.replace("  %a =", "// expected-error @+1 {{out of bounds}}\n  %a ="))
        assert run(*words).status == 0
