"""NumPy arrays as kernel arguments."""

import numpy as np

from tilewright.errors import LaunchError
from tilewright.runtime import arrays


class Pointer(np.ndarray):
    """An array with the methods of a torch tensor that Triton, its autotuner and its descriptors call."""

    def data_ptr(self) -> int:
        return arrays.address_of(self)

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        strides = arrays.element_strides(self)
        return strides if axis is None else strides[axis]

    def clone(self) -> "Pointer":
        return self.copy()

    def copy_(self, source: np.ndarray) -> None:
        self[...] = source

    def zero_(self) -> None:
        self[...] = 0


def as_pointer(array: np.ndarray) -> Pointer:
    if not isinstance(array, np.ndarray):
        raise LaunchError(f"tilewright.pointer takes a NumPy array, not {type(array).__name__}")
    return array.view(Pointer)
