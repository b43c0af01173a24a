"""Each shortcut of the native engine agrees with the reference engine, at the edges where it might not."""

import numpy as np
import pytest
from support.native import changing_passes
from support.random_values import convert
from support.sketch import Sketch

import tilewright
from tilewright.runtime.guards import between_guards

pytestmark = pytest.mark.usefixtures("each_width")

SIZE = 1 << 14
BLOCK = 512
ROW_LENGTHS = [-3, 0, 1, 15, 63, 64, 65, 128, 300, 447, 448, 449, 511, 512, 600]


def new_kernel():
    return Sketch(x="*i32", out="*i32", n="i32", m="i32")


def assert_as_reference(kernel, launches, data=None, *, by):
    """The pass `by` must have changed the kernel, unless that is None."""
    assert by is None or by in changing_passes(kernel.text())
    data = np.random.default_rng(0).integers(-99, 100, SIZE, np.int32) if data is None else data
    engines = [tilewright.load(kernel.text(), engine) for engine in ("native", "reference")]
    has_written = False
    for grid, n, m in launches:
        outs = [between_guards(np.full(SIZE, 7, np.int32)) for _ in engines]
        for engine, out in zip(engines, outs):
            engine[grid](between_guards(data), out, n, m)
        np.testing.assert_array_equal(*outs, err_msg=f"{grid=}, {n=}, {m=}")
        has_written |= (outs[0] != 7).any()
    assert has_written


@pytest.mark.parametrize("op", ["addi", "maxsi", "xori", "muli"])
def test_padding_counts_in_reductions_and_is_stored(op):
    k = new_kernel()
    lane = k.arange(BLOCK)
    row = k.load(k.x + k.pid() * BLOCK + lane, lane < k.n, other=101)
    other = k.load(k.x + lane, lane < k.m, other=-3)
    mixed = (row - row.fold(op, 0)) * other
    k.store(k.out + k.pid() * BLOCK + lane, mixed + mixed.fold(op, 0) + mixed.fold("addi", 0, scan=True))
    assert_as_reference(
        k,
        [((3,), n, m) for n in ROW_LENGTHS for m in (0, 200)],
        by="cpu-trim-padding" if op in ("addi", "maxsi") else None,
    )


@pytest.mark.parametrize("predicate", ["slt", "sle", "sgt", "sge", "ult", "eq"])
def test_a_comparison_of_lane_numbers_settles_only_where_it_does(predicate):
    k = new_kernel()
    lane = k.arange(BLOCK)
    row = k.where((k.m + lane).compare(predicate, k.n), k.load(k.x + lane, lane < 10, other=3), 5)
    k.store(k.out + lane, row + row.fold("addi", 0))
    wrapping = [(2**31 - 290, 2**31 - 300), (-(2**31) + 10, 2**31 - 300), (2**31 - 1, -(2**31))]
    assert_as_reference(
        k,
        [((1,), n, m) for n, m in [*((n, 0) for n in ROW_LENGTHS), (28, -100), *wrapping]],
        by="cpu-vectorize",
    )


def test_each_row_has_its_own_padding():
    k = new_kernel()
    row, lane = k.arange(4)[:, None], k.arange(BLOCK)[None, :]
    tile = k.load(k.x + row * BLOCK + lane, (row < k.m) & (lane < k.n), other=2) * (row + 1)
    centred = tile - tile.fold("addi", 1)[:, None]
    k.store(
        k.out + row * BLOCK + lane,
        centred + centred.fold("minsi", 1)[:, None] + tile.fold("addi", 0)[None, :],
    )
    assert_as_reference(k, [((1,), n, m) for n in ROW_LENGTHS for m in (3, 4)], by="cpu-trim-padding")


def test_gathered_lanes_that_lie_in_order():
    k = new_kernel()
    lane = k.arange(64)
    place = k.load(k.x + k.m + lane)
    k.store(k.out + place, k.load(k.x + place, lane < k.n, other=-1) + 1, lane < k.n)
    data = np.arange(SIZE, dtype=np.int32)
    data[[70, 71]] = 71, 70
    data[128:192] = np.arange(SIZE - 40, SIZE + 24)
    assert_as_reference(
        k, [((1,), 64, 0), ((1,), 50, 3), ((1,), 64, 64), ((1,), 40, 128)], data, by="cpu-vectorize"
    )


def test_prefetching_past_the_last_tile_touches_nothing():
    k = new_kernel()
    place = (k.pid() * 8 + k.arange(8))[:, None] * 128 + k.arange(128)[None, :]
    tile = k.load(k.x + place)
    k.store(k.out + place, tile - tile.fold("maxsi", 1)[:, None] + tile.fold("minsi", 1)[:, None])
    assert "llvm.prefetch" in tilewright.compile(k.text(), to="llvm")
    assert_as_reference(k, [((SIZE // 1024,), 0, 0)], by="cpu-prefetch")


def test_final_additions_follow_their_place_and_bounds():
    k = new_kernel()
    lane, group = k.arange(32), k.pid() // k.m
    row = k.load(k.x + k.pid() * 32 + lane)
    k.atomic("add", k.out + group * 20 + lane, row, lane < k.n + k.pid() // 7)
    k.atomic("add", k.out + 9000 + k.arange(2)[:, None] * k.m + lane[None, :], row[None, :])
    k.atomic("add", k.out + 10000 + group, row.fold("addi", 0), k.pid() < 30)
    assert_as_reference(
        k, [((50,), n, m) for n in (-2, 20, 32) for m in (1, 3, 100)], by="cpu-privatize-atomics"
    )


def test_an_addition_that_its_program_can_see_is_not_put_off():
    k = new_kernel()
    own = k.out + k.pid() * 16 + k.arange(16)
    k.atomic("add", own, k.n)
    k.store(own + 4096, k.load(own))
    assert "cpu-privatize-atomics" not in changing_passes(k.text())
    assert_as_reference(k, [((5,), 3, 0)], by=None)


@pytest.mark.parametrize(
    ("down", "across", "order"), [("x", "y", "1, 0, 2"), ("y", "x", "0, 1, 2"), ("x", "z", "2, 0, 1")]
)
def test_programs_go_along_rows_first(down, across, order):
    k = new_kernel()
    row, column = k.pid(down) * 4 + k.arange(4), k.pid(across) * 16 + k.arange(16)
    place = row[:, None] * k.n + column[None, :]
    k.store(k.out + place, k.load(k.x + place) + k.pid(down) * 1000 + k.pid(across))
    assert f"order = array<i64: {order}>" in tilewright.compile(k.text(), "cpu")
    assert_as_reference(k, [((3, 5, 2), 100, 0)], by="cpu-order-grid" if order != "0, 1, 2" else None)


@pytest.mark.slow(keep=10)
@pytest.mark.parametrize(("op", "axis"), [("addi", 0), ("addi", 1), ("xori", 1), ("andi", 0), ("muli", 1)])
@pytest.mark.parametrize("use", ["plain", "masked", "seen in the loop", "seen after it"])
def test_accumulators_that_are_reduced_after_their_loop(op, axis, use):
    k = new_kernel()
    row, lane = k.arange(4)[:, None], k.arange(128)[None, :]

    def trip(step, total):
        updated = k.binary(op, k.load(k.x + step * 512 + row * 128 + lane) | 1, total)
        if use == "seen in the loop":
            k.store(k.out + 1024 + row * 128 + lane, total)
        return [k.where(lane + step < k.m, updated, total) if use == "masked" else updated]

    (total,) = k.loop(k.n, [row * 6 + lane * 2 + 1], trip)
    reduced = total.fold(op, axis)
    k.store(k.out + k.arange(reduced.shape[0]), reduced)
    if use == "seen after it":
        k.store(k.out + 1024 + row * 128 + lane, total)
    assert_as_reference(
        k, [((1,), n, 100) for n in (0, 1, 5)], by=None if "seen" in use else "cpu-reduce-in-loop"
    )


def test_tiles_that_lie_across_their_rows():
    k = new_kernel()
    row, column = k.arange(32)[:, None], k.arange(16)[None, :]
    place, inside = row + column * 40, (row < k.n) & (column < k.m)
    tile = k.where(inside, k.load(k.x + place, inside) * row - column, k.n)
    k.store(k.out + place, tile + 1, inside)
    k.store(k.out + 1000 + k.arange(32), tile.fold("addi", 1))
    k.store(k.out + 2000 + k.arange(16), (tile * tile).fold("maxsi", 0))
    assert_as_reference(k, [((1,), 32, 16), ((1,), 19, 5)], by="cpu-cancel-transposes")


@pytest.mark.parametrize("is_also_reduced", [False, True])
def test_a_product_that_is_stored_in_part(is_also_reduced):
    k = new_kernel()
    row, column, depth = k.arange(16)[:, None], k.arange(128)[None, :], k.arange(16)

    def trip(step, total):
        a, b = (
            k.load(k.x + step + row * 16 + depth[None, :]),
            k.load(k.x + step + depth[:, None] * 128 + column),
        )
        return [k.op(f"tt.dot {a}, {b}, {total} : {a.type} * {b.type} -> {total.type}", total.shape, "i32")]

    (total,) = k.loop(3, [row + column], trip)
    inside = (k.pid() * 16 + row < k.n) & (column < k.m)
    k.store(k.out + (k.pid() * 16 + row) * 128 + column, total // 3, inside)
    if is_also_reduced:
        k.store(k.out + 8192 + k.pid() * 16 + k.arange(16), total.fold("addi", 1))
    assert_as_reference(
        k,
        [((2,), n, m) for n in (0, 1, 7, 12, 13, 29, 32) for m in (1, 64, 65, 128)],
        by="cpu-demanded-elements",
    )


def test_a_flag_is_never_ahead_of_the_addition_before_it():
    k = new_kernel()
    flags = k.atomic("or", k.x + 1 + k.arange(8), 0, None, "acquire, gpu").fold("addi", 0)
    k.store(k.out + k.pid(), k.atomic("or", k.x, 0, None, "acquire, gpu") - flags)
    k.atomic("add", k.x, 1, None, "relaxed, gpu")
    k.atomic("add", k.x + 1 + k.pid(), 1, None, "release, gpu")
    counts, leads = np.zeros(9, np.int32), np.full(8, -1, np.int32)
    tilewright.load(k.text())[8](counts, leads, 0, 0)
    assert counts.tolist() == [8] + [1] * 8
    assert (leads >= 0).all()


def dot(k, a, b, c):
    return k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, c.element)


def tiled_product(element="i32", *, turned=False, columns=32):
    """`out = x @ x` on matrices of `n` by `n`, a tile of the result to a program."""
    k = new_kernel()
    row, column = (k.pid() * 16 + k.arange(16))[:, None], (k.pid("y") * columns + k.arange(columns))[None, :]

    def operand(place, inside):
        tile = k.load(k.x + place, inside)
        return tile if element == "i32" else tile.cast("arith.trunci", element)

    def trip(step, total):
        depth = step * 16 + k.arange(16)
        a = operand(row * k.n + depth[None, :], (row < k.n) & (depth[None, :] < k.n))
        place = depth[:, None] + column * k.n if turned else depth[:, None] * k.n + column
        return [dot(k, a, operand(place, (depth[:, None] < k.n) & (column < k.n)), total)]

    (total,) = k.loop((k.n + 15) // 16, [k.constant(0).broadcast((16, columns))], trip)
    k.store(k.out + k.m + row * k.n + column, total, (row < k.n) & (column < k.n))
    return k


@pytest.mark.parametrize("by", ["cpu-memoize", "cpu-pack-matmuls"])
@pytest.mark.parametrize("element", ["i32", "i8"])
@pytest.mark.parametrize("turned", [False, True])
def test_operands_that_programs_share(by, element, turned):
    launches = [((-(-n // 16), -(-n // 32)), n, 0) for n in (1, 7, 40, 100)]
    assert_as_reference(tiled_product(element, turned=turned), launches, by=by)


def test_kept_operands_do_not_outlive_their_launch():
    kernel = tilewright.load(tiled_product().text())
    x, out = np.zeros((64, 64), np.int32), np.zeros((64, 64), np.int32)
    for number in (1, 2):
        x[:] = number
        kernel[4, 2](x, out, 64, 0)
        assert (out == 64 * number**2).all()


def test_a_table_that_is_too_small_drops_its_oldest_tiles(monkeypatch):
    monkeypatch.setattr("tilewright.transforms.cpu.memoize._MOST_SLOTS", 3)
    assert_as_reference(tiled_product(), [((-(-n // 16), 4), n, 0) for n in (20, 40, 100)], by="cpu-memoize")


def test_an_operand_that_an_earlier_program_overwrites_is_read_again(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "1")
    k = new_kernel()
    place = k.arange(16)[:, None] * 16 + k.arange(16)[None, :]
    tile = k.load(k.x + place)
    k.store(k.out + place, dot(k, tile, tile, k.constant(1).broadcast((16, 16))) & 7)
    memories = [np.arange(256, dtype=np.int32) for _ in range(2)]
    for engine, memory in zip(("native", "reference"), memories):
        tilewright.load(k.text(), engine)[5](memory, memory, 0, 0)
    np.testing.assert_array_equal(*memories)


@pytest.mark.parametrize("shift", [-9, -1, 0, 1, 9, 300])
def test_a_store_that_overlaps_its_load(shift):
    k = new_kernel()
    k.store(k.out + k.arange(256), k.load(k.x + k.arange(256)) + 1)
    assert tilewright.compile(k.text(), "cpu").count("cpu.loop") == 1
    memory = np.arange(1024, dtype=np.int32)
    tilewright.load(k.text())[1](memory[100:], memory[100 + shift :], 0, 0)
    assert memory[100 + shift : 356 + shift].tolist() == list(range(101, 357))


@pytest.mark.parametrize("divisor", ["n", 24])
def test_a_flat_index_that_is_taken_apart(divisor):
    k = new_kernel()
    width = k.n if divisor == "n" else divisor
    flat = k.pid() * 256 + k.arange(256) + k.m
    inside = (flat >= 0) & (flat < 700)
    row = k.load(k.x + flat // width, inside) & 63
    column = flat % width
    k.store(k.out + flat, k.load(k.x + row * 100 + column, inside & (column > 2), -1), inside)
    assert "cpu.segment %" in tilewright.compile(k.text(), "cpu")
    assert_as_reference(k, [((3,), n, m) for n in (1, 3, 8, 50, 1000) for m in (0, -13)], by="cpu-vectorize")


def test_rows_that_many_threads_add_to(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "4")
    k = new_kernel()
    row = (k.load(k.x + (k.pid() & 1023) * 4 + k.arange(4)) & 3)[:, None]
    column = k.arange(512)[None, :]
    k.atomic("add", k.out + row * 700 + column, column + 1, column < k.n)
    assert_as_reference(k, [((600,), 500, 0)], by="cpu-lock-atomics")


def test_short_axes_share_a_vector():
    k = new_kernel()
    cube = k.load(k.x + k.arange(64)).reshape(2, 2, 2, 2, 2, 2)
    for axis in range(6):
        others = cube.fold("xori", axis)[tuple(None if at == axis else ... for at in range(6))]
        cube = (cube ^ others) * 3 + cube
    k.store(k.out + k.arange(64), cube.reshape(64))
    assert_as_reference(k, [((1,), 0, 0)], by="cpu-coalesce-loops")


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("shape", [(4, 4), (8, 32), (12, 20)])
def test_transposes_in_registers(element, shape):
    k = new_kernel()
    size = shape[0] * shape[1]
    tile = convert(k.load(k.x + k.arange(size)), element).reshape(*shape).permute(1, 0)
    k.store(k.out + k.arange(size), convert(tile, "i32").reshape(size))
    assert_as_reference(k, [((1,), 0, 0)], by="cpu-transpose-in-registers")


@pytest.mark.parametrize("count", [2, 4])
def test_stores_that_fill_each_others_gaps(count):
    k = new_kernel()
    row, column = k.arange(2)[:, None], k.arange(32)[None, :]
    for place in reversed(range(count)):
        tile = k.load(k.x + place * 64 + row * 32 + column)
        k.store(k.out + row * k.m + column * count + place, tile, column < k.n)
    launches = [((1,), n, pitch) for n in (32, 19) for pitch in (128, 1, 131, 7)]
    assert_as_reference(k, launches, by="cpu-interleave-writes")


@pytest.mark.parametrize("over", ["programs", "trips"])
def test_looking_ahead_stops_at_the_end_of_the_table(over):
    k = new_kernel()

    def copy_row(step):
        row = k.load(k.x + (SIZE - k.n) + step) & 63
        k.store(k.out + step * 128 + k.arange(128), k.load(k.x + row * 128 + k.arange(128)))
        return []

    copy_row(k.pid()) if over == "programs" else k.loop(k.n, [], copy_row)
    launches = [((n if over == "programs" else 1,), n, 0) for n in (1, 2, 9)]
    assert_as_reference(k, launches, by="cpu-look-ahead")


@pytest.mark.parametrize("grid", [(3, 5, 2), (1, 7, 1), (4, 1, 3)])
@pytest.mark.parametrize("axis", "yz")
def test_each_program_runs_once_when_an_argument_orders_the_grid(grid, axis):
    k = new_kernel()
    own = (k.pid("z") * 8 + k.pid("y")) * 8 + k.pid()
    tile = k.load(k.x + k.pid() * k.m + k.pid(axis) * k.n + k.arange(64))
    k.atomic("add", k.out + own, tile.fold("addi", 0))
    assert_as_reference(k, [(grid, 64, 500), (grid, 500, 64), (grid, 0, 0)], by="cpu-band-grid")


def test_each_program_runs_once_in_bands_of_a_product():
    k = new_kernel()
    lane = k.arange(64)
    a, b = (k.load(k.x + (at & 63) + lane[:, None] + lane[None, :]) for at in (k.pid() // k.n, k.pid() % k.n))
    total = dot(k, a, b, k.constant(0).broadcast((64, 64))).fold("addi", 1).fold("addi", 0)
    k.atomic("add", k.out + k.pid("y") * 100 + k.pid(), total)
    launches = [((30, 1), 3, 0), ((31, 2), 5, 0), ((7, 1), 9, 0), ((7, 1), 1, 0), ((5, 1), -2, 0)]
    assert_as_reference(k, launches, by="cpu-band-grid")


@pytest.mark.parametrize("op", ["divsi", "remsi", "divui", "remui"])
def test_vectors_of_integers_are_divided_exactly(op):
    k = new_kernel()
    k.store(k.out + k.arange(64), k.binary(op, k.load(k.x + k.arange(64)), k.n))
    data = np.resize(np.int32([2**31 - 1, -(2**31) + 1, 2**31 - 2, -1, 0, 1, 49, -49, 2**30, 16777217]), SIZE)
    divisors = (1, -1, 2, 7, 49, -3, 2**31 - 1, 2**31 - 2, -(2**31))
    assert_as_reference(k, [((1,), n, 0) for n in divisors], data, by="cpu-divide-in-floats")


@pytest.mark.parametrize("element", ["i8", "i32", "bf16", "f32", "f64"])
def test_a_few_rows_times_a_transpose(element):
    k = new_kernel()
    row, column, depth = k.arange(8)[:, None], k.arange(16)[None, :], k.arange(64)
    places = row * 64 + depth[None, :], 1000 + column * 64 + depth[:, None]
    a, b = (convert(k.load(k.x + place), element) for place in places)
    start = convert(row + column, {"i8": "i32", "bf16": "f32"}.get(element, element))
    k.store(k.out + row * 16 + column, convert(dot(k, a, b, start), "i32"), (row < k.n) & (column < k.m))
    assert "panel = 1 :" in tilewright.compile(k.text(), "cpu")
    assert_as_reference(k, [((1,), n, m) for n in (1, 3, 7, 8) for m in (5, 16)], by="cpu-pack-matmuls")


def test_products_of_bytes_at_the_ends_of_their_range():
    data = np.random.default_rng(1).choice(np.int32([-128, -127, -1, 0, 1, 127]), SIZE)
    assert_as_reference(tiled_product("i8"), [((3, 2), 40, 0)], data, by="cpu-pack-matmuls")


def test_an_axis_that_is_likely_contiguous_goes_last():
    k = new_kernel()
    pixel, tap = k.arange(32)[:, None], k.arange(8)[None, :]
    column = pixel % k.n + tap % 3
    tile = k.load(k.x + (pixel // k.n + tap // 3) * k.m + column, column < k.n, other=-1)
    k.store(k.out + pixel * 8 + tap, tile)
    assert_as_reference(k, [((1,), n, m) for n in (5, 16, 40) for m in (n, 50)], by="cpu-turn-accesses")


def test_rows_of_a_flat_index_that_many_threads_add_to(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "4")
    k = new_kernel()
    flat = k.pid() * 512 + k.arange(512)
    row = k.load(k.x + flat // k.n) & 7
    k.atomic("add", k.out + row * 700 + flat % k.n, flat + 1, flat % 5 < k.m)
    assert "keeps" in tilewright.compile(k.text(), "cpu")
    assert_as_reference(k, [((600,), 700, 4), ((100,), 9, 5), ((3,), 9, 0)], by="cpu-lock-atomics")


def test_tiny_programs_are_batched():
    k = new_kernel()
    lane = k.arange(4)
    row = k.load(k.x + k.pid() * k.m + lane, lane < k.n, other=1)
    k.store(k.out + k.pid() * 4 + lane, row - row.fold("addi", 0), k.pid() * 4 + lane < 1190)
    launches = [((1,), 4, 4), ((300,), 3, 5), ((129, 2), 4, 0)]
    assert_as_reference(k, launches, by="cpu-batch-tiny-programs")


@pytest.mark.parametrize("obstacle", ["reads its neighbour", "overflows between programs"])
def test_tiny_programs_that_batching_would_change(obstacle):
    k = new_kernel()
    if obstacle == "reads its neighbour":
        k.store(k.out + k.pid() + 1, k.load(k.out + k.pid()) + 1)
    else:
        k.store(k.out + k.pid(), 1, k.pid() + k.n < 0)
    assert "cpu-batch-tiny-programs" not in changing_passes(k.text())
    assert_as_reference(k, [((20,), 2**31 - 5, 0)], by=None)


def test_whole_tiles_and_edge_tiles_without_masked_loads(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "128")
    assert_as_reference(tiled_product(), [((3, 2), n, 0) for n in (32, 40, 7)], by="cpu-unswitch-loops")


def test_the_padding_of_a_single_column():
    k = new_kernel()
    row = k.arange(BLOCK)[:, None]
    column = k.load(k.x + row * k.m, row < k.n, other=3) + k.pid()
    k.store(k.out + k.pid() + k.arange(1), column.fold("addi", 0))
    assert_as_reference(k, [((2,), n, 7) for n in ROW_LENGTHS], by="cpu-trim-padding")


@pytest.mark.parametrize("width", [16, 32])
def test_totals_of_short_rows(width):
    k = new_kernel()
    row, column = k.arange(8)[:, None], k.arange(width)[None, :]
    tile = k.load(k.x + row * k.m + column, row < k.n, other=1)
    k.store(
        k.out + k.arange(width), tile.fold("addi", 0) + (tile * tile).fold("maxsi", 0), k.arange(width) < k.m
    )
    assert "in_registers" in tilewright.compile(k.text(), "cpu")
    assert_as_reference(k, [((1,), n, m) for n in (0, 3, 8) for m in (70, 9)], by="cpu-vectorize")


@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
def test_gathered_lanes_that_lie_close_together(element):
    """Up to the last element before an unreadable page."""
    k = new_kernel()
    lane = k.arange(64)
    end = (k.x + SIZE).cast("tt.bitcast", f"*{element}")
    for row, place in enumerate((lane // 2, lane ^ 1, k.load(k.x + lane) & 15, lane * 7 % 19)):
        tile = k.load(end + (0 - k.m) + place, (place < k.m) & (lane < k.n))
        k.store(k.out + row * 64 + lane, convert(tile, "i32"))
    assert_as_reference(k, [((1,), n, m) for n in (64, 21, 0) for m in (64, 37, 5, 0)], by="cpu-vectorize")


@pytest.mark.parametrize("count", [2, 8])
def test_elements_that_neighbours_share(count):
    k = new_kernel()
    row, lane = k.arange(4)[:, None], k.arange(64)[None, :]
    tile = k.load(k.x + 100 + row * 50 + (k.m + lane) // count, (lane < k.n) & (row < 3), other=-5)
    k.store(k.out + row * 64 + lane, tile)
    launches = [((1,), n, m) for n in (64, 21, 0) for m in (0, 16, 3, -8)]
    assert_as_reference(k, launches, by="cpu-read-repeats-once")


def one_token(element, *, turned, live_rows, between=lambda k: None):
    """Rows of `x` times a matrix of `n` by `n` in `out`, 32 columns to a program."""
    k = new_kernel()
    row, column = k.arange(16)[:, None], (k.pid() * 32 + k.arange(32))[None, :]

    def trip(step, total):
        depth = step * 64 + k.arange(64)
        place = depth[:, None] + column * k.n if turned else depth[:, None] * k.n + column
        a = k.load(k.x + row * k.n + depth[None, :], depth[None, :] < k.n)
        b = k.load(k.out + place, (depth[:, None] < k.n) & (column < k.n)) + k.load(k.x + place, place < 999)
        between(k)
        return [dot(k, convert(a, element), convert(b, element), total)]

    start = k.constant(3, "i32" if element.startswith("i") else "f32").broadcast((16, 32))
    (total,) = k.loop((k.n + 63) // 64, [start], trip)
    k.store(k.out + 12000 + row * 100 + column, convert(total, "i32"), live_rows(k, row) & (column < k.n))
    return k


@pytest.mark.parametrize("live_rows", [lambda k, row: row < 1, lambda k, row: row + k.m < 1])
@pytest.mark.parametrize(
    ("element", "turned"), [("f32", False), ("i32", False), ("bf16", True), ("i8", True)]
)
def test_a_product_with_one_live_row(element, turned, live_rows):
    launches = [((-(-n // 32),), n, m) for n in (5, 64, 100) for m in (0, -2, 1)]
    kernel = one_token(element, turned=turned, live_rows=live_rows)
    assert_as_reference(kernel, launches, by="cpu-fuse-single-rows")


def test_one_live_row_whose_operand_is_overwritten_before_the_product():
    def overwrite(k):
        k.store(k.out + k.arange(32), k.arange(32))

    kernel = one_token("f32", turned=False, live_rows=lambda k, row: row < 1, between=overwrite)
    assert_as_reference(kernel, [((1,), 20, 0)], by=None)


def test_a_reduction_down_four_columns_of_a_flat_index():
    k = new_kernel()
    flat, row = (k.pid() * 4 + k.arange(4) + k.m)[:, None], k.arange(64)[None, :]
    tile = k.load(k.x + flat % 32 + flat // 32 * 2048 + row * 32, row < k.n)
    k.store(k.out + k.pid() * 4 + k.arange(4), tile.fold("addi", 1))
    assert_as_reference(k, [((20,), n, m) for n in (64, 9) for m in (0, 3)], by="cpu-turn-accesses")


def test_a_product_whose_tile_is_one_short_row():
    k = new_kernel()
    depth, column = k.arange(16), k.arange(4)[None, :]
    a, b = k.load(k.x + depth[None, :]), k.load(k.x + k.n + depth[:, None] * 4 + column)
    k.store(k.out + column, dot(k, a, b, k.load(k.x + 500 + column)))
    assert_as_reference(k, [((1,), 100, 0)], by="cpu-fuse-single-rows")
