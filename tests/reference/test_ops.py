"""Ops and corners that the corpus lacks, against values worked out with Python or NumPy."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
from support.engines import each_engine_and_upstream, load
from support.sketch import Sketch, type_text

import tilewright
from tilewright.dtypes import DTYPES

pytestmark = each_engine_and_upstream

NAMES = {dtype: name for name, dtype in DTYPES.items()}
F32_CORNERS = np.array([0.0, -0.0, 1.5, -2.5, 0.5, np.inf, -np.inf, np.nan], np.float32)


def tile_at(k, pointer, shape):
    return (pointer + k.arange(math.prod(shape))).reshape(*shape)


def compute(engine, text, inputs, dtype, shape=None):
    """The result of one op. In `text`, {0} is an operand, {0.type} its type and {type} the result's."""
    out = np.zeros(shape or inputs[0].shape, dtype)
    k = Sketch(out=f"*{NAMES[out.dtype]}", **{f"x{i}": f"*{NAMES[x.dtype]}" for i, x in enumerate(inputs)})
    operands = [k.load(tile_at(k, pointer, x.shape)) for pointer, x in zip(k.parameters[1:], inputs)]
    element = NAMES[out.dtype]
    result = k.op(text.format(*operands, type=type_text(out.shape, element)), out.shape, element)
    k.store(tile_at(k, k.out, out.shape), result)
    load(k.text(), engine)[1](out, *map(np.ascontiguousarray, inputs))
    return out


def all_pairs(values):
    return [np.ravel(side) for side in np.meshgrid(values, values)]


def assert_same_floats(got, want):
    """NaNs aside, the same bits."""
    np.testing.assert_array_equal(got.astype(float), want.astype(float))
    is_number = ~np.isnan(want.astype(float))
    np.testing.assert_array_equal(np.signbit(got[is_number]), np.signbit(want[is_number]))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("divsi", lambda a, b: int(a / b)),
        ("remsi", lambda a, b: int(math.fmod(a, b))),
        ("floordivsi", operator.floordiv),
        ("ceildivsi", lambda a, b: -(-a // b)),
        ("divui", lambda a, b: (a % 65536) // (b % 65536)),
        ("ceildivui", lambda a, b: -(-(a % 65536) // (b % 65536))),
    ],
)
def test_division_rounds_as_named_and_never_traps(engine, name, function):
    a, b = all_pairs(np.array([-32768, -7, -2, -1, 0, 2, 7, 32767], np.int16))
    got = compute(engine, f"arith.{name} {{0}}, {{1}} : {{type}}", [a, b], np.int16)
    defined = (b != 0) & ((a != -32768) | (b != -1))
    want = [function(x, y) for x, y in zip(a[defined].tolist(), b[defined].tolist())]
    np.testing.assert_array_equal(got[defined], np.array(want).astype(np.int16))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("ctpop", int.bit_count),
        ("ctlz", lambda x: 32 - x.bit_length()),
        ("cttz", lambda x: (x & -x).bit_length() - 1 if x else 32),
    ],
)
def test_bit_counts(engine, name, function):
    x = np.array([0, 1, 2, 12, 255, 1 << 30, 1 << 31, (1 << 32) - 1], np.uint32)
    got = compute(engine, f"math.{name} {{0}} : {{type}}", [x.view(np.int32)], np.int32)
    assert got.tolist() == list(map(function, x.tolist()))


@pytest.mark.slow(keep=5)
@pytest.mark.parametrize("relation", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_float_comparisons_with_nan(engine, relation):
    a, b = all_pairs(F32_CORNERS)
    holds, unordered = getattr(operator, relation)(a, b), np.isnan(a) | np.isnan(b)
    for prefix, want in (("o", holds & ~unordered), ("u", holds | unordered)):
        text = f"arith.cmpf {prefix}{relation}, {{0}}, {{1}} : {{0.type}}"
        np.testing.assert_array_equal(compute(engine, text, [a, b], np.bool_), want)


@pytest.mark.slow(keep=10)
@pytest.mark.parametrize(
    ("name", "function"),
    [("minimumf", np.minimum), ("maximumf", np.maximum), ("minnumf", np.fmin), ("maxnumf", np.fmax)],
)
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_nan_rules_of_min_and_max(engine, name, function, dtype):
    a, b = all_pairs(F32_CORNERS)
    got = compute(engine, f"arith.{name} {{0}}, {{1}} : {{type}}", [a.astype(dtype), b.astype(dtype)], dtype)
    np.testing.assert_array_equal(got.astype(np.float32), function(a, b))


@pytest.mark.parametrize(
    ("name", "want"),
    [
        ("math.round", [0.0, -0.0, 2, -3, 1, np.inf, -np.inf, np.nan]),
        ("math.roundeven", [0.0, -0.0, 2, -2, 0, np.inf, -np.inf, np.nan]),
        ("math.trunc", [0.0, -0.0, 1, -2, 0, np.inf, -np.inf, np.nan]),
        ("arith.negf", [-0.0, 0.0, -1.5, 2.5, -0.5, -np.inf, np.inf, np.nan]),
    ],
)
def test_exact_float_functions(engine, name, want):
    assert_same_floats(compute(engine, f"{name} {{0}} : {{type}}", [F32_CORNERS], np.float32), np.array(want))


@pytest.mark.parametrize("name", ["bf16", "f16", "f8E4M3FN", "f8E5M2"])
def test_narrowing_from_f64_rounds_once(engine, name):
    step = float(ml_dtypes.finfo(DTYPES[name]).eps)
    x = np.array([1 + step / 2, 1 + step / 2 + 1e-12, 1 + 1.5 * step, 1 + 1.5 * step - 1e-12])
    got = compute(engine, "arith.truncf {0} : {0.type} to {type}", [x], DTYPES[name])
    assert got.astype(float).tolist() == [1, 1 + step, 1 + 2 * step, 1 + step]


def test_narrow_sums_accumulate_in_f32(engine):
    k = Sketch(x="*bf16", out="*bf16")
    k.store(k.out, k.load(k.x + k.arange(8)).fold("addf", 0))
    x, out = np.array([256, 1, 1, 0, 1, 0, 1, 0], ml_dtypes.bfloat16), np.zeros(1, ml_dtypes.bfloat16)
    load(k.text(), engine)[1](x, out)
    assert float(out[0]) == 260


@pytest.mark.parametrize(("narrow", "wide"), [(np.float16, np.float32), (np.int8, np.int32)])
def test_batched_dot(engine, narrow, wide):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(narrow) for shape in ((2, 16, 32), (2, 32, 8)))
    c = rng.integers(-9, 9, (2, 16, 8)).astype(wide)
    got = compute(engine, "tt.dot {0}, {1}, {2} : {0.type} * {1.type} -> {type}", [a, b, c], wide, c.shape)
    np.testing.assert_array_equal(got, a.astype(wide) @ b.astype(wide) + c)


def test_scaled_dot_of_packed_fp4(engine):
    rng = np.random.default_rng(0)
    codes, exponents = rng.integers(0, 16, (16, 64)), rng.integers(125, 130, (16, 2))
    a = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * np.where(codes < 8, 1, -1)
    b = rng.integers(-4, 4, (64, 16))
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.int8)
    inputs = [packed, exponents.astype(np.int8), b.astype(ml_dtypes.bfloat16), np.ones((16, 16), np.float32)]
    text = (
        "tt.dot_scaled {0} scale {1}, {2}, {3} lhs = e2m1 rhs = bf16 {{fastMath = false}}"
        " : {0.type}, {1.type} * {2.type} -> {type}"
    )
    got = compute(engine, text, inputs, np.float32, (16, 16))
    np.testing.assert_array_equal(got, (a * np.repeat(2.0 ** (exponents - 127), 32, 1)) @ b + 1)


def test_histogram_drops_masked_and_outlying_values(engine):
    x = np.array([0, 1, 1, 3, 3, 3, 4, -1], np.int32)
    got = compute(
        engine, "tt.histogram {0}, {1} : {0.type} -> {type}", [x, np.arange(8) != 3], np.int32, (4,)
    )
    assert got.tolist() == [1, 2, 0, 2]


@pytest.mark.parametrize("axis", [0, 1])
def test_gather_along_each_axis(engine, axis):
    x = np.arange(32, dtype=np.float32).reshape(4, 8)
    indices = np.random.default_rng(0).integers(0, x.shape[axis], [(2, 8), (4, 16)][axis], np.int32)
    text = f"tt.gather {{0}}[{{1}}] {{{{axis = {axis} : i32}}}} : ({{0.type}}, {{1.type}}) -> {{type}}"
    got = compute(engine, text, [x, indices], np.float32, indices.shape)
    np.testing.assert_array_equal(got, np.take_along_axis(x, indices, axis))


def test_map_elementwise_in_packs(engine):
    text = """"tt.map_elementwise"({0}, {1}) <{{pack = 2 : i32}}> ({{
    ^bb0(%a0: i32, %a1: i32, %b0: i32, %b1: i32):
      %first = arith.subi %a0, %b0 : i32
      %second = arith.subi %a1, %b1 : i32
      tt.map_elementwise.return %first, %second : i32, i32
    }}) : ({0.type}, {1.type}) -> {type}"""
    a, b = np.arange(8, dtype=np.int32) ** 2, np.arange(8, dtype=np.int32)
    np.testing.assert_array_equal(compute(engine, text, [a, b], np.int32), a - b)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_whose_body_branches_and_does_not_commute(engine, reverse):
    text = f""""tt.scan"({{0}}) <{{{{axis = 1 : i32, reverse = {str(reverse).lower()}}}}}> ({{{{
    ^bb0(%earlier: i32, %later: i32):
      %zero = arith.constant 0 : i32
      %is_gap = arith.cmpi eq, %later, %zero : i32
      %filled = scf.if %is_gap -> (i32) {{{{ scf.yield %earlier : i32 }}}}
        else {{{{ scf.yield %later : i32 }}}}
      tt.scan.return %filled : i32
    }}}}) : ({{0.type}}) -> {{type}}"""
    x = np.array([[0, 5, 0, 7], [3, 0, 0, 0]], np.int32)
    want = [[5, 5, 7, 7], [3, 0, 0, 0]] if reverse else [[0, 5, 5, 7], [3, 3, 3, 3]]
    assert compute(engine, text, [x], np.int32).tolist() == want


def test_inline_assembly_is_refused_by_name_and_line(engine):
    text = (
        'tt.elementwise_inline_asm "activemask.b32 $0;"'
        ' {{constraints = "=r,r", packed_element = 1 : i32, pure = true}}'
        ' {0} : {0.type} -> {type} loc("kernel.py":12:3)'
    )
    with pytest.raises(tilewright.CompileError, match=r"kernel.py:12:3: error: 'tt.elementwise_inline_asm'"):
        compute(engine, text, [np.zeros(4, np.int32)], np.int32)
