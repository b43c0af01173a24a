"""`tilewright profile`. What is counted is exact or nearly so; nothing here depends on a time."""

import json
import linecache
import mmap
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from support.commands import refusal, run

import tilewright

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

from tilewright.profiling.findings import profile_kernel  # noqa: E402
from tilewright.profiling.limits import Limits  # noqa: E402
from tilewright.triton_backend.profiling import profiling  # noqa: E402

N, BLOCK = 1 << 16, 1024


class FixedLimits:
    threads = 2
    lanes = Limits(1).lanes
    operations_per_second = 2 * 4 * lanes * 3e9

    def bytes_per_second(self, footprint):
        return 40e9


def zeros(*shape, dtype=np.float32):
    return tilewright.pointer(np.zeros(shape, dtype))


def profile_of(kernel, grid, *arguments, **keywords):
    """As if the launch had taken a second, so that its rates are its counts."""
    kernel.device_caches.clear()
    with profiling() as log:
        kernel[grid](*arguments, **keywords)
    ((name, logged),) = log.kernels.items()
    logged.groups[0].seconds[0] = 1.0
    return profile_kernel(name, logged, FixedLimits())


def text_of(line):
    return linecache.getline(line.file, line.line)


@triton.jit
def sine_of(v):
    return tl.sin(v)


@triton.jit
def moving(x, y, index, n, stride, KIND: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    j = i * stride
    if KIND == "gather":
        j = tl.load(index + i, i < n, 0)
    v = tl.load(x + j, i < n)
    if KIND == "divide":
        v = n // (v + 1) + n // (v + 2) + n // (v + 3) + n // (v + 4)
    if KIND == "exp":
        v = tl.exp(v)
    if KIND == "sine":
        v = sine_of(v)
    if KIND == "atomic":
        tl.atomic_add(y + i, v, i < n)
    elif KIND == "bins":
        tl.atomic_add(y + v.to(tl.int32), 1.0, i < n)
    else:
        tl.store(y + i, v, i < n)


def profile_of_moving(kind, stride=1, dtype=np.float32, n=N):
    x, y, index = zeros(N * stride, dtype=dtype), zeros(N, dtype=dtype), zeros(N, dtype=np.int32)
    return profile_of(moving, (triton.cdiv(n, BLOCK),), x, y, index, n, stride, kind, BLOCK)


@pytest.mark.slow(keep=2)
@pytest.mark.parametrize(
    ("kind", "options", "source", "cause"),
    [
        ("copy", {}, "tl.", "contiguous memory"),
        ("copy", {"stride": 16}, "tl.load(x + j", "strided access"),
        ("atomic", {}, "tl.atomic_add(y + i", "atomic add"),
        ("sine", {"dtype": np.float64}, "return tl.sin(v)", "f64"),
        ("bins", {}, "tl.atomic_add(y + v", "atomic, element by element"),
        ("gather", {}, "tl.load(x + j", "gather"),
        ("divide", {"dtype": np.int32}, "n // (v + 1)", "integer division"),
        ("divide", {"dtype": np.int64}, "n // (v + 1)", "integer division"),
        ("exp", {"dtype": np.float64}, "tl.exp(v)", "f64"),
    ],
)
def test_names_the_costliest_line_and_its_cause(kind, options, source, cause):
    lines = profile_of_moving(kind, **options).lines
    assert source in text_of(lines[0])
    assert cause in lines[0].cause
    assert sum(line.share for line in lines) == pytest.approx(1)


def test_a_stride_is_that_of_the_launch():
    assert (
        "32 bytes apart, so a cache line of 64 bytes gives it 8"
        in profile_of_moving("copy", 8).lines[0].advice
    )


@pytest.mark.parametrize("is_fresh", [False, True])
def test_fresh_pages_are_a_cause(is_fresh):
    x = zeros(N)
    moving.device_caches.clear()
    with profiling() as log:
        for _ in range(3):
            y = tilewright.pointer(np.frombuffer(mmap.mmap(-1, 4 * N), np.float32)) if is_fresh else x
            moving[(N // BLOCK,)](x, y, x, N, 1, "copy", BLOCK)
    log.kernels["moving"].groups[0].seconds = [50e-6] * 3
    remarks = profile_kernel("moving", log.kernels["moving"], FixedLimits()).remarks
    assert ["page faults" in remark for remark in remarks] == [True] * is_fresh


def test_an_atomic_reads_and_writes():
    assert profile_of_moving("atomic").rates.bytes == pytest.approx(3 * 4 * N, rel=0.02)


def test_masked_off_elements_are_not_counted():
    rates = profile_of_moving("copy", n=1500).rates
    assert (rates.bytes, rates.operations) == (2 * 4 * 1500, 0)


@triton.jit
def product(a, b, c, size, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, size, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows[:, None] * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * size + columns[None, :], total)


def test_a_matmul_counts_each_element_once():
    profile = profile_of(product, (8, 8), *(zeros(512, 512) for _ in range(3)), 512, 64)
    assert profile.rates.operations == 2 * 512**3
    assert profile.rates.bytes == pytest.approx(3 * 4 * 512**2, rel=0.02)
    assert ("tl.dot" in text_of(profile.lines[0]), profile.lines[0].cause) == (True, "matmul")


@triton.jit
def ragged(x, starts, WHILE: tl.constexpr):
    row = tl.program_id(0)
    start, stop = tl.load(starts + row), tl.load(starts + row + 1)
    if WHILE:
        while start < stop:
            place = x + start * 16 + tl.arange(0, 16)
            tl.store(place, tl.load(place) + 1)
            start += 1
    else:
        for step in range(start, stop):
            place = x + step * 16 + tl.arange(0, 16)
            tl.store(place, tl.load(place) + 1)


@pytest.mark.parametrize("is_while", [False, True])
def test_loops_are_counted_from_a_table_of_lengths(is_while):
    starts = tilewright.pointer(np.array([0, 3, 3, 40, 100], np.int32))
    assert profile_of(ragged, (4,), zeros(100, 16), starts, is_while).rates.operations == 1600


@triton.jit
def halving(x):
    value = tl.load(x)
    while value > 1:
        value /= 2
    tl.store(x, value)


def test_a_loop_that_floats_steer_has_no_rates():
    profile = profile_of(halving, (1,), zeros(1))
    assert profile.rates is None
    assert ["depends on data" in profile.remarks[0], "only 1 of 2 threads" in profile.remarks[1]] == [
        True
    ] * 2


def test_trials_of_the_autotuner_are_no_calls():
    configs = [triton.Config({"BLOCK": block}) for block in (256, 512)]
    tuned = triton.autotune(configs, [], do_bench=lambda call, quantiles: [call() and 1.0] * 3)(moving)
    moving.device_caches.clear()
    with profiling() as log:
        for _ in range(3):
            tuned[(1,)](zeros(8), zeros(8), zeros(8), 8, 1, "copy")
    assert len(log.kernels["moving"].seconds) == 3
    assert log.kernels["moving"].tuning_seconds > 0


def test_the_peak_loop_does_the_work_that_it_is_credited_with():
    assert Limits(threads=2).multiply_add(1024**3) == pytest.approx(1024**3, rel=0.005)


SCRIPT = """
    import sys
    import numpy as np, tilewright, triton, triton.language as tl

    @triton.jit
    def double(x, BLOCK: tl.constexpr):
        place = x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(place, 2 * tl.load(place))

    if __name__ == "__main__":
        for _ in range(int(sys.argv[2])):
            double[(64,)](tilewright.pointer(np.ones(1 << 16, np.float32)), 1024)
        sys.exit(int(sys.argv[3]))
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    path = tmp_path / "script.py"
    path.write_bytes(textwrap.dedent(SCRIPT).replace("\n", "\r\n").encode("utf-8-sig"))
    return path


def test_the_command_passes_arguments_on_and_keeps_the_status(script):
    status, output, _ = run("tilewright", "profile", script, "--json", 5, 3)
    assert status == 3
    assert re.search(r"^double +5 +[\d.]+ m?s ", output, re.MULTILINE)
    assert "script.py:8  tl.store(place, 2 * tl.load(place))" in output


def test_json_in_a_file(script, tmp_path):
    assert (
        run("tilewright", "profile", "--json", "--output", tmp_path / "out", script, "-n", 2, 0).status == 0
    )
    (kernel,) = json.loads((tmp_path / "out").read_bytes())
    assert (kernel["name"], kernel["calls"], kernel["lines"][0]["line"]) == ("double", 2, 8)
    assert kernel["rates"]["bytes"] == pytest.approx(8 * kernel["rates"]["operations"])


def test_refusals(script):
    assert "cannot read" in refusal("tilewright", "profile", script.with_name("absent.py"))
    assert "launched no" in refusal("tilewright", "profile", script, "-n", 0, 0)


def test_a_script_that_fails_still_has_its_profile(script):
    status, output, errors = run("tilewright", "profile", script, "-n", 1, "oops")
    assert (status, "double" in output, "ValueError" in errors, "cli/" in errors) == (1, True, True, False)


@pytest.mark.slow
def test_a_script_for_a_gpu(torch, tmp_path):
    script = tmp_path / "script.py"
    pointer = "tilewright.pointer(np.ones(1 << 16, np.float32))"
    on_gpu = SCRIPT.replace("import sys", "import sys, torch").replace(pointer, "torch.ones(1 << 16).cuda()")
    script.write_text(textwrap.dedent(on_gpu))
    command = [sys.executable, "-c", "from tilewright.cli.main import main; main()", "profile", "--cuda"]
    output = subprocess.check_output([*command, script, "-n", "2", "0"], text=True, timeout=300)
    assert re.search(r"^double +2 ", output, re.MULTILINE)


@pytest.mark.slow
def test_launches_appear_in_torch_s_profiler(torch):
    with torch.profiler.profile() as profiler:
        for _ in range(2):
            halving[(1,)](torch.ones(1))
    assert [event.count for event in profiler.key_averages() if event.key == "halving"] == [2]
