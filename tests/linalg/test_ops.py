"""Built by upstream MLIR, each lowering computes what the reference engine does."""

from functools import partial

import numpy as np
import pytest
from support.bench import Bench, assert_same_outcome, outcome, sketch
from support.blockify_patterns import KERNELS
from support.corpus import sample
from support.pointer_patterns import PATTERNS
from support.sketch import Sketch, type_text
from support.upstream import load_upstream, needs_upstream

import tilewright

pytestmark = needs_upstream

LAUNCHES = [((2,), 5, 3), ((3,), 19, 0), ((1,), 1, -2)]
BUILDS = {}


def case(build):
    BUILDS[build.__name__] = build
    return build


def tile(k, *shape, skip=0):
    """Numbers from -7 to 8."""
    return (k.load(k.index + k.pid() * 64 + skip + k.arange(int(np.prod(shape)))) - 7).reshape(*shape)


def region_op(k, name, properties, operands, types, arguments, body):
    """A `tt` op with a region of `i32` arguments, whose results have the shapes in `types`."""
    results, elements = (
        [k.fresh(shape, "i32") for shape in types],
        [k.fresh((), "i32") for _ in range(arguments)],
    )
    defined, used = (", ".join(map(str, values)) for values in (results, operands))
    k.lines.append(f'{defined} = "tt.{name}"({used}) <{{{properties}}}> ({{')
    k.lines.append(f"^bb0({', '.join(f'{element}: i32' for element in elements)}):")
    returned = body(*elements)
    k.lines.append(f"tt.{name}.return {', '.join(map(str, returned))} : {', '.join(['i32'] * len(returned))}")
    k.lines.append(f"}}) : ({', '.join(v.type for v in operands)}) -> ({', '.join(v.type for v in results)})")
    return results


def compose(scale, shift, later_scale, later_shift):
    """Affine maps, one after the other: associative, but not commutative."""
    return scale * later_scale, shift * later_scale + later_shift


@case
def integer_identities(k):
    for op in ("addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"):
        for bias in (-9, 9):
            k.show((tile(k, 2, 4) + bias).fold(op, 1))
        k.show((tile(k, 2, 2) > 0).fold(op, 0).cast("arith.extui", "i32"))


@case
def float_identities(k):
    for op in ("addf", "mulf", "maxnumf", "minnumf", "maximumf", "minimumf"):
        rows = [(tile(k, 1, 4) + bias).cast("arith.sitofp", "f32") for bias in (-9, 9)]
        rows += [
            k.constant(bits).cast("arith.bitcast", "f32").broadcast((1, 4)) for bits in (-(2**31), 0x7FC00000)
        ]
        for row in rows:
            k.show(row.fold(op, 1).cast("arith.bitcast", "i32"))


@case
def reductions_keep_the_order(k):
    for shape, axis in [((8,), 0), ((1,), 0), ((2, 4, 2), 1), ((4, 1), 1), ((2, 4), 0)]:
        kept, operands = shape[:axis] + shape[axis + 1 :], [tile(k, *shape) | 1, tile(k, *shape, skip=9)]
        k.show(region_op(k, "reduce", f"axis = {axis} : i32", operands, [kept] * 2, 4, compose)[1])
        k.show(*region_op(k, "reduce", f"axis = {axis} : i32", operands[:1], [kept], 2, lambda a, b: [b]))


@case
def scans_keep_the_order_and_their_operands(k):
    for shape, axis, reverse in [
        ((8,), 0, "true"),
        ((1,), 0, "false"),
        ((2, 4, 2), 1, "false"),
        ((4, 2), 0, "true"),
    ]:
        operands = [tile(k, *shape) | 1, tile(k, *shape, skip=9)]
        scanned = region_op(
            k, "scan", f"axis = {axis} : i32, reverse = {reverse}", operands, [shape] * 2, 4, compose
        )
        k.show(scanned[1] - operands[1])


@case
def packed_map(k):
    operands = [tile(k, 2, 4), tile(k, 2, 4, skip=8)]

    def body(x0, x1, y0, y1):
        return x0 + y1, x1 * y0, x0, k.n

    for result in region_op(k, "map_elementwise", "pack = 2 : i32", operands, [(2, 4)] * 2, 4, body):
        k.show(result)


@case
def reshapes_of_any_layout(k):
    x = tile(k, 2, 4, 2).permute(2, 0, 1)
    for shape in [(16,), (4, 4), (2, 8), (8, 2), (1, 16, 1), (2, 1, 2, 4), (4, 2, 2), (1, 1, 4, 4)]:
        k.show(x.reshape(*shape).permute(*reversed(range(len(shape)))))
    k.show(tile(k, 1, 1).reshape(1, 1, 1).reshape(1))


@case
def join_split_and_cat(k):
    for x, y in [(tile(k, 1), tile(k, 1, skip=1)), (tile(k, 2, 4), tile(k, 2, 4, skip=8))]:
        shape = (*x.shape, 2)
        joined = k.op(f"tt.join {x}, {y} : {x.type} -> {type_text(shape, 'i32')}", shape, "i32") + 1
        first, second = (k.fresh(x.shape, "i32") for _ in range(2))
        k.lines.append(f"{first}, {second} = tt.split {joined} : {joined.type} -> {x.type}")
        k.show(joined)
        k.show(first * 3 - second)
    first, second = (k.fresh((), "i32") for _ in range(2))
    k.lines.append(f"{first}, {second} = tt.split {tile(k, 2)} : tensor<2xi32> -> i32")
    k.show(first * 3 - second)
    x = tile(k, 4)
    k.show(x.apply(f"tt.cat {x}, {x * 2}", (8,)))


@case
def gather_and_histogram_with_elements_out_of_range(k):
    x, at = tile(k, 4, 4), tile(k, 2, 4, skip=16).cast("arith.trunci", "i8")
    k.show(
        k.op(
            f"tt.gather {x}[{at}] {{axis = 0 : i32}} : ({x.type}, {at.type}) -> tensor<2x4xi32>",
            (2, 4),
            "i32",
        )
    )
    x = tile(k, 32)
    k.show(x.apply(f"tt.histogram {x}, {k.arange(32) < k.n + 9}", (4,)))


@case
def dots(k):
    for batch in [(), (2,)]:
        a, b = (tile(k, *batch, *shape).cast("arith.trunci", "i8") for shape in [(2, 4), (4, 4)])
        c = tile(k, *batch, 2, 4, skip=7)
        k.show(k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, "i32") - c)


@case
def division_by_zero_does_not_trap(k):
    x = tile(k, 16)
    is_defined = x.compare("ne", 0)
    k.show(k.where(is_defined, (x * 0 + 99) // x + (x * 0 + 99) % x, 1))


@case
def volatile_reads(k):
    i = k.arange(4)
    k.show(k.load(k.x + i * k.n, i < k.m, 7, "{isVolatile = true}"))


@case
def stores_through_every_kind_of_window(k):
    i, (r, c) = k.arange(16), k.grid(4, 8)
    k.show(i + 1)
    k.store(k.y + k.pid() * 64 - 40 + (i + 5) % 16, i)
    k.store(k.y + 500 - r * 9 - c, tile(k, 4, 8), (c >= k.m) & (r < k.n))
    k.store(k.y + 600 + r * r * 8 + c, 3, c < k.n)
    k.store(k.y + 700 + i, i, i < 0)


def assert_upstream_agrees(build, launches=LAUNCHES, **options):
    source = sketch(build)
    assert_same_outcome(source, {"upstream": load_upstream(source, **options)}, launches)


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("name", BUILDS)
def test_ops(name):
    assert_upstream_agrees(BUILDS[name])


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize("name", sample(PATTERNS, 30))
def test_addresses_and_masks(name):
    assert_upstream_agrees(PATTERNS[name][0])


@pytest.mark.slow(keep=3)
@pytest.mark.parametrize("name", sample(KERNELS, 15))
def test_blockified(name):
    assert_upstream_agrees(KERNELS[name][0], [((7,), 5, 3), ((1,), 2, 0)], blockify=3)


def test_print_writes_what_the_reference_engine_does(capfd):
    k = Bench()
    x = tile(k, 2, 16)
    values = [
        x,
        x < 0,
        k.n.wide(),
        x.cast("arith.trunci", "i8"),
        x.cast("arith.sitofp", "f16"),
        k.m.cast("arith.sitofp", "f64"),
    ]
    k.lines.append('tt.print " %s \\22é\\5C\\0A" {hex = false, isSigned = array<i32>}')
    operands = f"{', '.join(map(str, values))} : {', '.join(value.type for value in values)}"
    for hex, signed in [("false", 1), ("false", 0), ("true", 1)]:
        properties = f"{{hex = {hex}, isSigned = array<i32: {', '.join([str(signed)] * len(values))}>}}"
        k.lines.append(f'tt.print " x: " {properties} : {operands}')
    outcome(tilewright.load(k.text(), "reference"), (1,), 5, -3)
    expected = capfd.readouterr().out
    outcome(load_upstream(k.text()), (1,), 5, -3)
    assert "(operand 5) -3.000000" in expected
    assert capfd.readouterr().out == expected


def test_assertion_stops_the_program(capfd):
    k = Bench()
    k.lines.append(f'tt.assert {k.arange(8) < k.n}, "too far" : tensor<8xi1> loc("k.py":3:4)')
    kernel = load_upstream(k.text())
    outcome(kernel, (1,), 8, 0)
    with pytest.raises(tilewright.Error, match="SIGABRT"):
        outcome(kernel, (1,), 7, 0)
    assert capfd.readouterr().out == "k.py:3:4: assertion failed: too far\n"


def test_external_function_is_left_to_the_linker(caplog):
    def build(k, symbol="abs"):
        for x in (tile(k, 8), k.m):
            call = (
                f'tt.extern_elementwise {x} {{libname = "", libpath = "", pure = true, symbol = "{symbol}"}}'
            )
            k.show(k.op(f"{call} : ({x.type}) -> {x.type}", x.shape, "i32"))

    kernels = {"C's abs": load_upstream(sketch(build))}
    assert caplog.text.count("'abs' is not libdevice's") == 1
    assert_same_outcome(sketch(lambda k: build(k, "__nv_abs")), kernels, LAUNCHES)
    for symbol, reason in [("__nv_none", "not a libdevice function"), ("kernel", "uses for something else")]:
        with pytest.raises(tilewright.Error, match=rf"<text>:\d+:\d+: error: .*{reason}"):
            tilewright.compile(sketch(partial(build, symbol=symbol)))


@pytest.mark.parametrize(("op", "is_negative"), [("maximumf", np.logical_and), ("minimumf", np.logical_or)])
def test_extremes_put_minus_zero_below_zero(op, is_negative):
    k = Sketch(x="*f32", y="*f32", out="*f32")
    lane = k.arange(4)
    k.store(k.out + lane, k.binary(op, k.load(k.x + lane), k.load(k.y + lane)))
    x = np.array([0.0, -0.0, 0.0, -0.0], np.float32)
    y = np.array([0.0, 0.0, -0.0, -0.0], np.float32)
    found = np.ones(4, np.float32)
    load_upstream(k.text())[1](x, y, found)
    assert np.signbit(found).tolist() == is_negative(np.signbit(x), np.signbit(y)).tolist()
