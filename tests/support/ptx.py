"""Inline PTX with operands for it. On a GPU, `python -m support.ptx FILE` records what each case gives."""

import re
import sys
import zlib
from itertools import product
from typing import NamedTuple

import numpy as np

COUNT = 128
_FLOATS = [0, 0.5, 1, 1.5, 2.5, 6, 448, 465, 65504, 65520, 2.0**31, 2.0**63, 1e-7, 1e-40, 3.39e38, np.inf]


class Case(NamedTuple):
    text: str
    result: str
    operands: list[str]
    """Types, or `n` for a small count."""

    @property
    def constraints(self):
        return "=" + ",".join({16: "h", 32: "r", 64: "l"}[width(t)] for t in (self.result, *self.operands))


def width(type):
    return 32 if type == "n" else int(re.search(r"\d+", type)[0]) * (2 if type.endswith("x2") else 1)


def _instructions(names, types, count, result=None, further=()):
    """`names` may list alternatives, as in `add{,.sat}`."""
    for name, type in product(names.split(), types.split()):
        operands = [type] * count + list(further)
        registers = ", ".join(f"${index}" for index in range(len(operands) + 1))
        for parts in product(*(part.split(",") for part in re.split("[{}]", name))):
            yield Case(f"{''.join(parts)}.{type} {registers};", result or type, operands)


def _conversions(modifiers, results, sources, count=1):
    for result in results.split():
        register = {"s8": "s32", "u8": "u32", "e4m3x2": "b16", "e5m2x2": "b16", "tf32": "f32"}.get(
            result, result
        )
        yield from _instructions(f"cvt{modifiers}.{result}", sources, count, register)


def _block(text, *types):
    return Case("{" + text + "}", types[0], list(types[1:]))


def _test(name, type, count=2):
    operands = ", ".join(f"${index + 1}" for index in range(count))
    return _block(f".reg .pred p; {name}.{type} p, {operands}; selp.b32 $0, 1, 0, p;", "b32", *[type] * count)


_ALL = "u16 s16 u32 s32 u64 s64"
CASES = [
    *_instructions("add sub min max mul.{lo,hi}", "u16 s32 u32 s64", 2),
    *_instructions("add min max", "u16x2 s16x2", 2),
    *_instructions("{add,sub}.sat {min,max}.relu mul24.lo", "s32", 2),
    *_instructions("mul.wide", "u32 s32", 2, "b64"),
    *_instructions("mad.wide", "s16", 2, "b32", ["b32"]),
    *_instructions("mad.{lo,hi} mad24.lo sad dp4a.{u32,s32} dp2a.{lo,hi}.s32", "u32 s32", 3),
    *_instructions("abs neg", "s16 s32", 1),
    *_instructions("and or xor", "b32", 2),
    *_instructions("not cnot brev", "b32 b64", 1),
    *_instructions("popc clz", "b32 b64", 1, "b32"),
    *_instructions("bfind{,.shiftamt}", "u32 s32 s64", 1, "b32"),
    *_instructions("shl", "b16 b32 b64", 1, further=["n"]),
    *_instructions("shr", _ALL, 1, further=["n"]),
    *_instructions("shf.{l,r}.{wrap,clamp}", "b32", 2, further=["n"]),
    *_instructions("bfe", "u32 s32 u64 s64", 1, further=["n", "n"]),
    *_instructions("bfi", "b32 b64", 2, further=["n", "n"]),
    *_instructions("szext.{wrap,clamp}", "u32 s32", 1, further=["n"]),
    *_instructions("bmsk.{wrap,clamp}", "b32", 0, further=["n", "n"]),
    *_instructions("prmt", "b32", 3),
    *(_block(f"prmt.b32 $0, $1, $2, {pick};", "b32", "b32", "b32") for pick in ("0x5140", "0xF8B3")),
    *(
        _block(f"lop3.b32 $0, $1, $2, $3, {table};", *["b32"] * 4)
        for table in (0, 255, 0xEA, 0x96, 0x1B, 0x0F)
    ),
    *(_block(f"{name} $0, $1, -7;", "b32", "b32") for name in ("div.s32", "div.u32", "rem.s32", "rem.u32")),
    *_instructions("add sub mul min max max.NaN", "f32 f16 f16x2 bf16x2", 2),
    *_instructions("{add,mul,div}.{rn,rz,rm,rp}", "f32 f64", 2),
    *_instructions("{add,mul}.{ftz,sat} min.xorsign.abs copysign div.full", "f32", 2),
    *_instructions("fma.rn", "f32 f64 f16 f16x2 bf16 bf16x2", 3),
    *_instructions("fma.{rz,rm}", "f32", 3),
    *_instructions("fma.rn.relu", "f16x2", 3),
    *_instructions("abs neg", "f32 f16x2 bf16", 1),
    *_instructions("{rcp,sqrt}.{rn,rp}", "f32 f64", 1),
    *_instructions("{rcp,sqrt,rsqrt,ex2,lg2}.approx{,.ftz} {sin,cos,tanh}.approx", "f32", 1),
    *_instructions("tanh.approx", "f16 f16x2 bf16x2", 1),
    *_instructions("ex2.approx", "f16x2", 1),
    *(_test(f"setp.{name}", "f32") for name in ("eq", "ne", "lt", "geu", "neu", "num", "nan", "gt.ftz")),
    *(_test(f"setp.{name}", type) for name, type in product(("le", "gt", "ne"), ("s32", "u64", "f16"))),
    *(_test(f"testp.{name}", "f32", 1) for name in ("finite", "infinite", "number", "normal", "subnormal")),
    *_instructions("set.lt.{u32,f32}", "s32 f32", 2, "b32"),
    *_instructions("set.gt.{u32,f16x2}", "f16x2", 2, "b32"),
    *_instructions("slct.b32", "s32 f32", 3, "b32"),
    *_conversions("{,.sat}", "s8 u8 u16", "s32 u32 s64"),
    *_conversions("", "s64 u32", "s16 u16"),
    *_conversions(".{rni,rzi,rmi,rpi}", "s32 f32", "f32"),
    *_conversions(".rni", "s8 u8 u32 s64", "f32 f16 f64"),
    *_conversions(".{rn,rz,rp}", "f32 f16", "s32 u64 f64"),
    *_conversions(".{rn,rz,rm,rn.relu,rn.satfinite}", "f16 bf16", "f32"),
    *_conversions("", "f32 f64", "f16 bf16"),
    *_conversions(".sat", "f32", "f32"),
    *_conversions(".{rn,rz,rn.relu}", "f16x2 bf16x2", "f32", 2),
    *_conversions(".{rna,rn,rz}", "tf32", "f32"),
    *_conversions(".rn.satfinite{,.relu}", "e4m3x2 e5m2x2", "f32", 2),
    *_conversions(".rn.satfinite", "e4m3x2", "f16x2"),
    *(_block(f"cvt.rn.f16x2.{pair} $0, $1;", "f16x2", "b16") for pair in ("e4m3x2", "e5m2x2")),
    _block(".reg .b8 r<4>; mov.b32 {r0, r1, _, r3}, $1; mov.b32 $0, {r3, r0, r0, r1};", "b32", "b32"),
    _block(
        ".reg .b16 t; mov.b32 {_, t}, $1; cvt.s32.s8 $0, t; /* ; */ add.s32 $0, $0, 010; // }\n", "b32", "b32"
    ),
    _block(
        ".reg .pred p, q, r; setp.lt.s32 r, $1, 0; setp.gt.xor.s32 p|q, $1, $2, !r; mov.b32 $0, 0b11;"
        "@p add.s32 $0, $0, $1; { .reg .b32 p; mov.b32 p, 5; @!q xor.b32 $0, $0, p; }",
        *["b32"] * 3,
    ),
    _block(".reg .f32 t; mov.b32 t, 0f3FC00000; fma.rn.f32 $0, ${1}, t, -2.5e-1;", "f32", "f32"),
]


def _floats(type, generator, count):
    landmarks = generator.choice([*_FLOATS, *np.negative(_FLOATS), np.nan], count)
    # Exact arithmetic only, as NumPy's powers differ from one processor to the next.
    moderate = np.ldexp(generator.random(count) - 0.5, generator.integers(-6, 9, count))
    numbers = np.where(generator.random(count) < 0.4, landmarks, moderate)
    with np.errstate(over="ignore"):
        if type.startswith("bf16"):
            return (numbers.astype("f4").view("u4") >> 16).astype("u2")
        return numbers.astype(f"f{int(type[1:3]) // 8}")


def operands_for(case):
    """As signed integers of each register's width."""
    generator = np.random.default_rng(zlib.crc32(case.text.encode()))
    for type in case.operands:
        bits = width(type)
        if type == "n":
            values = generator.choice([*range(36), 0, 32, 63, 64, 65, 200], COUNT)
        elif "f" in type:
            values = _floats(type, generator, COUNT * (2 if type.endswith("x2") else 1)).view(f"i{bits // 8}")
        else:
            values = generator.integers(-(2**63), 2**63, COUNT) >> generator.integers(64 - bits, 64, COUNT)
            full = generator.integers(-(2**63), 2**63, COUNT)
            edges = generator.choice([0, 1, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))], COUNT)
            values = np.choose(generator.choice([0, 0, 1, 1, 2], COUNT), [values, full, edges])
        yield values.astype(f"i{bits // 8}")


def kernel_text(cases):
    """A kernel with an `i64` array of five rows for each case: the result, then the operands."""
    tile = f"tensor<{COUNT}x{{}}>".format
    pointers = tile("!tt.ptr<i64>")
    lines = [
        "tt.func public @ptx(%data: !tt.ptr<i64>) {",
        f"%base = tt.splat %data : !tt.ptr<i64> -> {pointers}",
    ]
    for number, case in enumerate(cases):
        types = [tile(f"i{width(type)}") for type in (case.result, *case.operands)]
        rows = range(5 * number, 5 * number + len(types))
        for row in rows:
            ends = f"start = {row * COUNT} : i32, end = {(row + 1) * COUNT} : i32"
            lines.append(f"%offsets{row} = tt.make_range {{{ends}}} : {tile('i32')}")
            lines.append(f"%at{row} = tt.addptr %base, %offsets{row} : {pointers}, {tile('i32')}")
        for row, type in zip(rows[1:], types[1:]):
            lines.append(f"%wide{row} = tt.load %at{row} : {pointers}")
            cast = "bitcast" if type == tile("i64") else "trunci"
            lines.append(f"%x{row} = arith.{cast} %wide{row} : {tile('i64')} to {type}")
        text = case.text.replace("\n", "\\n")
        properties = f'constraints = "{case.constraints}", packed_element = 1 : i32, pure = true'
        operands = f"{', '.join(f'%x{row}' for row in rows[1:])} : {', '.join(types[1:])}"
        cast = "bitcast" if types[0] == tile("i64") else "extsi"
        lines += [
            f'%y{number} = tt.elementwise_inline_asm "{text}" {{{properties}}} {operands} -> {types[0]}',
            f"%result{number} = arith.{cast} %y{number} : {types[0]} to {tile('i64')}",
            f"tt.store %at{rows[0]}, %result{number} : {pointers}",
        ]
    return "\n".join([*lines, "tt.return", "}"])


def data_for(cases):
    data = np.zeros((len(cases), 5, COUNT), np.int64)
    for rows, case in zip(data, cases):
        rows[1 : 1 + len(case.operands)] = list(operands_for(case))
    return data


def _record(file):
    import tempfile

    import torch
    import triton

    results = {}
    for case in CASES:
        with tempfile.NamedTemporaryFile("w", suffix=".ttir") as source:
            print(f"module {{ {kernel_text([case])} }}", file=source, flush=True)
            data = torch.from_numpy(data_for([case])).cuda()
            triton.compile(source.name)[1, 1, 1](data)
            results[case.text] = data[0, 0].cpu().numpy()
    np.savez_compressed(file, texts=list(results), results=list(results.values()))


if __name__ == "__main__":
    _record(sys.argv[1])
