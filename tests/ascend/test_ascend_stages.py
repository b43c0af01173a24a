"""The stages of the Ascend pipeline run alone on printed IR, and their patterns mix with a user's."""

import numpy as np
import pytest
from support.commands import refusal, run
from support.corpus import ROOT
from xdsl.pattern_rewriter import PatternRewriteWalker

import tilewright
from tilewright.dialects import pto
from tilewright.passes.runner import run_passes
from tilewright.rewriting import apply_patterns, rewrites
from tilewright.syntax.printer import print_module
from tilewright.targets.ascend import structured_to_pto_passes
from tilewright.transforms.ascend.accesses import end_rows_at_mask, read_less, turn_access
from tilewright.transforms.ascend.decompose import DECOMPOSITIONS
from tilewright.transforms.ascend.dots import legalize_dot, start_sums_from_zero
from tilewright.transforms.ascend.reductions import REDUCTION_EXPANSIONS
from tilewright.transforms.pto.lower_pipes import pipe_patterns

FILECHECK = ROOT / "tests/filecheck"
ADD = ROOT / "examples/add/kernel.ttir"


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(
    "name", ["lowering/pto/pipes", "transforms/ascend/split_tiles", "transforms/ascend/remove_addresses"]
)
def test_printing_between_the_stages_changes_nothing(name, arch):
    text = tilewright.compile(FILECHECK / f"{name}.ttir", "tts") if "pipes" in name else None
    in_one_go = tilewright.parse(text or FILECHECK / f"{name}.ttir")
    one_by_one = in_one_go.clone()
    for stage in structured_to_pto_passes(arch):
        run_passes(in_one_go, [stage])
        one_by_one = tilewright.parse(print_module(run_passes(one_by_one, [stage])))
    assert one_by_one.is_structurally_equivalent(in_one_go)


def test_each_stage_is_printed_once():
    errors = run("tilewright", "compile", ADD, "--to", "pto", "--mlir-print-ir-after-all").errors
    headings = [line for line in errors.splitlines() if "IR Dump After" in line]
    stages = structured_to_pto_passes()
    assert all(stage.name in line for stage, line in zip(stages, headings[-len(stages) :], strict=True))
    assert sum("ascend-to-pto" in line for line in headings) == 1


def test_a_given_schedule_is_what_runs():
    text = (FILECHECK / "transforms/ascend/split_tiles.ttir").read_text()
    assert "1x256xf32" in tilewright.compile(text, "pto")
    x = np.linspace(0, 1, 1024, dtype=np.float32)
    y = np.zeros_like(x)
    tilewright.load(text, engine="ascend")[1](x, y)
    assert (y == np.exp(x)).all()


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("ascend-split-tiles", "run ascend-choose-schedule first"),
        ("ascend-plan-launch", "run ascend-partition first"),
        ("ascend-to-pto", "run ascend-partition first"),
    ],
)
def test_a_stage_names_the_one_that_it_needs(stage, message):
    assert message in refusal("tilewright-opt", f"--{stage}", stdin=tilewright.compile(ADD, "tts"))


@pytest.mark.parametrize("schedule", ["3", '{tile_words = "many"}', "{tile_words = 0}"])
def test_a_bad_schedule_is_refused(schedule):
    text = f"module attributes {{ascend.schedule = {schedule}}} {{ tt.func public @k() {{ tt.return }} }}"
    with pytest.raises(tilewright.CompileError, match=r"tile_words|at least 256 words"):
        tilewright.compile(text, "pto")


@pytest.mark.parametrize("name", ["decompose", "legalize_dots", "shape_accesses", "expand_reductions"])
def test_the_patterns_reach_a_fixed_point_together(name):
    module = tilewright.parse(FILECHECK / f"transforms/ascend/{name}.ttir")
    patterns = (
        *(DECOMPOSITIONS, REDUCTION_EXPANSIONS, legalize_dot, start_sums_from_zero),
        *(read_less, turn_access, end_rows_at_mask),
    )
    assert apply_patterns(module, *patterns, repeatedly=True)
    module.verify()


def test_the_pipe_patterns_mix_with_a_users():
    @rewrites(pto.AddPtrOp)
    def twice_as_far(b, op):
        return pto.AddPtrOp(op.ptr, b.mul(op.offset, 2))

    module = tilewright.parse(FILECHECK / "transforms/pto/lower_pipes.pto")
    apply_patterns(module, twice_as_far, pipe_patterns(module))
    opened = next(op for op in module.walk() if isinstance(op, pto.PipeInitOp))
    assert opened.slot_buffer.owner.offset.owner.name == "arith.muli"


def test_the_pipe_patterns_run_under_the_stock_walker():
    module = tilewright.parse(FILECHECK / "transforms/pto/lower_pipes.pto")
    PatternRewriteWalker(pipe_patterns(module)).rewrite_module(module)
    assert sum(isinstance(op, pto.TPushOp) for op in module.walk()) == 2
