"""Cube and vector cores joined by pipes, and `pto.addptr` on the way to their slots."""

import numpy as np
import pytest
from support.pto_checks import EXAMPLES, compiled

from tilewright.errors import CompileError
from tilewright.interpreters.pto.hazards import Hazard
from tilewright.lowering.ascend_c import emit
from tilewright.syntax.reader import parse
from tilewright.targets.pto import load_pto

KERNEL = (EXAMPLES / "matmul_relu.pto").read_text()
OFFSET = "%own_slots = pto.addptr %slots, %slots_before : !ptr -> !ptr"
LATER = "\n%later = pto.addptr %own_slots, %c256 : !ptr -> !ptr"
SLICE = 2048


def edited(*replacements):
    text = KERNEL
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    return text


def launch(text, blocks=3, steps=11, arch="a3"):
    """Gives the products of each block and step, the output in the same shape, and each block's slots."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(blocks, steps, 16, 16)).astype("f"), rng.normal(size=(16, 16)).astype("f")
    out, slots = np.zeros_like(a), np.full((blocks + 1, SLICE), -7, "f")
    load_pto(parse(text), arch)[blocks](a, b, out, slots, steps)
    return a @ b, out, slots


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("steps", [0, 1, 21])
def test_products_reach_the_vector_cores(arch, steps):
    products, out, _ = launch(KERNEL, steps=steps, arch=arch)
    np.testing.assert_allclose(out, np.maximum(products, 0), atol=1e-5)


CHAINED = """
  %half = arith.divui %slots_before, %c256 : index
  %rest = arith.subi %slots_before, %half : index
  %partway = pto.addptr %slots, %half : !ptr -> !ptr
  %own_slots = pto.addptr %partway, %rest : !ptr -> !ptr"""
CARRIED = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %own_slots = scf.for %i = %c0 to %block step %c1 iter_args(%so_far = %slots) -> (!ptr) {
    %next = pto.addptr %so_far, %c2048 : !ptr -> !ptr
    scf.yield %next : !ptr
  }"""
CHOSEN = """
  %c0 = arith.constant 0 : index
  %is_first = arith.cmpi eq, %block, %c0 : index
  %own_slots = scf.if %is_first -> (!ptr) {
    scf.yield %slots : !ptr
  } else {
    %later = pto.addptr %slots, %slots_before : !ptr -> !ptr
    scf.yield %later : !ptr
  }"""
RETURNED = "%own_slots = func.call @advance(%slots, %slots_before) : (!ptr, index) -> !ptr"
ONE_OF_TWO = "%old, %own_slots = func.call @both(%slots, %slots_before) : (!ptr, index) -> (!ptr, !ptr)"
SELECTED = """
  %later = pto.addptr %slots, %slots_before : !ptr -> !ptr
  %is_later = arith.cmpi uge, %slots_before, %c256 : index
  %own_slots = arith.select %is_later, %later, %slots : !ptr"""
ADVANCE = """
func.func private @both(%base: !ptr, %by: index) -> (!ptr, !ptr) {
  %sum = pto.addptr %base, %by : !ptr -> !ptr
  return %base, %sum : !ptr, !ptr
}
func.func private @advance(%base: !ptr, %by: index) -> !ptr {
  %sum = pto.addptr %base, %by : !ptr -> !ptr
  return %sum : !ptr
}"""


@pytest.mark.parametrize(
    "offset",
    [OFFSET, CHAINED, CARRIED, CHOSEN, SELECTED, RETURNED, ONE_OF_TWO],
    ids=["plain", "chained", "carried", "chosen", "selected", "returned", "one of two"],
)
def test_each_block_writes_only_its_own_slice(offset):
    text = edited((OFFSET, offset)) + ADVANCE
    products, out, slots = launch(text, steps=5)
    np.testing.assert_allclose(out, np.maximum(products, 0), atol=1e-5)
    np.testing.assert_allclose(slots[:-1, : 5 * 256], products.reshape(3, -1), atol=1e-5)
    assert (slots[:-1, 5 * 256 :] == -7).all() and (slots[-1] == -7).all()
    assert emit(compiled(text)).count("TPipe<0, Direction::DIR_C2V, 1024, 8, 8>(slots, 0, 0)") == 2


def test_a_dropped_offset_is_a_race_between_blocks():
    text = edited((OFFSET, OFFSET.replace("%slots_before", "%c256")))
    launch(text, blocks=1)
    with pytest.raises(Hazard, match=r"race: 'pto.tpush' in block 1 uses .* <text>:\d+:5 uses in block 0"):
        launch(text, blocks=2)


def test_an_offset_at_one_end_only_is_reported():
    text = edited(("@clamp(%own_out, %own_slots", "@clamp(%own_out, %later"), (OFFSET, OFFSET + LATER))
    with pytest.raises(Hazard, match=r"'pto.tpop' has its slots 1024 bytes from those of 'pto.tpush' at"):
        launch(text, blocks=1)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_popped_tile_can_be_viewed(arch):
    """Each half of the rows is clamped through a window that keeps the strides of its tile."""
    halves = """
    scf.for %col = %c0 to %c16 step %c8 {
      %from = pto.subset %product[%c0, %col] sizes [8, 8] : !vec
      %to = pto.subset %result[%c0, %col] sizes [8, 8] : !vec
      pto.trelu ins(%from : !window) outs(%to : !window)
    }"""
    text = edited(("pto.trelu ins(%product : !vec) outs(%result : !vec)", halves))
    products, out, _ = launch("!window = !pto.tile_buf<vec, 8x8xf32, valid=8x?>" + text, arch=arch)
    np.testing.assert_allclose(out, np.maximum(products, 0), atol=1e-5)


def test_columns_can_be_split_between_the_vector_cores():
    text = edited(
        ("split = 1", "split = 2"),
        ("8x16xf32", "16x8xf32"),
        ("%row = %first to", "%row = %c0 to"),
        ("offsets = [%row, %c0], sizes = [%c8, %c16]", "offsets = [%row, %first], sizes = [%c16, %c8]"),
    )
    products, out, _ = launch(text)
    np.testing.assert_allclose(out, np.maximum(products, 0), atol=1e-5)


UNSPLIT = (("split = 1", "split = 0"), ("8x16xf32", "16x16xf32"), ("[%c8, %c16]", "[%c16, %c16]"))


def test_on_a5_a_pipe_that_is_not_split_ends_at_the_first_vector_core():
    # The second core's loop starts past its end.
    products, out, _ = launch(
        edited(*UNSPLIT, ("%c8 = arith.constant 8", "%c8 = arith.constant 999")), arch="a5"
    )
    np.testing.assert_allclose(out, np.maximum(products, 0), atol=1e-5)
    with pytest.raises(Hazard, match="runs on vector core 1, which a5 leaves out"):
        launch(edited(*UNSPLIT), arch="a5")


def test_a_pop_with_no_push_is_a_deadlock():
    with pytest.raises(Hazard, match=r"pipe deadlock: 'pto.tpop' waits for a tile .* cube core has finished"):
        launch(edited(("pto.tpush_to_aiv(%product : !acc) {split = 1}", "")))


def test_slots_that_are_never_freed_are_a_deadlock():
    with pytest.raises(Hazard, match=r"'pto.tpush' waits for a free slot .* 'pto.tpop' at <text>:\d+"):
        launch(edited(("pto.tfree_from_aic {split = 1}", "")), arch="a5")


def test_a_tile_that_is_never_popped_is_left_over():
    with pytest.raises(Hazard, match=r"leftover tile: 'pto\.tpush'"):
        launch(edited(("%row = %first to %rows", "%row = %rows to %rows")), steps=2)


def test_reading_a_slot_after_freeing_it_is_a_race():
    free = "pto.tfree_from_aic {split = 1}"
    with pytest.raises(Hazard, match=r"after 'pto\.tfree' at .* gave that slot back"):
        launch(edited((free, ""), ("pto.trelu", f"{free}\npto.trelu")), arch="a5")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (
            "aiv_initialize_pipe {dir_mask = 1, slot_size = 1024",
            "aiv_initialize_pipe {dir_mask = 1, slot_size = 512",
            r"has slot_size = 512, but the pipe's other end, at <text>:37:3, has 1024",
        ),
        (
            "tpush_to_aiv(%product : !acc) {split = 1",
            "tpush_to_aiv(%product : !acc) {split = 0",
            "has split = 1, but at .* its pipe is not split",
        ),
        (
            "tpush_to_aiv(%product : !acc) {split = 1",
            "tpush_to_aiv(%product : !acc) {split = 2",
            "has split = 1, but every push, as at .*, has 2",
        ),
        ("slot_size = 1024", "slot_size = 512", "moves 1024 bytes through a pipe whose slots have 512"),
        ("size = 8192", "size = 512", "needs 1 slots of 1024 bytes"),
        ("location = <vec>", "location = <mat>", "delivers to vec memory"),
        ('name = "fifo", peer', 'name = "other", peer', 'imports "other", which @clamp does not reserve'),
        ("@clamp(%own_out, %own_slots", "@clamp(%own_out, %own_a", "has its slots in another argument"),
        ("gm_slot_buffer = %slots : !ptr,", "", "needs a gm_slot_buffer on a3"),
    ],
)
def test_ends_that_disagree_are_refused(old, new, reason):
    with pytest.raises(CompileError, match=rf"<text>:\d+:\d+: error: .*{reason}"):
        compiled(edited((old, new)))
