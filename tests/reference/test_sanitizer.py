"""Kernels with one planted fault each, on the line marked `# fault`, and kernels that only look faulty."""

import inspect
import pickle

import numpy as np
import pytest
from support.sketch import Sketch

import tilewright
from tilewright.interpreters.triton.sanitizer import SanitizerError

N, BLOCK, PROGRAMS = 30, 8, 4


class _LocatedLines(list):
    """Gives each op the line of this file that made it, as Triton does."""

    def append(self, line):
        frame = inspect.currentframe().f_back
        while frame.f_code.co_filename != __file__:
            frame = frame.f_back
        is_whole_op = line.startswith(("%", "tt."))
        super().append(f'{line} loc("{__file__}":{frame.f_lineno}:1)' if is_whole_op else line)


def launch(build):
    """`x` and `out` have N elements and are neighbours in memory; `flag` has one."""
    k = Sketch(x="*i32", out="*i32", flag="*i32", n="i32")
    k.lines = _LocatedLines()
    build(k, k.pid() * BLOCK + k.arange(BLOCK))
    memory = bytearray(8 * N)
    x, out = (np.frombuffer(memoryview(memory)[start : start + 4 * N], np.int32) for start in (0, 4 * N))
    x[:] = np.arange(1, N + 1)
    tilewright.load(k.text(), sanitize=True)[PROGRAMS](x, out, np.zeros(1, np.int32), N)
    return out


FAULTS = []


def planted(*words):
    """The report must hold all of `words`."""
    return lambda build: FAULTS.append(pytest.param(build, words, id=build.__name__))


@planted("out of bounds", "load of element 30 of argument 0 (x)", "program (3, 0, 0), tile element [6]")
def load_without_mask(k, i):
    value = k.load(k.x + i)  # fault
    k.store(k.out + i, value, i < k.n)


@planted("out of bounds", "store of element 30 of argument 1 (out)", "program (3, 0, 0), tile element [6]")
def mask_off_by_one(k, i):
    value = k.load(k.x + i, i < k.n, 0)
    k.store(k.out + i, value, i <= k.n)  # fault


@planted("out of bounds", "element -1 of argument 1 (out)", "program (0, 0, 0), tile element [0]")
def halo_reaches_into_the_array_before(k, i):
    k.load(k.out + (i - 1), i < k.n, 0)  # fault


@planted("out of bounds", "element 30 of argument 0 (x)", "tile element [5]")
def loaded_index_too_large(k, i):
    index = k.load(k.x + i, i < k.n, 0)
    k.store(k.out + i, k.load(k.x + index), i < k.n)  # fault


@planted("out of bounds", "atomic update of element 1 of argument 2 (flag)", "program (1, 0, 0))")
def atomic_past_the_end(k, i):
    k.atomic("add", k.flag + k.pid(), 1)  # fault


@planted("out of bounds", "element 30 of argument 0 (x)", "tile element [3, 0]")
def row_stride_too_large(k, i):
    k.load(k.x + (k.arange(4)[:, None] * 10 + k.arange(4)[None, :]))  # fault


@planted("out of bounds", "element 32 of argument 0 (x)", "tile element [0]")
def loop_runs_once_too_often(k, i):
    def step(_, pointer):
        k.load(pointer)  # fault
        return [pointer + BLOCK]

    k.loop(5, [k.x + k.arange(4)], step)


@planted("out of bounds", "element 15 of argument 0 (x)")
def cast_pointer_keeps_the_narrow_count(k, i):
    k.load(k.x.cast("tt.bitcast", "*i64") + i, i < k.n, 0)  # fault


@planted("race", "store of element 0 of argument 1 (out)", "write by program (0, 0, 0)", "(program (1, 0, 0)")
def every_program_stores_to_one_place(k, i):
    k.store(k.out, k.pid())  # fault


@planted("race", "argument 2 (flag)", "write by program (0, 0, 0)")
def sum_without_an_atomic(k, i):
    k.store(k.flag, k.load(k.flag) + 1)  # fault


@planted("race", "store of element 7 of argument 1 (out)", "(program (1, 0, 0), tile element [0])")
def tiles_overlap(k, i):
    k.store(k.out + (i - k.pid()), i)  # fault


@planted("race", "store of element 8 of argument 0 (x)", "read by program (0, 0, 0)")
def stencil_in_place(k, i):
    right = k.load(k.x + (i + 1), i + 1 < k.n, 0)
    k.store(k.x + i, right, i < k.n)  # fault


@planted("race", "store of element 0 of argument 2 (flag)", "(program (3, 0, 0))")
def accumulator_cleared_by_the_last_program(k, i):
    k.store(k.flag, 0, k.pid().compare("eq", PROGRAMS - 1))  # fault
    k.atomic("add", k.flag, 1)


@planted("race", "atomic update of element 0 of argument 2 (flag)", "write by program (0, 0, 0)")
def accumulator_set_by_the_first_program(k, i):
    k.store(k.flag, 100, k.pid() < 1)
    k.atomic("add", k.flag, 1)  # fault


@planted("out of bounds", "load of element 30 of argument 0 (x)")
def address_computed_as_an_integer(k, i):
    address = k.x.cast("tt.ptr_to_int", "i64") + i.wide() * 4
    k.load(address.cast("tt.int_to_ptr", "*i32"))  # fault


@planted("offset overflow", "argument 0 (x)", "program (0, 0, 0), tile element [1]")
def product_wraps_back_into_the_array(k, i):
    k.load(k.x + k.arange(BLOCK) * 65536 * 65536)  # fault


@planted("offset overflow", "argument 1 (out)", "program (1, 0, 0)")
def widened_too_late(k, i):
    row = (k.pid() * (1 << 30) * 4).wide()
    k.store(k.out + row + i, 1, i < k.n)  # fault


@planted("unset value", "store of element 24 of argument 1 (out)", "program (3, 0, 0), tile element [0]")
def store_mask_wider_than_load_mask(k, i):
    value = k.load(k.x + i, i < 24)
    k.store(k.out + i, value + 1, i < k.n)  # fault


@planted("unset value", "element 3 of argument 1 (out)", "program (3, 0, 0)")
def reduction_over_masked_off_elements(k, i):
    least = k.load(k.x + i, i < k.n).fold("minsi", 0)
    k.store(k.out + k.pid(), least)  # fault


@planted("unset value", "atomic update", "argument 2 (flag)")
def unset_elements_carried_through_a_loop(k, i):
    (total,) = k.loop(2, [i], lambda _, total: [total + k.load(k.x + i, i < k.n)])
    k.atomic("add", k.flag, total.fold("addi", 0))  # fault


@planted("unset value", "an address", "argument 1 (out)", "tile element [6]")
def scatter_through_unset_indices(k, i):
    index = k.load(k.x + i, i < k.n)
    k.atomic("add", k.out + index % N, 1)  # fault


@pytest.mark.parametrize(("build", "words"), FAULTS)
def test_finds_the_planted_fault(build, words):
    lines, start = inspect.getsourcelines(build)
    (line,) = (start + number for number, text in enumerate(lines) if text.rstrip().endswith("# fault"))
    with pytest.raises(SanitizerError) as caught:
        launch(build)
    heading, quoted, *_ = str(caught.value).splitlines()
    assert heading.startswith(f"{__file__}:{line}:1: error: {words[0]}: ")
    assert [word for word in words if word not in heading] == []
    assert quoted.endswith("# fault")


def masks_that_match(k, i):
    k.store(k.out + i, k.load(k.x + i, i < k.n) * 2, i < k.n)


def unset_elements_selected_away(k, i):
    k.store(k.out + k.pid(), k.where(i < k.n, k.load(k.x + i, i < k.n), 0).fold("addi", 0))


def unset_elements_after_the_stored_ones_in_a_scan(k, i):
    k.store(k.out + i, k.load(k.x + i, i < k.n).fold("addi", 0, scan=True), i < k.n)


def every_program_stores_the_same_value(k, i):
    k.store(k.out, 7)


def atomics_on_one_place(k, i):
    k.atomic("add", k.out + i % 2, i)


def sum_under_a_lock(k, i):
    k.repeat([k.pid()], lambda _: k.compare_and_swap(k.flag, 0, 1) > 0, lambda same: [same])
    k.store(k.out, k.load(k.out) + 1)
    k.atomic("exch", k.flag, 0)


def last_program_reads_what_the_others_wrote(k, i):
    k.store(k.out + k.pid(), k.pid() + 1)
    is_last = k.atomic("add", k.flag, 1).compare("eq", PROGRAMS - 1)
    k.branch(is_last, lambda: k.store(k.out + PROGRAMS, k.load(k.out + k.arange(PROGRAMS)).fold("addi", 0)))


def hash_that_wraps_on_purpose(k, i):
    k.store(k.out + i, k.load(k.x + ((i * 1664525 * 1664525) & 15)), i < k.n)


def distance_between_two_arguments(k, i):
    distance = (k.out.cast("tt.ptr_to_int", "i64") - k.x.cast("tt.ptr_to_int", "i64")) // 4
    k.store(k.x + distance + i, 1, i < k.n)


def overflow_in_masked_off_elements(k, i):
    k.store(k.out + i * (1 << 30), 1, i < 1)


@pytest.mark.parametrize(
    "build",
    [
        masks_that_match,
        unset_elements_selected_away,
        unset_elements_after_the_stored_ones_in_a_scan,
        every_program_stores_the_same_value,
        atomics_on_one_place,
        sum_under_a_lock,
        last_program_reads_what_the_others_wrote,
        hash_that_wraps_on_purpose,
        distance_between_two_arguments,
        overflow_in_masked_off_elements,
    ],
)
def test_correct_kernel_runs_without_a_report(build):
    assert launch(build).any()


def test_each_fault_is_reported_once_and_survives_pickling():
    def two_faults(k, i):
        k.store(k.flag, k.pid())
        k.store(k.out + i, k.load(k.x + i, i < 4), i < k.n)

    with pytest.raises(SanitizerError) as caught:
        launch(two_faults)
    assert [finding.kind for finding in caught.value.findings] == ["unset value", "race"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
