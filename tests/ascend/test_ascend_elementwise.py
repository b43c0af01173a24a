"""Each elementwise op on awkward numbers, against the reference engine."""

import itertools

import numpy as np
import pytest
from support.corpus import sample
from support.elementwise import assert_within, awkward_operands, evaluate

INTEGERS, FLOATS = ("i8", "i16", "i32", "i64"), ("f16", "bf16", "f32")
ON_INTEGERS = "addi subi muli andi ori xori maxsi minsi maxui minui divsi remsi divui remui shli shrsi shrui"
ON_FLOATS = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"


def operands_for(name, elements):
    """Without those for which Triton leaves the result open."""
    arrays = awkward_operands(elements, 2048)
    if name.startswith("sh"):
        arrays[1] &= 8 * arrays[1].itemsize - 1
    elif name[:3] in ("div", "rem") and name.endswith("i"):
        arrays[1][(arrays[1] == 0) | (arrays[1] == -1)] = 3
    return arrays


def assert_same(name, elements, result, properties="", bound=0, floor=0.0):
    arrays = operands_for(name.partition(".")[2], elements)
    found, expected = (
        evaluate(name, arrays, result, properties, engine=engine) for engine in ("ascend", "reference")
    )
    if "max" in name or "min" in name:
        # Either zero may be the larger.
        with np.errstate(invalid="ignore"):  # A signalling NaN.
            found, expected = found + found.dtype.type(0), expected + expected.dtype.type(0)
    assert_within(bound, found, expected, arrays, floor)


@pytest.mark.parametrize(("name", "element"), sample(itertools.product(ON_INTEGERS.split(), INTEGERS), 23))
def test_integer_arithmetic(name, element):
    assert_same(f"arith.{name}", [element] * 2, element)


@pytest.mark.parametrize("name", ["divsi", "remsi", "divui", "remui"])
@pytest.mark.parametrize("bits", [32, 64])
def test_division_at_every_length_and_next_to_multiples(name, bits):
    """Quotients are estimated in floats, so those that are only just reached or missed are the hard ones."""
    random = np.random.default_rng(0)
    unsigned = np.dtype(f"u{bits // 8}")
    a, b = random.integers(0, 2**bits, (2, 4096), unsigned) >> random.integers(0, bits, (2, 4096), unsigned)
    b = np.maximum(b, 1)
    a = a // b * b + random.integers(-1, 2, 4096).astype(unsigned)
    a, b = (x.view(f"i{bits // 8}") * random.choice(np.int8([1, 1, -1]), 4096) for x in (a, b))
    found = evaluate(f"arith.{name}", [a, b], f"i{bits}", engine="ascend")
    if name.endswith("ui"):
        a, b, found = (x.view(unsigned) for x in (a, b, found))
    with np.errstate(over="ignore"):
        rest = np.fmod(a, b)
        np.testing.assert_array_equal(found, rest if name.startswith("rem") else (a - rest) // b)


@pytest.mark.parametrize("element", ["i32", "i64"])
def test_high_product(element):
    assert_same("tt.mulhiui", [element] * 2, element)


@pytest.mark.parametrize(("name", "element"), sample(itertools.product(ON_FLOATS.split(), FLOATS), 23))
def test_float_arithmetic(name, element):
    assert_same(f"arith.{name}", [element] * 2, element)


@pytest.mark.parametrize("name", ["absf", "floor", "ceil", "trunc", "round", "roundeven", "sqrt"])
def test_exact_functions(name):
    assert_same(f"math.{name}", ["f32"], "f32")


def test_negation():
    assert_same("arith.negf", ["f32"], "f32")


@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "rsqrt", "tanh", "erf"])
def test_composed_functions(name):
    assert_same(f"math.{name}", ["f32"], "f32", bound=4)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_periodic_functions(name):
    """Without a fused multiply-add their errors are absolute, as docs/numerics.md says."""
    assert_same(f"math.{name}", ["f32"], "f32", bound=4, floor=0.5)


@pytest.mark.parametrize(("predicate", "element"), sample(itertools.product(range(10), INTEGERS), 23))
def test_integer_comparison(predicate, element):
    assert_same("arith.cmpi", [element] * 2, "i1", f"predicate = {predicate}")


@pytest.mark.parametrize("predicate", range(16))
def test_float_comparison(predicate):
    assert_same("arith.cmpf", ["f32"] * 2, "i1", f"predicate = {predicate}")


CASTS = [
    *((name, *pair) for name in ("extsi", "extui") for pair in itertools.combinations(INTEGERS, 2)),
    *(("trunci", *pair) for pair in itertools.combinations(INTEGERS[::-1], 2)),
    *((name, *pair) for name in ("sitofp", "uitofp") for pair in itertools.product(INTEGERS, FLOATS)),
    *((name, *pair) for name in ("fptosi", "fptoui") for pair in itertools.product(FLOATS, INTEGERS)),
    *(("extf", narrow, "f32") for narrow in FLOATS[:2]),
    *(("truncf", "f32", narrow) for narrow in FLOATS[:2]),
    *(("bitcast", *pair) for pair in itertools.permutations(("i16", "f16", "bf16"), 2)),
    *(("bitcast", *pair) for pair in itertools.permutations(("i32", "f32"))),
]


@pytest.mark.slow(keep=15)
@pytest.mark.parametrize(("name", "source", "result"), sample(CASTS, 37))
def test_cast(name, source, result):
    assert_same(f"arith.{name}", [source], result)
