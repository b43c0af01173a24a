"""The calls that a running kernel makes into Python: to print, and to say that it waits."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from tilewright.dtypes import DTYPES
from tilewright.runtime import arrays
from tilewright.runtime.native.binary import Site
from tilewright.runtime.native.waiting import Report, Waits
from tilewright.runtime.printing import print_values

Handler = Callable[[int, int, Any], bool]

_handlers: dict[int, Handler] = {}
"""Those of the running launches, by the address of their arguments."""


@ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64)
)
def _call_back(site: int, program: int, arguments: int, addresses: Any) -> bool:
    return _handlers[arguments](site, program, addresses)


ADDRESS = ctypes.cast(_call_back, ctypes.c_void_p).value


@contextmanager
def answering(
    arguments: int, sites: Sequence[Site], program_id: Callable[[int], tuple[int, ...]], waits: Waits
) -> Iterator[None]:
    """Around a launch. An exception cannot pass through native code, so it is raised afterwards."""
    errors: list[BaseException] = []

    def handle(number: int, program: int, addresses: Any) -> bool:
        try:
            site = sites[number]
            if site.kind == "print":
                print_values(site.text, program_id(program), _printed(site, addresses), site.hexadecimal)
            else:
                counts = (ctypes.c_int64.from_address(address).value for address in addresses[:2])
                waits.report(Report(site.position, program_id(program), *counts))
        except BaseException as error:
            errors.append(error)
        return bool(errors)

    _handlers[arguments] = handle
    try:
        yield
    finally:
        waits.finish()
        del _handlers[arguments]
    if errors:
        raise errors[0]


def _printed(site: Site, addresses: Any) -> list[np.ndarray]:
    printed = []
    for position, (name, shape, is_signed) in enumerate(site.operands):
        dtype = DTYPES[name]
        start = addresses[position]
        dtype = np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" and not is_signed else dtype
        memory = arrays.bytes_at(range(start, start + prod(shape) * dtype.itemsize))
        printed.append(memory.view(dtype).reshape(shape))
    return printed
