"""A batched kernel does what its programs did one by one, on any grid."""

import logging

import numpy as np
import pytest
from support.bench import MIDDLE, assert_same_outcome, native, outcome, rewritten, sketch
from support.blockify_patterns import KERNELS
from support.corpus import SHARED, case_id, cases, needs_shared, sample
from support.engines import each_engine
from support.recorded import assert_engine_replays

import tilewright
from tilewright.analysis.explanation import explain_accesses
from tilewright.dialects import tt
from tilewright.limits import MAX_TILE_ELEMENTS
from tilewright.passes.runner import run_passes
from tilewright.syntax.printer import print_module
from tilewright.targets.structured import structured_passes
from tilewright.transforms.blockify.auto_blockify import AutoBlockifyPass

ONE_AXIS = [((7,), 5, 3), ((1,), 2, 0), ((6,), 3, 1)]
SEVERAL_AXES = [(grid, 5, 3) for grid in [(3, 4, 2), (1, 3, 1), (1, 1, 4), (2, 1, 3), (5, 2, 1), (7, 1, 1)]]


def batched(source, size):
    return print_module(run_passes(tilewright.parse(source), [AutoBlockifyPass(size)]))


def launches_of(name):
    return SEVERAL_AXES if name.startswith(("counts", "update", "tickets")) else ONE_AXIS


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("name", KERNELS)
def test_batching_keeps_the_values(name):
    build, program_loops = KERNELS[name]
    source = sketch(build)
    text = batched(source, 3)
    assert "auto_blockify_size = 3" in text
    assert text.count("auto_blockify_loop") == program_loops
    kernels = {"3, as printed": tilewright.load(text, engine="reference"), "3, native": native(source, 3)}
    for size in (2, 8, 32):
        kernels[f"{size}, as views"] = rewritten(source, structured_passes(size))
    assert_same_outcome(source, kernels, launches_of(name))


def add(k):
    i = k.pid() * 16 + k.arange(16)
    k.store(k.out + i, k.load(k.x + i, i < k.n) + k.load(k.y + k.arange(16)), i < k.n)


def test_strides_and_intervals_survive_and_uniform_values_stay_narrow():
    module = run_passes(tilewright.parse(sketch(add)), structured_passes(blockify=5))
    found = [(access.shape, access.form, access.mask) for access in explain_accesses(module)]
    assert found == [
        ((80,), "strided", "intervals"),
        ((16,), "strided", "none"),
        ((80,), "strided", "intervals"),
    ]


@pytest.mark.parametrize("name", [name for name in KERNELS if name.startswith("id_split")])
def test_split_ids_keep_their_strides(name):
    module = run_passes(tilewright.parse(sketch(KERNELS[name][0])), structured_passes(blockify=5))
    assert {(access.form, access.mask) for access in explain_accesses(module)} == {("strided", "intervals")}


@pytest.mark.slow
def test_programs_are_numbered_past_32_bits():
    def count_the_first_column(k):
        k.atomic("add", k.out, 1, k.pid("y") < 1)

    arrays = outcome(native(sketch(count_the_first_column), blockify=2**16), (2**16 + 5, 2**16 + 1), 0, 0)
    assert arrays[-4 * MIDDLE] == 2**16 + 5


def test_size_one_changes_nothing():
    assert batched(sketch(add), 1) == print_module(tilewright.parse(sketch(add)))


@pytest.mark.parametrize("size", [0, -3, MAX_TILE_ELEMENTS + 1])
def test_size_out_of_range_is_refused(size):
    with pytest.raises(tilewright.Error, match=f"auto-blockify-size must be from 1 to .*, not {size}"):
        batched(sketch(add), size)


def test_tile_past_the_limit_is_refused():
    with pytest.raises(tilewright.Error, match=r"<text>:\d+:\d+: error: .* would need a 262145x16 tile"):
        batched(sketch(add), MAX_TILE_ELEMENTS // 16 + 1)


def spin_lock(k):
    k.repeat([k.n], lambda _: k.compare_and_swap(k.out, 0, 1).compare("ne", 0), lambda n: [n])
    k.store(k.out + 1, k.load(k.out + 1) + k.pid())
    k.atomic("exch", k.out, 0)


def wait_for_the_neighbour(k):
    turn = lambda _: k.load(k.out, attributes="{isVolatile = true}") < k.pid()  # noqa: E731
    k.repeat([k.n], turn, lambda n: [n])
    k.store(k.out, k.pid() + 1)


def look_back_with_plain_loads(k):
    k.repeat([k.pid()], lambda i: i > 0, lambda i: [i - k.load(k.out + i)])
    k.store(k.out + k.pid() + 1, 1)


def print_the_id(k):
    k.lines.append(f'tt.print "id: " {{hex = false, isSigned = array<i32: 1>}} : {k.pid()} : i32')
    k.show(k.pid())


@each_engine
@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (spin_lock, "may wait"),
        (wait_for_the_neighbour, "may wait"),
        (look_back_with_plain_loads, "may wait"),
        (print_the_id, "prints"),
    ],
)
def test_kernel_that_is_left_unbatched_gets_a_remark(build, reason, engine, caplog):
    source = sketch(build)
    with caplog.at_level(logging.WARNING, "tilewright"):
        assert "auto_blockify" not in batched(source, 4)
    (remark,) = caplog.messages
    assert (
        remark.startswith("<text>:") and "remark: 'kernel' is left unbatched" in remark and reason in remark
    )
    assert_same_outcome(source, {engine: tilewright.load(source, engine=engine, blockify=4)}, ONE_AXIS)


@each_engine
def test_batched_kernel_is_not_batched_again(engine, caplog):
    source = sketch(KERNELS["counts_by_xyz"][0])
    twice = tilewright.load(batched(source, 3), engine=engine, blockify=2)
    assert_same_outcome(source, {engine: twice}, SEVERAL_AXES)


EARLY_RETURN = """
tt.func private @count(%out: !tt.ptr<i32>) attributes {noinline = true} {
  %id = tt.get_program_id x : i32
  %one = arith.constant 1 : i32
  %cell = tt.addptr %out, %id : !tt.ptr<i32>, i32
  %old = tt.atomic_rmw add, acq_rel, gpu, %cell, %one : (!tt.ptr<i32>, i32) -> i32
  tt.return
}
tt.func public @kernel(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %i: !tt.ptr<i32>, %out: !tt.ptr<i32>,
                       %n: i32, %m: i32) {
  %id = tt.get_program_id x : i32
  tt.call @count(%out) : (!tt.ptr<i32>) -> ()
  %past = arith.cmpi sge, %id, %n : i32
  cf.cond_br %past, ^leave, ^stay
^leave:
  tt.return
^stay:
  tt.call @count(%out) : (!tt.ptr<i32>) -> ()
  tt.return
}
"""


@each_engine
def test_early_return_and_callees_need_no_program_loop(engine):
    assert "auto_blockify_loop" not in batched(EARLY_RETURN, 4)
    arrays = outcome(tilewright.load(EARLY_RETURN, engine=engine, blockify=4), (7,), 5, 0)
    assert arrays[-4 * MIDDLE :][:9].tolist() == [2, 2, 2, 2, 2, 1, 1, 0, 0]


@each_engine
def test_assertion_fails_in_a_live_program(engine):
    def build(k):
        k.lines.append(f'tt.assert {k.pid() < k.n}, "too far" : i1')

    kernel = tilewright.load(sketch(build), engine=engine, blockify=4)
    outcome(kernel, (5,), 5, 0)
    with pytest.raises(tilewright.Error, match="too far"):
        outcome(kernel, (6,), 5, 0)


def test_rewritten_ops_keep_their_locations():
    def positions(module):
        return [op.location for op in module.walk() if isinstance(op, tt.LoadOp | tt.StoreOp)]

    original = tilewright.parse(sketch(add))
    assert positions(run_passes(original.clone(), [AutoBlockifyPass(3)])) == positions(original)


@needs_shared
@each_engine
@pytest.mark.parametrize("piece", ["00", "01"])
def test_triton_ascends_own_inputs(piece, engine):
    path = SHARED / f"peer-inputs/triton-ascend/autoblockify/AutoBlockify__auto_blockify__{piece}.mlir"
    text = batched(path, 5)
    assert "auto_blockify_size = 5" in text and "auto_blockify_loop" not in text
    array = np.ones(64, np.float32)
    tilewright.load(text, engine=engine)[7, 9](array)
    assert array.tolist() == [0] * 56 + [1] * 8


@pytest.mark.slow(keep=6)
@pytest.mark.parametrize(("engine", "size"), [("reference", 3), ("reference", 8), ("native", 3)])
@pytest.mark.parametrize("folder", sample(cases(), 16), ids=case_id)
def test_recorded_cases(folder, engine, size):
    assert_engine_replays(folder, engine, blockify=size)
