"""All that the native engine asks of Linux and of macOS. Other modules, and `scheduler.ll`, keep to POSIX."""

import ctypes
import os
import sys
from collections.abc import Iterator
from math import ceil
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tilewright.errors import Error

_IS_MACOS = sys.platform == "darwin"
_ROOT = Path("/")
_libc = ctypes.CDLL(None)

# Processor counts


def processor_count() -> int:
    """How many threads can run at once: the cores that this process may use, within its container's limit."""
    if _IS_MACOS:
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *map(ceil, _cpu_limits())])


def _lines(path: Path) -> list[str]:
    """Nothing, if this kernel or this sandbox does not show the file."""
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []


def _cpu_limits() -> Iterator[float]:
    """In cores, for our control group and each one above it. A container sees only the last of its path."""
    for line in _lines(_ROOT / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount = "sys/fs/cgroup"
            names = ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount = "sys/fs/cgroup/cpu"
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            lines = [each for name in names for each in _lines(_ROOT / mount / folder / name)]
            match " ".join(lines).split():
                case [quota, period] if quota.isdecimal():  # With no limit it is `max` or -1.
                    yield int(quota) / int(period)


# Processor features


class _ArmFeature(NamedTuple):
    macos_name: str
    linux_word: int
    linux_bit: int


_AT_HWCAP = 16
_AT_HWCAP2 = 26
_ARM_FEATURES = {
    "lse": _ArmFeature("FEAT_LSE", _AT_HWCAP, 8),
    "fullfp16": _ArmFeature("FEAT_FP16", _AT_HWCAP, 10),
    "dotprod": _ArmFeature("FEAT_DotProd", _AT_HWCAP, 20),
    "fp16fml": _ArmFeature("FEAT_FHM", _AT_HWCAP, 23),
    "i8mm": _ArmFeature("FEAT_I8MM", _AT_HWCAP2, 13),
    "bf16": _ArmFeature("FEAT_BF16", _AT_HWCAP2, 14),
}


def arm_features() -> dict[str, bool]:
    """By LLVM's names. LLVM itself only infers most of these from the name of a core that it knows."""
    return {name: _has(feature) for name, feature in _ARM_FEATURES.items()}


def _has(feature: _ArmFeature) -> bool:
    if not _IS_MACOS:
        return bool(_libc.getauxval(ctypes.c_ulong(feature.linux_word)) >> feature.linux_bit & 1)
    answer = ctypes.c_int(0)  # It stays zero if this release does not know the name.
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    name = f"hw.optional.arm.{feature.macos_name}".encode()
    _libc.sysctlbyname(name, ctypes.pointer(answer), ctypes.pointer(size), None, ctypes.c_size_t(0))
    return answer.value != 0


# Threads

PARKING_BYTES = 128
"""Room for a `pthread_mutex_t` or a `pthread_cond_t`. They take 40 to 48 on Linux, and up to 64 on macOS."""
_STACK_BYTES = 8 << 20
"""As on Linux. A thread on macOS would get 512 KiB."""


def prepare_parking(mutex: int, condition: int) -> None:
    """Set up the two addresses that idle threads sleep on. On macOS, zeros will not do."""
    _libc.pthread_mutex_init(ctypes.c_void_p(mutex), None)
    _libc.pthread_cond_init(ctypes.c_void_p(condition), None)


def start_thread(function: int, argument: int) -> None:
    """If the system allows one more. Python does not know of the thread, and does not wait for it at exit."""
    attributes = (ctypes.c_int64 * 16)()
    thread = ctypes.pointer(ctypes.c_void_p())
    _libc.pthread_attr_init(attributes)
    _libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_STACK_BYTES))
    _libc.pthread_create(thread, attributes, ctypes.c_void_p(function), ctypes.c_void_p(argument))
    _libc.pthread_attr_destroy(attributes)


_FORKED_WITHOUT_EXEC = 0x40


def openmp_of(library: str) -> int:
    """The address of `GOMP_parallel` in what the loaded `library` links to, if it can be used, or else 0.

    torch has GNU OpenMP on Linux. On macOS it has LLVM's, which has that function too and survives a fork.
    """
    if not _IS_MACOS and _may_be_forked():
        return 0  # GNU OpenMP would wait for ever on the threads of the parent.
    return ctypes.cast(getattr(ctypes.CDLL(library), "GOMP_parallel", 0), ctypes.c_void_p).value or 0


def _may_be_forked() -> bool:
    fields = "".join(_lines(_ROOT / "proc/self/stat")).rpartition(")")[2].split()
    return not fields or bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)


# Signals


class _SignalAction(ctypes.Structure):
    _fields_ = [
        ("handler", ctypes.c_uint64),
        ("mask", ctypes.c_uint8 * (4 if _IS_MACOS else 128)),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_uint64),
    ]


_WITH_DETAILS_ON_THE_SIGNAL_STACK = 0x41 if _IS_MACOS else 0x08000004


def handle_signal(number: int, function: int) -> int:
    """Make the native `function` the signal's handler, and give the one that it replaces."""
    action = _SignalAction(handler=function, flags=_WITH_DETAILS_ON_THE_SIGNAL_STACK)
    earlier = _SignalAction()
    _libc.sigaction(number, ctypes.pointer(action), ctypes.pointer(earlier))
    return earlier.handler


# Executable memory


def new_linker() -> Any:
    """LLVM's JITLink, whose pages are never writable and executable at once, as macOS demands.

    It keeps an object's sections together. The older linker may map them beyond each other's reach.
    """
    try:
        llvm.check_jit_execution()
    except OSError as error:
        policy = "the hardened runtime" if _IS_MACOS else "SELinux or seccomp"
        cause = os.strerror(error.errno or 0)
        raise Error(
            f"this process may not make memory executable ({cause}), as under {policy}; "
            "the reference engine needs none"
        ) from None
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(use_jit_link=True)
