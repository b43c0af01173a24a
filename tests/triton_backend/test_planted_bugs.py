"""Bugs as kernel authors write them. Each is reported at the line marked `# fault`, and notes at `# note`."""

import inspect
import re
import warnings

import numpy as np
import pytest
from support.commands import refusal, run

import tilewright

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.language.extra import libdevice  # noqa: E402

pointer = tilewright.pointer
BUGS = []


def zeros(*shape, dtype=np.float32):
    return pointer(np.zeros(shape, dtype))


def of(*values, dtype=np.float32):
    return pointer(np.array(values, dtype))


def planted(mode, grid, arguments, *words, helpers=()):
    """The report must hold all of `words`. A bug that needs `strict` is a warning without it."""

    def register(kernel):
        BUGS.append(pytest.param(kernel, mode, grid, arguments, words, helpers, id=kernel.__name__))
        return kernel

    return register


def marked_lines(functions, mark):
    sources = (inspect.getsourcelines(function.fn) for function in functions)
    return [start + at for lines, start in sources for at, text in enumerate(lines) if mark in text]


# Assertions


@planted("1", 2, lambda: (of(3, 1, 4, 0, 5, 9, -2, 6),), "must be positive", "i[3] = 3, x[3] = 0.0")
@triton.jit
def false_assertion(p):
    i = tl.program_id(0) * 4 + tl.arange(0, 4)
    x = tl.load(p + i)
    tl.device_assert(x > 0, "must be positive")  # fault


@planted("1", 1, lambda: (zeros(8), 6), "assertion failed", "where n = 6")
@triton.jit
def python_assertion(p, n):
    assert n % 4 == 0, "whole groups"  # fault
    tl.store(p, 1.0)


@triton.jit
def checked_load(p, index, size):
    tl.device_assert(index < size, "no such token")  # fault
    return tl.load(p + index)


@planted("1", 2, lambda: (zeros(9), of(1, 7, dtype=np.int32), 5), "token = 7", helpers=[checked_load])
@triton.jit
def assertion_in_a_helper(table, tokens, size):
    token = tl.load(tokens + tl.program_id(0))
    tl.store(table + 8, checked_load(table, token, size))  # note


# Chains of calls, and variables


@triton.jit
def fetch(p):
    return tl.load(p)  # fault


@triton.jit
def fetch_row(p, row):
    start = row * 4
    return fetch(p + start + tl.arange(0, 4))  # note


@planted("1", 3, lambda: (zeros(12),), "row = 3, start = 12", helpers=[fetch, fetch_row])
@triton.jit
def two_calls_deep(p):
    row = tl.program_id(0) + 1
    tl.device_assert(tl.sum(fetch_row(p, row)) == 0)  # note


@planted("1", 1, lambda: (zeros(4),), "element 4 of", helpers=[fetch])
@triton.jit
def second_of_two_calls(p):
    first = fetch(p + 3)
    second = fetch(p + 4)  # note
    tl.store(p, first + second)


@triton.jit(noinline=True)
def put(p, index):
    tl.store(p + index, 1.0)  # fault


@planted("1", 3, lambda: (zeros(4),), "slot = 4", "index = 4", helpers=[put])
@triton.jit
def call_that_is_not_inlined(p):
    slot = tl.program_id(0) * 2
    put(p, slot)  # note


@planted("1", 1, lambda: (zeros(4, 6), 7), "pitch = 7, rows[3] = 3, columns[3] = 3, places[3, 3] = 24")
@triton.jit
def wrong_pitch(p, pitch):
    rows = tl.arange(0, 4)
    columns = tl.arange(0, 8)
    places = rows[:, None] * pitch + columns[None, :]
    tl.store(p + tl.trans(places), 1.0, columns[:, None] < 6)  # fault


@planted("1", 1, lambda: (zeros(10), 10), "k = 8", "cursor[2] = element 10 of argument 0 (p)")
@triton.jit
def last_trip_has_no_mask(p, n):
    cursor = p + tl.arange(0, 4)
    for k in range(0, n, 4):
        tl.store(cursor, k)  # fault
        cursor += 4


# Overflow


@planted(
    "1", 3, lambda: (zeros(3), 2**30, 5), "mask overflow", "masked on", "2147483648 wraps to -2147483648"
)
@triton.jit
def product_opens_a_mask(p, stride, n):
    row = tl.program_id(0)
    start = row * stride  # note
    tl.store(p + row, 1.0, start < n)  # fault


@planted("1", 1, lambda: (zeros(8), 2**31 - 4, 3), "masked off", "tile element [4]")
@triton.jit
def sum_closes_a_mask(p, base, least):
    i = tl.arange(0, 8)
    position = base + i  # note
    tl.store(p + i, 1.0, (position > least) & (i != 9))  # fault


@planted("1", 1, lambda: (zeros(4, 4), 2**16), "load of", "tile element [0, 0]")
@triton.jit
def size_wraps_to_zero(p, side):
    i = tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
    count = side * side  # note
    tl.store(p + i, tl.load(p + i, i < count, 1.0))  # fault


@planted("1", 1, lambda: (zeros(4), 2**31 - 2, 2**31 - 1), "end = -2147483646 (wrapped from 2147483647)")
@triton.jit
def overflow_before_a_minimum(p, start, n):
    end = tl.minimum(start + 4, n)  # note
    tl.store(p, 1.0, start < end)  # fault


@planted("1", 1, lambda: (zeros(4), 2**30, 5), "atomic update", "widened")
@triton.jit
def widened_after_the_product(p, stride, n):
    i = tl.arange(0, 4)
    widened = (i * stride).to(tl.int64)  # note
    tl.atomic_add(p + i, 1.0, widened < n)  # fault


@planted("1", 1, lambda: (zeros(2), of(10, 200, dtype=np.int16), 5000), "i16 overflowed")
@triton.jit
def overflow_of_a_short(p, sides, most):
    side = tl.load(sides + tl.arange(0, 2))
    area = side * side  # note
    tl.store(p + tl.arange(0, 2), 1.0, area < most)  # fault


@planted("1", 1, lambda: (zeros(4), 2**30, 4), "trip = 2", "positions[0] = -2147483648")
@triton.jit
def overflow_in_an_earlier_trip(p, step, n):
    positions = tl.arange(0, 4)
    for trip in range(n):
        tl.store(p + tl.arange(0, 4), trip, positions < n)  # fault
        positions += step  # note


@planted("strict", 3, lambda: (zeros(3), 2**30, 5), "control overflow", "this condition")
@triton.jit
def overflow_takes_a_branch(p, stride, n):
    start = tl.program_id(0) * stride  # note
    if start < n:  # fault
        tl.store(p + tl.program_id(0), 1.0)


@planted("strict", 1, lambda: (zeros(1), 2**16), "the bounds of this loop")
@triton.jit
def overflow_empties_a_loop(p, side):
    count = side * side  # note
    for _ in range(count):  # fault
        tl.store(p, 1.0)


@planted("strict", 1, lambda: (zeros(4), 2**30, 5), "takes a value from a condition", "tile element [2]")
@triton.jit
def overflow_changes_a_choice(p, stride, n):
    i = tl.arange(0, 4)
    visible = i * stride < n  # note
    tl.store(p + i, 2 * tl.where(visible, 1.0, 0.0))  # fault


# Views


@planted("strict", 4, lambda: (zeros(4, 8)[:, :5], 8), "element 5 of", "shape (4, 5) and strides (8, 1)")
@triton.jit
def row_without_a_mask(p, pitch):
    tl.store(p + tl.program_id(0) * pitch + tl.arange(0, 8), 1.0)  # fault


@planted("strict", 1, lambda: (zeros(16)[::2], zeros(8)), "outside the view: load of element 1 of")
@triton.jit
def stride_is_ignored(p, out):
    x = tl.load(p + tl.arange(0, 8))  # fault
    tl.store(out + tl.arange(0, 8), x)


@planted("strict", 1, lambda: (zeros(16)[4:], zeros(4)), "element -1 of")
@triton.jit
def halo_before_a_slice(p, out):
    left = tl.load(p + tl.arange(0, 4) - 1)  # fault
    tl.store(out + tl.arange(0, 4), left)


@planted("strict", 1, lambda: np.split(zeros(12), 2), "element 6 of argument 0 (q)")
@triton.jit
def one_chunk_runs_into_the_next(q, k):
    tl.atomic_add(q + tl.arange(0, 8), tl.load(k))  # fault


@planted("strict", 1, lambda: (triton.reinterpret(zeros(8, dtype=np.int32)[:3], tl.float32),), "shape (3,)")
@triton.jit
def past_a_reinterpreted_slice(p):
    tl.store(p + tl.arange(0, 4), 1.0)  # fault


@planted("strict", 1, lambda: (zeros(4, 8)[::-1, 2:6],), "element 4 of", "strides (-8, 1)")
@triton.jit
def descriptor_wider_than_its_slice(p):
    rows = tl.make_tensor_descriptor(p, [1, 8], [8, 1], [1, 4])
    rows.store([0, 2], tl.full((1, 4), 1.0, tl.float32))  # fault


# Collisions


@planted(
    "strict", 1, lambda: (of(0, 2, 1, 2, dtype=np.int32), zeros(4)), "one update is lost", "bucket[3] = 2"
)
@triton.jit
def histogram_without_atomics(buckets, counts):
    bucket = tl.load(buckets + tl.arange(0, 4))
    tl.store(counts + bucket, tl.load(counts + bucket) + 1)  # fault


@planted("strict", 1, lambda: (zeros(4),), "writes 1.0, where tile element [0, 0] writes 0.0")
@triton.jit
def row_stride_is_missing(p):
    rows = tl.arange(0, 2)[:, None]
    tl.store(p + rows * 0 + tl.arange(0, 4)[None, :], rows.to(tl.float32))  # fault


@planted("strict", 1, lambda: (zeros(6), 6), "colliding store", "tile element [6]")
@triton.jit
def remainder_in_place_of_a_mask(p, n):
    i = tl.arange(0, 8)
    tl.store(p + i % n, i)  # fault


# NaNs and infinities


@planted("nan", 1, lambda: (of(1, 2, 100, 3),), "math.exp of 100.0 gives inf", "x[2] = 100.0")
@triton.jit
def softmax_without_its_maximum(p):
    x = tl.load(p + tl.arange(0, 4))
    weights = tl.exp(x)  # fault
    tl.store(p + tl.arange(0, 4), weights / tl.sum(weights))  # note


@planted("nan", 1, lambda: (zeros(4), 0), "arith.subf of -inf and -inf gives nan")
@triton.jit
def softmax_of_a_row_that_is_all_masked(p, n):
    x = tl.load(p + tl.arange(0, 4), tl.arange(0, 4) < n, float("-inf"))
    shifted = x - tl.max(x)  # fault
    tl.store(p + tl.arange(0, 4), tl.exp(shifted))  # note


@planted("nan", 1, lambda: (of(0, 4, 0, 9),), "of 0.0 and 0.0 gives nan", "tile element [2]")
@triton.jit
def only_the_second_zero_is_stored(p):
    i = tl.arange(0, 4)
    x = tl.load(p + i)
    discarded = tl.log(x)
    ratio = x / tl.sqrt(x)  # fault
    tl.store(p + i, ratio + tl.where(x > 0, discarded, 0), i > 0)  # note


@planted("nan", 1, lambda: (of(1, 7e4), zeros(2, dtype=np.float16)), "arith.truncf of 70000.0 gives inf")
@triton.jit
def too_large_for_a_half(p, out):
    half = tl.load(p + tl.arange(0, 2)).to(tl.float16)  # fault
    tl.store(out + tl.arange(0, 2), half)  # note


@planted("nan", 1, lambda: (of(2, 1, 0, 3), 4), "k = 2", "gives -inf")
@triton.jit
def logarithm_in_an_earlier_trip(p, n):
    total = 0.0
    for k in range(n):
        total += libdevice.log2(tl.load(p + k))  # fault
    tl.store(p, total)  # note


@planted("nan", 1, lambda: (zeros(16) + 1e30,), "tt.dot gives inf")
@triton.jit
def product_too_large(p):
    places = p + tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)[None, :]
    square = tl.dot(tl.load(places), tl.load(places))  # fault
    tl.store(places, tl.dot(square, square))  # note


@planted("nan", 1, lambda: (zeros(4) + 3e38,), "arith.addf of 3e+38 and 3e+38 gives inf")
@triton.jit
def sum_too_large(p):
    total = tl.sum(tl.load(p + tl.arange(0, 4)))  # fault
    tl.atomic_max(p, total)  # note


@planted("nan", 2, lambda: (zeros(1, dtype=np.float16),), "which gives inf", "program (1, 0, 0)")
@triton.jit
def atomic_sum_too_large(p):
    tl.atomic_add(p, 4e4)  # fault


@planted("nan", 1, lambda: (of(4, -1, 9, 1),), "of -1.0 gives nan")
@triton.jit
def root_that_becomes_an_integer(p):
    side = tl.sqrt(tl.load(p + tl.arange(0, 4)))  # fault
    tl.store(p.to(tl.pointer_type(tl.int32)) + tl.arange(0, 4), side.to(tl.int32) + 1)  # note


def report_of(kernel, mode, grid, arguments, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SANITIZE", mode)
    with pytest.raises(tilewright.KernelError) as caught:
        kernel[(grid,)](*arguments())
    return caught.value


@pytest.mark.slow(keep=8)
@pytest.mark.parametrize(("kernel", "mode", "grid", "arguments", "words", "helpers"), BUGS)
def test_finds_the_planted_bug(kernel, mode, grid, arguments, words, helpers, monkeypatch):
    error = report_of(kernel, mode, grid, arguments, monkeypatch)
    functions = [*helpers, kernel]
    assert [error.position.line] == marked_lines(functions, "# fault")
    assert [note.position.line for note in error.notes if note.position] == marked_lines(functions, "# note")
    assert [word for word in words if word not in str(error)] == []
    if mode != "1":
        monkeypatch.setenv("TILEWRIGHT_SANITIZE", "1")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", tilewright.KernelWarning)
            kernel[(grid,)](*arguments())
        places = [(each.filename, each.lineno) for each in caught]
        assert places == ([error.position[:2]] if mode == "strict" else [])


def test_an_expression_that_two_statements_share_is_no_variable(monkeypatch):
    @triton.jit
    def shared(p, n):
        i = tl.arange(0, 8)
        x = tl.load(p + i // 2, i < n, 0.0)
        tl.store(p + i, x, i < n)

    error = report_of(shared, "1", 1, lambda: (zeros(4), 8), monkeypatch)
    assert error.notes[0].text == "where n = 8, i[4] = 4"


def test_the_fields_of_a_tuple_are_no_variables(monkeypatch):
    @triton.jit
    def paired(p, n):
        pair = (n + 1, n * 2)
        tl.store(p + pair[0] * pair[1], 1.0)

    assert report_of(paired, "1", 1, lambda: (zeros(4), 3), monkeypatch).notes[0].text == "where n = 3"


def test_a_recorded_case_has_no_views(tmp_path):
    with tilewright.record(tmp_path):
        halo_before_a_slice[(1,)](zeros(16)[4:], zeros(4))
    assert run("tilewright", "check", tmp_path, "--sanitize-mode", "strict").status == 0


@triton.jit
def hashed_index(p):
    i = tl.arange(0, 8)
    tl.store(p + i, tl.load(p + ((i * 1664525 * 1664525) & 7)))


@triton.jit
def dropout(p):
    i = tl.arange(0, 8)
    first, second, _, _ = tl.randint4x(7, i)
    tl.store(p + i, 1.0, (first.to(tl.int32) > 0) & (second.to(tl.int32) > 0) & (tl.rand(3, i) < 0.9))


@triton.jit
def overflow_where_another_condition_is_off(p):
    i = tl.arange(0, 8)
    tl.store(p + i, 1.0, (i < 2) & (i * (1 << 30) < 5))


@triton.jit
def range_test_as_unsigned(p):
    i = tl.arange(0, 8)
    tl.store(p + i, 1.0, (i - 3).to(tl.uint32) < 2)


@triton.jit
def clamped_store_of_one_value(p):
    i = tl.minimum(tl.arange(0, 8), 5)
    tl.store(p + i, tl.load(p + 7) + i)


@triton.jit
def infinities_that_go_away(p):
    i = tl.arange(0, 8)
    x = tl.where(i < 5, tl.log(tl.load(p + i)), 1.0)
    tl.store(p + i, tl.exp(x - tl.max(x)))
    tl.store(p + i, 1 / x, i >= 5)
    tl.store(p, float("-inf"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "kernel",
    [
        hashed_index,
        dropout,
        overflow_where_another_condition_is_off,
        range_test_as_unsigned,
        clamped_store_of_one_value,
        infinities_that_go_away,
    ],
    ids=lambda kernel: kernel.__name__,
)
def test_a_correct_kernel_passes_every_mode(kernel, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SANITIZE", "strict,nan")
    kernel[(1,)](zeros(8))


def test_a_mask_from_an_unsigned_hash_is_only_a_warning(monkeypatch):
    @triton.jit
    def sampled(p):
        i = tl.arange(0, 8)
        tl.store(p + i, 1.0, i.to(tl.uint32) * 1664525001 < 1 << 30)

    monkeypatch.setenv("TILEWRIGHT_SANITIZE", "1")
    with pytest.warns(tilewright.KernelWarning, match="mask overflow"):
        sampled[(1,)](zeros(8))


@pytest.mark.parametrize(
    "view", [lambda x: x.T, lambda x: x[:1].expand(3, 4), lambda x: x.view(-1).unfold(0, 3, 1)]
)
def test_a_view_holds_all_its_elements(view, torch, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_SANITIZE", "strict")
    past_a_reinterpreted_slice[(1,)](view(torch.zeros(4, 4)))


def test_assertions_are_off_again_without_the_sanitizer(monkeypatch):
    report_of(python_assertion, "1", 1, lambda: (zeros(1), 6), monkeypatch)
    monkeypatch.delenv("TILEWRIGHT_SANITIZE")
    python_assertion[(1,)](result := zeros(1), 6)
    assert result[0] == 1


def test_the_command_turns_assertions_on(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import triton\n@triton.jit\ndef even(n):\n    assert n % 2 == 0, 'odd'\n")
    words = "tilewright", "run", f"{script}:even", "--signature", "i32", "--grid", 1, 3
    assert "script.py:4:" in refusal(*words, "--sanitize-mode", "strict")
    assert "must be 0 or 1, or strict" in refusal(*words, "--sanitize-mode", "lax")


@triton.jit
def tile_of_products(p, stride):
    i = tl.arange(0, 4)
    tl.store(p + i, 1.0, i * stride < 5)  # fault


def test_debug_asserts_against_overflow(engine):
    with pytest.raises(tilewright.KernelError, match="int32 overflow detected for operation mul") as caught:
        tile_of_products[(1,)](zeros(4), 2**30, debug=True)
    assert [caught.value.position.line] == marked_lines([tile_of_products], "# fault")
    tile_of_products[(1,)](zeros(4), 2**29, debug=True)
    product_opens_a_mask[(3,)](zeros(3), 2**30, 5, debug=True, sanitize_overflow=False)


@triton.jit
def integer_sums(p):
    x = tl.load(p + tl.arange(0, 16))
    tl.store(p + tl.arange(0, 16), tl.cumsum(x, 0) + tl.sum(x) + tl.argmax(x, 0))


@pytest.mark.slow(keep=1)
@pytest.mark.parametrize("name", ["reference", "native", "ascend"])
def test_debug_leaves_integer_sums_right(name, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_ENGINE", name)
    x = np.arange(16, dtype=np.int32)
    expected = x.cumsum() + x.sum() + 15
    integer_sums[(1,)](pointer(x), debug=True)
    assert x.tolist() == expected.tolist()


@pytest.mark.slow
def test_the_interpreter_warns_that_it_bypasses_the_sanitizer(python):
    source = """
        import os, warnings, triton

        @triton.jit
        def nothing():
            pass

        with warnings.catch_warnings(record=True) as caught:
            nothing[(1,)]()
            os.environ["TILEWRIGHT_SANITIZE"] = "1"
            nothing[(1,)]()
        print(*(f"{each.filename}: {each.message}" for each in caught), sep="\\n")
    """
    (output,) = python(source, TRITON_INTERPRET="1")
    assert re.fullmatch(r".*script.py: TILEWRIGHT_SANITIZE has no effect under TRITON_INTERPRET=1.*", output)
