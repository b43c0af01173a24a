"""Triton kernels at the sizes and values where the device headers do less than an instruction means.

The engine reports a breach of their limits, so a kernel that gives the right values has kept them.
"""

import re

import numpy as np
import pytest
from support.commands import run
from support.elementwise import evaluate

import tilewright
from tilewright.dtypes import DTYPES
from tilewright.errors import KernelError

ARCHES = ("a3", "a5")


def view(name, shape, element, extras=""):
    type = f"!tts.view<tensor<{shape[0]}x{shape[1]}x{element}>>"
    pointer = f"!tt.ptr<{element}>"
    return f"%{name}_view = tts.view %{name}[0] strides: [{shape[1]}, 1] {extras} : {pointer} -> {type}", type


def kernel(shape, element, body, *, result=None, upper="", scalar="i32"):
    """`body` makes `%y` of the tile `%x`, the row `%w` and the scalar `%s`. `TILE` is the type of `%x`."""
    result = result or element
    lines = []
    for name, own, extras in (("x", shape, upper), ("w", (1, shape[1]), "")):
        line, type = view(f"{name}s", own, element, extras)
        lines += [line, f"%{name} = tts.read %{name}s_view : {type}"]
    line, type = view("ys", shape, result)
    lines += [body, line, f"tts.write %ys_view, %y : {type}", "tt.return"]
    pointers = f"%xs: !tt.ptr<{element}>, %ws: !tt.ptr<{element}>, %ys: !tt.ptr<{result}>"
    text = "\n".join([f"tt.func public @k({pointers}, %s: {scalar}) {{", *lines, "}"])
    return text.replace("TILE", f"tensor<{shape[0]}x{shape[1]}x{element}>")


def launched(text, arch, x, scalar=0, dtype=None):
    y = np.zeros(x.shape, dtype or x.dtype)
    tilewright.load(text, engine="ascend", arch=arch)[1](x, x[0].copy(), y, scalar)
    return y


def numbers(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("shape", [(256, 16), (1024, 8), (4096, 2), (300, 8), (2, 2048), (4, 4096)])
def test_a_row_times_each_of_many_or_long_rows(arch, shape):
    body = f"%r = tt.broadcast %w : tensor<1x{shape[1]}xf32> -> TILE\n%y = arith.mulf %x, %r : TILE"
    x = numbers(shape)
    assert (launched(kernel(shape, "f32", body), arch, x) == x * x[0]).all()


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("element", ["f32", "i8", "i64"])
def test_padding_of_many_rows(arch, element):
    text = kernel((1024, 4), element, "%y = tt.reshape %x : TILE -> TILE", upper="upper: [1000, 3]")
    x = numbers((1024, 4), DTYPES[element])
    assert (launched(text, arch, x) == np.pad(x[:1000, :3], [(0, 24), (0, 1)])).all()


def test_a_constant_in_rows_with_gaps():
    text = kernel((4, 8), "f16", "%y = arith.constant dense<1.5> : TILE")
    assert (launched(text, "a3", numbers((4, 8), np.float16)) == 1.5).all()


@pytest.mark.parametrize("number", [(1 << 24) + 1, -(1 << 31)])
@pytest.mark.parametrize("source", ["tt.splat %s : i32 -> TILE", "arith.constant dense<{}> : TILE"])
def test_subtracting_an_integer_that_no_float_holds(source, number):
    text = kernel((1, 8), "i32", f"%r = {source.format(number)}\n%y = arith.subi %x, %r : TILE")
    x = numbers((1, 8), np.int32)
    assert (launched(text, "a3", x, number) == x - np.int32(number)).all()


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_narrowing_overflows_to_infinity(arch, narrow):
    text = kernel((1, 4), "f32", f"%y = arith.truncf %x : TILE to tensor<1x4x{narrow}>", result=narrow)
    x = np.float32([[3.4e38, -np.inf, np.inf, 1]])
    assert launched(text, arch, x, dtype=DTYPES[narrow]).tolist() == [[np.inf, -np.inf, np.inf, 1]]


@pytest.mark.parametrize(("kept", "set"), [(-1, 0), (0x7FFFFF, 0), (-1, 0x7FFFF0), (-1 << 20, 0)])
def test_the_remainder_of_floats_is_exact(kept, set):
    bits = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, (2, 2048), np.int32)
    a, b = bits[0].view(np.float32), (bits[1] & kept | set).view(np.float32)
    with np.errstate(invalid="ignore"):
        expected = np.fmod(a, b)
    found = evaluate("arith.remf", [a, b], "f32", "", engine="ascend")
    assert list(map(repr, found)) == list(map(repr, expected))


def test_elements_too_far_apart_for_a_dma_stop_the_kernel():
    text = """
    tt.func public @k(%x: !tt.ptr<f32>, %y: !tt.ptr<f32>, %stride: i64, %count: i32) {
      %step = arith.index_cast %stride : i64 to index
      %upper = arith.index_cast %count : i32 to index
      %from = tts.view %x[0] strides: [%step] upper: [%upper] : !tt.ptr<f32> -> !tts.view<tensor<8xf32>>
      %to = tts.view %y[0] strides: [1] : !tt.ptr<f32> -> !tts.view<tensor<8xf32>>
      %tile = tts.read %from : !tts.view<tensor<8xf32>>
      tts.write %to, %tile : !tts.view<tensor<8xf32>>
      tt.return
    }"""
    launch, x, y = tilewright.load(text, engine="ascend")[1], np.float32([7]), np.ones(8, np.float32)
    launch(x, y, 1 << 30, 1)
    assert y.tolist() == [7] + [0] * 7
    with pytest.raises(KernelError, match="trap"):
        launch(x, y, 1 << 30, 2)


def test_an_atomic_follows_the_store_beside_it():
    text = """
    tt.func public @k(%x: !tt.ptr<i32>, %n: i32) {
      %far = arith.constant 64 : i32
      %data = tt.addptr %x, %far : !tt.ptr<i32>, i32
      tt.store %data, %n : !tt.ptr<i32>
      %old = tt.atomic_rmw add, release, gpu, %x, %n : (!tt.ptr<i32>, i32) -> i32
      tt.return
    }"""
    between = re.search(r"TSTORE\((.*)AtomicAdd", tilewright.compile(text, to="cpp"), re.DOTALL)[1]
    assert "pipe_barrier(PIPE_MTE3)" in between or "wait_flag(PIPE_MTE3" in between


@pytest.mark.parametrize(("arch", "loops"), [("a3", ["pto.trowsum"]), ("a5", [])])
def test_explain_counts_the_loops_in_the_headers(arch, loops, tmp_path):
    body = """%sums = "tt.reduce"(%x) <{axis = 1 : i32}> ({
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          tt.reduce.return %sum : i32
        }) : (TILE) -> tensor<8xi32>
        %column = tt.expand_dims %sums {axis = 1 : i32} : tensor<8xi32> -> tensor<8x1xi32>
        %y = tt.broadcast %column : tensor<8x1xi32> -> TILE"""
    (path := tmp_path / "k.ttir").write_text(kernel((8, 24), "i32", body))
    output = run("tilewright", "explain", path, "--arch", arch).output
    assert re.findall(r"(\S+)\n  scalar unit: passes each row through", output) == loops
    assert f"{len(loops) or 'none'} element by element" in output
