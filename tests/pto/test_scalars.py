"""Scalar code and control flow on the scalar unit."""

import math
import re

import numpy as np
import pytest
from support.pto_programs import Program, Value

import tilewright
from tilewright.dtypes import DTYPES

LOWEST = -(1 << 31)
INF, NAN = math.inf, math.nan


def stored(k, pointer, position, value):
    k.line(f"pto.store_scalar {value}, {pointer}[{k.index(position)}] : {pointer.type}, {value.type}")


def check(dtype, cases):
    """Each case is an op, two operands and the result. The operands are arguments, so nothing folds."""
    k, out = Program(), np.zeros(len(cases), dtype)
    pointer, type = k.parameter(out), k.constant(0, dtype).type
    for position, (name, a, b, _) in enumerate(cases):
        result = k.arith(name, k.parameter(a, type), k.parameter(b, type))
        if result.type == "i1":
            result = k.define(f"arith.{'uitofp' if type == 'f32' else 'extui'} {result} : i1 to {type}", type)
        stored(k, pointer, position, result)
    k.run()
    assert list(map(repr, out)) == [repr(dtype(case[-1])) for case in cases]


def test_integers():
    cases = [
        *[("addi", -LOWEST - 1, 1, LOWEST), ("subi", LOWEST, 1, -LOWEST - 1), ("muli", 1 << 16, 1 << 16, 0)],
        *[("divsi", -7, 2, -3), ("remsi", -7, 2, -1), ("divui", -2, 2, -LOWEST - 1), ("remui", -1, 10, 5)],
        *[
            ("floordivsi", -7, 2, -4),
            ("ceildivsi", -7, 2, -3),
            ("ceildivsi", 7, 2, 4),
            ("ceildivui", 7, 2, 4),
        ],
        *[("minsi", -1, 1, -1), ("maxsi", -1, 1, 1), ("minui", -1, 1, 1), ("maxui", -1, 1, -1)],
        *[("shli", 3, 31, LOWEST), ("shrsi", -8, 1, -4), ("shrui", -8, 28, 15)],
        *[("andi", 6, 3, 2), ("ori", 6, 3, 7), ("xori", 6, 3, 5)],
        *[("cmpi slt,", -1, 1, 1), ("cmpi ult,", -1, 1, 0), ("cmpi uge,", -1, 1, 1), ("cmpi ne,", 1, 1, 0)],
    ]
    check(np.int32, cases)


def test_narrow_integers():
    check(
        np.int8, [("addi", 127, 1, -128), ("muli", 100, 3, 44), ("shrui", -128, 7, 1), ("divui", -1, 2, 127)]
    )


def test_floats():
    cases = [
        *[("addf", 1e8, 1, 1e8), ("subf", INF, INF, NAN), ("mulf", -0.0, 2, -0.0), ("divf", 1, 0, INF)],
        *[("remf", -7, 2, -1), ("maxnumf", NAN, 1, 1), ("minnumf", 1, NAN, 1), ("maximumf", 1, NAN, NAN)],
        *[("maximumf", -0.0, 0.0, 0.0), ("minimumf", 0.0, -0.0, -0.0), ("minimumf", NAN, 1, NAN)],
        *[
            ("cmpf olt,", NAN, 1, 0),
            ("cmpf ult,", NAN, 1, 1),
            ("cmpf one,", NAN, 1, 0),
            ("cmpf une,", 1, 1, 0),
        ],
        *[("cmpf ord,", 1, 2, 1), ("cmpf uno,", 1, NAN, 1), ("cmpf ueq,", 1, 2, 0), ("cmpf oge,", 2, 2, 1)],
    ]
    check(np.float32, cases)


def test_division_by_zero_is_a_located_error():
    with pytest.raises(tilewright.Error, match=r"<text>:\d+:1: error: 'arith.divsi' divides by zero"):
        check(np.int32, [("divsi", 1, 0, 0)])


BRANCHES = """
func.func @classify(%out: !pto.ptr<i64>, %n: index) {
  %c0 = arith.constant 0 : index
  %negative = arith.cmpi slt, %n, %c0 : index
  cf.cond_br %negative, ^done, ^work
^work:
  %value = scf.index_switch %n -> index
  case 1 {
    %wrapped = affine.apply affine_map<(d0)[s0] -> ((d0 - 8) mod 5 + s0)>(%n)[%c0]
    scf.yield %wrapped : index
  }
  case 7 {
    %halves = affine.apply affine_map<(d0) -> (d0 ceildiv 2 * 10 + d0 floordiv 2)>(%n)
    scf.yield %halves : index
  }
  default {
    %same = "scf.execute_region"() ({ scf.yield %n : index }) : () -> index
    scf.yield %same : index
  }
  %wide = arith.index_cast %value : index to i64
  pto.store_scalar %wide, %out[%c0] : !pto.ptr<i64>, i64
  cf.br ^done
^done:
  return
}"""


@pytest.mark.parametrize(("n", "expected"), [(-4, 99), (1, 3), (7, 43), (5, 5)])
def test_branches_switches_and_affine_maps(n, expected):
    out = np.array([99])
    tilewright.load(BRANCHES)[1](out, n)
    assert out[0] == expected


SWITCH = """
func.func @pick(%out: !pto.ptr<i32>, %n: i32) {
  %c0 = arith.constant 0 : index
  %twice = arith.addi %n, %n : i32
  cf.switch %n : i32, [default: ^store(%n : i32), 4: ^done, -2: ^store(%twice : i32), 5: ^store(%twice : i32)]
^store(%value: i32):
  pto.store_scalar %value, %out[%c0] : !pto.ptr<i32>, i32
  cf.br ^done
^done:
  return
}"""


@pytest.mark.parametrize(("n", "expected"), [(4, 99), (-2, -4), (5, 10), (6, 6)])
def test_a_switch_of_blocks(n, expected):
    out = np.array([99], np.int32)
    tilewright.load(SWITCH)[1](out, n)
    assert out[0] == expected


@pytest.mark.parametrize("width", [8, 32, 64])
@pytest.mark.parametrize("name", ["addui", "mului", "mulsi"])
def test_sums_and_products_in_two_words(name, width):
    type = f"i{width}"
    k, out, a, b = Program(), np.zeros(2, np.uint64), -77, 3 << width - 3
    pointer, operands = k.parameter(out.view(np.int64)), f"{k.parameter(a, type)}, {k.parameter(b, type)}"
    types = type, "i1" if name == "addui" else type
    k.line(f"%words:2 = arith.{name}_extended {operands} : {', '.join(dict.fromkeys(types))}")
    for position, own in enumerate(types):
        word = Value(f"%words#{position}", own)
        if own != "i64":
            word = k.define(f"arith.extui {word} : {own} to i64", "i64")
        stored(k, pointer, position, word)
    k.run()
    whole = {"addui": a % 2**width + b, "mului": a % 2**width * b, "mulsi": a * b}[name]
    assert out.tolist() == [whole % 2**width, (whole >> width) % 2**width]


def test_a_call_to_a_declaration_compiles_but_cannot_run():
    text = "func.func private @elsewhere()\nfunc.func @kernel() {\ncall @elsewhere() : () -> ()\nreturn\n}"
    assert "AICORE void elsewhere();" in tilewright.compile(text)
    with pytest.raises(tilewright.Error, match=r"<text>:3:1: .* calls @elsewhere, which has no body"):
        tilewright.load(text)


def test_printing(capfd):
    k = Program()
    k.line(f'pto.print ins("%5d%% of %%d\\n", {k.parameter(-3)} : index)')
    k.line(f'pto.print ins("%.2lf\\n", {k.parameter(0.5, "f16")} : f16)')
    k.run()
    assert capfd.readouterr().out == "   -3% of %d\n0.50\n"


def converted(name, source, target, number):
    k, out = Program(), np.zeros(1, DTYPES[target])
    given = k.parameter(np.array([number]).astype(DTYPES[source]))
    value = k.define(f"pto.load_scalar {given}[{k.index(0)}] : {given.type} -> {source}", source)
    stored(k, k.parameter(out), 0, k.define(f"arith.{name} {value} : {source} to {target}", target))
    k.run()
    return out.item(), tilewright.compile(k.text, to="cpp")


@pytest.mark.parametrize(
    ("name", "source", "target", "number", "expected"),
    [
        ("extf", "bf16", "f32", -1.5, -1.5),
        ("truncf", "f32", "bf16", 257.0, 256.0),
        ("truncf", "f32", "bf16", 259.0, 260.0),
        ("truncf", "f32", "bf16", 3.4e38, INF),
        ("fptosi", "bf16", "i32", -2.5, -2),
        ("sitofp", "i32", "bf16", (1 << 30) + (1 << 22) + 1, (1 << 30) + (1 << 23)),
        ("uitofp", "i32", "f32", -256, (1 << 32) - 256),
        ("uitofp", "i8", "f16", -1, 255),
        ("uitofp", "i64", "f32", -(1 << 63) + (1 << 39) + 1, (1 << 63) + (1 << 40)),
        ("fptoui", "f32", "i32", 4294967040.0, -256),
        ("fptoui", "f32", "i64", float(3 << 62), -(1 << 62)),
    ],
)
def test_casts_that_the_device_compiler_refuses(name, source, target, number, expected):
    found, cpp = converted(name, source, target, number)
    assert found == expected
    floats, halves = (set(re.findall(rf"\b{type} (\w+) =", cpp)) for type in ("float", "bfloat16_t"))
    assert floats.isdisjoint(re.findall(r"\b(?:uint\d+_t|bfloat16_t)\((\w+)\)", cpp))
    assert halves.isdisjoint(re.findall(r"\b(?:float|int\d+_t)\((\w+)\)", cpp))
    assert not re.search(r"(float|half|bfloat16_t)\(uint", cpp)


def test_f64_is_refused():
    with pytest.raises(tilewright.CompileError, match=r"'arith.extf' needs f64"):
        converted("extf", "f32", "f64", 1.0)
