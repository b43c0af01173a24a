"""`tilewright.record`."""

import json

import numpy as np
import pytest

import tilewright
from tilewright import pointer
from tilewright.runtime.cases import KERNEL_FILE, find_cases, read_case
from tilewright.runtime.replay import replay

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def scale(source, target, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + i) * factor)


def replayed(folder):
    """The cases under `folder`, which must pass on the reference engine."""
    cases = {}
    for path in find_cases([folder]):
        case = cases[path.name] = read_case(path)
        assert replay(case, tilewright.load(path / KERNEL_FILE, "reference")) == []
    return cases


def test_each_launch_inside_the_block_is_a_case(tmp_path):
    data = pointer(np.arange(16, dtype=np.float32))
    scale[(1,)](data, data, 1.0, 4)
    with tilewright.record(tmp_path):
        scale[(2,)](data, data[8:], 2.0, 4)
        scale[lambda arguments: (1,)](data, data, float("inf"), 4)
    scale[(1,)](data, data, 1.0, 4)

    first, second = replayed(tmp_path).values()
    assert first.grid == (2, 1, 1)
    assert first.args == [
        {"buffer": "b0", "dtype": "f32", "offset": 0},
        {"buffer": "b0", "dtype": "f32", "offset": 8},
        {"scalar": 2.0, "dtype": "f32"},
    ]
    assert first.before["b0"].view(np.float32).tolist() == list(range(16))
    assert first.after["b0"].view(np.float32).tolist() == [*range(8), *range(0, 16, 2)]
    assert second.args[2]["scalar"] == "inf"
    assert json.loads((tmp_path / "0000_scale" / "case.json").read_text())["version"] == 1


def test_a_second_recording_keeps_the_first(tmp_path):
    data = pointer(np.ones(4, np.int32))
    for _ in range(2):
        with tilewright.record(str(tmp_path)):
            scale[(1,)](data, data, 3, 4)
    after = {name: case.after["b0"].view(np.int32)[0] for name, case in replayed(tmp_path).items()}
    assert after == {"0000_scale": 3, "0001_scale": 9}


@pytest.mark.parametrize(
    ("dtype", "rtol"), [("int32", 0), ("float64", 1e-10), ("float32", 1e-4), ("bfloat16", 1.6e-2)]
)
def test_the_tolerance_follows_the_narrowest_rounding(tmp_path, dtype, rtol):
    data = pointer(np.ones(4, dtype))
    with tilewright.record(tmp_path):
        scale[(1,)](data, data, 2, 4)
    [case] = replayed(tmp_path).values()
    assert (case.rtol, case.atol) == (rtol, 2 * rtol)


def test_a_tf32_dot_gets_the_tolerance_that_a_gpu_needs(tmp_path):
    @triton.jit
    def square(data):
        places = data + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(places, tl.dot(tl.load(places), tl.load(places), input_precision="tf32"))

    with tilewright.record(tmp_path):
        square[(1,)](pointer(np.ones((16, 16), np.float32)))
    [case] = replayed(tmp_path).values()
    assert case.rtol == 1e-2


def test_torch_views_tuples_and_descriptors(tmp_path, torch):
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def kernel(pair, unused):
        tl.store(pair[1] + tl.arange(0, 4), pair[0].load([0]))

    data = torch.arange(12, dtype=torch.int32)
    with tilewright.record(tmp_path):
        kernel[(1,)]((TensorDescriptor.from_tensor(data[4:7], [4]), data[8:]), data[:0])
    [case] = replayed(tmp_path).values()
    assert case.after["b0"].view(np.int32)[8:].tolist() == [4, 5, 6, 0]


def test_a_launch_that_fails_leaves_no_case(tmp_path):
    @triton.jit(debug=True)
    def kernel(n):
        tl.device_assert(n < 0)

    with pytest.raises(tilewright.KernelError), tilewright.record(tmp_path):
        kernel[(1,)](5)
    assert not list(tmp_path.iterdir())


def test_a_block_without_a_launch_warns_at_its_line(tmp_path):
    with pytest.warns(UserWarning, match="nothing was recorded") as warned, tilewright.record(tmp_path):
        pass
    assert warned[0].filename == __file__


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    data = pointer(np.ones(4, np.int32))
    with pytest.raises(tilewright.Error, match="cannot write"), tilewright.record(tmp_path / "file"):
        scale[(1,)](data, data, 3, 4)


def test_a_launch_inside_another_is_recorded_too(tmp_path, monkeypatch):
    outer = pointer(np.ones(4, np.float32))
    waiting = [pointer(np.ones(4, np.float32))]

    def launch_once(metadata):
        if waiting:
            inner = waiting.pop()
            scale[(1,)](inner, inner, 3.0, 4)

    monkeypatch.setattr(triton.knobs.runtime.launch_enter_hook, "calls", [launch_once])
    with tilewright.record(tmp_path):
        scale[(1,)](outer, outer, 2.0, 4)
    assert [case.args[2]["scalar"] for case in replayed(tmp_path).values()] == [3.0, 2.0]
