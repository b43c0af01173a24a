"""The processor, described as a GPU's driver describes its device."""

import sys
import time
from typing import Any

# Launch code divides by these to size a grid, so none is zero. They limit nothing here.
KERNEL_SHARED_BYTES = 1024
_KERNEL_REGISTERS = 32
_NOMINAL_PROPERTIES = {
    "max_shared_mem": 227 * 1024,
    "max_num_regs": 64 * 1024,
    "max_threads_per_sm": 2048,
    "warpSize": 32,
    "sm_clock_rate": 3_000_000,
    "mem_clock_rate": 1_600_000,
    "mem_bus_width": 128,
    "arch": "cpu",
}


class Event:
    """A GPU timing event. Launches are synchronous, so the clock will do."""

    def __init__(self, enable_timing: bool = True) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def synchronize(self) -> None:
        """All that came before it is done."""

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end._seconds - self._seconds)


class Device:
    """The part of `torch.cuda` that Triton uses, and a GPU driver's `utils`."""

    Event = Event

    def current_device(self) -> int:
        return 0

    def device_count(self) -> int:
        return 1

    def synchronize(self, device: object = None) -> None:
        """A launch has finished when it returns."""

    def get_device_properties(self, device: object = None) -> dict[str, Any]:
        from tilewright.runtime.native.scheduler import thread_count

        return {**_NOMINAL_PROPERTIES, "multiprocessor_count": thread_count()}

    def set_printf_fifo_size(self, size: int) -> None:
        """What a kernel prints has no limit."""

    def load_binary(self, name: str, binary: bytes, shared: int, device: object) -> tuple[Any, ...]:
        """The module and the function, then the counts of registers, spills and threads allowed."""
        text = binary.decode()
        return text, text, _KERNEL_REGISTERS, 0, sys.maxsize

    def unload_module(self, module: object) -> None:
        """Machine code is freed with its launcher."""
