"""The smallest form of each fault that the generated tests have found."""

import numpy as np
import pytest
from support.engines import each_engine
from support.mutation import compile_or_refuse
from support.sketch import Sketch

import tilewright


@each_engine
def test_rows_at_raw_addresses_under_a_mask(engine):
    """LLVM takes an access at an offset from the null pointer for one that cannot happen."""
    k = Sketch(table="*i64", out="*i32", n="i32")
    rows, columns = k.arange(16)[:, None], k.arange(16)[None, :]
    pointers = k.load(k.table + rows).cast("tt.int_to_ptr", "*i32").broadcast((16, 16))
    k.store(k.out + rows * 16 + columns, k.load(pointers, columns.compare("eq", k.n) & (rows % 3 > 0), -1))
    x, out, expected = np.arange(16, dtype=np.int32), np.zeros((16, 16), np.int32), np.full((16, 16), -1)
    # The reference engine reaches only the arguments' memory.
    memory = np.r_[np.zeros(16, np.int64), x.view(np.int64)]
    memory[:16] = memory[16:].ctypes.data + 4 * x[::-1].astype(np.int64)
    tilewright.load(k.text(), engine)[(1,)](memory, out, 3)
    expected[:, 3] = np.where(x % 3 > 0, x[::-1], -1)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("element", ["f80", "f128", "i128"])
def test_types_that_have_no_constants(element):
    k = Sketch(x=f"*{element}", n="i32")
    k.store(k.x + k.pid(), k.load(k.x + k.pid(), k.pid() < k.n))
    with pytest.raises(tilewright.CompileError, match=r":1:.*(widest float is f64|limit of 64 bits)"):
        tilewright.compile(k.text(), blockify=3)


@pytest.mark.parametrize("level", ["linalg", "llvm", "cpp"])
@pytest.mark.parametrize("element", ["tf32", "f4E2M1FN", "i7", "i24", "i128", "si8", "index"])
def test_types_that_triton_does_not_have(element, level):
    k = Sketch(x=f"*{element}", y=f"*{element}", n="i32")
    k.store(k.y + k.arange(8), k.load(k.x + k.arange(8), k.arange(8) < k.n))
    cast = Sketch(x="*i8", y="*i8")
    x, y = (pointer.cast("tt.bitcast", f"*{element}") + cast.arange(8) for pointer in (cast.x, cast.y))
    cast.store(y, cast.load(x))
    for kernel in (k, cast):
        assert compile_or_refuse(kernel.text(), level, 1) != "compiled" or level == "linalg"


@pytest.mark.parametrize(("bound", "outcome"), [(2**63 - 1, "compiled"), (2**63, "refused by the reader")])
def test_a_loop_over_every_index(bound, outcome):
    text = f"""func.func @k() attributes {{pto.entry}} {{
      %lower = arith.constant {-(2**63)} : index
      %upper = arith.constant {bound} : index
      %step = arith.constant 1 : index
      scf.for %i = %lower to %upper step %step {{
        pto.barrier <PIPE_ALL>
      }}
      return
    }}"""
    assert compile_or_refuse(text, "cpp", 1) == outcome


def test_a_tile_of_indices():
    text = """tt.func @k(%x: index) -> tensor<4xindex> {
      %tile = tt.splat %x : index -> tensor<4xindex>
      tt.return %tile : tensor<4xindex>
    }"""
    with pytest.raises(tilewright.CompileError, match=r":2:.* cannot be lowered to linalg"):
        tilewright.compile(text)


@pytest.mark.parametrize("element", ["f4E2M1FN", "i7"])
def test_raw_addresses_of_elements_smaller_than_a_byte(element):
    k = Sketch(x=f"*{element}", y=f"*{element}", n="i32")
    lanes = k.arange(8)
    k.store(k.y + lanes, k.load(k.where(lanes < k.n, k.x + lanes, k.y + lanes)))
    assert compile_or_refuse(k.text(), "linalg", 1) == "compiled"


@pytest.mark.parametrize("target", ["linalg", "llvm", "cpp"])
@pytest.mark.parametrize(
    "choice",
    [
        "arith.select %c, %a, %b : VIEW",
        "scf.if %c -> (VIEW) { scf.yield %a : VIEW } else { scf.yield %b : VIEW }",
        "scf.for %i = %n to %m step %m iter_args(%v = %a) -> (VIEW) : i32 { scf.yield %b : VIEW }",
    ],
)
def test_a_view_chosen_at_run_time(choice, target):
    text = f"""tt.func @k(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %c: i1, %n: i32, %m: i32) {{
      %a = tts.view %x[0] strides: [1] : !tt.ptr<i32> -> VIEW
      %b = tts.view %y[0] strides: [1] : !tt.ptr<i32> -> VIEW
      %chosen = {choice}
      %tile = tts.read %chosen : VIEW
      tts.write %a, %tile : VIEW
      tt.return
    }}""".replace("VIEW", "!tts.view<tensor<8xi32>>")
    with pytest.raises(tilewright.CompileError, match=r":5:.*must take its view straight from a tts.view"):
        tilewright.compile(text, to=target)


def test_a_pointer_to_integers_of_no_bits():
    k = Sketch(x="*i32")
    k.load(k.x.cast("tt.bitcast", "*i0") + k.arange(8))
    with pytest.raises(tilewright.CompileError, match="at least one bit"):
        tilewright.compile(k.text())


@pytest.mark.parametrize(("source", "target"), [("i32", "index"), ("index", "f32"), ("index", "i64")])
def test_a_bitcast_of_an_index(source, target):
    text = f"tt.func @k(%x: {source}) {{\n%y = arith.bitcast %x : {source} to {target}\ntt.return\n}}"
    with pytest.raises(tilewright.CompileError, match=r":2:.*cannot convert an index"):
        tilewright.parse(text)


@pytest.mark.parametrize(
    ("view", "reason"),
    [
        ("memref<f32>", "at least one axis"),
        ("memref<16x16xf32, strided<[1]>>", "one stride for each axis"),
        ("memref<16xf32, strided<[16, 1]>>", "one stride for each axis"),
    ],
)
def test_a_view_whose_axes_are_missing(view, reason):
    text = f"""func.func @k(%view: {view}, %tile: !pto.tile_buf<vec, 16x16xf32>) {{
      pto.tload ins(%view : {view}) outs(%tile : !pto.tile_buf<vec, 16x16xf32>)
      return
    }}"""
    with pytest.raises(tilewright.CompileError, match=reason):
        tilewright.compile(text, to="cpp")


@pytest.mark.parametrize("level", ["tts", "linalg", "llvm", "cpp"])
@pytest.mark.parametrize("blockify", [1, 3])
def test_a_tensor_with_no_axes(level, blockify):
    text = """tt.func @k(%x: !tt.ptr<i32>, %n: i32) {
      %pointers = tt.splat %x : !tt.ptr<i32> -> tensor<!tt.ptr<i32>>
      %values = tt.splat %n : i32 -> tensor<i32>
      tt.store %pointers, %values : tensor<!tt.ptr<i32>>
      tt.return
    }"""
    with pytest.raises(tilewright.CompileError, match=r":2:.*with no axes"):
        tilewright.compile(text, to=level, blockify=blockify)


def test_a_pointer_passed_to_an_external_function():
    text = """tt.func @k(%x: !tt.ptr<f32>) {
      %r = tt.extern_elementwise %x {libname = "", libpath = "", pure = false, symbol = "f"}
        : (!tt.ptr<f32>) -> i32
      tt.return
    }"""
    with pytest.raises(tilewright.CompileError, match=r":2:.*can pass only numbers"):
        tilewright.compile(text)


@each_engine
@pytest.mark.parametrize(("wide", "narrow"), [(32, 8), (32, 16), (64, 32)])
def test_a_truncated_row_that_ends_in_one_element(engine, wide, narrow):
    """LLVM stores the one live lane of a truncating masked store at its width before the truncation."""
    k = Sketch(x=f"*i{wide}", out=f"*i{narrow}")
    columns = k.arange(64)
    k.store(k.out + columns, k.load(k.x + columns).cast("arith.trunci", f"i{narrow}"), columns < 33)
    out = np.full(64, -1, f"i{narrow // 8}")
    tilewright.load(k.text(), engine)[1](np.arange(64, dtype=f"i{wide // 8}"), out)
    assert out.tolist() == [*range(33), *[-1] * 31]
