"""What a user meets: the stated contract, the commands, `explain`, and refusals."""

import json
import re

import numpy as np
import pytest
from support.commands import refusal, run
from support.corpus import ROOT
from support.recorded import EXAMPLE
from support.sketch import Sketch

import tilewright

ADD = EXAMPLE / "kernel.ttir"


@pytest.mark.parametrize("blockify", [1, 4])
@pytest.mark.parametrize("blocks", [1, 5, 48, 100])
def test_the_pto_text_covers_the_grid_with_any_number_of_blocks(blocks, blockify):
    k = Sketch(out="*i32")
    k.atomic("add", k.out + (k.pid() * 3 + k.pid("y")) * 4 + k.pid("z"), k.pid() + 1)
    out = np.zeros((5, 3, 4), np.int32)
    tilewright.load(tilewright.compile(k.text(), "pto", blockify=blockify))[blocks,](out, 5, 3, 4)
    assert (np.arange(1, 6) == out.T).all()


def test_the_stated_workspace_is_enough_and_is_shared_out_by_block():
    text = tilewright.compile(ROOT / "tests/filecheck/lowering/pto/pipes.ttir", "pto")
    size = int(re.search(r"workspace: (\d+) bytes \* blocks", text)[1])
    x, y = np.eye(32, dtype=np.float16), np.zeros((32, 32), np.float32)
    workspace = np.zeros((2, size // 4), np.float32)
    tilewright.load(text)[2,](x, y, 2, 1, 1, workspace, np.zeros(256, np.int64))
    np.testing.assert_allclose(y, np.exp(2 * np.eye(32)), rtol=1e-6)
    assert workspace.any(axis=1).all()


def test_a_wider_pointer_into_bytes_that_start_unaligned():
    k = Sketch(x="*i8")
    k.store((k.x + 3).cast("tt.bitcast", "*i32") + k.arange(2), -1)
    assert "x_as_i32: !pto.ptr<i32>, the address in x, rounded down" in tilewright.compile(k.text(), "cpp")
    words = np.zeros(4, np.int32)
    tilewright.load(k.text(), "ascend")[1,](words.view(np.int8)[1:])
    assert words.tolist() == [0, -1, -1, 0]


def test_the_address_of_a_pointer_that_a_loop_swaps():
    k = Sketch(x="*i32", y="*i32", out="*i64", n="i32")
    last, _ = k.loop(k.n, [k.x, k.y], lambda i, p, q: [q + 1, p])
    k.store(k.out, last.cast("tt.ptr_to_int", "i64"))
    kernel, x, y = tilewright.load(k.text(), "ascend"), np.zeros(4, np.int32), np.zeros(4, np.int32)
    out = np.zeros(1, np.int64)
    for count, expected in enumerate([x, y[1:], x[1:], y[2:]]):
        kernel[1,](x, y, out, count)
        assert out[0] == expected.ctypes.data


def test_check():
    status, output, _ = run("tilewright", "check", EXAMPLE, "--engine", "ascend", "--arch", "a5")
    assert (status, output.splitlines()[-1]) == (0, "1 passed, 0 failed")


def with_scalar_work():
    k = Sketch(x="*i64", out="*i64")
    lanes = k.arange(8)
    gathered = k.load(k.x + k.load(k.x + lanes))
    k.store(k.out + lanes, gathered.cast("arith.uitofp", "f32").cast("arith.fptosi", "i64"))
    return k.text()


def line_of(text, word):
    return max(number for number, line in enumerate(text.splitlines(), 1) if word in line)


def test_explain_names_what_the_scalar_unit_does():
    source = with_scalar_work()
    output = run("tilewright", "explain", "-", "--arch", "a3", stdin=source).output
    assert "\n  scalar unit: has no axis along which its addresses have one stride\n" in output
    assert "arith.uitofp\n  scalar unit: has no vector instruction for i64\n" in output
    assert output.endswith("; 2 element by element on the scalar unit of a3\n")
    objects = json.loads(run("tilewright", "explain", "-", "--arch", "a3", "--json", stdin=source).output)
    assert [(each["line"], each["form"]) for each in objects if each["scalar_unit"]] == [
        (line_of(source, "tt.load"), "gather"),
        (line_of(source, "arith.uitofp"), None),
    ]


def test_explain_says_when_it_does_nothing():
    assert run("tilewright", "explain", ADD, "--arch", "a5").output.endswith(
        "3 strided; none element by element on the scalar unit of a5\n"
    )


def double_precision(k):
    k.store(k.x, k.load(k.x).cast("arith.sitofp", "f64").cast("arith.fptosi", "i64"))


def pointer_table(k):
    k.store(k.load(k.x).cast("tt.int_to_ptr", "*i32"), 1)


@pytest.mark.parametrize(
    ("build", "op", "reason"),
    [
        (double_precision, "arith.fptosi", "needs f64"),
        (pointer_table, "tt.int_to_ptr", "uses an address that comes from no pointer argument"),
    ],
)
def test_refusals_give_the_line_and_the_reason(build, op, reason, tmp_path):
    build(k := Sketch(x="*i64"))
    source, target = tmp_path / "kernel.ttir", tmp_path / "kernel.cpp"
    source.write_text(k.text())
    error = refusal("tilewright", "compile", source, "--to", "cpp", "-o", target)
    assert f"kernel.ttir:{line_of(k.text(), op)}:" in error
    assert reason in error
    assert not target.exists()


def test_the_pass_alone_refuses_plain_pointers():
    assert "'tt.load' is above the structured level" in refusal("tilewright-opt", ADD, "--tts-to-pto")
