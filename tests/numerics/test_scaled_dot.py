"""`tt.dot_scaled` gives what the reference engine gives, both expanded and on the native engine."""

import math

import numpy as np
import pytest

import tilewright
from tilewright.dtypes import DTYPES
from tilewright.runtime.reference import load_reference
from tilewright.transforms.numerics import ExpandConversionsPass, ExpandLibdevicePass

M, N, K = 4, 8, 64
STORAGE = {"e2m1": "i8", "e2m3": "i8", "e3m2": "i8", "e4m3": "f8E4M3FN", "e5m2": "i8", "bf16": "bf16"}


def tile(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def addresses(name, shape, element):
    size, pointer = math.prod(shape), f"!tt.ptr<{element}>"
    return f"""
    %{name}_lanes = tt.make_range {{start = 0 : i32, end = {size} : i32}} : tensor<{size}xi32>
    %{name}_offsets = tt.reshape %{name}_lanes : tensor<{size}xi32> -> {tile(shape, "i32")}
    %{name}_base = tt.splat %{name}_pointer : {pointer} -> {tile(shape, pointer)}
    %{name}_at = tt.addptr %{name}_base, %{name}_offsets : {tile(shape, pointer)}, {tile(shape, "i32")}
    %{name} = tt.load %{name}_at : {tile(shape, pointer)}"""


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    ("left", "right", "along_k"),
    [
        ("e2m1", "e2m1", True),
        ("e2m1", "e2m1", False),
        ("e4m3", "e5m2", True),
        ("e2m3", "e3m2", True),
        ("e2m1", "bf16", True),
    ],
)
def test_formats(left, right, along_k, batch, vector_bits):
    a, b = [M, K], [K, N]
    a[along_k] //= 2 if left == "e2m1" else 1
    b[not along_k] //= 2 if right == "e2m1" else 1
    inputs = {"a": (a, STORAGE[left]), "b": (b, STORAGE[right]), "c": ([M, N], "f32")}
    inputs |= {"sa": ([M, K // 32], "i8"), "sb": ([N, K // 32], "i8")}
    inputs = {name: ((*batch, *shape), element) for name, (shape, element) in inputs.items()}
    types = {name: tile(*description) for name, description in inputs.items()}
    flag = str(along_k).lower()
    text = f"""
    tt.func public @k({", ".join(f"%{name}_pointer: !tt.ptr<{e}>" for name, (_, e) in inputs.items())}) {{
      {"".join(addresses(name, *description) for name, description in inputs.items())}
      %d = tt.dot_scaled %a scale %sa, %b scale %sb, %c lhs = {left} rhs = {right}
        {{fastMath = false, lhs_k_pack = {flag}, rhs_k_pack = {flag}}}
        : {types["a"]}, {types["sa"]} * {types["b"]}, {types["sb"]} -> {types["c"]}
      tt.store %c_at, %d : {tile((*batch, M, N), "!tt.ptr<f32>")}
      tt.return
    }}"""

    def product(kernel):
        generator, arrays = np.random.default_rng(0), {}
        for name, (shape, element) in inputs.items():
            low, high = (124, 131) if name[0] == "s" else (0, 256 if left == right else 64)
            arrays[name] = generator.integers(low, high, shape).astype(DTYPES[element])
        arrays["sa"].flat[0], arrays["sb"].flat[0] = -1, 0
        kernel[(1,)](*arrays.values())
        return arrays["c"]

    expected = product(tilewright.load(text, "reference"))
    assert np.isnan(expected).sum() == N
    expanded = load_reference(tilewright.parse(text), [ExpandLibdevicePass(), ExpandConversionsPass()])
    np.testing.assert_array_equal(product(expanded), expected)
    # The native engine rounds each partial sum. Only those of 8-bit formats are inexact. All are positive.
    tolerance = K * 2.0**-24 * (left == "e4m3")
    np.testing.assert_allclose(product(tilewright.load(text, "native")), expected, rtol=tolerance)
