"""The kinds of kernel for which PTO compilers have given wrong numbers, or slow code."""

import numpy as np
import pytest
from support.pto_checks import compiled, flag_pairs, races_without
from support.pto_programs import Program

from tilewright.dialects import pto

SHAPE = (16, 16)
A, B = np.random.default_rng(0).integers(-3, 4, (2, *SHAPE)).astype("f")

each_arch = pytest.mark.parametrize("arch", ["a3", "a5"])
each_count = pytest.mark.parametrize("trips", [0, 1, 5])


@each_arch
@each_count
def test_a_loop_that_may_never_run_stands_between_producer_and_consumer(arch, trips):
    k = Program(arch)
    tile, total = k.load(A), k.load(B)
    with k.loop(k.parameter(trips)):
        k.op("tadd", total, tile, total)
    out = k.store(k.op("tmul", total, tile, total))
    k.run()
    np.testing.assert_array_equal(out, (B + trips * A) * A)


@each_arch
@each_count
@pytest.mark.parametrize("mnemonic", ["tmov", "tinsert"])
def test_an_accumulator_feeds_the_next_product(arch, trips, mnemonic):
    k, half = Program(arch), np.float16
    shift = np.roll(np.eye(16, dtype=half), 1, axis=1)
    staged, right, acc = k.load(A.astype(half), "mat"), k.to_cube(shift, "right"), k.tile("f", SHAPE, "acc")
    left = k.op("tmov", staged, k.tile(half, SHAPE, "left"))
    k.op("tmatmul", left, right, acc)
    with k.loop(k.parameter(trips)):
        k.op(mnemonic, acc, *[k.index(0)] * (2 if mnemonic == "tinsert" else 0), staged)
        k.op("tmatmul", k.op("tmov", staged, left), right, acc)
    out = k.store(acc)
    k.run()
    np.testing.assert_array_equal(out, np.roll(A, trips + 1, axis=1))


@each_count
def test_an_op_that_also_uses_the_scalar_unit(trips):
    """`tci` writes from the scalar unit, so the store that reads its tile must hold that unit too."""
    k, out = Program(), np.zeros((5, 16), np.int32)
    pointer, row = k.parameter(out), k.tile(np.int32, (1, 16))
    with k.loop(k.parameter(trips)) as i:
        start = k.define(f"arith.index_cast {i} : index to i32", "i32")
        k.op("tstore", k.op("tci", start, row), k.view(pointer, (1, 16), (i, 0)))
    k.run()
    np.testing.assert_array_equal(out[:trips], np.add.outer(range(trips), range(16)))
    module = compiled(k.text)
    (hold,) = (pair for pair in flag_pairs(module) if pair[0].route == ("PIPE_MTE3", "PIPE_S"))
    assert races_without(module, hold)


@each_arch
@pytest.mark.parametrize("streams", [4, 12])
def test_many_streams_put_no_full_barrier_in_the_loop(arch, streams):
    k, data = Program(arch), np.arange(5 * streams * 64, dtype="f").reshape(-1, 64)
    out, tiles = np.zeros_like(data), [k.tile("f", (1, 64)) for _ in range(streams)]
    source, target = k.parameter(data), k.parameter(out)
    with k.loop(k.parameter(5)) as i:
        rows = [(k.arith("addi", k.arith("muli", i, streams), stream), 0) for stream in range(streams)]
        for row, tile in zip(rows, tiles):
            k.op("tload", k.view(source, (1, 64), row), tile)
        for tile in tiles:
            k.op("tneg", tile, tile)
        for row, tile in zip(rows, tiles):
            k.op("tstore", tile, k.view(target, (1, 64), row))
    k.run()
    np.testing.assert_array_equal(out, -data)
    module = compiled(k.text)
    barriers = [op for op in module.walk() if isinstance(op, pto.BarrierOp)]
    assert [op.next_op.name for op in barriers if op.held_pipe == "PIPE_ALL"] == ["func.return"]
    needed = [races_without(module, pair, [(5,)]) for pair in flag_pairs(module)]
    assert sum(needed) >= 0.9 * len(needed)


@each_arch
def test_a_window_keeps_the_strides_of_its_parent(arch):
    k, wide = Program(arch), np.hstack([A, B])
    tile = k.load(wide)
    inner = k.subset(k.subset(tile, (4, 8), (8, 24)), (2, 8), (4, 8))
    window = k.store(k.op("tneg", inner, inner))
    whole = k.store(tile)
    k.run()
    expected = wide.copy()
    expected[6:10, 16:24] *= -1
    np.testing.assert_array_equal(whole, expected)
    np.testing.assert_array_equal(window, expected[6:10, 16:24])


@each_count
def test_tiles_swapped_by_a_loop(trips):
    k = Program()
    first, second = k.load(A), k.load(B)
    x, y, type = first._replace(name="%x"), second._replace(name="%y"), first.type
    bounds = f"{k.index(0)} to {k.parameter(trips)} step {k.index(1)}"
    with k.region(
        f"%last:2 = scf.for %i = {bounds} iter_args(%x = {first}, %y = {second}) -> ({type}, {type})"
    ):
        k.op("tadd", x, y, x)
        k.line(f"scf.yield %y, %x : {type}, {type}")
    out = k.store(first._replace(name="%last#1"))
    k.run()
    a, b = A, B
    for _ in range(trips):
        a, b = b, a + b
    np.testing.assert_array_equal(out, b)


@pytest.mark.parametrize("valid", [(1, 1), (5, 11), SHAPE])
def test_valid_sizes_given_at_run_time(valid):
    k, out = Program(), np.full(SHAPE, 9, "f")
    sizes = [k.parameter(size) for size in valid]
    tile = k.op("tload", k.view(k.parameter(A), sizes, strides=(16, 1)), k.tile("f", SHAPE, valid=sizes))
    k.op("tstore", k.op("tabs", tile, tile), k.view(k.parameter(out), sizes, strides=(16, 1)))
    k.run()
    part = abs(A[: valid[0], : valid[1]])
    np.testing.assert_array_equal(out, np.pad(part, [(0, 16 - size) for size in valid], constant_values=9))


def test_a_callee_packs_its_tiles_when_the_caller_needs_the_room():
    k, data = Program(), np.arange(3 * 16 * 1024, dtype="f").reshape(3, 16, 1024)
    held, pointer = k.load(data[0]), k.parameter(data[1:])
    with k.call("negate"):
        for row in (0, 16, 0):
            view = k.view(pointer, held.shape, (row, 0))
            tile = k.op("tload", view, k.tile("f", held.shape))
            k.op("tstore", k.op("tneg", tile, tile), view)
    out = k.store(held)
    expected = data * [[[1]], [[1]], [[-1]]]
    k.run()
    np.testing.assert_array_equal([out, *data[1:]], expected)


@each_count
def test_a_callee_with_its_own_flags_finishes_before_the_next_call(trips):
    k, middle, out = Program(), np.zeros_like(A), np.zeros_like(A)
    pointers = [k.parameter(array) for array in (A, middle, out)]
    count = k.parameter(trips)

    def copy(name, source, target):
        with k.call(name):
            tile = k.op("tload", k.view(source, SHAPE), k.tile("f", SHAPE))
            for verb in ("set", "wait"):
                k.line(f"pto.{verb}_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]")
            k.op("tstore", tile, k.view(target, SHAPE))

    copy("first", *pointers[:2])
    with k.loop(count):
        copy("second", *pointers[1:])
    k.run()
    np.testing.assert_array_equal(out, A * bool(trips))


@each_count
def test_a_flag_that_stays_set_across_a_call_has_an_id_of_its_own(trips):
    k, copy = Program(), np.zeros_like(B)
    source, target, count = k.parameter(B), k.parameter(copy), k.parameter(trips)
    held = k.load(A)
    with k.loop(count), k.call("copy_one"):
        first, _ = (k.op("tload", k.view(source, SHAPE), k.tile("f", SHAPE)) for _ in range(2))
        k.op("tstore", first, k.view(target, SHAPE))
    out = k.store(held)
    k.run()
    np.testing.assert_array_equal([out, copy], [A, B * bool(trips)])
