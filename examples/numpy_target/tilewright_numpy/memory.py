"""What the emitted code calls to reach memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilewright import KernelError


class Pointer(NamedTuple):
    elements: np.ndarray
    """The whole storage, since a kernel may reach below its pointer."""
    start: int


class View:
    """A `tts.view`: the position of each element of a tile, and whether it is live."""

    def __init__(
        self,
        base: Pointer,
        offset: int,
        shape: tuple[int, ...],
        strides: Sequence[int],
        lower: Sequence[int],
        upper: Sequence[int],
        indices: Sequence[np.ndarray],
        masks: Sequence[np.ndarray],
    ) -> None:
        positions = sum(indices, np.full(shape, base.start + offset, np.int64))
        self.live = np.ones(shape, bool)
        for along, stride, low, high in zip(np.indices(shape), strides, lower, upper):
            positions += along * stride
            self.live &= (low <= along) & (along < high)
        for mask in masks:
            self.live &= mask
        self.elements = base.elements
        self.positions = positions[self.live]
        if np.any((self.positions < 0) | (self.positions >= self.elements.size)):
            raise KernelError("an access is outside its array")

    def read(self, other: np.ndarray, dtype: type) -> np.ndarray:
        tile = np.full(self.live.shape, other, dtype)
        tile[self.live] = self.elements[self.positions]
        return tile

    def write(self, tile: np.ndarray) -> None:
        self.elements[self.positions] = tile[self.live]
