"""What only the reference engine does: it stops where native code would crash, hang or guess."""

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright


def launch(k, grid, *arguments):
    tilewright.load(k.text(), "reference")[grid](*arguments)


def test_a_view_reaches_all_of_its_base_and_no_further():
    k = Sketch(x="*i32", shift="i32")
    k.store(k.x + k.shift, 1)
    base = np.zeros(8, np.int32)
    launch(k, 1, base[4:6], -4)
    assert base[0] == 1
    with pytest.raises(tilewright.KernelError, match=r"store of element -5 of argument 0 \(x\) is outside"):
        launch(k, 1, base[4:6], -5)


def test_an_integer_may_point_outside_the_arguments_but_not_at_nothing():
    k = Sketch(address="i64", out="*i32")
    k.store(k.out, k.load(k.address.cast("tt.int_to_ptr", "*i32")))
    hidden, out = np.array([42], np.int32), np.zeros(1, np.int32)
    launch(k, 1, hidden.ctypes.data, out)
    assert out[0] == 42
    with pytest.raises(tilewright.KernelError, match="load of address 0x10 is outside"):
        launch(k, 1, 16, out)


def test_overflow_in_the_middle_of_a_tile():
    k = Sketch(x="*i8", start="i32")
    k.load(k.x + k.start.wide() * -1 + (k.start + k.arange(4)))
    launch(k, 1, np.zeros(4, np.int8), 2**31 - 4)
    with pytest.raises(
        tilewright.KernelError, match=r"overflows i32 in the middle of the tile.*tile element \[3\]"
    ):
        launch(k, 1, np.zeros(4, np.int8), 2**31 - 3)


def test_a_switched_off_row_of_a_gather_may_overflow():
    k = Sketch(rows="*i32", out="*i32")
    row = k.load(k.rows + k.arange(4))[:, None]
    k.store(k.out + (row * 2 + k.arange(2)[None, :]), 1, row < 4)
    out = np.zeros((4, 2), np.int32)
    launch(k, 1, np.array([2**31 - 1, 3, 0, 0], np.int32), out)
    assert out.sum(1).tolist() == [2, 0, 0, 2]


def waits_for_its_turn():
    """The programs go from last to first."""
    k = Sketch(turn="*i32")
    k.repeat([k.pid()], lambda pid: k.atomic("add", k.turn, 0).compare("ne", pid), lambda pid: [pid])
    k.atomic("add", k.turn, -1)
    return k


def test_a_program_may_wait_for_later_ones():
    turn = np.array([9], np.int32)
    launch(waits_for_its_turn(), 10, turn)
    assert turn[0] == -1


def test_deadlock_is_reported():
    with pytest.raises(tilewright.KernelError, match="never ends: all 10 unfinished programs wait"):
        launch(waits_for_its_turn(), 10, np.array([10], np.int32))


def test_recursion_is_refused():
    source = """
    tt.func public @kernel() { tt.call @again() : () -> ()  tt.return }
    tt.func private @again() { tt.call @again() : () -> ()  tt.return }
    """
    with pytest.raises(tilewright.CompileError, match="calls @again recursively"):
        tilewright.load(source, "reference")
