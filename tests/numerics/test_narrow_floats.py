"""Conversions and arithmetic on narrow floats give the reference engine's bits."""

import itertools

import numpy as np
import pytest
from support.elementwise import assert_within, awkward_operands, evaluate
from support.engines import each_engine

import tilewright
from tilewright.dtypes import DTYPES, FLOATS
from tilewright.transforms.numerics import ExpandConversionsPass, ExpandLibdevicePass, WidenNarrowFloatsPass

NARROW = [name for name, dtype in FLOATS.items() if dtype.itemsize < 4]
LOWERING = [ExpandLibdevicePass(), WidenNarrowFloatsPass(), ExpandConversionsPass(keep=())]

pytestmark = pytest.mark.usefixtures("vector_bits")


def every_value(element):
    dtype = DTYPES[element]
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def around_every_tie(source, target):
    """Each number of `target`, each midpoint between two, and the neighbours of these in `source`."""
    with np.errstate(all="ignore"):
        numbers = np.unique(every_value(target).astype(np.float64))
        numbers = numbers[np.isfinite(numbers)]
        numbers = np.r_[numbers, 2 * numbers[-1] - numbers[-2]]
        points = np.r_[numbers, (numbers[1:] + numbers[:-1]) / 2].astype(DTYPES[source])
    points = np.r_[points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)]
    points = np.r_[points, *awkward_operands([source], 512)]
    return np.resize(points, 1 << len(points).bit_length())


def assert_lowering_is_exact(name, operands, result, properties=""):
    expected = evaluate(name, operands, result, properties)
    for way in ({"passes": LOWERING}, {"engine": "native"}):
        assert_within(0, evaluate(name, operands, result, properties, **way), expected, operands)


@pytest.mark.slow(keep=5)
@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(FLOATS, 2)))
def test_conversion(source, target):
    if source in NARROW:
        x = every_value(source)
    else:
        x = around_every_tie(source, target) if target in NARROW else awkward_operands([source], 4096)[0]
    for rounding in (0, 1):
        assert_lowering_is_exact("tt.fp_to_fp", [x], target, f"rounding = {rounding} : i32")
    if growth := DTYPES[target].itemsize - x.itemsize:
        assert_lowering_is_exact("arith.extf" if growth > 0 else "arith.truncf", [x], target)


@pytest.mark.parametrize("element", ["f16", "bf16", "f8E4M3FN", "f8E5M2"])
@pytest.mark.parametrize("name", ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minnumf"])
def test_arithmetic_rounds_each_result(name, element):
    a, b = awkward_operands([element] * 2, 4096)
    if name == "minnumf":
        # It may give either of two zeros.
        b = np.where((a == 0) & (b == 0), a, b)
    assert_lowering_is_exact(f"arith.{name}", [a, b], element)


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("name", ["exp", "log", "sin", "tanh", "erf", "sqrt", "rsqrt", "floor"])
def test_functions_of_every_value(name, element):
    """They are computed in `f32`, whose error can tip a result that lies next to a tie."""
    x = every_value(element)
    found = evaluate(f"math.{name}", [x], element, engine="native")
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        wide = x.astype(np.float64)
    assert_within(0.51, found, evaluate(f"math.{name}", [wide], "f64"), [x])


@pytest.mark.parametrize("predicate", range(16))
def test_comparison(predicate):
    operands = awkward_operands(["bf16"] * 2, 2048)
    assert_lowering_is_exact("arith.cmpf", operands, "i1", f"predicate = {predicate} : i64")


@pytest.mark.parametrize("name", ["arith.sitofp", "arith.uitofp"])
@pytest.mark.parametrize("source", ["i32", "i64"])
@pytest.mark.parametrize("target", ["f16", "bf16"])
def test_integers_are_rounded_once(name, source, target):
    ties = [(257 + 2 * odd << shift) + nudge for odd in (0, 1) for shift in range(55) for nudge in (-1, 0, 1)]
    x = np.array(ties + [-tie for tie in ties]).astype(DTYPES[source])
    assert_lowering_is_exact(name, [np.resize(np.r_[x, *awkward_operands([source], 256)], 1024)], target)


SUM_AND_SCAN = """
tt.func public @sums(%x: !tt.ptr<bf16>, %total: !tt.ptr<bf16>) {
  %lanes = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %base = tt.splat %x : !tt.ptr<bf16> -> tensor<1024x!tt.ptr<bf16>>
  %at = tt.addptr %base, %lanes : tensor<1024x!tt.ptr<bf16>>, tensor<1024xi32>
  %values = tt.load %at : tensor<1024x!tt.ptr<bf16>>
  %sum = "tt.reduce"(%values) <{axis = 0 : i32}> ({
  ^body(%a: bf16, %b: bf16):
    %c = arith.addf %a, %b : bf16
    tt.reduce.return %c : bf16
  }) : (tensor<1024xbf16>) -> bf16
  %running = "tt.scan"(%values) <{axis = 0 : i32, reverse = false}> ({
  ^body(%a: bf16, %b: bf16):
    %c = arith.addf %a, %b : bf16
    tt.scan.return %c : bf16
  }) : (tensor<1024xbf16>) -> tensor<1024xbf16>
  tt.store %total, %sum : !tt.ptr<bf16>
  tt.store %at, %running : tensor<1024x!tt.ptr<bf16>>
  tt.return
}
"""


@each_engine
def test_sums_round_once(engine):
    x = np.random.default_rng(0).integers(-99, 100, 1024).astype(DTYPES["bf16"])
    running, total = np.cumsum(x.astype(np.float32)).astype(x.dtype), np.zeros(1, x.dtype)
    tilewright.load(SUM_AND_SCAN, engine)[(1,)](x, total)
    assert (x.tolist(), total[0]) == (running.tolist(), running[-1])
