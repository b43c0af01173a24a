"""One view of NumPy arrays and torch tensors: their element type, address and storage."""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilewright.dtypes import DTYPES, INTEGERS


def _fitting_names(name: str) -> frozenset[str]:
    if name not in INTEGERS:
        return frozenset([DTYPES.numpy_names[name]])
    bits = 8 * INTEGERS[name].itemsize
    return frozenset([f"int{bits}", f"uint{bits}", *(["bool"] if bits == 8 else [])])


FITTING_ELEMENTS = {name: _fitting_names(name) for name in DTYPES}
"""For each pointee type, the `element_name`s of the arrays that it accepts."""

_element_names: dict[object, str] = {}


class BarePointer(np.ndarray):
    """Stands for a place in a storage. Its shape says nothing of the view that a program once passed."""


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "untyped_storage")


def element_name(array: Any) -> str:
    """Such as `float32`: torch, NumPy and ml_dtypes agree on these names."""
    dtype = array.dtype
    # Printing a NumPy dtype takes longer than launching a small kernel.
    if dtype not in _element_names:
        _element_names[dtype] = str(dtype).removeprefix("torch.")
    return _element_names[dtype]


def address_of(array: Any) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()


def element_strides(array: Any) -> tuple[int, ...]:
    if isinstance(array, np.ndarray):
        return tuple(stride // array.itemsize for stride in array.strides)
    return tuple(array.stride())


def byte_strides(array: Any) -> tuple[int, ...]:
    if isinstance(array, np.ndarray):
        return array.strides
    return tuple(stride * array.itemsize for stride in array.stride())


def storage_of(array: Any) -> range:
    """The addresses that a pointer to `array` may reach: all of its base."""
    if not isinstance(array, np.ndarray):
        storage = array.untyped_storage()
        return range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:
        if is_array(owner):
            return storage_of(owner)
    return range(*np.lib.array_utils.byte_bounds(array))


def merge_overlaps(storages: Iterable[range]) -> list[range]:
    """Disjoint ranges in rising order. Two bases can share memory, as a tensor and its `.numpy()` do."""
    merged: list[range] = []
    for storage in sorted(filter(None, storages), key=lambda storage: storage.start):
        if merged and storage.start < merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, storage.stop))
        else:
            merged.append(storage)
    return merged


def bytes_at(addresses: range) -> np.ndarray:
    """The memory at `addresses`, not copied. Its owner must outlive the result."""
    if not addresses:
        return np.empty(0, np.uint8)
    return np.ctypeslib.as_array((ctypes.c_uint8 * len(addresses)).from_address(addresses.start))
