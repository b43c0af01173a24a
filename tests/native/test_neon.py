"""The shape of AArch64 code, and its cost by `llvm-mca`'s models."""

import shutil

import pytest
from support import mca
from support.assembly import basic_blocks
from support.sketch import Sketch

from tilewright.processors import Processor
from tilewright.runtime.native.build import assembly_text


@pytest.mark.slow(keep=2)
@pytest.mark.skipif(not shutil.which("llvm-mca-22"), reason="llvm-mca-22 is not installed")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("core", ["neoverse-n1", "neoverse-v2", "apple-m1"])
def test_the_f32_micro_kernel_is_near_the_peak(core, transposed):
    assert 0.85 <= mca.matmul_loop("f32", mca.CPUS[core], transposed).share <= 1.01


@pytest.mark.parametrize(
    ("triple", "features", "dots"),
    [
        ("aarch64-unknown-linux-gnu", "neon", "smlal"),
        ("aarch64-unknown-linux-gnu", "neon fullfp16 dotprod", "smlal sdot"),
        ("aarch64-unknown-linux-gnu", "neon fullfp16 dotprod fp16fml bf16", "smlal sdot fmlal bfdot"),
        ("arm64-apple-darwin24.0.0", "neon fullfp16 dotprod fp16fml bf16", "smlal sdot fmlal"),
    ],
)
def test_only_the_dots_that_a_core_has_are_used(triple, features, dots):
    assert set(Processor.of(triple, features.split()).dots) == set(dots.split())


def bounded(k, lane):
    return lane < k.n


def by_data(k, lane):
    return k.load(k.flags + lane) > 0


@pytest.mark.parametrize("mask_of", [bounded, by_data])
def test_masks_leave_the_arithmetic_on_vectors(mask_of):
    k = Sketch(x="*f32", out="*f32", flags="*i32", n="i32")
    lane = k.pid() * 1024 + k.arange(1024)
    mask = mask_of(k, lane)
    x = k.load(k.x + lane, mask, other=1)
    k.store(k.out + lane, k.op(f"math.exp {x} : {x.type}", x.shape, "f32"), mask)
    cpu = mca.CPUS["neoverse-n1"]
    blocks = [block.instructions for block in basic_blocks(assembly_text(mca.lowered(k.text(), cpu), cpu))]
    computing = [block for block in blocks if any(each.startswith(("fml", "fmadd")) for each in block)]
    assert computing and not any(mca.kinds_in(block)["lane"] for block in computing)
