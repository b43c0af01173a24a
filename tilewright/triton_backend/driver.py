"""What Triton calls to find the CPU, to load a kernel on it and to time it."""

import os
import warnings
from collections.abc import Callable
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.backends.driver import DriverBase

from tilewright.forks import forks_delayed
from tilewright.triton_backend.compiler import TARGET
from tilewright.triton_backend.device import Device
from tilewright.triton_backend.releases import concrete, triton_release

_FIRST_WITH_DEFAULT_BACKEND = (3, 7)


@concrete
class CPUDriver(DriverBase):
    def __init__(self) -> None:
        self.utils = Device()

    @classmethod
    def is_active(cls) -> bool:
        """Triton refuses to run with two active drivers, so this one yields to any other."""
        from triton.backends import backends

        asked_for = os.environ.get("TRITON_DEFAULT_BACKEND") == TARGET.backend
        if asked_for and triton_release() >= _FIRST_WITH_DEFAULT_BACKEND:
            return True
        alone = not any(other.driver.is_active() for other in backends.values() if other.driver is not cls)
        if asked_for and not alone:
            warnings.warn(
                "this release of Triton ignores TRITON_DEFAULT_BACKEND; to run on the CPU, call "
                "triton.runtime.driver.set_active(triton.backends.backends['cpu'].driver())",
                stacklevel=1,
            )
        return alone

    @property
    @forks_delayed()
    def launcher_cls(self) -> type:
        from tilewright.triton_backend.launcher import Launcher

        return Launcher

    def get_current_target(self) -> GPUTarget:
        return TARGET

    def get_current_device(self) -> str:
        # Triton keeps compiled kernels by device, so this must differ from every GPU's number.
        return "cpu"

    def set_current_device(self, device: object) -> None:
        """There is one."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_interface(self) -> Device:
        return self.utils

    def get_benchmarker(self) -> Callable[..., Any]:
        from tilewright.triton_backend.autotuning import Benchmarker

        return Benchmarker()

    def get_empty_cache_for_benchmark(self) -> None:
        """Kernels are timed with warm caches: flushing a CPU's would take longer than most of them."""

    def clear_cache(self, cache: None) -> None:
        """See `get_empty_cache_for_benchmark`."""
