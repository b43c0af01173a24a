"""Global and on-chip memory as bytes, and the run-time values that point into them."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, Operation

from tilewright.dialects import pto
from tilewright.dtypes import DTYPES
from tilewright.interpreters.pto.clocks import History

# Memory that nothing has written reads as NaN, or as -1.
POISON = 0xFF
_DTYPES = dict(DTYPES) | {
    "f8E4M3": np.dtype(ml_dtypes.float8_e4m3),
    "f8E8M0FNU": np.dtype(ml_dtypes.float8_e8m0fnu),
}


@cache
def dtype_of(element: Attribute) -> np.dtype:
    name = str(element)
    if name.startswith("ui"):
        return np.dtype(f"uint{name[2:]}")
    return _DTYPES[name.replace("index", "i64").removeprefix("s")]


class Memory:
    """Bytes, whose accesses are recorded in pieces of `grain` bytes."""

    def __init__(self, name: str, data: np.ndarray, grain: int) -> None:
        self.name = name
        self.data = data
        self.grain = grain
        self.forget_accesses()
        # Which block has used each piece as a pipe's slot, counting from one, and with which op.
        self.slot_owners: np.ndarray | None = None
        self.slot_users: dict[int, Operation] = {}

    def forget_accesses(self) -> None:
        self.history = History(-(-len(self.data) // self.grain))


def on_chip_memory(name: str, size: int) -> Memory:
    return Memory(name, np.full(size, POISON, np.uint8), pto.BLOCK_BYTES)


class GlobalRef(NamedTuple):
    """A pointer into global memory, or with a shape, a view. `offset` counts bytes, `strides` elements."""

    memory: Memory
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()

    def moved(self, elements: int) -> "GlobalRef":
        return self._replace(offset=self.offset + elements * self.dtype.itemsize)

    def elements(self) -> np.ndarray:
        """All of the memory, as this reference's elements."""
        size = self.dtype.itemsize
        return np.ndarray(
            (len(self.memory.data) - self.offset % size) // size,
            self.dtype,
            self.memory.data,
            self.offset % size,
        )

    def bounds(self) -> tuple[int, int]:
        """The first and the last index into `elements` that the view reaches."""
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        start = self.offset // self.dtype.itemsize
        return start + sum(min(span, 0) for span in spans), start + sum(max(span, 0) for span in spans)

    def indices(self) -> np.ndarray:
        return _strided_indices(self.shape, self.strides) + self.offset // self.dtype.itemsize

    def pieces(self, indices: Any) -> Any:
        """The pieces of the memory's history that some elements lie in."""
        parts = self.dtype.itemsize // self.memory.grain
        return indices if parts == 1 else np.add.outer(indices * parts, np.arange(parts))


@lru_cache(maxsize=256)
def _strided_indices(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    indices = np.zeros((), np.int64)
    for size, stride in zip(shape, strides):
        indices = np.add.outer(indices, np.arange(size) * stride)
    return indices


@lru_cache(maxsize=256)
def _tile_indices(
    shape: tuple[int, int], box: tuple[int, int], strides: tuple[int, int], slayout: str
) -> np.ndarray:
    inner = (1, box[0]) if slayout == "col_major" else (box[1], 1)
    rows, cols = (
        np.arange(size) // side * outer + np.arange(size) % side * step
        for size, side, outer, step in zip(shape, box, strides, inner)
    )
    return np.add.outer(rows, cols)


@lru_cache(maxsize=1024)
def _tile_extent(tile: pto.Tile, strides: tuple[int, int]) -> tuple[int, np.ndarray | None]:
    """The bytes from a tile's start to its end, and the blocks among them that it has, unless it has all."""
    if strides == tile.box_strides:
        return tile.size, None
    width = pto.byte_width(tile.element)
    offsets = _tile_indices(tile.shape, tile.box, strides, tile.slayout) * width
    return int(offsets.max()) + width, np.unique(offsets // pto.BLOCK_BYTES)


@dataclass
class TileRef:
    """A tile at an address. `strides` are those between its fractals. A window has its parent's."""

    memory: Memory
    address: int | None
    tile: pto.Tile
    valid: tuple[int, int]
    strides: tuple[int, int]
    # The op that gave it its address, unless the host did.
    placed_by: Operation | None = None

    def __post_init__(self) -> None:
        self.dtype = dtype_of(self.tile.element)
        self.extent, self._blocks = _tile_extent(self.tile, self.strides)
        # Whether the tile's place and shape have been found legal since they last changed.
        self.checked = False

    def move(self, op: Operation, memory: Memory, address: int) -> None:
        self.placed_by = op
        self.memory = memory
        self.address = address
        self.checked = False

    def pieces(self) -> slice | np.ndarray:
        assert self.address is not None
        first = self.address // pto.BLOCK_BYTES
        if self._blocks is None:
            return slice(first, -(-(self.address + self.extent) // pto.BLOCK_BYTES))
        return self._blocks + first

    def flat(self) -> np.ndarray:
        """The elements from the tile's start to its end, in place."""
        return np.ndarray(self.extent // self.dtype.itemsize, self.dtype, self.memory.data, self.address or 0)

    def _window(self, shape: tuple[int, ...], at: tuple[int, int]) -> tuple[np.ndarray, Any]:
        tile = self.tile
        if not all(0 <= start <= whole - size for start, size, whole in zip(at, shape, tile.shape)):
            raise OutsideTile(
                f"reaches {shape[0]}x{shape[1]} elements from {at}, in a tile of {tile.rows}x{tile.cols}"
            )
        window = slice(at[0], at[0] + shape[0]), slice(at[1], at[1] + shape[1])
        if tile.slayout != "none_box":
            return self.flat(), _tile_indices(tile.shape, tile.box, self.strides, tile.slayout)[window]
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        return np.ndarray(tile.shape, self.dtype, self.memory.data, self.address or 0, strides), window

    def read(self, shape: tuple[int, ...] | None = None, at: tuple[int, int] = (0, 0)) -> np.ndarray:
        """A copy of the valid part, or of another window."""
        array, index = self._window(shape or self.valid, at)
        return array[index].copy()

    def write(self, values: np.ndarray, at: tuple[int, int] = (0, 0)) -> None:
        array, index = self._window(values.shape, at)
        array[index] = values

    def as_bytes(self) -> "TileRef":
        """A row-major tile, as rows of bytes."""
        width = self.dtype.itemsize
        tile = self.tile._replace(element=i8, cols=self.tile.cols * width)
        return replace(
            self, tile=tile, valid=(self.valid[0], tile.cols), strides=(self.strides[0] * width, 1)
        )


class OutsideTile(Exception):
    """An op reaches past the capacity of one of its tiles."""


def matrix_indices(view: GlobalRef, layout: str, shape: tuple[int, int]) -> np.ndarray | None:
    """Where each element of a tile of `shape` lies in a view. None if the view is too small."""
    sizes = (1,) * (5 - len(view.shape)) + view.shape
    strides = (0,) * (5 - len(view.strides)) + view.strides
    row_axes, column_axes = {
        "nd": ((0, 1, 2, 3), (4,)),
        "dn": ((3,), (0, 1, 2, 4)),
        "nz": ((2, 3), (0, 1, 4)),
    }[layout]
    if any(prod(sizes[axis] for axis in axes) < size for axes, size in zip((row_axes, column_axes), shape)):
        if prod(sizes) != prod(shape) or min(sizes) < 1:
            return None
        return view.indices().reshape(shape)
    offsets = []
    for axes, size in zip((row_axes, column_axes), shape):
        positions = np.unravel_index(np.arange(size), [sizes[axis] for axis in axes])
        offsets.append(sum(position * strides[axis] for position, axis in zip(positions, axes)))
    return np.add.outer(*offsets) + view.offset // view.dtype.itemsize
