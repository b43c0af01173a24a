"""Kernels run under qemu, on AArch64 cores and on x86-64 with SSE4.2 only."""

import random

import numpy as np
import pytest
from support.corpus import FULL, case_id, cases, how_many, sample
from support.emulation import CORES, emulator
from support.guarded import compare_engines
from support.random_kernels import random_launch
from support.recorded import assert_engine_replays
from support.sketch import Sketch

import tilewright
from tilewright.dtypes import DTYPES

pytestmark = pytest.mark.slow
# An emulated Python is slow to start. The instructions of Armv8.2 are among those of Armv8.6.
SAMPLED = [core for core in CORES if FULL or core != "armv8.2"]
ARM_FEATURES = {
    "armv8.0": {"neon"},
    "armv8.2": {"neon", "lse", "fullfp16", "dotprod"},
    "armv8.6": {"neon", "lse", "fullfp16", "dotprod", "fp16fml", "bf16", "i8mm"},
}


@pytest.fixture
def guest(core):
    with emulator(core).as_native() as guest:
        yield guest


@pytest.mark.parametrize("core", [core for core in SAMPLED if core in ARM_FEATURES])
def test_an_arm_cores_features_are_detected(guest, core):
    assert {name[1:] for name in guest.cpu.features.split(",") if name[0] == "+"} == ARM_FEATURES[core]


@pytest.mark.parametrize("core", ["sse4.2"])
def test_the_x86_core_has_no_avx(guest):
    assert {"+sse4.2", "-avx", "-fma", "-f16c"} <= set(guest.cpu.features.split(","))


@pytest.mark.parametrize(
    ("core", "folder"),
    [
        pytest.param(core, folder, id=f"{core}-{case_id(folder)}")
        for number, core in enumerate(SAMPLED)
        for folder in sample(cases()[7 * number :] + cases()[: 7 * number], 5)
    ],
)
def test_corpus(guest, folder):
    assert_engine_replays(folder, "native")


@pytest.mark.parametrize("core", SAMPLED)
def test_generated_kernels(guest, core, monkeypatch):
    # The comparison sets this.
    monkeypatch.setenv("TILEWRIGHT_VECTOR_BITS", "")
    draw = random.Random(core).choice
    for _ in range(how_many(2, full=100)):
        compare_engines(random_launch(draw), "native")


def product_of(operand, total, rows, columns, depth, turned):
    k = Sketch(a=f"*{operand}", b=f"*{operand}", c=f"*{total}")

    def places(height, width):
        return k.arange(height)[:, None] * width + k.arange(width)[None, :]

    def tile(name, height, width):
        if name in turned:
            return k.load(getattr(k, name) + places(width, height)).permute(1, 0)
        return k.load(getattr(k, name) + places(height, width))

    a, b, c = tile("a", rows, depth), tile("b", depth, columns), tile("c", rows, columns)
    product = k.op(f"tt.dot {a}, {b}, {c} : {a.type} * {b.type} -> {c.type}", c.shape, total)
    k.store(k.c + places(rows, columns), product)
    return k.text()


@pytest.mark.parametrize(
    ("core", "operand", "total", "kernel"),
    [
        ("armv8.0", "i8", "i32", "smlal"),
        ("armv8.0", "f64", "f64", "f64"),
        ("armv8.6", "i8", "i32", "sdot"),
        ("armv8.6", "bf16", "f32", "bfdot"),
        ("armv8.6", "f16", "f32", "fmlal"),
    ],
)
def test_each_micro_kernel(guest, operand, total, kernel):
    random = np.random.default_rng(0)
    for rows, columns, depth, turned in [(32, 128, 32, ""), (2, 8, 8, "a"), (8, 4, 4, "a"), (4, 8, 32, "b")]:
        source = product_of(operand, total, rows, columns, depth, turned)
        assert f'kernel = "{kernel}"' in tilewright.compile(source, to="cpu")
        a, b, c = (
            random.integers(-128, 128, shape) for shape in [(rows, depth), (depth, columns), (rows, columns)]
        )
        factors = [
            (x.T if name in turned else x).astype(DTYPES[operand], order="C") for name, x in zip("ab", (a, b))
        ]
        found = c.astype(DTYPES[total])
        tilewright.load(source)[1](*factors, found)
        np.testing.assert_array_equal(found, a @ b + c)


@pytest.mark.parametrize("core", ["armv8.0", "sse4.2"])
@pytest.mark.parametrize("op", ["minnumf", "maxnumf"])
def test_extremes_pass_over_signalling_nans(guest, op):
    k = Sketch(x="*f32", out="*f32")
    lane = k.arange(32)
    x = k.load(k.x + lane)
    k.store(k.out + lane, k.binary(op, x, k.load(k.x + (31 - lane))))
    k.store(k.out + 32, x.fold(op, 0))
    bits = np.tile(np.array([0x7F800001, 0x40400000], np.uint32), 16)
    found = np.zeros(33, np.float32)
    tilewright.load(k.text())[1](bits.view(np.float32), found)
    assert (found == 3).all()
