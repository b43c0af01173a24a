"""Bad text gets one error, which gives the place, the reason and the offending line."""

import pytest
from support.commands import refusal, run
from support.recorded import EXAMPLE

KERNEL = (EXAMPLE / "kernel.ttir").read_text()
COMMANDS = [["tilewright", "compile"], ["tilewright-opt"], ["tilewright-ptoas"], ["xdsl-opt", "-f", "ttir"]]
each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])


def kernel_with(line):
    """`line` becomes line 2."""
    return f"tt.func @k(%x: i32, %z: f32, %p: !tt.ptr<f32>) {{\n{line}\n// A comment.\n  tt.return\n}}\n"


def assert_refused(text, line, column, reason):
    heading, quoted, caret = refusal("tilewright", "compile", "-", stdin=text).splitlines()
    assert heading.startswith(f"<stdin>:{line}:{column}: error: ")
    assert reason in heading
    assert (quoted, caret) == (text.splitlines()[line - 1], " " * (column - 1) + "^")


@pytest.mark.parametrize(
    ("line", "column", "reason"),
    [
        ("%y = arith.addi %x %x : i32", 20, "Expected ','"),
        ("%y = arith.addi %x, %x", 22, "Expected ':'"),
        ("%y = arith.addi %x, %x : i32;", 29, "unexpected ';'"),
        ("%y = arith.addi\N{NO-BREAK SPACE}%x, %x : i32", 16, r"unexpected '\xa0'"),
        ("@y = arith.addi %x, %x : i32", 1, "expected an op, not '@y'"),
        ('tt.print "open {hex = false}', 10, "this string has no end"),
        ("%y = arith.plus %x, %x : i32", 6, "unknown op 'arith.plus'"),
        ('%y = "tt.plus"(%x) : (i32) -> i32', 7, "unknown op 'tt.plus'"),
        ("%y = tt.load %p : !tt.ptr<f33>", 27, "type expected"),
        ("%y = arith.addi %x, %w : i32", 1, "%w is not defined"),
        ("%y = arith.addi %y, %x : i32", 1, "uses %y where it is not defined"),
        ("%x = arith.constant 0 : i32", 1, "%x is already defined"),
        ("cf.br ^nowhere", 7, "the block ^nowhere is not defined"),
        ("%y = arith.addi %x, %z : i32", 21, "used with type i32"),
        ("%y = arith.addi %z, %z : f32", 1, "does not take f32"),
        ("%y = tt.load %x : i32", 21, "expected a pointer or a tensor of pointers, not i32"),
        ("%y = arith.constant 300 : i8", 28, "out of range for type i8"),
        ("%y = arith.constant 1.5 : i32", 29, "not valid for integer type"),
        ("%y = arith.constant dense<[1, 2]> : tensor<3xi32>", 26, "shape [2] cannot have the type"),
        ("%y = arith.constant dense<0x1FFFF> : tensor<3xf16>", 27, "these bits do not fit f16"),
        ("%y = arith.constant 0 : i32 loc(#gone)", 33, "the location #gone is not defined"),
        ("%y = arith.constant 0 : i32 loc(7)", 33, "expected a location"),
        ('%y = tt.splat %x : i32 -> tensor<4xf32> loc("k.py":9:1)', 1, "'tt.splat' the operand must be f32"),
    ],
)
def test_bad_op(line, column, reason):
    assert_refused(kernel_with(line), 2, column, reason)


@pytest.mark.parametrize(
    ("text", "line", "column", "reason"),
    [
        (KERNEL.removesuffix("}\n"), 21, 11, "the input ends before the '}' of a region"),
        (KERNEL + "}\n", 23, 1, "expected an op, not '}'"),
        (KERNEL * 2, 24, 1, 'is the second symbol called "add"'),
        ('#loc = loc("k.py":1:1)\n', 1, 22, "holds aliases, but no op"),
        ("import triton\n", 1, 1, "unknown op 'import'"),
        ("#b = #ttg.blocked<{order = [0]}>\n" + KERNEL, 1, 7, 'stage before, asm["ttir"]'),
    ],
    ids=["cut short", "stray brace", "pasted twice", "only aliases", "python", "ttgir"],
)
def test_bad_file(text, line, column, reason):
    assert_refused(text, line, column, reason)


def test_a_value_ends_with_its_region():
    text = kernel_with(
        "scf.execute_region { %y = arith.constant 0 : i32 scf.yield }\n%w = arith.addi %y, %y : i32"
    )
    assert_refused(text, 3, 1, "%y is not defined")


def test_a_value_must_be_defined_on_every_path():
    text = """tt.func @k(%c: i1) {
      cf.cond_br %c, ^define, ^use
    ^define:
      %y = arith.constant 0 : i32
      cf.br ^use
    ^use:
      %w = arith.addi %y, %y : i32
      tt.return
    }"""
    assert_refused(text, 7, 7, "uses %y where it is not defined")


@each_command
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "1:1: error: the input is empty"),
        (b"\xef\xbb\xbf \r\n", "1:1: error: the input is empty"),
        (b"// tt.func @k() {\n// }\n", "1:1: error: the input holds only comments"),
        (KERNEL.encode("utf-16"), "1:1: error: this is not UTF-8 text; save it as UTF-8"),
        (b"\n// gr\xf6\xdfe\n", "2:1: error: this is not UTF-8 text; save it as UTF-8"),
        (b"\n  tt.nonsense\n", "2:3: error: unknown op 'tt.nonsense'\n  tt.nonsense\n  ^"),
    ],
    ids=["empty", "blank", "comments", "utf-16", "latin-1", "unknown op"],
)
def test_every_command_names_the_cause(tmp_path, command, content, message):
    (path := tmp_path / "kernel.mlir").write_bytes(content)
    assert refusal(*command, path) == f"{path}:{message}\n"


def test_a_long_line_is_quoted_around_the_fault():
    text = kernel_with(" " * 5000 + "tt.nonsense")
    _, quoted, caret = refusal("tilewright", "compile", "-", stdin=text).splitlines()
    assert len(quoted) < 300
    assert quoted[caret.index("^") :] == "tt.nonsense"


def test_parts_of_a_split_file_may_be_empty_and_keep_their_lines():
    text = "// A heading.\n// -----\n" + KERNEL + "// -----\n"
    status, output, _ = run("tilewright-opt", "--split-input-file", stdin=text)
    assert (status, output.count("builtin.module")) == (0, 3)
    errors = refusal("tilewright-opt", "--split-input-file", stdin=text.replace("addf", "plus"))
    assert errors.startswith("<stdin>:19:")
