"""Checking a launch's grid and arguments, and flattening them to numbers."""

import math
import operator
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from tilewright.dtypes import DTYPES, FLOATS
from tilewright.errors import LaunchError
from tilewright.limits import MAX_GRID_AXIS, MAX_PROGRAMS
from tilewright.runtime import arrays
from tilewright.runtime.signature import Parameter, Signature

Grid = tuple[int, int, int]


class Descriptor(NamedTuple):
    """A tensor descriptor argument whose sizes and strides, in elements, are not its array's own."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    padding: Literal["zero", "nan"] = "zero"


class Arguments(NamedTuple):
    """Arguments that fit their signature."""

    values: list[int | float]
    """Signed integers, floats and addresses. A descriptor is its address, sizes, strides and NaN flag."""
    arrays: dict[int, Any]
    """The array behind each pointer or descriptor, by parameter position."""

    def storage_at(self, address: int) -> tuple[np.ndarray, int]:
        """The bytes that a pointer to `address` may reach, not copied, and where `address` is in them."""
        for storage in arrays.merge_overlaps(map(arrays.storage_of, self.arrays.values())):
            if address in storage:
                return arrays.bytes_at(storage), address - storage.start
        return np.empty(0, np.uint8), 0


class _Misfit(Exception):
    """Why a value does not fit its parameter."""


def check_grid(grid: Any) -> Grid:
    """`grid` as three sizes. A size of zero launches nothing, as in Triton."""
    try:
        sizes = [operator.index(size) for size in (grid if isinstance(grid, tuple | list) else [grid])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3:
        raise LaunchError(f"the grid must be one to three integers, not {grid!r}")
    if min(sizes) < 0 or max(sizes) > MAX_GRID_AXIS:
        raise LaunchError(f"each size of the grid must be from 0 to {MAX_GRID_AXIS}, not {tuple(sizes)}")
    if math.prod(sizes) > MAX_PROGRAMS:
        raise LaunchError(f"the grid {tuple(sizes)} is past the limit of {MAX_PROGRAMS} programs")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def check_count(signature: Signature, count: int) -> None:
    if count != len(signature.parameters):
        names = ", ".join(parameter.name for parameter in signature.parameters)
        raise LaunchError(
            f"{signature.name} takes {len(signature.parameters)} arguments ({names}), but got {count}"
        )


def bind(signature: Signature, given: Sequence[Any]) -> Arguments:
    check_count(signature, len(given))
    bound = Arguments([], {})
    for position, (parameter, value) in enumerate(zip(signature.parameters, given)):
        try:
            if parameter.kind == "scalar":
                bound.values.append(_scalar(parameter.dtype, value))
            elif parameter.kind == "pointer":
                bound.values.append(_pointer(parameter, value))
                bound.arrays[position] = value
            else:
                descriptor = as_descriptor(value)
                bound.values.append(_pointer(parameter, descriptor.base))
                bound.values.extend(_layout(parameter, descriptor))
                bound.arrays[position] = descriptor.base
        except _Misfit as misfit:
            raise LaunchError(f"{signature.label(position)} of {signature.name} {misfit}") from None
    return bound


def as_descriptor(value: Any) -> Descriptor:
    """An array describes itself. Triton's `TensorDescriptor` has the fields of ours."""
    if arrays.is_array(value):
        return Descriptor(value, tuple(value.shape), arrays.element_strides(value))
    if not all(hasattr(value, field) for field in Descriptor._fields):
        raise _Misfit(f"must be an array or a Descriptor, not {type(value).__name__}")
    return Descriptor(*(getattr(value, field) for field in Descriptor._fields))


def _scalar(dtype: str, value: Any) -> int | float:
    if dtype in FLOATS:
        if not (isinstance(value, float | Real) or type(value) in (kind.type for kind in FLOATS.values())):
            raise _Misfit(f"must be a number for {dtype}, not {type(value).__name__}")
        try:
            return float(value)
        except OverflowError:
            raise _Misfit(f"does not fit {dtype}") from None
    if not isinstance(value, int | Integral | np.bool_):
        raise _Misfit(f"must be an integer for {dtype}, not {type(value).__name__}")
    number = int(value)
    span = 1 << int(dtype[1:])
    if not -span // 2 <= number < span:
        raise _Misfit(f"does not fit {dtype}: {number}")
    if dtype == "i1":
        return number & 1
    return number - span if number >= span // 2 else number


def _pointer(parameter: Parameter, array: Any) -> int:
    if not arrays.is_array(array):
        raise _Misfit(f"must be a NumPy array or a torch tensor, not {type(array).__name__}")
    if (element := arrays.element_name(array)) not in arrays.FITTING_ELEMENTS[parameter.dtype]:
        raise _Misfit(f"points to {parameter.dtype}, but the array holds {element}")
    if isinstance(array, np.ndarray):
        if parameter.written and not array.flags.writeable:
            raise _Misfit("is written by the kernel, but the array is read-only")
    elif not array.is_cpu or array.is_sparse:
        raise _Misfit(f"must be a dense CPU tensor, not {array.layout} on {array.device}")
    address = arrays.address_of(array)
    if address % DTYPES[parameter.dtype].itemsize:
        raise _Misfit(f"is not aligned for {parameter.dtype}")
    return address


def _layout(parameter: Parameter, descriptor: Descriptor) -> list[int | float]:
    for sizes in (descriptor.shape, descriptor.strides):
        if not isinstance(sizes, Sequence) or len(sizes) != parameter.rank:
            raise _Misfit(f"needs {parameter.rank} sizes and as many strides, not {sizes!r}")
    if descriptor.padding not in ("zero", "nan"):
        raise _Misfit(f"must be padded with 'zero' or 'nan', not {descriptor.padding!r}")
    sizes_and_strides = [_scalar("i64", size) for size in (*descriptor.shape, *descriptor.strides)]
    return [*sizes_and_strides, int(descriptor.padding == "nan")]
