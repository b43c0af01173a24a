"""`--mlir-print-ir-after-all`, `--mlir-print-ir-after` and `--mlir-timing`."""

import re

import pytest
from support.commands import refusal, run
from support.corpus import ROOT, case_id, cases, sample
from support.recorded import EXAMPLE

import tilewright
from tilewright.targets import Options, find_target

KERNEL = EXAMPLE / "kernel.ttir"
PTO = ROOT / "examples" / "add.pto"
ARRAYS = [EXAMPLE / f"{name}.npy" for name in ("x", "y", "out")]
COMMANDS = {
    "compile": (["tilewright", "compile", KERNEL], "tts-refine-views"),
    "compile-pto": (["tilewright", "compile", PTO], "pto-plan-memory"),
    "explain": (["tilewright", "explain", KERNEL], "tts-refine-views"),
    "run": (["tilewright", "run", KERNEL, "--grid", "3", *ARRAYS, "10"], "tts-refine-views"),
    "check": (["tilewright", "check", EXAMPLE, "--engine", "ascend"], "pto-insert-sync"),
    "opt": (["tilewright-opt", KERNEL, "--triton-to-linalg"], "tts-refine-views"),
    "stand-in": (["tilewright-opt", KERNEL, "--cse", "--canonicalize"], "cse"),
    "ptoas": (["tilewright-ptoas", PTO], "pto-plan-memory"),
}
each_command = pytest.mark.parametrize(("words", "name"), COMMANDS.values(), ids=COMMANDS)


def dumps(errors):
    """Each pass's name, with the IR after it."""
    parts = re.split(r"(?m)^// -----// IR Dump After \w+ \(([\w-]+)\) //----- //\n", errors)
    assert not parts[0]
    return list(zip(parts[1::2], parts[2::2]))


def timings(errors):
    """Each row's indented name, and its seconds."""
    return {name: float(seconds) for seconds, name in re.findall(r"([\d.]+) \( *[\d.]+%\)  (.*)", errors)}


@each_command
def test_one_pass_is_dumped_and_the_output_stays_the_same(words, name):
    plain = run(*words)
    watched = run(*words, f"--mlir-print-ir-after={name}")
    assert (watched.status, watched.output) == (0, plain.output)
    [(dumped, text)] = dumps(watched.errors)
    assert dumped == name
    tilewright.parse(text)


@each_command
def test_each_command_reports_times(words, name):
    status, _, errors = run(*words, "--mlir-timing")
    assert status == 0 and errors.count("... Execution time report ...") == 1
    assert {"Parser", name, "Total"} <= {row.strip() for row in timings(errors)}


def test_a_pipeline_shows_its_stages_and_then_itself():
    status, output, errors = run("tilewright-opt", "-mlir-print-ir-after-all", KERNEL, "--triton-to-linalg")
    *stages, (last, text) = dumps(errors)
    assert (status, last, text.strip()) == (0, "triton-to-linalg", output.strip())
    names = iter(name for name, _ in stages)
    assert all(each.name in names for each in find_target("linalg").pipeline(Options()))


def test_times_nest_and_add_up():
    rows = timings(run("tilewright-opt", KERNEL, "--triton-to-linalg", "--mlir-timing").errors)
    total = rows.pop("Total")
    assert sum(rows[row] for row in rows if not row.startswith(" ")) == pytest.approx(total, abs=1e-3)
    assert rows["  tts-refine-views"] <= rows["triton-to-linalg"]


def test_several_passes_with_locations():
    flags = ["--mlir-print-ir-after=tt-inline,tts-refine-views", "--mlir-print-ir-after", "tt-raise-pointers"]
    found = dumps(run("tilewright", "compile", *flags, KERNEL, "--mlir-print-debuginfo").errors)
    assert [name for name, _ in found] == ["tt-inline", "tt-raise-pointers", "tts-refine-views"]
    assert all('kernel.ttir":13:3' in text for _, text in found)


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("level", ["linalg", "llvm", "cpp"])
@pytest.mark.parametrize("folder", sample(cases("tutorial", "language"), 2), ids=case_id)
def test_dumping_changes_no_result(folder, level):
    words = "tilewright", "compile", folder / "kernel.ttir", "--to", level, "--blockify", "2"
    assert run(*words, "--mlir-print-ir-after-all")[:2] == run(*words)[:2]


def test_the_pass_that_fails_is_dumped_before_its_error():
    source = "tt.func @k() {\n  tt.call @k() : () -> ()\n  tt.return\n}\n"
    errors = refusal("tilewright", "compile", "-", "--mlir-print-ir-after=tt-inline", stdin=source)
    assert re.match(r"(?s)// -----// IR Dump After \w+ Failed \(tt-inline\).*is recursive", errors)


def test_an_unknown_pass_is_refused_and_one_that_does_not_run_is_not(tmp_path):
    words = "tilewright", "compile", KERNEL, "-o", tmp_path / "out"
    assert "there is no pass 'tt-inlin'" in refusal(*words, "--mlir-print-ir-after=tt-inlin")
    assert not list(tmp_path.iterdir())
    assert run(*words, "--mlir-print-ir-after=pto-plan-memory") == (0, "", "")


def test_the_variable_serves_the_python_functions(monkeypatch, capsys):
    monkeypatch.setenv("TILEWRIGHT_PASS_FLAGS", "--mlir-print-ir-after=tts-refine-views")
    tilewright.compile(KERNEL, "tts")
    tilewright.load(KERNEL)
    assert [name for name, _ in dumps(capsys.readouterr().err)] == ["tts-refine-views"] * 2


@pytest.mark.parametrize("flags", ["--mlir-timings", "--mlir-print-ir-after", "1"])
def test_a_bad_variable_is_refused(monkeypatch, flags):
    monkeypatch.setenv("TILEWRIGHT_PASS_FLAGS", flags)
    assert "TILEWRIGHT_PASS_FLAGS" in refusal("tilewright", "compile", KERNEL)
