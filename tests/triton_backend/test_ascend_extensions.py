"""Kernels written for triton-ascend, on stock Triton and every engine."""

import numpy as np
import pytest

import tilewright
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.replay import replay

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
al = pytest.importorskip("triton.language.extra.cann.extension")
libdevice = pytest.importorskip("triton.language.extra.cann.libdevice")


@triton.jit
def move_window(x, out, part, row):
    offsets = tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)
    whole = tl.load(x + offsets)
    al.multibuffer(whole, 2)
    al.compile_hint(whole, "dot_pad_only_k")
    window = al.extract_slice(whole, [row, 1], [2, 4], [1, 3])
    tl.store(part + tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4), window)
    tl.store(out + offsets, whole.insert_slice(-window, (1, row), (2, 4), (4, 2)))


@triton.jit
def pick_rows(x, picks, out):
    rows = tl.load(picks + tl.arange(0, 4))
    total = tl.zeros((4, 16), tl.float32)
    for i in al.parallel(0, 4, step=1, bind_sub_block=True):
        row = tl.load(x + al.get_element(rows, (i,)) * 16 + tl.arange(0, 16))
        total = al.insert_slice(total, libdevice.abs(row)[None, :], [i, 0], [1, 16], [1, 1])
    tl.store(out + tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 16), total)


@triton.jit
def halves(x, out, skipped):
    if tl.program_id(0) == skipped:
        return
    offsets = (tl.program_id(0) * al.sub_vec_num() + al.sub_vec_id()) * 16 + tl.arange(0, 16)
    tl.store(out + offsets, tl.load(x + offsets) + al.sub_vec_id())


def matrix():
    return tilewright.pointer(np.arange(-64, 64, dtype=np.float32).reshape(8, 16))


def agrees_on_every_engine(folder):
    (case,) = find_cases([folder])
    kernels = (tilewright.load(case / KERNEL_FILE, engine) for engine in ("reference", "native", "ascend"))
    return not any(replay(read_case(case), kernel) for kernel in kernels)


def test_slices(tmp_path):
    x = matrix()
    out = np.zeros_like(x)
    part = tilewright.pointer(np.zeros((2, 4), np.float32))
    with tilewright.record(tmp_path):
        move_window[(1,)](x, out, part, 5)
    expected = np.array(x)
    expected[1:6:4, 5:12:2] = -x[5:7, 1:11:3]
    assert np.array_equal(part, x[5:7, 1:11:3])
    assert np.array_equal(out, expected)
    assert agrees_on_every_engine(tmp_path)


def test_elements_in_a_parallel_loop(tmp_path):
    picks = tilewright.pointer(np.array([6, 0, 3, 3], np.int32))
    out = tilewright.pointer(np.zeros((4, 16), np.float32))
    with tilewright.record(tmp_path):
        pick_rows[(1,)](matrix(), picks, out)
    assert np.array_equal(out, abs(matrix()[picks]))
    assert agrees_on_every_engine(tmp_path)


def test_a_program_runs_for_both_vector_cores(tmp_path):
    x = matrix()
    out = np.zeros_like(x)
    with tilewright.record(tmp_path):
        halves[(4,)](x, out, 2)
    expected = x + np.arange(8)[:, None] % 2
    expected[4:6] = 0
    assert np.array_equal(out, expected)
    assert agrees_on_every_engine(tmp_path)


@triton.jit
def synchronises(x):
    al.sync_block_all("all", 0)


@triton.jit
def slices_thirds(x):
    al.extract_slice(tl.arange(0, 8), [0], [3], [1])


@triton.jit
def slices_past_the_end(x):
    al.extract_slice(tl.arange(0, 8), [6], [4], [1])


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (synchronises, "does not have triton-ascend's extension sync_block_all"),
        (slices_thirds, "cannot have the size 3"),
        (slices_past_the_end, "not within an axis of 8"),
    ],
)
def test_refusals_name_the_cause(kernel, reason):
    # Triton 3.6 looks a name up while it hashes the kernel, and does not wrap that error.
    is_unwrapped = kernel is synchronises and triton.__version__.startswith("3.6.")
    with pytest.raises(AttributeError if is_unwrapped else triton.CompilationError, match=reason):
        kernel[(1,)](matrix())
