"""Points in tiles, and the tiles that exist in memory.

Axes of length one are left out of shapes and points, so that adding or removing one costs nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import NamedTuple, TypeVar

from xdsl.ir import SSAValue

from tilewright.dialects.shapes import shape_of
from tilewright.lowering.llvm.code import Code, Index, Value, bytes_of

ALIGNMENT = 64
_Item = TypeVar("_Item")


class Column(NamedTuple):
    """Consecutive places along the last axis: the lanes of one vector."""

    start: Index
    lanes: int


Point = tuple[Index | Column, ...]


def squeezed(items: Sequence[_Item], shape: Sequence[int]) -> tuple[_Item, ...]:
    """One item for each axis of `shape`, less those for axes of length one."""
    return tuple(item for item, length in zip(items, shape) if length != 1)


def lengths_of(value: SSAValue) -> tuple[int, ...]:
    return tuple(length for length in shape_of(value.type) if length != 1)


def projected(point: Point, shape: Sequence[int], source: SSAValue) -> Point:
    """The point of `source` that a broadcast to `shape` shows at `point`."""
    return squeezed(point, squeezed(shape_of(source.type), shape))


def start_of(coordinate: Index | Column) -> Index:
    return coordinate.start if isinstance(coordinate, Column) else coordinate


def lanes_at(point: Point) -> int:
    return point[-1].lanes if point and isinstance(point[-1], Column) else 1


class Buffer(NamedTuple):
    """A tile in row-major order. An `i1` takes a byte."""

    code: Code
    address: Value
    element: str
    lengths: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.lengths) * bytes_of(self.element)

    def shaped(self, *lengths: int) -> "Buffer":
        return self._replace(lengths=lengths)

    def address_at(self, point: Point) -> Value:
        offset: Index = 0
        for coordinate, length in zip(point, self.lengths, strict=True):
            offset = self.code.add(self.code.mul(offset, length), start_of(coordinate))
        return self.code.address(self.address, self.element, offset)

    def load(self, point: Point) -> Value:
        held = self.code.load(self.address_at(point), self._held, lanes_at(point))
        return self.code.cast("trunc", held, self.element)

    def store(self, point: Point, value: Value) -> None:
        held = self.code.cast("zext", value, self._held)
        self.code.store(self.code.splat(held, lanes_at(point)), self.address_at(point))

    def copy_from(self, source: "Buffer") -> None:
        if source.address != self.address:
            arguments = [self.address, source.address, Value(str(source.size), "i64"), Value("false", "i1")]
            self.code.call("llvm.memcpy.p0.p0.i64", arguments)

    @property
    def _held(self) -> str:
        return "i8" if self.element == "i1" else self.element


class Arena:
    """Plans one thread's memory for tiles. A new tile takes the place of the last dead one of its size."""

    def __init__(self, code: Code, base: Value) -> None:
        self._code, self._base = code, base
        self._free: dict[int, list[int]] = defaultdict(list)
        self._offsets: dict[Value, int] = {}
        self.size = 0

    def allocate(self, element: str, lengths: tuple[int, ...]) -> Buffer:
        size = prod(lengths) * bytes_of(element)
        if self._free[size]:
            offset = self._free[size].pop()
        else:
            # The spare line keeps tiles of one size from all meeting in the same cache sets.
            offset, self.size = self.size, self.size + -size // ALIGNMENT * -ALIGNMENT + ALIGNMENT
        address = self._code.emit(f"getelementptr inbounds i8, {self._base}, i64 {offset}", "ptr")
        self._offsets[address] = offset
        return Buffer(self._code, address, element, lengths)

    def release(self, buffer: Buffer) -> None:
        self._free[buffer.size].append(self._offsets.pop(buffer.address))
