"""The output keeps its values when upstream bufferizes it strictly, and when it tiles and vectorises it."""

import re

import pytest
from support.bench import Bench, assert_same_outcome, sketch
from support.upstream import (
    STRICT_PIPELINE,
    VECTOR_PIPELINE,
    load_upstream,
    needs_upstream,
    structure_of,
    tool,
)

import tilewright

pytestmark = needs_upstream

LAUNCHES = [((2,), 5, 3), ((3,), 19, 0), ((1,), 1, -2), ((1,), 0, 7), ((2,), -6, -9)]
BUILDS = {}


def case(build):
    BUILDS[build.__name__] = build
    return build


def row(k, step=0):
    return k.load(k.index + step * 16 + k.arange(16)) - 7


def square(k, step=0):
    return row(k, step).reshape(4, 4)


def dot(k, a, b, c):
    return k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, "i32")


@case
def carried_tiles_that_are_needed_after_their_update(k):
    def body(i, top, total):
        higher = k.binary("maxsi", top, row(k, i))
        k.show(higher, i & 3)
        return [higher, total * (higher - top) + top]

    start = row(k)
    for tile in (*k.loop(k.n, [start, start], body), start):
        k.show(tile)


@case
def carried_tiles_that_change_places(k):
    outside = square(k, 3)

    def body(i, a, b, c, d, e):
        return [b, a + i, a.permute(1, 0), outside, c.reshape(16).reshape(2, 8).reshape(4, 4)]

    for tile in k.loop(k.n, [square(k, step) for step in range(5)], body):
        k.show(tile)
    for tile in k.loop(k.n, [row(k), row(k, 1), row(k, 2)], lambda i, a, b, c: [b, a, a]):
        k.show(tile)


@case
def carried_tiles_through_branches_and_inner_loops(k):
    def body(i, a, b, c):
        is_odd = (i & 1) > 0
        (a,) = k.branch(is_odd, lambda: [dot(k, square(k, i), square(k), a)], lambda: [a])
        (b,) = k.loop(k.m, [b], lambda j, inner: [inner + b * j])
        (chosen,) = k.branch(is_odd, lambda: [c], lambda: [b])
        following = c + 1
        k.show(following - chosen, i & 3)
        k.show(following)
        return [a, b, following]

    zeros = k.constant(0).broadcast((4, 4))
    for tile in k.loop(k.n, [zeros, square(k), zeros], body):
        k.show(tile)


@case
def while_loops_whose_bodies_carry_different_tiles(k):
    """The first tile is only tested, and the second only passed on."""
    _, passed, count = k.repeat(
        [row(k), row(k, 1), k.constant(0)],
        lambda a, b, i: (a.fold("maxsi", 0) < 40) & (i < k.n),
        lambda a, b, i: [b * 2 + i, b + 1, i + 1],
    )
    k.show(passed + count)
    first = row(k)
    k.lines.append(f"""%last = scf.while (%i = {k.m}, %a = {first}) : (i32, {first.type})
        -> (tensor<4x4xi32>) {{
      %more = arith.cmpi slt, %i, {k.m} : i32
      %folded = tt.reshape %a : {first.type} -> tensor<4x4xi32>
      scf.condition(%more) %folded : tensor<4x4xi32>
    }} do {{
    ^bb0(%b: tensor<4x4xi32>):
      scf.yield {k.m}, {first} : i32, {first.type}
    }}""")
    k.show(k.op("arith.addi %last, %last : tensor<4x4xi32>", (4, 4), "i32"))


@case
def scans_and_joins(k):
    def compose(scale, shift, later_scale, later_shift):
        return [scale * later_scale, shift * later_scale + later_shift]

    for shape, axis, reverse in [
        ((16,), 0, False),
        ((2, 8), 1, True),
        ((8, 2), 0, False),
        ((2, 4, 2), 1, True),
    ]:
        tiles = [(row(k) | 1).reshape(*shape), row(k, 1).reshape(*shape)]
        k.show(k.combine(tiles, axis, compose, reverse)[1] - tiles[1])
    k.show((k.arange(7) * k.n).fold("addi", 0, scan=True))
    x = row(k)
    k.show(k.op(f"tt.join {x + 1}, {x * 2} : {x.type} -> tensor<16x2xi32>", (16, 2), "i32"))


@case
def booleans_shared_by_vector_and_scalar_ops(k):
    flags = square(k) > 0
    k.show(k.load(k.x + square(k, 1), flags, 9))
    k.show(k.where(flags.permute(1, 0), square(k, 2), k.n))
    k.show(k.where(flags.fold("ori", 1)[:, None] ^ flags.fold("addi", 0)[None, :], square(k, 2), k.m))
    (seen,) = k.loop(k.n, [flags], lambda i, seen: [seen ^ (square(k, i) > 2)])
    k.show(seen.fold("ori", 1, scan=True).cast("arith.extui", "i32"))


@case
def wraps_and_quotients(k):
    i = k.arange(16) + k.pid() * 7 + k.m
    rows, columns = k.grid(8, 4)
    for index in [
        i % k.n,
        i % k.n * 3 - 1,
        i % 20,
        i // k.n * 50 + i % k.n,
        i // 4 % 5 * k.m,
        i // k.n // k.m,
    ]:
        k.show(k.load(k.x + index, k.arange(16) < k.n + 8, 5))
    k.show(k.load(k.x + (rows + k.m) % k.n * 9 + columns))
    k.store(k.y + (i + 40) % 23, row(k))
    k.show(k.atomic("add", k.y + 100 + i % k.n, 0))


@case
def clamps_and_diagonals(k):
    i = k.arange(16) + k.m
    rows, columns = k.grid(4, 8)
    for index in [k.binary("minsi", i, k.n), k.binary("maxsi", 9 - i, k.n), k.where(i < k.n, 0 - i, i * 2)]:
        k.show(k.load(k.x + index))
    for predicate in ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "uge"):
        k.show(k.load(k.x + rows * 8 + columns, (rows + k.n).compare(predicate, columns + k.m), 3))
    k.store(k.y + rows * 8 + columns, square(k).reshape(2, 8).fold("addi", 0)[None, :], 7 - columns >= rows)


@case
def atomics_on_tiles_and_rows(k):
    rows, columns = k.grid(4, 4)
    k.atomic("add", k.y + rows * 9 + columns, square(k), (columns < k.n) & (rows >= k.m))
    k.atomic("add", k.y + 50 + k.load(k.index + rows) * 4 + columns, square(k, 1))
    k.atomic("max", k.y + 200 + row(k), k.n)
    k.show(k.atomic("exch", k.y + 300 + rows * 9 + columns, square(k, 2), columns < k.n))
    k.show(k.compare_and_swap(k.y + 400 + k.arange(4), -4498, k.n))


@case
def a_stored_tile_is_not_overwritten_first(k):
    x = square(k)
    k.show(x)
    k.show(dot(k, square(k, 1), square(k, 2), x))
    k.show(x)
    doubled = x * 2
    k.loop(k.n, [], lambda i: [k.show(doubled, i & 3), k.show(square(k, i) * 3, i & 3)][:0])


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("name", BUILDS)
def test_values(name):
    source = sketch(BUILDS[name])
    shared = ["--canonicalize", "--cse", "--loop-invariant-code-motion"]
    pipelines = {"strict": STRICT_PIPELINE, "vectorized": [*shared, *VECTOR_PIPELINE]}
    kernels = {name: load_upstream(source, pipeline=pipeline) for name, pipeline in pipelines.items()}
    assert_same_outcome(source, kernels, LAUNCHES)


def bufferized(k):
    return tool("mlir-opt-22", "--one-shot-bufferize", text=tilewright.compile(k.text()))


def test_an_accumulator_needs_no_copy():
    k = Bench()
    zeros = k.constant(0).broadcast((4, 4))

    def body(i, total, top):
        x = square(k, i)
        return [dot(k, x, x, total * 2), k.binary("maxsi", top, x)]

    for tile in k.loop(k.n, [zeros, zeros], body):
        k.store(k.out + k.arange(16).reshape(4, 4), tile)
    # One load and two stores. The buffers are those of the load, of `x`, and of the two carried tiles.
    assert structure_of(bufferized(k)) == {"buffers": 4, "copies": 3, "scalar loops": 0}


@pytest.mark.parametrize("axis", [0, 1])
def test_no_step_of_a_scan_allocates(axis):
    k = Bench()
    k.show(square(k).fold("addi", axis, scan=True))
    text = bufferized(k)
    assert "scf.for" in text and not re.search(r"(?m)^ {6,}%\w+ = memref.alloc", text)
    assert structure_of(text)["scalar loops"] == 0


def test_runs_need_no_tile_of_indices():
    k = Bench()
    i = k.arange(64) + k.m
    k.show(k.load(k.x + i // k.n * 100 + i % k.n))
    assert structure_of(bufferized(k)) == {"buffers": 1, "copies": 2, "scalar loops": 0}


def test_a_gather_counts_as_a_scalar_loop():
    k = Bench()
    k.show(k.load(k.x + row(k)))
    assert structure_of(bufferized(k))["scalar loops"] == 1
