"""Launches recorded on a GPU give the same results on the ascend engine, whose race checks are always on."""

import pytest
from support.corpus import SHARED, case_id, cases, needs_shared, sample
from support.recorded import assert_engine_replays

import tilewright
from tilewright.analysis.pto.scalar_loops import scalar_loops
from tilewright.passes.runner import run_passes
from tilewright.runtime.cases import KERNEL_FILE
from tilewright.targets.ascend import ascend_passes


def named(*names):
    return [folder for folder in cases() if case_id(folder) in names]


NEED_F64 = [folder for folder in cases() if "f64" in folder.name or folder.name == "scalar_arguments"]
RUNNABLE = [folder for folder in cases() if folder not in NEED_F64]
CLASSICS = named(
    "tutorial/softmax_online",
    "tutorial/softmax_persistent",
    "tutorial/layer_norm_backward_sum",
    "tutorial/matmul_block_pointers__blockptr",
    "tutorial/matmul_split_k",
    "tutorial/attention_causal_f16",
    "tutorial/attention_full_f32__blockptr",
    "fla/layer_norm__layer_norm_fwd_kernel",
)
# 64-bit division, a histogram, a load by computed positions, and a store with a bound on `i // 2`.
BY_FORMULAS = named(
    "language/integer_arithmetic_i64",
    "language/binned_counts",
    "inductor/upsample_nearest__poi",
    "fla/rotary__rotary_embedding_kernel",
)


def each_case(folders):
    return pytest.mark.parametrize("folder", folders, ids=case_id)


@pytest.mark.slow(keep=6)
@each_case(sorted({*cases("reports"), *CLASSICS, *BY_FORMULAS, *sample(RUNNABLE, 12)}))
def test_a3(folder):
    assert_engine_replays(folder, "ascend")


@pytest.mark.slow(keep=2)
@each_case(sorted({*CLASSICS[:2], *sample(RUNNABLE[3:], 6)}))
def test_a5(folder):
    assert_engine_replays(folder, "ascend", arch="a5")


@pytest.mark.slow(keep=1)
@each_case(sample(RUNNABLE[::-1], 5))
def test_blockified(folder):
    assert_engine_replays(folder, "ascend", blockify=3)


@each_case(NEED_F64)
def test_double_precision_is_refused_at_its_line(folder):
    with pytest.raises(tilewright.Error, match=r"\.py:\d+:\d+: error: .* needs f64"):
        tilewright.load(folder / KERNEL_FILE, "ascend")


@each_case(CLASSICS + BY_FORMULAS)
def test_no_element_is_left_to_the_scalar_unit(folder):
    loops = scalar_loops(run_passes(tilewright.parse(folder / KERNEL_FILE), ascend_passes()))
    assert [loop for loop in loops if not loop.is_hidden] == []


@needs_shared
@pytest.mark.parametrize("source", sorted(SHARED.glob("reports/*.ttir")), ids=lambda path: path.stem)
def test_reported_inputs_compile_to_dmas(source):
    text = tilewright.compile(source, "pto")
    assert "pto.tload" in text
    assert "per_element" not in text
