"""From the arguments of a `@triton.jit` function to those of its `tt.func`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np
from triton.runtime.jit import TensorWrapper

from tilewright.dtypes import DTYPES, FLOATS
from tilewright.errors import LaunchError
from tilewright.runtime import arrays
from tilewright.runtime.arguments import Descriptor, check_count
from tilewright.runtime.signature import Parameter, Signature

Flattener = Callable[[Sequence[Any]], Iterator[Any]]


def flattener(source: Any) -> Flattener:
    """For Triton's `ASTSource` or `IRSource`: drops constants, and opens tuples and descriptors."""
    types = source.signature
    if hasattr(source, "fn"):
        types = {name: types.get(name, "constexpr") for name in source.fn.arg_names}
    constants = getattr(source, "constants", {})

    def without_constants(kind: Any, path: tuple[int, ...]) -> Any:
        if path in constants or kind == "constexpr":
            return None
        if isinstance(kind, tuple):
            return tuple(without_constants(item, (*path, index)) for index, item in enumerate(kind))
        return kind

    kinds = [without_constants(kind, (index,)) for index, kind in enumerate(types.values())]
    if any(isinstance(kind, tuple) or _is_descriptor(kind) for kind in kinds):
        return lambda given: _flatten(kinds, given)
    return lambda given: compress(given, kinds)


def _is_descriptor(kind: str | None) -> bool:
    return kind is not None and kind.startswith("tensordesc")


def _flatten(kinds: Sequence[Any], given: Sequence[Any]) -> Iterator[Any]:
    for kind, value in zip(kinds, given):
        if isinstance(kind, tuple):
            yield from _flatten(kind, value)
        elif _is_descriptor(kind):
            # The kernel can also read the sizes and strides, which follow as arguments of their own.
            yield from (value, *value.shape, *value.strides)
        elif kind is not None:
            yield value


def unwrapped(tensor: Any) -> Any:
    """The tensor that `triton.reinterpret` was given."""
    return tensor.base if isinstance(tensor, TensorWrapper) else tensor


def array_in(storage: np.ndarray, start: int, dtype: str) -> np.ndarray:
    """The bytes of `storage` from `start` on, as elements of `dtype`."""
    return arrays.BarePointer((storage.size - start) // DTYPES[dtype].itemsize, DTYPES[dtype], storage, start)


def map_tensors(signature: Signature, given: Sequence[Any], convert: Callable[[Any, int], Any]) -> list[Any]:
    """`given`, with `convert(tensor, position)` for each pointer and for the base of each descriptor."""
    check_count(signature, len(given))
    converted = list(given)
    for position, (parameter, value) in enumerate(zip(signature.parameters, given)):
        if parameter.kind == "pointer":
            converted[position] = convert(value, position)
        elif parameter.kind == "descriptor":
            converted[position] = Descriptor(
                convert(value.base, position), value.shape, value.strides, value.padding
            )
    return converted


def for_engine(signature: Signature, given: Sequence[Any]) -> list[Any]:
    """`given` as `Kernel.launch` takes it."""

    def convert(value: Any, position: int) -> Any:
        tensor = unwrapped(value)
        if not _is_on_cpu(tensor):
            raise LaunchError(
                f"{signature.label(position)} of {signature.name} is on {tensor.device}, "
                "but the cpu back end is active: pass a CPU tensor"
            )
        if tensor is value or not arrays.is_array(tensor):
            return value
        storage = arrays.storage_of(tensor)
        start = arrays.address_of(tensor) - storage.start if storage else 0
        array = array_in(arrays.bytes_at(storage), start, signature.parameters[position].dtype)
        if array.itemsize != tensor.itemsize:
            return array
        return np.ndarray(tuple(tensor.shape), array.dtype, array.base, start, arrays.byte_strides(tensor))

    return map_tensors(signature, given, convert)


def _is_on_cpu(value: Any) -> bool:
    device = getattr(value, "device", "cpu")
    return getattr(device, "type", device) == "cpu"


def quick_converter(parameter: Parameter) -> Callable[[Any], int | float | None]:
    """Makes a usual value what machine code takes. Any other gives None, and is left to the full checks,
    which would take longer than the rest of a small launch."""
    if parameter.kind == "pointer":
        return _quick_address
    if parameter.kind == "descriptor":
        return lambda value: None
    if parameter.dtype in FLOATS:
        return lambda value: value if isinstance(value, float) else None
    low, high = (0, 2) if parameter.dtype == "i1" else _signed_range(int(parameter.dtype[1:]))
    return lambda value: value if isinstance(value, int) and low <= value < high else None


def _signed_range(bits: int) -> tuple[int, int]:
    return -1 << bits - 1, 1 << bits - 1


def _quick_address(value: Any) -> int | None:
    if getattr(value, "is_cpu", False):
        return value.data_ptr()
    if isinstance(value, np.ndarray):
        return arrays.address_of(value) if value.flags.behaved else None
    # As on a GPU, a pointer may also be a bare address, or any object that can give one.
    if isinstance(value, int):
        return value
    return value.data_ptr() if hasattr(value, "data_ptr") and _is_on_cpu(value) else None
