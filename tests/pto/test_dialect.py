"""Every op reads back as it prints, and each kind of rule refuses what a chip cannot run."""

import re

import pytest
from support.corpus import ROOT

import tilewright
from tilewright.dialects import pto
from tilewright.syntax.printer import print_module

SAMPLES = [
    *sorted((ROOT / "tests" / "filecheck" / "lowering" / "ascend_c").glob("*.pto")),
    ROOT / "tests" / "filecheck" / "transforms" / "pto" / "lower_pipes.pto",
]


def test_the_samples_use_every_op():
    used = {op.name for path in SAMPLES for op in tilewright.parse(path).walk() if op.dialect_name() == "pto"}
    assert used == {op.name for op in pto.PTO.operations}
    assert len(used) == 186


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
@pytest.mark.parametrize("generic", [False, True])
def test_ops_read_back(path, generic):
    module = tilewright.parse(path)
    assert tilewright.parse(print_module(module, generic=generic)).is_structurally_equivalent(module)


TILES = {
    "f": "vec, 16x32xf32",
    "h": "vec, 16x32xf16",
    "b": "vec, 16x32xi8",
    "u": "vec, 16x32xui16",
    "short": "vec, 16x32xf32, valid=8x32",
    "turned": "vec, 16x32xf32, blayout=col_major",
    "left": "left, 16x32xf16, slayout=row_major",
    "right": "right, 16x16xf16, slayout=col_major",
    "mat": "mat, 16x32xf16, blayout=col_major, slayout=row_major",
    "acc": "acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024",
}
HEADING = "\n".join(
    [
        *(f"!{name} = !pto.tile_buf<{fields}>" for name, fields in TILES.items()),
        f"func.func @kernel({', '.join(f'%{name}: !{name}' for name in TILES)}, %p: !pto.ptr<f32>) {{",
        "%c = arith.constant 9 : index\n",
    ]
)


def spelled_out(short):
    """`tadd f f > f` is the op on those tiles."""
    if not (match := re.fullmatch(r"(\w+) ([\w ]+) > (\w+)", short)):
        return short
    ins, outs = (
        f"%{', %'.join(names.split())} : !{', !'.join(names.split())}" for names in match.groups()[1:]
    )
    return f"pto.{match[1]} ins({ins}) outs({outs})"


@pytest.mark.parametrize(
    ("arch", "op", "reason"),
    [
        ("a3", "tadd b b > b", "takes i16, i32, f16 or f32 as dst on a3, not i8"),
        ("a5", "texp b > b", "takes f16 or f32 as dst on a5, not i8"),
        ("a3", "tmax u u > u", "takes no unsigned integers as dst on a3"),
        ("a3", "tadd f h > f", "needs the same element type in src0 and src1, not f32 and f16"),
        ("a3", "tadd f short > f", "needs the same number of valid rows, not 16 in src0, 8 in src1"),
        ("a3", "tadd f turned > f", "needs src1 to be row-major"),
        ("a3", "tadd h mat > h", "needs src1 in vec memory"),
        ("a3", "tadd f > f", "has the operands src0, src1, dst"),
        ("a3", "taddc short short short > short", "cannot overwrite both its last input and another"),
        ("a3", "trowsum f f > f", "needs dst to have one valid column"),
        ("a3", "tcvt f > b", "cannot convert f32 to i8 on a3: only to f32, f16, bf16, i16, i32 or i64"),
        ("a3", "tmov h > mat", "cannot move from vec to mat on a3: only to vec"),
        ("a3", "tfillpad short > f", "needs a pad value in the type of dst"),
        ("a3", "tpack u > b", "exists only on a5"),
        ("a5", "tpack b > u", "narrower ones in dst"),
        ("a3", "tmatmul left right > acc", "cannot multiply 16x32 by 16x16 into 16x16"),
        (
            "a3",
            "pto.textract ins(%mat, %c, %c : !mat, index, index) outs(%left : !left)",
            "outside src, at row 9",
        ),
        ("a3", "%t = pto.subset %f[%c, %c] sizes [8, 8] : !f", "takes 8 from 9 on, of an axis of 16"),
        ("a3", "%t = pto.treshape %f : !f -> !h", "must keep the space and the size in bytes"),
        ("a3", "%t = pto.alloc_tile valid_row = %c : !f", "takes valid_row exactly when the type has `?`"),
        (
            "a3",
            "%t = pto.alloc_tile : !pto.tile_buf<vec, 8x8xf32, valid=9x8>",
            "the valid shape 9x8 exceeds 8x8",
        ),
        ("a3", "%t = pto.alloc_tile : !pto.tile_buf<gm, 8x8xf32>", "a tile lives in one of"),
        ("a3", "%t = pto.alloc_tile : !pto.tile_buf<vec, 8x8xi7>", "i7 is not an element type"),
        ("a3", "%q = pto.addptr %p, %c : <f32> -> <f16>", "cannot change the type of a pointer"),
        ("a3", "%x = pto.load_scalar %p[%c] : !pto.ptr<f32> -> i32", "moves i32, but the memory holds f32"),
        ("a3", "pto.set_flag[<PIPE_ALL>, <PIPE_V>, <EVENT_ID0>]", "joins two of"),
        ("a3", "pto.set_flag[<PIPE_S>, <PIPE_V>, <EVENT_ID8>]", "expected one of EVENT_ID0"),
        ("a3", "pto.tfree_from_aic {split = 0}", "belongs in a vector function or section"),
        ("a3", 'pto.print ins("%s%n", %c : index)', "needs a format with at most one conversion"),
        ("a3", "%t = arith.constant dense<1> : tensor<4xi32>", "which an Ascend core cannot hold"),
        ("a3", "%m = memref.alloc() : memref<4xf32>", "cannot allocate global memory"),
    ],
)
def test_refusals(arch, op, reason):
    with pytest.raises(tilewright.Error, match=re.escape(reason)) as raised:
        tilewright.compile(f"{HEADING}{spelled_out(op)}\nreturn\n}}", arch=arch)
    assert raised.value.position.line == HEADING.count("\n") + 1
