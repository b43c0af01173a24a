"""The command line of `tilewright-opt`, and the same passes from stock `xdsl-opt`."""

import re

import pytest
from support.commands import refusal, run
from support.corpus import SHARED, case_id, cases, needs_shared, sample
from support.recorded import EXAMPLE

import tilewright

KERNEL = EXAMPLE / "kernel.ttir"
BEYOND_XDSL = r"remf|cmpxchg|batch_matmul|matmul .*x(b?f16|i8)>|materialize_in_destination .*strided"
RECURSIVE = "tt.func @k() {\n  tt.call @k() : () -> ()\n  tt.return\n}\n"


def output_of(*words, stdin=""):
    status, output, errors = run(*words, stdin=stdin)
    assert status == 0, errors
    return output


@pytest.mark.parametrize(
    "words",
    [
        ["--triton-to-linalg-experimental", KERNEL],
        [KERNEL, "-triton-to-linalg"],
        ["-triton-to-linalg-experimental=enable-make-gather-scatter=false enable-collapse-shape=0", "-"],
        ["--pass-pipeline=builtin.module(inline, tt.func(cse), triton-to-linalg-experimental{ })", "-o", "-"],
        ['--triton-to-linalg-experimental="enable-make-gather-scatter=false"'],
        ["-pass-pipeline", "builtin.module(triton-to-linalg)", "--mlir-print-debuginfo=false"],
        ["--auto-blockify", "--triton-to-linalg", "-split-input-file"],
        ["--triton-to-linalg", "-mlir-disable-threading", "--allow-unregistered-dialect=true"],
    ],
    ids=str,
)
def test_spellings_of_one_lowering(words):
    assert output_of("tilewright-opt", *words, stdin=KERNEL.read_text()) == tilewright.compile(KERNEL)


def test_passes_run_in_the_order_given_with_their_options():
    text = output_of("tilewright-opt", "--auto-blockify=auto-blockify-size=3", KERNEL, "--triton-to-linalg")
    assert "auto_blockify_size = 3 : i32" in text and "func.func" in text


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ("", ["func.func", "%program_id_x", "cf.assert", "tt.load"], ["tt.make_range", "tt.get_program_id"]),
        ("pids-to-func-args=false", ["func.func", "tt.get_program_id"], ["%program_id_x"]),
        ("tt-to-func-func=false assert-to-cf=false", ["tt.func", "tt.assert"], ["func.func", "cf.assert"]),
    ],
)
def test_options_of_the_arithmetic_stage(options, present, absent):
    source = """tt.func @k(%p: !tt.ptr<i32>) -> tensor<4xi32> {
      %id = tt.get_program_id x : i32
      %x = tt.load %p : !tt.ptr<i32>
      %same = arith.cmpi eq, %id, %x : i32
      tt.assert %same, "differs" : i1
      %elements = tt.make_range {start = 0 : i32, end = 4 : i32} : tensor<4xi32>
      tt.return %elements : tensor<4xi32>
    }"""
    text = output_of("tilewright-opt", f"--triton-arith-to-linalg={options}", stdin=source)
    assert [word for word in present + absent if word in text] == present


@pytest.mark.parametrize("spelling", [["-o", "{}"], ["-o={}"], ["--o={}"]])
def test_output_file(spelling, tmp_path):
    path = tmp_path / "out.mlir"
    assert not output_of("tilewright-opt", KERNEL, "--triton-to-linalg", *(w.format(path) for w in spelling))
    assert path.read_text() == tilewright.compile(KERNEL)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_piece_of_a_split_file_keeps_its_lines_and_nothing_is_written(newline, tmp_path):
    text = f"tt.func @k() {{\n  tt.return\n}}\n// -----\n{RECURSIVE}".replace("\n", newline)
    assert output_of("tilewright-opt", "--split-input-file", stdin=text).count("// -----") == 1
    error = refusal("tilewright-opt", "--split-input-file", "--inline", "-o", tmp_path / "out", stdin=text)
    assert ":6:3: error: 'tt.call' is recursive" in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("word", "reason"),
    [
        ("--pass-pipeline=builtin.module(no-such-pass)", "there is no pass 'no-such-pass'"),
        ("--triton-to-linalg=fast", "has no option 'fast'; it has none"),
        ("--auto-blockify=auto-blockify-size=many", "wrong type"),
        ("--auto-blockify=auto-blockify-size=0", "must be from 1"),
        ("--triton-to-structured=skip-prepass=perhaps", "wrong type"),
        ("--triton-to-structured={", "cannot read the passes"),
    ],
)
def test_bad_passes_and_options(word, reason):
    assert reason in refusal("tilewright-opt", KERNEL, word)


OWN_OPS = """tt.func @k(%p: !tt.ptr<f32>) {
  "npu.fence"() : () -> ()
  %v = tt.load %p : !tt.ptr<f32>
  %unused = "npu.gelu"(%v) {unit = #npu.unit<vector>} : (f32) -> !npu.token
  tt.return
}"""


@pytest.mark.parametrize(
    "words", [["tilewright-opt", "--triton-to-linalg"], ["xdsl-opt", "-f", "ttir", "-p", "triton-to-linalg"]]
)
def test_unregistered_ops_pass_through_if_allowed(words):
    assert ":2:4: error: unknown op 'npu.fence'" in refusal(*words, stdin=OWN_OPS)
    text = output_of(*words, "--allow-unregistered-dialect", stdin=OWN_OPS)
    assert '"npu.fence"()' in text and "{unit = #npu.unit<vector>} : (f32) -> !npu.token" in text
    mistake = OWN_OPS.replace("npu.fence", "tt.fence")
    assert "unknown op 'tt.fence'" in refusal(*words, "--allow-unregistered-dialect", stdin=mistake)


def test_help_lists_passes_with_their_options():
    text = output_of("tilewright-opt", "--help")
    assert "--triton-to-unstructured\n" in text and "offset-bit-width=32" in text


def test_stock_xdsl_opt_runs_our_passes():
    text = output_of("xdsl-opt", KERNEL, "-p", "triton-to-linalg-experimental{enable-collapse-shape=false}")
    assert text.strip() == tilewright.compile(KERNEL).strip()
    assert ":2:3: error: 'tt.call' is recursive" in refusal(
        "xdsl-opt", "-f", "ttir", "-p", "tt-inline", stdin=RECURSIVE
    )


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("reports/*.ttir")), ids=lambda path: path.stem)
def test_plain_xdsl_opt_reads_the_reports_back(path):
    assert "memref.copy" in output_of("xdsl-opt", stdin=tilewright.compile(path))


@pytest.mark.slow(keep=5)
@pytest.mark.parametrize("folder", sample(cases(), 40), ids=case_id)
def test_xdsl_opt_reads_the_corpus_back(folder):
    """Only the ops that xDSL lacks, or types too narrowly, need our reader."""
    text = tilewright.compile(folder / "kernel.ttir")
    frontend = ["-f", "ttir"] if re.search(BEYOND_XDSL, text) else []
    assert "func.func" in output_of("xdsl-opt", *frontend, stdin=text)
