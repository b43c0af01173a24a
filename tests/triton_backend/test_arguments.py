"""What a launch can be given."""

from collections import namedtuple

import numpy as np
import pytest

import tilewright
from tilewright import pointer

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


@triton.jit
def copy(source, target, n, BLOCK: tl.constexpr = 16):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, tl.load(source + i, i < n), i < n)


@triton.jit
def put(target, value):
    tl.store(target, value)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float8_e5m2", "bfloat16", "float64"])
def test_numpy_arrays_and_torch_tensors(engine, torch, dtype):
    source = torch.arange(20).to(getattr(torch, dtype))
    target = torch.zeros_like(source)
    copy[(2,)](source, target, 20)
    assert target.tolist() == source.tolist()

    source = pointer(np.arange(20).astype(dtype))
    target = np.zeros_like(source)
    copy[(2,)](source, target, 20)
    assert target.tobytes() == source.tobytes()


def test_a_view_is_the_address_of_its_first_element(engine):
    data = pointer(np.arange(10, dtype=np.int32))
    copy[(1,)](data[7:], data[1:], 3)
    assert data.tolist() == [0, 7, 8, 9, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int32"),
        (-7, "int32"),
        (1 << 40, "int64"),
        ((1 << 64) - 2, "uint64"),
        (True, "bool"),
        (0.25, "float32"),
    ],
)
def test_scalars(engine, value, dtype):
    target = pointer(np.zeros(1, dtype))
    put[(1,)](target, value)
    assert target.item() == value


def test_a_float_too_large_for_f32_is_infinite(engine):
    @triton.jit
    def kernel(target, large: tl.float32, small: tl.float32, double: tl.float64):
        tl.store(target, large)
        tl.store(target + 1, small)
        tl.store(target + 2, double)

    target = pointer(np.zeros(3))
    kernel[(1,)](target, -1e300, 0.1, 1e300)
    assert target.tolist() == [-np.inf, float(np.float32(0.1)), 1e300]


def test_annotated_scalars(engine):
    @triton.jit
    def kernel(target, byte: tl.uint8, half: tl.float16, double: tl.float64):
        tl.store(target, byte)
        tl.store(target + 1, half)
        tl.store(target + 2, double)

    target = pointer(np.zeros(3))
    kernel[(1,)](target, 200, 0.1, 0.1)
    assert target.tolist() == [200, float(np.float16(0.1)), 0.1]
    with pytest.raises(tilewright.LaunchError, match=r"\(byte\) of kernel does not fit i8"):
        kernel[(1,)](target, 300, 0.1, 0.1)


def test_tuples_nest_and_hold_constants(engine):
    @triton.jit
    def kernel(first, missing, nested):
        tl.static_assert(missing is None)
        tl.store(nested[1].target, tl.load(first) * nested[0] + nested[1].one + nested[2])

    Inner = namedtuple("Inner", "one target")
    target = pointer(np.zeros(1, np.float32))
    kernel[(1,)](pointer(np.float32([3])), None, (2.0, Inner(1, target), tl.constexpr(100)))
    assert target.item() == 107


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", np.nan)])
def test_host_descriptors(engine, torch, padding, fill):
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def kernel(source, rest):
        rest[0].store([0, 0], source.load([2, 4]) + source.shape[0] * rest[1])

    source, target = torch.arange(40.0).reshape(5, 8), torch.zeros(4, 8)
    descriptors = (TensorDescriptor.from_tensor(tensor, [4, 8], padding) for tensor in (source, target))
    kernel[(1,)](next(descriptors), (next(descriptors), 2))
    expected = torch.nn.functional.pad(source[2:, 4:], (0, 4, 0, 1), value=fill) + 10
    torch.testing.assert_close(target, expected, equal_nan=True)


def test_a_descriptor_of_a_numpy_array(engine):
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def kernel(data):
        data.store([0], -data.load([0]))

    data = pointer(np.ones(6, np.int32))
    kernel[(1,)](TensorDescriptor.from_tensor(data, [4]))
    assert data.tolist() == [-1, -1, -1, -1, 1, 1]


def test_reinterpreted_tensors(engine, torch):
    target = torch.zeros(3, dtype=torch.int32)
    put[(1,)](triton.reinterpret(target[1:], tl.float32), 1.0)
    assert target.tolist() == [0, 0x3F800000, 0]


def test_bare_addresses_and_objects_that_give_one():
    @triton.jit
    def kernel(source, target: tl.pointer_type(tl.int32)):
        tl.store(target, tl.load(source))

    data = np.int32([5, 0])

    class Foreign:
        dtype = tl.int32

        def data_ptr(self):
            return data.ctypes.data

    kernel[(1,)](Foreign(), data.ctypes.data + 4)
    assert data.tolist() == [5, 5]


def test_a_tensor_on_another_device_is_refused(engine, torch):
    for source in (torch.ones(4, device="meta"), triton.reinterpret(torch.ones(4, device="meta"), tl.int32)):
        with pytest.raises(tilewright.LaunchError, match=r"argument 0 \(source\) of copy is on meta"):
            copy[(1,)](source, torch.zeros(4), 4)


def test_a_read_only_array_can_be_read_but_not_written(engine):
    frozen = pointer(np.frombuffer(b"\x01\x02\x03\x04", np.uint8))
    target = pointer(np.zeros(4, np.uint8))
    copy[(1,)](frozen, target, 4)
    assert target.tolist() == [1, 2, 3, 4]
    with pytest.raises(tilewright.LaunchError, match="read-only"):
        copy[(1,)](target, frozen, 4)


def test_pointer_takes_arrays_only():
    with pytest.raises(tilewright.LaunchError, match="takes a NumPy array, not list"):
        pointer([1, 2])


def test_grids(engine):
    target = pointer(np.zeros(1, np.int32))
    put[(4, 0)](target, 7)
    assert target.item() == 0
    put[(np.int64(2),)](target, 7)
    assert target.item() == 7
    for grid in [(-1,), (-1, -1), (1.5,), (1 << 31,)]:
        with pytest.raises(tilewright.LaunchError, match="grid"):
            put[grid](target, 7)


def test_a_compiled_kernel_launches_directly(tmp_path):
    source, target = pointer(np.arange(4.0)), pointer(np.zeros(4))
    compiled = copy.warmup(source, target, 4, grid=(1,))
    compiled[(1, 1, 1)](source, target, 2, 16)
    assert target.tolist() == [0, 1, 0, 0]
    with pytest.raises(tilewright.LaunchError, match="takes 3 arguments"):
        compiled[(1, 1, 1)](source, target)

    (tmp_path / "copy.ttir").write_text(compiled.asm["ttir"])
    triton.compile(str(tmp_path / "copy.ttir"))[(1, 1, 1)](source, target, 4)
    assert target.tolist() == [0, 1, 2, 3]
