"""What each choice of schedule must keep: the values, against NumPy, with no race."""

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright
from tilewright.analysis.pto.origins import Origins
from tilewright.analysis.pto.scalar_loops import scalar_loops
from tilewright.analysis.pto.views import stored_tile
from tilewright.dialects import pto
from tilewright.passes.runner import run_passes
from tilewright.targets.ascend import ascend_passes
from tilewright.targets.ascend_timing import TimedKernel
from tilewright.targets.record import Options

each_chip = pytest.mark.parametrize("arch", ["a3", "a5"])
generator = np.random.default_rng(0)


def dot(k, a, b, c):
    return k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, c.element)


def function(k, name, value):
    return k.op(f"math.{name} {value} : {value.type}", value.shape, value.element)


def full(k, number, *shape):
    return k.constant(number, "f32").broadcast(shape)


def lowest(k, size):
    return k.op("arith.constant 0xFF800000 : f32", (), "f32").broadcast((size,))


def on_one_block(source, grid, *arguments, arch="a3"):
    """So that the grid loop takes every program."""
    return TimedKernel(tilewright.parse(source), Options(arch=arch), blocks=1).profile(grid, arguments)


def rowwise(body, width=256):
    k = Sketch(x="*f32", out="*f32", n="i32")
    columns = k.arange(width)
    offsets = k.pid() * k.n + columns
    k.store(
        k.out + offsets,
        body(k, k.load(k.x + offsets, columns < k.n, lowest(k, width)), columns),
        columns < k.n,
    )
    return k.text()


def softmax(k, x, columns):
    weights = function(k, "exp", k.binary("subf", x, x.fold("maxnumf", 0)))
    return k.binary("divf", weights, weights.fold("addf", 0))


@each_chip
@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("rows", [71, 1, 64])
def test_rows_are_batched_without_being_asked(rows, arch):
    source = rowwise(softmax)
    text = tilewright.compile(source, "pto", arch=arch)
    assert "32x256xf32" in text and "tgetval" not in text and "tsel" not in text
    x = generator.standard_normal((rows, 200), np.float32)
    x[0, 3] = np.nan
    out = np.zeros((rows + 1, 200), np.float32)
    on_one_block(source, (rows, 1, 1), x, out, 200, arch=arch)
    np.testing.assert_allclose(out[:rows], np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert not out[rows].any()


def test_a_batch_runs_once_for_each_program_on_the_other_axes():
    k = Sketch(x="*f32", out="*f32")
    offsets = k.pid() * 8 + k.arange(8)
    k.atomic("fadd", k.out + offsets, function(k, "exp", k.load(k.x + offsets)))
    assert "ceil(" in tilewright.compile(k.text(), "pto")
    out = np.zeros(41 * 8, np.float32)
    tilewright.load(k.text(), "ascend")[40, 2, 3](np.zeros_like(out), out)
    assert out.tolist() == [6] * 320 + [0] * 8


def test_a_maximum_that_is_seen_passes_over_nan():
    x = generator.standard_normal((3, 256), np.float32)
    x[1, 7] = np.nan
    out = np.zeros_like(x)
    on_one_block(rowwise(lambda k, x, _: k.binary("subf", x, x.fold("maxnumf", 0))), (3, 1, 1), x, out, 256)
    np.testing.assert_array_equal(out, x - np.nanmax(x, 1, keepdims=True))


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("kept", [5, -3, 0, 200, 256, 300])
def test_a_select_that_ends_each_row(kept):
    source = rowwise(lambda k, x, columns: k.where(columns < kept, x, full(k, 0, 256)))
    x = generator.standard_normal((3, 256), np.float32)
    out = np.ones_like(x)
    on_one_block(source, (3, 1, 1), x, out, 256)
    np.testing.assert_array_equal(out, np.where(np.arange(256) < kept, x, 0))


def test_programs_overlap_though_arguments_may_alias():
    k = Sketch(x="*f32", y="*f32", n="i32")
    offsets = k.pid() * 4096 + k.arange(4096)
    total = k.binary("addf", k.load(k.x + offsets, offsets < k.n), k.load(k.y + offsets, offsets < k.n))
    k.store(k.x + offsets, total, offsets < k.n)
    assert "tfillpad" not in tilewright.compile(k.text(), "pto")
    x = np.arange(15 * 4096 - 9, dtype=np.float32)
    profile = on_one_block(k.text(), (15, 1, 1), x, x, len(x))
    assert np.array_equal(x, 2 * np.arange(len(x)))
    assert profile.cycles < 1.1 * max(use.cycles for use in profile.pipes)


def test_half_arithmetic_gives_what_single_rounds_to():
    k = Sketch(x="*f16", y="*f16")
    offsets = k.arange(4096)
    x, y = k.load(k.x + offsets), k.load(k.y + offsets)
    k.store(k.x + offsets, k.binary("subf", k.binary("mulf", x, y), k.binary("addf", x, y)))
    assert "tcvt" not in tilewright.compile(k.text(), "pto")
    x, y = generator.integers(0, 1 << 16, (2, 4096)).astype(np.uint16).view(np.float16)
    expected = x.copy()
    tilewright.load(k.text(), "reference")[1](expected, y)
    tilewright.load(k.text(), "ascend")[1](x, y)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("shape", [(2, 512), (16, 4), (8, 2), (32, 64)])
@pytest.mark.parametrize("axis", [1, 0])
def test_integers_are_counted_spread_and_summed_with_no_scalar_loop(shape, axis):
    k = Sketch(x="*i32", out="*i32")
    rows, columns = k.arange(shape[0])[:, None], k.arange(shape[1])[None, :]
    values = k.where(columns > 0, k.load(k.x + rows * shape[1] + columns), rows)
    k.store(k.out + k.arange(shape[1 - axis]), values.fold("addi", axis))
    assert not scalar_loops(run_passes(tilewright.parse(k.text()), ascend_passes()))
    x = generator.integers(-99, 99, shape, np.int32)
    out = np.zeros(shape[1 - axis], np.int32)
    tilewright.load(k.text(), "ascend")[1](x, out)
    x[:, 0] = range(shape[0])
    assert np.array_equal(out, x.sum(axis))


def test_folded_rows_are_not_moved_between_tiles_of_two_widths():
    """The header of a3's `tmov` would not build."""
    module = run_passes(tilewright.parse(rowwise(softmax)), ascend_passes())
    assert any(isinstance(op, pto.SubsetOp) for op in module.walk())
    origins = Origins(module)
    for op in module.walk():
        if isinstance(op, pto.TMovOp):
            assert stored_tile(op.src, origins).shape == stored_tile(op.dst, origins).shape


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize(
    ("period", "outer", "inner"), [(5, 7, 1), (100, 1, 50), (3, 1, 3000), (40, 90, -2), (77, 0, 0)]
)
def test_a_flat_index_is_moved_by_dma(period, outer, inner):
    k = Sketch(x="*f16", y="*f16", out="*f16", n="i32")
    flat = k.pid() * 128 + k.arange(128)
    offsets = 80 + flat // period * outer + flat % period * inner
    k.store(k.out + flat, k.load(k.x + offsets, flat < k.n))
    k.store(k.y + offsets, k.load(k.x + flat), flat < k.n)
    assert not scalar_loops(run_passes(tilewright.parse(k.text()), ascend_passes()))
    flat = np.arange(201)
    offsets = 80 + flat // period * outer + flat % period * inner
    x = generator.standard_normal(max(offsets.max() + 1, 256)).astype(np.float16)
    y, expected = np.zeros((2, len(x)), np.float16)
    out = np.ones(256, np.float16)
    tilewright.load(k.text(), "ascend")[2](x, y, out, len(flat))
    expected[offsets] = x[flat]
    assert np.array_equal(out, [*x[offsets], *[0] * 55])
    assert np.array_equal(y, expected)


def attention():
    k = Sketch(q="*f32", keys="*f32", out="*f32", sums="*f32", steps="i32")
    rows, head = k.pid() * 32 + k.arange(32), k.arange(16)[None, :]
    queries = k.load(k.q + rows[:, None] * 16 + head)

    def step(number, largest, total, mixed):
        keys = k.keys + (number * 16 + k.arange(16))[:, None] * 16 + head
        scores = dot(k, queries, k.load(keys).permute(1, 0), full(k, 0, 32, 16))
        new_largest = k.binary("maxnumf", largest, scores.fold("maxnumf", 1))
        weights = function(k, "exp2", k.binary("subf", scores, new_largest[:, None]))
        decay = function(k, "exp2", k.binary("subf", largest, new_largest))
        total = k.binary("addf", k.binary("mulf", total, decay), weights.fold("addf", 1))
        return [
            new_largest,
            total,
            dot(k, weights, k.load(keys + 256), k.binary("mulf", mixed, decay[:, None])),
        ]

    _, total, mixed = k.loop(k.steps, [lowest(k, 32), full(k, 1, 32), full(k, 0, 32, 16)], step)
    k.store(k.out + rows[:, None] * 16 + head, k.binary("divf", mixed, total[:, None]))
    k.store(k.sums + rows, total)
    return k.text()


@each_chip
@pytest.mark.slow(keep=1)
def test_attention_with_any_number_of_steps(arch):
    q, keys = generator.standard_normal((2, 128, 16), np.float32)
    q[5, 2] = np.nan
    timed = TimedKernel(tilewright.parse(attention()), Options(arch=arch), blocks=1)
    for steps in (0, 1, 2, 7):
        got, expected = ([np.zeros((64, 16), np.float32), np.zeros(64, np.float32)] for _ in range(2))
        profile = timed.profile((2, 1, 1), [q, keys, *got, steps])
        tilewright.load(attention(), "reference")[2](q, keys, *expected, steps)
        for pair in zip(got, expected):
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5)
    vector_work = [use.cycles for use in profile.pipes if use.pipe == "PIPE_V"]
    assert len(vector_work) == (2 if arch == "a3" else 1) and len(set(vector_work)) == 1
    assert profile.cycles < 1.3 * vector_work[0]


def test_a_sum_down_the_rows_stays_on_one_vector_core():
    k = Sketch(x="*f32", out="*f32")
    x = k.load(k.x + k.arange(32)[:, None] * 32 + k.arange(32)[None, :])
    k.store(
        k.out + k.arange(32)[:, None] * 32 + k.arange(32)[None, :],
        dot(k, x, x, full(k, 0, 32, 32)).fold("addf", 0, scan=True),
    )
    x = generator.integers(-3, 4, (32, 32)).astype(np.float32)
    out = np.zeros_like(x)
    tilewright.load(k.text(), "ascend")[1](x, out)
    assert np.array_equal(out, (x @ x).cumsum(0))


def test_one_vector_core_does_not_overwrite_what_the_other_has_yet_to_load():
    k = Sketch(x="*f32", bias="*f32", out="*f32")
    offsets = k.arange(32)[:, None] * 32 + k.arange(32)[None, :]
    x = k.load(k.x + offsets)
    k.store(
        k.out + offsets,
        k.binary("addf", dot(k, x, x, full(k, 0, 32, 32)), k.load(k.bias + k.arange(32))[None, :]),
    )
    x, out = generator.integers(-3, 4, (2, 32, 32)).astype(np.float32)
    expected = x @ x + out[0]
    tilewright.load(k.text(), "ascend")[1](x, out, out)
    assert np.array_equal(out, expected)


@each_chip
@pytest.mark.slow(keep=1)
def test_the_products_of_all_programs_in_one_loop(arch):
    k = Sketch(a="*f16", b="*f16", c="*f32", m="i32", steps="i32")
    rows, columns = (k.pid() * 128 + k.arange(128))[:, None], k.arange(16)[None, :]

    def step(_, total, left, right):
        return [dot(k, k.load(left, rows < k.m), k.load(right), total), left + 16, right + 256]

    pointers = k.a + rows * 48 + columns, k.b + k.arange(16)[:, None] * 16 + columns
    total, *_ = k.loop(k.steps, [full(k, 0, 128, 16), *pointers], step)
    k.store(k.c + rows * 16 + columns, total, rows < k.m)
    a, b = (generator.integers(-3, 4, shape).astype(np.float16) for shape in ((300, 48), (48, 16)))
    timed = TimedKernel(tilewright.parse(k.text()), Options(arch=arch), blocks=1)
    for steps in range(4):
        c = np.ones((300, 16), np.float32)
        timed.profile((3, 1, 1), [a, b, c, 300, steps])
        assert np.array_equal(c, a[:, : 16 * steps].astype(np.float32) @ b[: 16 * steps])
    stores, products = ([span for span in timed.log if span.pipe == pipe] for pipe in ("PIPE_FIX", "PIPE_M"))
    assert len(products) == 3 * 3 * 2
    assert products[6].start < stores[1].end
