"""The reference meaning of libdevice is held to a GPU, and the native engine is held to that meaning."""

import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from support.accuracy import INEXACT, bound_of, exact_results, floor_of, operands_for, result_of
from support.corpus import FULL
from support.elementwise import assert_within, awkward_operands, call, evaluate

from tilewright.analysis.libdevice import SYMBOLS
from tilewright.transforms.numerics import ExpandLibdevicePass, ExpandMathPass

# For each symbol, records of operands and result, as Triton 3.6.0 computed them on an NVIDIA H200.
ON_GPU = np.load(Path(__file__).with_name("libdevice_on_gpu.npz"))
APPROXIMATE_ON_GPU = {"__nv_rcp64h": 2.0**32, "__nv_sqrtf": 1}
LANES = 8192 if FULL else 2048


def test_every_symbol_of_triton_is_known():
    if (triton := find_spec("triton")) is None:
        pytest.skip("Triton is not installed")
    source = Path(triton.origin).parent / "language/extra/cuda/libdevice.py"
    emitted = set(re.findall(r"__nv_\w+", source.read_text()))
    assert emitted and emitted <= set(SYMBOLS)


@pytest.mark.parametrize("symbol", SYMBOLS)
def test_reference_agrees_with_a_gpu(symbol):
    *operands, recorded = (ON_GPU[symbol][field].copy() for field in ON_GPU[symbol].dtype.names)
    operation, exact = SYMBOLS[symbol].operation, exact_results(symbol, operands)
    compared = np.ones(len(recorded), bool)
    if operation in ("jn", "yn"):
        # The GPU gives NaN for jn(n, 0), and the wrong infinity for yn(n, -0).
        compared = np.isfinite(operands[1]) & (operands[1] != 0)
    if "fast_" in symbol:
        # These are only meant for moderate operands, and their errors are absolute.
        compared = np.all([(np.abs(x) > 0.1) & (np.abs(x) < 4) for x in operands], axis=0)
    if recorded.dtype == np.float32:
        # Triton has libdevice flush subnormal results.
        compared &= ~((np.abs(exact) < 2.0**-126) & (exact != 0))
    bound = 16 if operation in INEXACT else 0.5
    if floor_of(symbol):
        bound = 64 if recorded.dtype == np.float32 else 1e4
    bound = APPROXIMATE_ON_GPU.get(symbol, 512 if "fast_" in symbol else bound)
    given = [x[compared] for x in operands]
    assert_within(bound, recorded[compared], exact[compared], given, floor_of(symbol))


@pytest.mark.slow(keep=35)
@pytest.mark.parametrize("symbol", SYMBOLS)
def test_native(symbol, vector_bits):
    operands = operands_for(symbol, LANES)
    found = call(symbol, operands, result_of(symbol), engine="native")
    assert_within(bound_of(symbol), found, exact_results(symbol, operands), operands, floor_of(symbol))


ELEMENTARY = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos asin acos atan sinh cosh tanh
    asinh acosh atanh erf floor ceil trunc round rint fabs copysign"""


@pytest.mark.parametrize("name", ELEMENTARY.split())
def test_expansion_for_a_target_with_only_a_square_root(name):
    symbol = f"__nv_{name}f"
    operands = operands_for(symbol, LANES)
    found = call(symbol, operands, "f32", passes=[ExpandLibdevicePass(), ExpandMathPass(keep=())])
    bound, floor = bound_of(symbol) + (name in INEXACT), 0.5 if name in ("sin", "cos") else 0
    assert_within(bound, found, exact_results(symbol, operands), operands, floor)


@pytest.mark.parametrize("element", ["i8", "i16", "i32", "i64"])
@pytest.mark.parametrize("name", ["math.absi", "math.ctpop", "math.ctlz", "math.cttz", "tt.mulhiui"])
def test_integer_ops(name, element):
    operands = awkward_operands([element] * (2 if name == "tt.mulhiui" else 1), 512)
    for way in ({"passes": [ExpandLibdevicePass(), ExpandMathPass()]}, {"engine": "native"}):
        assert_within(
            0, evaluate(name, operands, element, **way), evaluate(name, operands, element), operands
        )


@pytest.mark.parametrize("nan_rule", [0, 0xFFFF], ids=["none", "all"])
def test_clamp(nan_rule):
    operands, properties = awkward_operands(["f32"] * 3, LANES), f"propagateNan = {nan_rule} : i32"
    expected = evaluate("tt.clampf", operands, "f32", properties)
    expanded = evaluate("tt.clampf", operands, "f32", properties, passes=[ExpandLibdevicePass()])
    assert_within(0, expanded, expected, operands)
    # `maxnumf` and `minnumf` may give either of two zeros.
    np.testing.assert_array_equal(
        evaluate("tt.clampf", operands, "f32", properties, engine="native"), expected
    )


def test_powers_of_small_integers_are_exact():
    """Kernels convert them back to integers."""
    pairs = [(base, power) for base in range(-40, 41) for power in range(25) if abs(base) ** power < 2**24]
    x, y = (np.resize(np.array(column, np.float32), 1024) for column in zip(*pairs))
    found = call("__nv_powf", [x, y], "f32", engine="native")
    assert_within(0, found, x.astype(np.float64) ** y, [x, y])


def test_a_signalling_nan_to_the_power_of_zero():
    x = np.full(8, 0x7FF0000000000001).view(np.float64)
    assert (call("__nv_powi", [x, np.zeros(8, np.int32)], "f64", engine="native") == 1).all()


@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_sigmoids_reach_one_and_never_pass_it(name):
    x = np.linspace(3, 12, 1 << 14, dtype=np.float32)
    found = evaluate(f"math.{name}", [x], "f32", engine="native")
    assert found.max() == 1 and (found[x >= 10] == 1).all()
