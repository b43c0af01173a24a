"""What `torch.cuda`, `torch.accelerator` and Triton's driver say of the stand-in, and its random numbers."""

import os
import re
from collections import defaultdict
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from tilewright.errors import Error
from tilewright.stand_in.patches import (
    Function,
    InPlaceOfItsBase,
    giving,
    nothing,
    replace,
    tell_user_code,
    wrap,
)
from tilewright.stand_in.tensors import GPU, HOST, side_named, side_of
from tilewright.triton_backend.device import Device

_NAME = "Tilewright stand-in GPU"
_CUDA_VERSION = "12.8"
# The newest that has fp8 types but none of the features for which libraries turn to CUDA C++.
_CAPABILITY = "8.9"


def _capability() -> tuple[int, int]:
    setting = os.environ.get("TILEWRIGHT_CUDA_CAPABILITY") or _CAPABILITY
    if not (found := re.fullmatch(r"([0-9]{1,2})\.([0-9])", setting)):
        raise Error(f"TILEWRIGHT_CUDA_CAPABILITY must be like {_CAPABILITY}, not {setting!r}")
    return int(found[1]), int(found[2])


def _properties() -> SimpleNamespace:
    driver = Device().get_device_properties()
    major, minor = _capability()
    return SimpleNamespace(
        name=_NAME,
        gcnArchName=_NAME,
        uuid="00000000-0000-0000-0000-000000000000",
        major=major,
        minor=minor,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        multi_processor_count=driver["multiprocessor_count"],
        max_threads_per_multi_processor=driver["max_threads_per_sm"],
        max_threads_per_block=1024,
        regs_per_multiprocessor=driver["max_num_regs"],
        warp_size=driver["warpSize"],
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=driver["max_shared_mem"],
        shared_memory_per_multiprocessor=driver["max_shared_mem"] + 1024,
        L2_cache_size=32 << 20,
        clock_rate=driver["sm_clock_rate"],
        memory_clock_rate=driver["mem_clock_rate"],
        memory_bus_width=driver["mem_bus_width"],
        is_integrated=0,
        is_multi_gpu_board=0,
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
    )


def _select(device: Any = None) -> None:
    """Refuses a second GPU. As in torch, a negative index selects nothing."""
    if device is not None and not (isinstance(device, int) and device < 0):
        side_named(device)


class _DeviceGuard:
    def __init__(self, device: Any) -> None:
        _select(device)
        self.idx = GPU.index

    __enter__ = __exit__ = nothing


class _GeneratorType(InPlaceOfItsBase, type(torch.Generator)):  # type: ignore[misc]
    pass


class Generator(torch.Generator, metaclass=_GeneratorType):
    """The CPU's generator, which names the device that it was asked for."""

    def __new__(cls, device: Any = HOST) -> "Generator":
        return super().__new__(cls, HOST if side_named(device) else device)

    def __init__(self, device: Any = HOST) -> None:
        self._device = side_named(device) or torch.device(device)

    @property
    def device(self) -> torch.device:
        return self._device


def _install_random(undo: ExitStack) -> None:
    """Both sides draw from the CPU's default generator."""
    shared = torch.default_generator

    def seed_with(seed: int) -> None:
        shared.manual_seed(int(seed))

    def set_state(new_state: torch.Tensor, device: object = None) -> None:
        shared.set_state(new_state)

    replace(undo, torch, Generator=Generator)
    replace(
        undo,
        torch.cuda,
        torch.cuda.random,
        default_generators=(shared,),
        manual_seed=seed_with,
        manual_seed_all=seed_with,
        seed=lambda: shared.seed(),
        seed_all=lambda: shared.seed(),
        initial_seed=lambda: shared.initial_seed(),
        get_rng_state=lambda device=None: shared.get_state(),
        get_rng_state_all=lambda: [shared.get_state()],
        set_rng_state=set_state,
        set_rng_state_all=lambda new_states: set_state(*new_states),
    )


def _default_device(default_device: Function) -> torch.device:
    return GPU if side_of(torch.empty(0)) is GPU else default_device()


def install(undo: ExitStack) -> None:
    properties = _properties()
    free_and_total = (properties.total_memory, properties.total_memory)

    def properties_of(device: Any = None) -> SimpleNamespace:
        _select(device)
        return properties

    # If torch's own code believed in the GPU, it would start CUDA's profiler, allocator and compilers.
    tell_user_code(undo, torch.cuda, is_available=True, is_initialized=True, device_count=1)
    tell_user_code(
        undo, torch.accelerator, is_available=True, device_count=1, current_accelerator=torch.device("cuda")
    )
    tell_user_code(undo, torch.backends.cuda, is_built=True)
    wrap(undo, torch, "get_default_device", _default_device)
    wrap(undo, torch, "get_device_module", lambda module_of, device=None: module_of(device or GPU))
    replace(undo, torch.version, cuda=torch.version.cuda or _CUDA_VERSION)
    replace(
        undo,
        torch.cuda,
        torch.cuda.memory,
        torch.accelerator,
        torch.accelerator.memory,
        init=nothing,
        ipc_collect=nothing,
        empty_cache=nothing,
        reset_peak_memory_stats=nothing,
        reset_accumulated_memory_stats=nothing,
        reset_max_memory_allocated=nothing,
        set_per_process_memory_fraction=nothing,
        memory_summary=giving(f"{_NAME}: memory is not counted"),
        memory_stats=lambda device=None: defaultdict(int),
        memory_allocated=giving(0),
        max_memory_allocated=giving(0),
        memory_reserved=giving(0),
        max_memory_reserved=giving(0),
        mem_get_info=giving(free_and_total),
        get_memory_info=giving(free_and_total),
        current_device=giving(GPU.index),
        current_device_index=giving(GPU.index),
        set_device=_select,
        set_device_index=_select,
        device_index=_DeviceGuard,
    )
    replace(
        undo,
        torch.cuda,
        device=_DeviceGuard,
        _DeviceGuard=_DeviceGuard,
        device_of=lambda obj: _DeviceGuard(None),
        get_device_properties=properties_of,
        get_arch_list=lambda: [f"sm_{properties.major}{properties.minor}"],
        is_bf16_supported=giving(True),
        is_tf32_supported=giving(True),
    )
    replace(undo, triton.runtime.driver.active, get_active_torch_device=giving(GPU))
    if os.environ.get("TILEWRIGHT_CUDA_TARGET") == "1":
        target = GPUTarget("cuda", 10 * properties.major + properties.minor, properties.warp_size)
        tell_user_code(undo, triton.runtime.driver.active, get_current_target=target)
    _install_random(undo)
