"""Inline PTX as kernels write it: packs, several results, hints and `float8e4b15`."""

import ml_dtypes
import numpy as np
import pytest

import tilewright
from tilewright import pointer

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def apply(x, y, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr, PACK: tl.constexpr, SHAPE: tl.constexpr):
    offsets = tl.arange(0, SHAPE[0])[:, None] * SHAPE[1] + tl.arange(0, SHAPE[1])
    given = tl.load(x + offsets)
    tl.store(
        y + offsets, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [given], y.dtype.element_ty, True, PACK)
    )


def applied(text, constraints, x, result, pack=1, **options):
    y = np.zeros(x.shape, result)
    apply[(1,)](pointer(x), pointer(y), text, constraints, pack, x.shape, **options)
    return y


@pytest.mark.parametrize("shape", [(2, 8), (8, 2), (4, 1)], ids=str)
def test_four_bytes_share_a_register(engine, shape):
    x = np.arange(np.prod(shape), dtype=np.uint8).reshape(shape) * 13
    found = applied("and.b32 $0, $1, 0x1F1F1F1F; shl.b32 $0, $0, 3;", "=r,r", x, np.uint8, 4)
    assert (found == x << 3).all()


def test_several_results_of_other_widths(engine):
    @triton.jit
    def unpack(packed, low, high):
        offsets = tl.program_id(0) * 8 + tl.arange(0, 8)
        results = tl.inline_asm_elementwise(
            """{
            .reg .b32 nibbles; .reg .b16 one; .reg .b32 ones; .reg .b8 b<4>;
            and.b32 nibbles, $6, 0x0F0F0F0F;
            prmt.b32 $0, nibbles, 0x64646464, 0x4140;  // 1024 + n, as two halves
            prmt.b32 $1, nibbles, 0x64646464, 0x4342;
            mov.b16 one, 0x6400; mov.b32 ones, {one, one};
            sub.f16x2 $0, $0, ones; sub.f16x2 $1, $1, ones;
            bfe.u32 $2, $6, 4, 4; bfe.u32 $3, $6, 12, 4; bfe.u32 $4, $6, 20, 4; bfe.u32 $5, $6, 28, 4;
            }""",
            "=r,=r,=r,=r,=r,=r,r",
            [tl.load(packed + offsets)],
            (tl.float16, tl.int32),
            True,
            4,
        )
        tl.store(low + offsets, results[0])
        tl.store(high + offsets, results[1])

    packed = np.arange(24, dtype=np.uint8) * 11
    low, high = np.zeros(24, np.float16), np.zeros(24, np.int32)
    unpack[(3,)](pointer(packed), pointer(low), pointer(high), auto_blockify_size=2)
    assert (low == packed & 15).all() and (high == packed >> 4).all()


def test_a_tied_operand_starts_as_its_input(engine):
    x = np.array([[1, -2]], np.int32)
    assert applied("mul.lo.s32 $0, $0, 3;", "=r,0,~{memory}", x, np.int32).tolist() == [[3, -6]]


def test_pairs_of_e2m1(engine):
    x = (np.arange(-32, 32, dtype=np.float32) / 4).reshape(1, -1)
    text = """{ .reg .b8 pair; .reg .b32 halves; .reg .b16 low;
        cvt.rn.satfinite.e2m1x2.f32 pair, 0.0, $1;
        cvt.rn.f16x2.e2m1x2 halves, pair; mov.b32 {low, _}, halves; cvt.f32.f16 $0, low; }"""
    assert (
        applied(text, "=f,f", x, np.float32) == x.astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
    ).all()


def test_hints_do_nothing(engine):
    @triton.jit
    def kernel(data):
        tl.extra.cuda.gdc_wait()
        tl.inline_asm_elementwise("prefetch.global.L2 [$1+64];", "=r,l", [data], tl.int32, False, 1)
        tl.store(data, 7)
        tl.extra.cuda.gdc_launch_dependents()

    data = np.zeros(1, np.int32)
    kernel[(1,)](pointer(data), launch_pdl=True)
    assert data[0] == 7


def test_float8e4b15_has_a_bias_of_15_and_saturates(engine):
    @triton.jit
    def convert(x, y):
        offsets = tl.arange(0, 256)
        tl.store(y + offsets, tl.load(x + offsets).to(y.dtype.element_ty))

    codes = np.arange(256, dtype=np.uint8)
    exponent, fraction = codes.astype(int) >> 3 & 15, (codes & 7) / 8
    sizes = np.where(exponent, (1 + fraction) * 2.0 ** (exponent - 15), fraction * 2.0**-14)
    numbers = np.zeros(256, np.float32)
    convert[(1,)](triton.reinterpret(pointer(codes), tl.float8e4b15), pointer(numbers))
    assert (numbers == np.where(codes > 127, -sizes, sizes)).all()
    again = np.zeros(256, np.uint8)
    convert[(1,)](pointer(numbers), triton.reinterpret(pointer(again), tl.float8e4b15))
    assert (again == np.where(sizes > 1.75, codes - 1, codes)).all()


@pytest.mark.parametrize(
    ("text", "constraints", "reason"),
    [
        ("ld.global.b32 $0, [$1];", "=r,r", "instruction 'ld.global.b32', which only a GPU"),
        ("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", "instruction 'shfl.sync.bfly.b32'"),
        ("again: bra again;", "=r,r", "instruction 'bra'"),
        ("add.cc.u32 $0, $1, 1;", "=r,r", "instruction 'add.cc.u32'"),
        ("v_mov_b32 $0, $1", "=v,v", "instruction 'v_mov_b32'"),
        ("add.u32 $0, $1;", "=r,r", "takes 3 operands, not 2"),
        ("mov.u32 $0, %smid;", "=r,r", "uses '%smid'"),
        ("{ .reg .b32 t; } mov.b32 $0, t;", "=r,r", "uses 't'"),
        (".shared .b32 t;", "=r,r", "cannot be read"),
        ("mov.b32 $0, $1; }", "=r,r", "closes nothing"),
        ("mov.b32 $0, $1;", "=r", "needs 1 for outputs and then 1 for inputs"),
    ],
)
def test_the_rest_is_refused_at_its_line(text, constraints, reason, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_ENGINE", "reference")
    with pytest.raises(tilewright.CompileError, match=reason) as refusal:
        applied(text, constraints, np.zeros((1, 1), np.int32), np.int32)
    assert refusal.value.position.file == __file__
