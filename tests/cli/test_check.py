"""`tilewright check`, and the bisection of passes."""

import os
import shutil
import subprocess
import sys

import pytest
from support.commands import refusal, run
from support.corpus import ROOT
from support.engines import each_engine
from support.recorded import EXAMPLE
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination

import tilewright
from tilewright.dialects.upstream import arith
from tilewright.targets import Options, find_target, named_passes
from tilewright.transforms.cpu.coalesce import CoalesceLoopsPass


class SubtractInstead(ModulePass):
    name = "subtract-instead"

    def apply(self, context, module):
        for op in list(module.walk()):
            if isinstance(op, arith.AddfOp):
                Rewriter.replace_op(op, arith.SubfOp(op.lhs, op.rhs))


class DropMasks(ModulePass):
    name = "drop-masks"

    def apply(self, context, module):
        for op in module.walk():
            if isinstance(op, arith.CmpiOp):
                op.operands = [op.lhs, op.lhs]
                op.properties["predicate"] = arith.CmpiOp(op.lhs, op.lhs, "eq").predicate


class BreakTypes(ModulePass):
    name = "break-types"

    def apply(self, context, module):
        next(op for op in module.walk() if isinstance(op, arith.AddfOp)).operands[0] = next(
            op for op in module.walk() if isinstance(op, arith.ConstantOp)
        ).result


@pytest.fixture
def wrong_case(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "wrong")
    (folder / "kernel.ttir").write_text((EXAMPLE / "kernel.ttir").read_text().replace("addf", "mulf"))
    return folder


@each_engine
def test_passing_case(engine):
    result = run("tilewright", "check", EXAMPLE, "--engine", engine, "--blockify", 2)
    assert result == (0, f"ok   {EXAMPLE}\n1 passed, 0 failed\n", "")


def test_goes_on_after_a_difference_and_after_a_damaged_case(tmp_path, wrong_case):
    (shutil.copytree(EXAMPLE, tmp_path / "damaged") / "data.npz").write_text("not an archive")
    status, out, _ = run("tilewright", "check", tmp_path, EXAMPLE / "case.json")
    assert status == 1
    assert "data.npz: is not a readable .npz archive" in out
    assert "b2: 10 of 10 f32 elements differ (argument 2); element 0 is 0.0, recorded as 100.0" in out
    assert out.endswith("1 passed, 2 failed\n")


def test_report_is_utf8_in_an_ascii_locale(wrong_case):
    (wrong_case / "kernel.ttir").write_bytes("tt.nonsense // größe".encode())
    command = [sys.executable, "-c", "from tilewright.cli.main import main; main()", "check", wrong_case]
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = subprocess.run(command, env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (1, b"")
    assert "größe" in result.stdout.decode()


def test_nothing_to_check_is_an_error(tmp_path):
    assert "holds no recorded case" in refusal("tilewright", "check", tmp_path)
    assert "no such file or folder" in refusal("tilewright", "check", tmp_path / "missing")


def test_bisection_names_a_broken_pass_in_the_native_pipeline(monkeypatch):
    passes = find_target("native").pipeline(Options())
    passes.insert(3, SubtractInstead())
    monkeypatch.setattr("tilewright.targets.native.tile_passes", lambda *options: passes)
    status, out, _ = run("tilewright", "check", EXAMPLE, "--bisect")
    assert status == 1
    assert f"the values first change after subtract-instead (pass 4 of {len(passes)})" in out


def test_bisection_names_a_broken_optimisation_of_the_cpu_level(monkeypatch):
    monkeypatch.setattr(CoalesceLoopsPass, "apply", SubtractInstead.apply)
    status, out, _ = run("tilewright", "check", EXAMPLE, "--bisect")
    assert status == 1
    assert "the values are right without cpu-coalesce-loops" in out


def test_bisection_blames_no_pass_for_a_wrong_kernel(wrong_case):
    assert "before any pass" in run("tilewright", "check", wrong_case, "--bisect").output
    with pytest.raises(tilewright.Error, match="before any pass") as caught:
        tilewright.check_passes([CommonSubexpressionElimination()], wrong_case)
    assert not isinstance(caught.value, tilewright.PassError)


@pytest.mark.parametrize("level", ["tt", "tts"])
def test_users_passes_are_held_to_cases(level):
    sound = CommonSubexpressionElimination()
    tilewright.check_passes([sound], [EXAMPLE], level=level)
    with pytest.raises(tilewright.PassError, match="after subtract-instead"):
        tilewright.check_passes([sound, SubtractInstead(), sound], str(EXAMPLE), level=level)


@pytest.mark.parametrize("level", ["tt", "tts"])
def test_a_pass_that_changes_no_kernel_gets_a_warning(level, caplog):
    cases = [EXAMPLE, ROOT / "tests/corpus/tutorial/libdevice_asin"]
    tilewright.check_passes(named_passes("tt-inline,tt-expand-libdevice"), cases, level=level)
    assert caplog.messages == [
        "warning: tt-inline changed none of the kernels, so these cases do not test it"
    ]


@pytest.mark.parametrize(("broken", "reason"), [(DropMasks(), "outside the array"), (BreakTypes(), "error:")])
def test_a_pass_is_blamed_for_ir_that_fails(broken, reason):
    with pytest.raises(tilewright.PassError, match=f"(?s)after {broken.name}.*{reason}"):
        tilewright.check_passes([broken], EXAMPLE)


def test_a_pass_that_leaves_triton_ir_is_not_taken_on_trust():
    with pytest.raises(tilewright.PassError, match="up to tt-compute-to-linalg, whose output"):
        tilewright.check_passes(find_target("linalg").pipeline(Options()), EXAMPLE)
