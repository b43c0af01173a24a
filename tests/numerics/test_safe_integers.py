"""Guarded integer ops give the reference engine's values. Unguarded, they trap on the native engine."""

import pytest
from support.elementwise import assert_within, awkward_operands, evaluate

BINARY = "divsi divui remsi remui floordivsi ceildivsi ceildivui shli shrsi shrui"

pytestmark = pytest.mark.usefixtures("vector_bits")


def assert_guards_keep(name, operands, result):
    expected = evaluate(name, operands, result)
    assert_within(0, evaluate(name, operands, result, engine="native"), expected, operands)


@pytest.mark.parametrize("element", ["i1", "i8", "i32", "i64"])
@pytest.mark.parametrize("name", BINARY.split())
def test_division_and_shifts(name, element):
    assert_guards_keep(f"arith.{name}", awkward_operands([element] * 2, 512), element)


@pytest.mark.parametrize("name", ["fptosi", "fptoui"])
@pytest.mark.parametrize("source", ["f16", "f32", "f64"])
@pytest.mark.parametrize("target", ["i1", "i8", "i32", "i64"])
def test_floats_saturate(name, source, target):
    assert_guards_keep(f"arith.{name}", awkward_operands([source], 512), target)
