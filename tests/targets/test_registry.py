"""Other packages' targets, sound and broken. Each package here is a module and its metadata on the path."""

import itertools
import subprocess
import sys
import textwrap

import pytest
from support.commands import refusal, run
from support.corpus import ROOT
from support.recorded import EXAMPLE

import tilewright
from tilewright.targets import registry

KERNEL = EXAMPLE / "kernel.ttir"
PROLOGUE = """
from xdsl.passes import ModulePass
from tilewright.targets import Target, find_target, named_passes
nothing = lambda options: []
"""
SOUND = "TARGET = Target('{}', nothing, lambda module, options: 'theirs')"
numbers = itertools.count()


def forget_entry_points():
    registry._entries.cache_clear()
    registry._entry.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    def add_package(package, name, source):
        module = f"{package}_{next(numbers)}"
        (tmp_path / f"{module}.py").write_text(PROLOGUE + textwrap.dedent(source))
        metadata = tmp_path / f"{package}-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[tilewright.targets]\n{name} = {module}:TARGET\n")
        monkeypatch.syspath_prepend(tmp_path)
        forget_entry_points()
        return module

    yield add_package
    forget_entry_points()


def test_a_target_is_imported_only_when_it_is_asked_for(install):
    module = install("acme", "toy", SOUND.format("toy"))
    assert run("tilewright", "check", EXAMPLE).status == 0
    assert module not in sys.modules
    assert tilewright.compile(KERNEL, "toy") == "theirs"


def test_one_of_ours_imports_no_other():
    script = f"""
import sys, pathlib, tilewright, tilewright.targets
assert not {{"xdsl", "numpy"}} & set(sys.modules)
tilewright.compile(pathlib.Path({str(KERNEL)!r}), "linalg")
assert not {{"llvmlite", "ml_dtypes", "tilewright.targets.ascend"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_target_may_be_made_of_our_passes_and_our_engine(install):
    source = """
    engine = find_target("reference").engine
    TARGET = Target("toy", lambda options: named_passes("tt-inline,cse"), engine=engine)
    """
    install("acme", "toy", source)
    assert "tt.load" in tilewright.compile(KERNEL, "toy")
    status, _, errors = run("tilewright", "check", EXAMPLE, "--engine", "toy", "--mlir-print-ir-after=cse")
    assert (status, errors.count("IR Dump After")) == (0, 1)


def test_the_choices_include_it(install):
    install("acme", "toy", SOUND.format("toy"))
    install("faulty", "broken", "import missing")
    with pytest.raises(tilewright.Error, match=r"level must be one of tts, linalg, .*toy"):
        tilewright.compile(KERNEL, "tyo")
    with pytest.raises(tilewright.Error, match="engine must be one of native, reference, ascend, not 'toy'"):
        tilewright.load(KERNEL, "toy")
    assert run("tilewright", "check", EXAMPLE, "--engine", "toy").status == 2
    assert "only Triton IR compiles to toy" in refusal(
        "tilewright", "compile", ROOT / "examples/add.pto", "--to=toy"
    )


CRASHING_PASS = """
class Crash(ModulePass):
    name = "crash"
    def apply(self, context, module):
        {}["key"]
TARGET = Target("toy", lambda options: [Crash()])
"""
BROKEN = {
    "import": (
        "import missing",
        "py:5:1: error: the target 'toy' of the package acme cannot be loaded: Module",
    ),
    "syntax": ("def", "cannot be loaded: SyntaxError"),
    "exit": ("raise SystemExit(0)", "cannot be loaded: SystemExit"),
    "absent": ("", "cannot be loaded: AttributeError"),
    "refusal": ("TARGET = find_target('tss')", "cannot be loaded: the level must be one of"),
    "record": ("TARGET = {}", "must be a tilewright.targets.Target, not dict"),
    "name": (SOUND.format("other"), "must have the name of its entry point, not 'other'"),
    "pipeline": ("TARGET = Target('toy', [])", "failed in its pipeline: TypeError"),
    "passes": (
        "TARGET = Target('toy', lambda options: ['cse'])",
        "must give ModulePass instances, not 'cse'",
    ),
    "pass": (CRASHING_PASS, "py:9:1: error: the target 'toy' of the package acme failed in a pass: KeyError"),
    "emitter": ("TARGET = Target('toy', nothing, lambda *_: None)", "must give a str, not NoneType"),
}


@pytest.mark.parametrize(("source", "reason"), BROKEN.values(), ids=BROKEN)
def test_a_broken_target_is_one_error_and_spoils_no_other(install, source, reason):
    install("acme", "toy", source)
    errors = refusal("tilewright", "compile", KERNEL, "--to", "toy")
    assert reason in errors and "Traceback" not in errors
    assert run("tilewright", "compile", KERNEL, "--to", "tts")[::2] == (0, "")


@pytest.mark.parametrize(
    ("engine", "reason"),
    [
        ("lambda *_: 1", "failed in its engine: TypeError"),
        ("lambda *_: lambda *_: 1 / 0", "failed in a launch: Zero"),
    ],
)
def test_a_broken_engine_fails_its_case(install, engine, reason):
    install("acme", "toy", f"TARGET = Target('toy', nothing, engine={engine})")
    status, output, _ = run("tilewright", "check", EXAMPLE, "--engine", "toy")
    assert status == 1 and reason in output


def test_two_packages_with_one_name(install):
    install("acme", "toy", SOUND.format("toy"))
    install("zenith", "toy", SOUND.format("toy"))
    errors = refusal("tilewright", "compile", KERNEL, "--to", "toy")
    assert "the packages acme and zenith each have a target called 'toy'" in errors


def test_no_package_replaces_one_of_ours(install, caplog):
    install("acme", "tts", SOUND.format("tts"))
    for _ in range(2):
        assert "tts.view" in tilewright.compile(KERNEL, "tts")
    assert caplog.messages == [
        "warning: the target 'tts' of acme is ignored, as Tilewright has one of that name"
    ]
