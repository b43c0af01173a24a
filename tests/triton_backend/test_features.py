"""Triton's features, and ours, through `@triton.jit`."""

import inspect
import math

import numpy as np
import pytest

import tilewright
from tilewright import pointer

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

libdevice = pytest.importorskip("triton.language.extra.libdevice")


def position_of(kernel, words):
    lines, first = inspect.getsourcelines(kernel.fn)
    return __file__, first + next(number for number, line in enumerate(lines) if words in line)


@triton.jit
def count(counts, BLOCK: tl.constexpr):
    tl.atomic_add(counts + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 1)


def test_gpu_options_are_accepted_and_misspelt_ones_are_not():
    counts = pointer(np.zeros(4, np.int32))
    count[(1,)](
        counts, 4, num_warps=8, num_stages=4, num_ctas=2, maxnreg=128, waves_per_eu=2, launch_pdl=True
    )
    assert counts.tolist() == [1] * 4
    with pytest.raises(KeyError, match="num_wraps"):
        count[(1,)](counts, 4, num_wraps=8)
    with pytest.raises(AssertionError, match="power of 2"):
        count[(1,)](counts, 4, num_warps=3)


def test_autotuning_restores_and_resets_numpy_arrays():
    @triton.autotune(
        [triton.Config({"BLOCK": 4}), triton.Config({"BLOCK": 8, "auto_blockify_size": 2})],
        key=[],
        restore_value=["data"],
        reset_to_zero=["total"],
    )
    @triton.jit
    def kernel(data, total, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(data + i)
        tl.store(data + i, x + 1)
        tl.atomic_add(total, tl.sum(x))

    data, total = pointer(np.arange(24, dtype=np.int32)), pointer(np.zeros(1, np.int32))
    kernel[lambda config: (24 // config["BLOCK"],)](data, total)
    assert (data.tolist(), total.item()) == (list(range(1, 25)), sum(range(24)))


def test_do_bench_reports_milliseconds(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def two_milliseconds():
        clock[0] += 0.002

    assert triton.testing.do_bench(two_milliseconds) == pytest.approx(2)


def test_libdevice(engine):
    @triton.jit
    def kernel(data):
        i = tl.arange(0, 8)
        x = tl.load(data + i)
        tl.store(data + i, libdevice.tanh(x) + libdevice.pow(x, 1.5) + tl.extra.libdevice.erfc(x))

    data = pointer(np.linspace(0, 3, 8, dtype=np.float32))
    expected = [math.tanh(x) + x**1.5 + math.erfc(x) for x in data.tolist()]
    kernel[(1,)](data)
    np.testing.assert_allclose(data, expected, rtol=1e-6)


def test_device_print(engine, capsys):
    @triton.jit
    def kernel():
        tl.device_print("x", tl.arange(0, 2) - 1)

    kernel[(1,)]()
    assert capsys.readouterr().out == "pid (0, 0, 0) idx (0) x: -1\npid (0, 0, 0) idx (1) x: 0\n"


def test_device_assert_raises_at_its_line_when_debugging(engine):
    @triton.jit
    def kernel(limit):
        tl.device_assert(tl.program_id(0) < limit, "too many programs")

    kernel[(4,)](3)
    kernel[(3,)](3, debug=True)
    with pytest.raises(tilewright.KernelError, match="too many programs") as raised:
        kernel[(4,)](3, debug=True)
    assert raised.value.position[:2] == position_of(kernel, "device_assert")


def test_an_unsupported_op_is_refused_at_its_line(engine):
    @triton.jit
    def kernel(data):
        x = tl.load(data)
        tl.store(data, tl.inline_asm_elementwise("activemask.b32 $0;", "=r,r", [x], tl.int32, True, 1))

    with pytest.raises(tilewright.CompileError, match=r"inline.as") as raised:
        kernel[(1,)](pointer(np.zeros(1, np.int32)))
    assert raised.value.position[:2] == position_of(kernel, "inline_asm")


def test_blockify_runs_each_program_once(engine):
    counts = pointer(np.zeros(32, np.int32))
    count[(7,)](counts, 4, auto_blockify_size=3)
    assert counts.tolist() == [1] * 28 + [0] * 4
    with pytest.raises(tilewright.CompileError, match="auto_blockify_size must be a positive integer"):
        count[(7,)](counts, 4, auto_blockify_size=0)


@pytest.mark.parametrize("blockify", [1, 2])
def test_the_ascend_engine(monkeypatch, blockify):
    from vector_add import add

    monkeypatch.setenv("TILEWRIGHT_ENGINE", "ascend")
    x = pointer(np.arange(150, dtype=np.float32))
    out = np.zeros_like(x)
    add[(3,)](x, x, out, 150, BLOCK=64, auto_blockify_size=blockify)
    np.testing.assert_array_equal(out, 2 * x)


def test_the_sanitizer_applies_to_a_kernel_that_has_already_run(monkeypatch):
    counts = pointer(np.zeros(8, np.int32))
    count[(2,)](counts, 4)
    monkeypatch.setenv("TILEWRIGHT_SANITIZE", "1")
    count[(2,)](counts, 4)
    assert counts.tolist() == [2] * 8
    with pytest.raises(tilewright.KernelError, match="counts") as raised:
        count[(3,)](counts, 4)
    assert raised.value.position[:2] == position_of(count, "atomic_add")


@pytest.mark.parametrize(
    ("environment", "reason"),
    [
        ({"TILEWRIGHT_ENGINE": "gpu"}, "TILEWRIGHT_ENGINE: the engine must be one of"),
        ({"TILEWRIGHT_SANITIZE": "yes"}, "TILEWRIGHT_SANITIZE must be 0 or 1"),
        ({"TILEWRIGHT_SANITIZE": "1", "TILEWRIGHT_ENGINE": "ascend"}, "part of the reference engine"),
    ],
)
def test_bad_settings(monkeypatch, environment, reason):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(tilewright.Error, match=reason):
        count[(1,)](pointer(np.zeros(4, np.int32)), 4)


def test_launch_hooks_are_called(monkeypatch):
    seen = []
    for hook in ("launch_enter_hook", "launch_exit_hook"):
        chain = getattr(triton.knobs.runtime, hook)
        monkeypatch.setattr(
            chain, "calls", [lambda launch: seen.append((launch.get()["name"], counts.item()))]
        )
    counts = pointer(np.zeros(1, np.int32))
    count[(1,)](counts, 1)
    assert seen == [("count", 0), ("count", 1)]


def test_a_grid_can_be_sized_by_occupancy(monkeypatch):
    @triton.jit
    def kernel(data):
        tl.store(data + tl.program_id(0), 1)

    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "3")
    properties = triton.runtime.driver.active.utils.get_device_properties(None)
    compiled = kernel[(1,)](pointer(np.zeros(1, np.int32)), num_warps=32)
    assert properties["multiprocessor_count"] == 3
    assert properties["max_num_regs"] // (compiled.n_regs * properties["warpSize"] * 32) >= 1
    assert properties["max_shared_mem"] // compiled.metadata.shared >= 1
    assert triton.testing.get_dram_gbps() == 51.2


def test_a_cooperative_launch_of_more_programs_than_threads(engine, torch, monkeypatch):
    @triton.jit
    def kernel(arrived, seen):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.store(seen + tl.program_id(0), tl.load(arrived))

    monkeypatch.setenv("TILEWRIGHT_NUM_THREADS", "2")
    seen = torch.zeros(40, dtype=torch.int32)
    kernel[(40,)](torch.zeros(1, dtype=torch.int32), seen, launch_cooperative_grid=True)
    assert (seen == 40).all()
