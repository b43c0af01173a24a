"""The engine's checks, each held to a fault that is planted in a correct kernel."""

import re

import numpy as np
import pytest
from support.pto_checks import EXAMPLES, compiled, flag_pairs, hazards, races_without
from support.pto_programs import Program

import tilewright
from tilewright.dialects import pto
from tilewright.interpreters.pto.hazards import Hazard

# The example, with its addresses and flags written out.
PLACED = tilewright.compile(EXAMPLES / "add.pto", to="pto")


def launch(text, rows=5, length=5):
    x, y, out = np.arange(3 * length * 64, dtype="f").reshape(3, length, 64)
    tilewright.load(text)[2](x, y, out, rows)
    return out - x - y


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def without(pattern, text=PLACED, count=0):
    changed = re.sub(rf".*{pattern}.*\n", "", text, count=count)
    assert changed != text
    return changed


def test_the_unchanged_kernel_passes():
    assert not launch(PLACED).any()


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("example", ["add.pto", "matmul_relu.pto"])
def test_every_flag_pair_of_the_examples_is_needed(example, arch):
    module = compiled(EXAMPLES / example, arch)
    launches, pairs = [(11,)], flag_pairs(module)
    assert not hazards(module, launches)
    assert len(pairs) >= 4
    assert all(races_without(module, pair, launches) for pair in pairs)


def test_a_dropped_pair_is_a_race_that_names_both_lines():
    text = without(r"_flag.*PIPE_V>, .*PIPE_MTE3")
    with pytest.raises(Hazard) as raised:
        launch(text)
    assert raised.value.position.line == line_of(text, "pto.tstore")
    assert f"'pto.tadd' at <text>:{line_of(text, 'pto.tadd')}:" in raised.value.reason
    assert raised.value.reason.endswith("they need a flag from PIPE_V to PIPE_MTE3 between them")


def test_a_dropped_set_is_a_deadlock():
    with pytest.raises(
        Hazard, match=r"flag deadlock: 'pto\.wait_flag' waits for flag \d from PIPE_MTE2 to PIPE_V"
    ):
        launch(without(r"set_flag.*PIPE_MTE2>, .*PIPE_V"))


def test_a_wait_only_inside_a_loop_leaves_a_flag_when_the_loop_never_runs():
    start, end = PLACED.rsplit("}\n    pto.wait_flag", 1)
    with pytest.raises(Hazard, match=r"leftover flag: .* the kernel ends with nothing waiting"):
        launch(start + "}\n" + end.partition("\n")[2], rows=0)


def test_a_flag_set_twice_names_the_first_set():
    text = re.sub(r"(.*set_flag.*\n)", r"\1\1", PLACED, count=1)
    with pytest.raises(
        Hazard, match=rf"again: nothing has waited for .* at <text>:{line_of(text, 'set_flag')}:"
    ):
        launch(text)


def moved(tile, address):
    return re.sub(
        rf"( *%{tile} = pto.alloc_tile addr =) %\w+", rf"%at = arith.constant {address} : i64\n\1 %at", PLACED
    )


@pytest.mark.parametrize(
    ("tile", "address", "message"),
    [
        (
            "b",
            128,
            "race: 'pto.tload' writes vec memory on PIPE_MTE2 while 'pto.tload' at .* a barrier on PIPE_MTE2",
        ),
        ("sum", 0, "race: 'pto.tload' writes vec memory on PIPE_MTE2 while 'pto.tstore' at"),
        ("sum", 1000, "misalignment: .* its address, 1000, is not a whole number of 32-byte blocks"),
        ("sum", 196480, "overflow: .* 256 bytes at 196480 overflow vec memory on a3 by 128 bytes"),
    ],
)
def test_a_moved_tile(tile, address, message):
    with pytest.raises(Hazard, match=message):
        launch(moved(tile, address))


def test_misplaced_tiles_name_the_line_that_placed_them():
    text = moved("sum", 1000)
    with pytest.raises(Hazard, match=f"'pto.alloc_tile' at <text>:{line_of(text, 'addr = %at')}:"):
        launch(text)


def test_a_load_past_the_end_of_an_array():
    k = Program()
    k.op("tload", k.view(k.parameter(np.zeros(60, "f")), (1, 64)), k.tile("f", (1, 64)))
    with pytest.raises(Hazard, match=r"reaches element 63 of argument 0 \(arg0\), which has 60"):
        k.run()


def test_rows_that_are_not_whole_blocks():
    k = Program()
    k.load(np.zeros((2, 5), "f"))
    with pytest.raises(Hazard, match="rows are 20 bytes, not a multiple of 32"):
        k.run()


def test_an_empty_valid_shape():
    k = Program()
    k.op("texpands", k.constant(1, "f"), k.tile("f", (8, 8), valid=(k.parameter(0), k.index(8))))
    with pytest.raises(Hazard, match="valid shape is 0x8"):
        k.run()


@pytest.mark.parametrize("declared", [False, True])
def test_arguments_that_alias_race_unless_the_function_says_so(declared):
    k, shared, out = Program(), np.zeros((8, 8), "f"), np.zeros((8, 8), "f")
    k.op("tstore", k.load(np.ones((8, 8), "f")), k.view(k.parameter(shared), shared.shape))
    k.op("tstore", k.load(shared), k.view(k.parameter(out), out.shape))
    if declared:
        tilewright.load(k.text.replace(") {", f") attributes {{{pto.MAY_ALIAS_ATTRIBUTE}}} {{", 1))[1](
            *k.arguments
        )
        assert out.all()
    else:
        with pytest.raises(Hazard, match="a flag from PIPE_MTE3 to PIPE_MTE2"):
            k.run()


def sorting_kernel():
    k = Program()
    values, indices = k.load(np.ones((1, 32), "f")), k.load(np.zeros((1, 32), np.uint32))
    return k, k.store(k.op("tsort32", values, indices, k.tile("f", (1, 64))))


def test_an_op_with_no_values_is_refused_by_name():
    k, out = sorting_kernel()
    with pytest.raises(tilewright.Error, match=r"'pto\.tsort32' has no values in the ascend engine"):
        k.run()
    assert not out.any()


def test_an_op_with_no_values_is_still_checked():
    k, _ = sorting_kernel()
    text = without(r"_flag.*PIPE_MTE2>, .*PIPE_V", tilewright.compile(k.text, to="pto"))
    with pytest.raises(Hazard, match=r"race: 'pto\.tsort32' reads vec memory"):
        tilewright.load(text)[1](*k.arguments)


SECTIONS = """
!acc = !pto.tile_buf<acc, 16x16xf32, blayout=col_major, slayout=row_major, fractal=1024>
!vec = !pto.tile_buf<vec, 16x16xf32>
module attributes {pto.target_arch = "a5"} {
  func.func @kernel() {
    %acc = pto.alloc_tile : !acc
    %vec = pto.alloc_tile : !vec
    pto.section.cube {
      pto.tmov ins(%acc : !acc) outs(%vec : !vec)
      pto.sync.set <PIPE_FIX>, 0
    }
    pto.section.vector {
      pto.sync.wait <PIPE_V>, 0
      pto.trelu ins(%vec : !vec) outs(%vec : !vec)
    }
    return
  }
}"""


def test_a_move_into_another_cores_memory_needs_a_signal():
    assert not hazards(compiled(SECTIONS))
    wrong_pipe = SECTIONS.replace("sync.wait <PIPE_V>", "sync.wait <PIPE_MTE3>")
    assert "of the cube core, and no signal orders the two cores" in hazards(compiled(wrong_pipe))[0].reason
    assert hazards(compiled(without("sync.set", SECTIONS)))[0].kind == "pipe deadlock"
