"""The three kernels from public bug reports against triton-shared."""

import json

import numpy as np
import pytest
from support.commands import run
from support.corpus import SHARED, needs_shared
from support.engines import each_engine_and_upstream, load

pytestmark = needs_shared

REPORTS = SHARED / "reports"


@each_engine_and_upstream
def test_cast_of_a_pointer_tensor(engine):
    rng, n = np.random.default_rng(0), 2500
    condition = rng.random(3072) < 0.5
    a, b = rng.integers(-100, 100, (2, 3072), np.int8)
    out = np.full(3072, 127, np.int8)
    load(REPORTS / "bitcast_pointer_tensor.ttir", engine)[3](condition, a, b, out, n)
    np.testing.assert_array_equal(out[:n], np.where(condition, a, b)[:n])
    assert (out[n:] == 127).all()


@each_engine_and_upstream
def test_cast_of_a_scalar_pointer(engine):
    a, b = np.random.default_rng(0).integers(0, 10, 16384, np.int16), np.array([1, 4, 9], np.int16)
    out = np.zeros(16384, np.bool_)
    load(REPORTS / "bitcast_scalar_pointer.ttir", engine)[64](a, b, out, 16384)
    np.testing.assert_array_equal(out, np.isin(a, b))


@each_engine_and_upstream
@pytest.mark.parametrize("row_stride", [7, 0])
def test_block_pointer_order_is_only_a_hint(engine, row_stride):
    rows, columns, rng = 10, 7, np.random.default_rng(0)
    a = np.asfortranarray(rng.random((rows, columns), np.float32))
    b = rng.random((rows if row_stride else 1, columns), np.float32)
    out = np.full((rows + 2, columns + 1), -1, np.float32)
    kernel = load(REPORTS / "block_pointer_order.ttir", engine)
    kernel[3 * 2](a, b, out, rows, row_stride, columns + 1, rows, columns, 3 * 2)
    np.testing.assert_array_equal(out, np.pad(a * b, ((0, 2), (0, 1)), constant_values=-1))


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        ("bitcast_pointer_tensor", ["strided"] * 4),
        ("bitcast_scalar_pointer", ["strided", "scalar", "scalar", "scalar", "strided"]),
        ("block_pointer_order", ["strided"] * 3),
    ],
)
def test_every_access_is_strided_or_scalar(name, forms):
    result = run("tilewright", "explain", "--json", REPORTS / f"{name}.ttir")
    assert [access["form"] for access in json.loads(result.output)] == forms
