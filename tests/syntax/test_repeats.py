"""An op that is built from an earlier line is the one that reading it would give."""

import pytest

import tilewright
from tilewright.syntax.printer import print_module


def kernel(*lines):
    body = "\n".join(f"  {line} loc(#here)" for line in lines)
    return f'#here = loc("k.py":3:4)\ntt.func @k(%a: i32, %b: i32, %wide: i64) {{\n{body}\n  tt.return\n}}\n'


def test_a_repeat_has_its_own_operands_name_and_location():
    module = tilewright.parse(kernel("%x = arith.subi %a, %b : i32", "%y = arith.subi %x, %a : i32"))
    assert '%y = arith.subi %x, %a : i32 loc("k.py":3:4)' in print_module(module, locations=True)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("%y = arith.subi %a, %wide : i32", "i64"),
        ("%y = arith.subi %a, %missing : i32", "%missing is not defined"),
        ("%x = arith.subi %a, %b : i32", "already defined"),
    ],
)
def test_a_repeat_is_checked(line, reason):
    with pytest.raises(tilewright.CompileError, match=reason) as raised:
        tilewright.parse(kernel("%x = arith.subi %a, %b : i32", line))
    assert raised.value.position.line == 4


def test_an_invalid_op_is_refused_each_time():
    for _ in range(2):
        with pytest.raises(tilewright.CompileError):
            tilewright.parse(kernel("%x = tt.make_range {end = 4 : i32, start = 0 : i32} : tensor<8xi32>"))
