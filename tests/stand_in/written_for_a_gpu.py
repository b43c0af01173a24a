"""A small library and its tests, written for CUDA. `test_stand_in.py` runs them on the stand-in."""

import copy
import io
import threading
import time

import numpy as np
import pytest
import torch
import torch._inductor.config
import torch.utils.checkpoint
import triton
import triton.language as tl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = torch.device("cuda:0")


@triton.jit
def scale_kernel(x, out, factor, count, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 16)
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets, offsets < count) * factor, offsets < count)


def scale(x, factor, out=None):
    assert x.is_cuda and x.device.type == "cuda"
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device) if out is None else out
    with torch.cuda.device(x.device.index):
        programs = torch.cuda.get_device_properties(x.device).multi_processor_count
        scale_kernel[(programs,)](x.contiguous(), out, factor, x.numel(), BLOCK=16)
    return out


class Triple(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
    def forward(ctx, x):
        assert x.dtype == torch.float32
        return scale(x, 3.0)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(ctx, gradient):
        return scale(gradient, 3.0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3, device="cuda"),
        lambda: torch.ones(3, device=0),
        lambda: torch.ones(3, device=torch.device(0)),
        lambda: torch.ones(3).cuda(),
        lambda: torch.ones(3).cuda(0, non_blocking=True),
        lambda: torch.ones(3).pin_memory().to("cuda:0", torch.float64).float(),
        lambda: torch.ones(3, pin_memory=True).to(device=GPU),
        lambda: torch.ones(3).to(torch.zeros(1, device=GPU)),
        lambda: torch.ones(3).type_as(torch.zeros(1, device=GPU)),
        lambda: torch.ones_like(torch.zeros(3), device=GPU),
        lambda: torch.zeros(1, device=GPU).new_ones(3),
        lambda: torch.tensor(1.0) * torch.ones(3, device=GPU),
        lambda: torch.cat([torch.ones(1, device=GPU)] * 3),
        lambda: copy.deepcopy(torch.ones(3, device=GPU)),
        lambda: torch.cuda.FloatTensor([1, 1, 1]),
        lambda: torch.ones(3).type("torch.cuda.FloatTensor"),
        lambda: torch.as_tensor(data=[1.0] * 3, device="cuda"),
        lambda: torch.ones(3, device=triton.runtime.driver.active.get_active_torch_device()),
        lambda: torch.ones(3, device=torch.accelerator.current_accelerator()),
    ],
)
def test_on_the_gpu(make):
    x = make()
    assert (x.device, x.is_cuda, x.is_cpu, x.get_device()) == (GPU, True, False, 0)
    assert x.cuda() is x and x.to(x.device) is x
    assert scale(x, 2.0).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(3),
        lambda: torch.ones(6, device="cpu").split(3)[1] * 1,
        lambda: torch.ones(3, device=GPU).cpu(),
        lambda: torch.ones(3, device=GPU).to("cpu").double(),
        lambda: torch.from_numpy(np.ones(3)),
    ],
)
def test_on_the_host(make):
    x = make()
    assert (x.device.type, x.is_cuda) == ("cpu", False)
    assert x.cpu() is x and x.numpy().tolist() == [1, 1, 1]


def test_other_devices_and_layouts_are_left_alone():
    assert torch.ones(3, device=GPU).to("meta").device.type == "meta"
    assert torch.eye(2).to_sparse().cuda().to_dense().tolist() == [[1, 0], [0, 1]]
    assert torch.vmap(lambda row: row.cuda() * 2)(torch.ones(2, 1)).tolist() == [[2], [2]]


def test_a_move_copies():
    array = np.ones(3, np.float32)
    for on_gpu in (torch.from_numpy(array).cuda(), torch.as_tensor(array, device=GPU)):
        before = on_gpu.cpu()
        scale(on_gpu, 5.0, out=on_gpu)
        assert (array.tolist(), before.tolist(), on_gpu.tolist()) == ([1] * 3, [1] * 3, [5] * 3)


def test_a_default_device():
    with torch.device("cuda"):
        assert torch.ones(1).is_cuda and torch.nn.Linear(1, 1).weight.is_cuda
        assert torch.get_default_device() == GPU
    torch.set_default_device("cuda")
    try:
        assert torch.ones(1).is_cuda and not torch.ones(1, device="cpu").is_cuda
    finally:
        torch.set_default_device(None)
    assert not torch.ones(1).is_cuda


@pytest.mark.parametrize("reentrant", [False, True])
def test_training(reentrant):
    layer = torch.nn.Linear(4, 4, bias=False)
    assert not layer.weight.is_cuda
    optimizer = torch.optim.AdamW(layer.cuda().parameters(), lr=0.5, weight_decay=0)
    before = layer.weight.detach().cpu()
    x = torch.ones(1, 4, device="cuda", requires_grad=True)
    scaler = torch.amp.GradScaler("cuda", init_scale=4.0)
    with torch.autocast("cuda"):
        assert (
            torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda") == layer(x).dtype == torch.half
        )
        y = torch.utils.checkpoint.checkpoint(lambda x: Triple.apply(layer(x)), x, use_reentrant=reentrant)
    scaler.scale(y.sum()).backward()
    assert layer.weight.grad.is_cuda and (layer.weight.grad == 12).all()
    scaler.step(optimizer)
    torch.testing.assert_close(layer.weight.cpu(), before - 0.5)
    assert not layer.to("cpu").weight.is_cuda and layer.to(0).weight.is_cuda


def test_torch_adds_narrow_floats_up_in_f32():
    x = torch.randn(4096, 8, device="cuda").half()
    weight, bias = (torch.ones(8, device="cuda", dtype=torch.half, requires_grad=True) for _ in range(2))
    y = torch.nn.functional.layer_norm(x, [8], weight, bias)
    y.backward(torch.full_like(y, 1 + 2**-10))
    assert y.dtype == torch.half and bias.grad.tolist() == [4100] * 8
    exact = x.double().T @ x.double()
    assert torch.allclose(torch.mm(x.T, x, out_dtype=torch.float32).double(), exact, rtol=1e-5, atol=1e-3)
    total = torch.ones(8, 8, device="cuda")
    torch.addmm(total, x.T, x, out_dtype=torch.float32, out=total)
    assert torch.allclose(total.double(), exact + 1, rtol=1e-5, atol=1e-3)
    out = torch.empty(8, 8, device="cuda", dtype=torch.half)
    assert torch.matmul(x.T, x, out=out) is out and torch.allclose(out.double(), exact, rtol=1e-3, atol=1e-3)


def test_autocast_has_cudas_rules():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        product = x @ x
        assert (product.dtype, product.relu().dtype) == (torch.bfloat16, torch.bfloat16)
        assert (product.softmax(0).dtype, product.sum().dtype) == (torch.float32, torch.float32)


def test_a_custom_operator():
    @torch.library.custom_op("gpu_library::double", mutates_args=(), device_types="cuda")
    def double(x: torch.Tensor) -> torch.Tensor:
        return scale(x, 2.0)

    assert double(torch.ones(2, device="cuda")).tolist() == [2, 2]
    double.register_kernel("cpu")(lambda x: -x)
    assert double(torch.ones(2)).tolist() == [-1, -1]
    assert torch.ops.gpu_library.double(torch.ones(2).cuda()).tolist() == [2, 2]


def test_a_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(scale(torch.ones(1, device="cuda"), 2.0).item()))
    thread.start()
    thread.join()
    assert results == [2]


def test_compile():
    assert torch.compile(lambda x: scale(x + 1, 2.0))(torch.ones(1, device="cuda")).item() == 4


def test_compile_for_the_cpu_really_compiles():
    graphs = []
    with torch._inductor.config.patch(cpu_backend="triton"):
        compiled = torch.compile(
            lambda x: x.sin() + 1, backend=lambda graph, _: graphs.append(graph) or graph
        )
    assert compiled(torch.zeros(1, device="cuda")).item() == 1 and len(graphs) == 1


def test_attention_with_a_kernel_of_cudas():
    x = torch.ones(1, 1, 2, 8, device="cuda")
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION):
        assert torch.equal(torch.nn.functional.scaled_dot_product_attention(x, x, x), x)


def test_saving_and_loading():
    file = io.BytesIO()
    torch.save(torch.ones(2, device="cuda"), file)
    for location in ("cuda", "cpu"):
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert (loaded.device.type, loaded.tolist()) == (location, [1, 1])


def test_random_numbers_repeat():
    generator = torch.Generator(device="cuda").manual_seed(1)
    assert generator.device.type == "cuda" and isinstance(torch.default_generator, torch.Generator)
    first = torch.randn(4, device="cuda", generator=generator)
    torch.cuda.manual_seed_all(1)
    state = torch.cuda.get_rng_state()
    assert torch.equal(first, torch.randn(4, device="cuda"))
    torch.cuda.set_rng_state(state)
    assert torch.equal(first, torch.randn(4, device="cuda"))


def test_streams_and_events():
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    start, end = torch.cuda.Event(enable_timing=True), torch.Event(enable_timing=True)
    with torch.cuda.stream(side), torch.cuda.nvtx.range("work"):
        assert torch.cuda.current_stream() == torch.accelerator.current_stream() == side
        start.record()
        torch.ones(1, device="cuda").record_stream(side)
        time.sleep(0.01)
        end.record(side)
    torch.cuda.synchronize()
    assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
    assert start.elapsed_time(end) >= 10
    assert torch._C._cuda_getCurrentRawStream(0) == side.cuda_stream
    assert triton.testing.do_bench_cudagraph(lambda: time.sleep(0.002), rep=1) >= 2


def test_properties():
    assert torch.cuda.device_count() == torch.accelerator.device_count() == 1
    assert torch.cuda.get_device_capability() == (8, 9)
    assert torch.cuda.get_device_name(torch.cuda.current_device()) == "Tilewright stand-in GPU"
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() < torch.cuda.mem_get_info()[1]
    assert triton.testing.get_max_tensorcore_tflops(torch.float16, 1e6) > 0


def test_tritons_own_back_ends_are_not_fooled():
    triton.runtime.driver.reset_active()
    assert triton.runtime.driver.active.get_current_target().backend == "cpu"


@pytest.mark.parametrize(
    "call, reason",
    [
        (lambda: torch.ones(1, device="cuda:1"), "there is no cuda:1"),
        (lambda: torch.cuda.set_device(1), "there is no cuda:1"),
        (lambda: torch.cuda.CUDAGraph(), "a CUDA graph needs a real GPU"),
        (lambda: torch.cuda.cudart(), "this call into CUDA needs a real GPU"),
        (lambda: torch.distributed.init_process_group("nccl"), "NCCL needs a real GPU"),
        (lambda: torch.utils.cpp_extension.load("fast", ["fast.cu"]), "extension fast needs a real GPU"),
    ],
)
def test_refusals(call, reason, monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path))
    with pytest.raises(RuntimeError, match=reason):
        call()
