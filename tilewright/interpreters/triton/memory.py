"""The process's own memory, reached only where a kernel has a right to."""

import ctypes
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

_PAGES_PROBED_AT_ONCE = 256


@dataclass(eq=False)
class Buffer:
    """The storage behind one or more arguments."""

    start: int
    data: np.ndarray

    def holds(self, addresses: Any, size: int) -> Any:
        return (addresses >= self.start) & (addresses <= self.start + self.data.size - size)

    def words(self, size: int) -> np.ndarray:
        """An unsigned word at every byte offset, so that pointer casts need no alignment."""
        return np.ndarray(self.data.size - size + 1, f"u{size}", self.data, strides=(1,))


@dataclass(eq=False)
class View:
    """The elements of the array that was passed, which may be only some of its storage."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    itemsize: int

    def holds(self, addresses: np.ndarray, size: int) -> Any:
        return self._holds_byte(addresses) & self._holds_byte(addresses + size - 1)

    def _holds_byte(self, addresses: np.ndarray) -> Any:
        lowest = self.address + sum(
            (size - 1) * min(stride, 0) for size, stride in zip(self.shape, self.strides)
        )
        rest = addresses - lowest
        inside = (rest >= 0) & (0 not in self.shape)
        for stride, size in reversed(self._axes):
            step, rest = np.divmod(rest, stride)
            inside &= step < size
        return inside

    @cached_property
    def _axes(self) -> list[tuple[int, int]]:
        """Rising strides, with their sizes. Axes that overlap or interleave count as one without gaps."""
        axes = [(1, self.itemsize)]
        span = self.itemsize
        for stride, size in sorted(zip(map(abs, self.strides), self.shape)):
            if stride and size > 1:
                is_nested = stride >= span
                span += (size - 1) * stride
                axes = [*axes, (stride, size)] if is_nested else [(1, span)]
        return axes

    def __str__(self) -> str:
        return f"shape {self.shape} and strides {tuple(stride // self.itemsize for stride in self.strides)}"


class Argument(NamedTuple):
    """A pointer that the launch passed."""

    label: str
    address: int
    buffer: Buffer
    view: View | None
    """None where it is not known, as in a recorded case."""


Part = tuple[Buffer, Any, np.ndarray]
"""The elements of an access that fall in one buffer, and their byte offsets there."""


class OutOfBounds(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


class Memory:
    def __init__(self, arguments: dict[int, Argument]) -> None:
        self.arguments = arguments
        """By place among the launch's flat values."""
        self.buffers = list(dict.fromkeys(argument.buffer for argument in arguments.values()))
        self.version = 0
        """Rises whenever a byte changes, so that a program knows when waiting is futile."""
        self.follows_raw_addresses = False
        """Whether the kernel makes pointers from integers, which may lead beyond its arguments."""

    def locate(self, addresses: np.ndarray, size: int, *, writing: bool) -> list[Part]:
        """Where a flat array of addresses lies."""
        if not addresses.size:
            return []
        low = int(addresses.min())
        high = int(addresses.max())
        for buffer in self.buffers:
            if buffer.holds(low, size) and buffer.holds(high, size):
                return [(buffer, slice(None), addresses - buffer.start)]
        return list(self._scattered(addresses, size, writing))

    def _scattered(self, addresses: np.ndarray, size: int, writing: bool) -> Iterator[Part]:
        pending = np.arange(addresses.size)
        while pending.size:
            first = int(addresses[pending[0]])
            buffer = next((buffer for buffer in self.buffers if buffer.holds(first, size)), None)
            if buffer is None and self.follows_raw_addresses:
                buffer = _mapped_pages(first, int(addresses.max()) + size, writing)
            if buffer is None or not buffer.holds(first, size):
                raise OutOfBounds(int(pending[0]))
            inside = buffer.holds(addresses[pending], size)
            yield buffer, pending[inside], addresses[pending[inside]] - buffer.start
            pending = pending[~inside]

    def describe(self, address: int, size: int, position: int | None) -> str:
        """`address` as an element of the argument at `position`, or else of the nearest one."""

        def distance(argument: Argument) -> tuple[int, int]:
            start = argument.buffer.start
            data = argument.buffer.data
            return max(start - address, address - start - data.size, 0), abs(address - argument.address)

        if position is not None:
            argument = self.arguments[position]
        elif self.arguments and not self.follows_raw_addresses:
            argument = min(self.arguments.values(), key=distance)
        else:
            holders = [
                argument for argument in self.arguments.values() if argument.buffer.holds(address, size)
            ]
            if not holders:
                return f"address {address % (1 << 64):#x}"
            argument = min(holders, key=distance)
        return f"element {(address - argument.address) // size} of {argument.label}"

    def read(self, parts: list[Part], count: int, size: int) -> np.ndarray:
        words = np.empty(count, f"u{size}")
        for buffer, elements, offsets in parts:
            words[elements] = buffer.words(size)[offsets]
        return words

    def write(self, parts: list[Part], words: np.ndarray) -> None:
        """Where elements collide, the last one wins."""
        for buffer, elements, offsets in parts:
            target = buffer.words(words.itemsize)
            if (target[offsets] != words[elements]).any():
                target[offsets] = words[elements]
                self.version += 1


def _mapped_pages(start: int, stop: int, writing: bool) -> Buffer | None:
    """As much of `start..stop` as the process can touch. A pipe answers EFAULT where we would crash."""
    if start <= 0:
        return None
    first = end = start - start % mmap.PAGESIZE
    reader, writer = os.pipe()
    try:
        while end < min(stop, first + _PAGES_PROBED_AT_ONCE * mmap.PAGESIZE):
            byte = (ctypes.c_uint8 * 1).from_address(end)
            os.write(writer, byte)
            os.readv(reader, [byte if writing else bytearray(1)])
            end += mmap.PAGESIZE
    except OSError:
        pass
    finally:
        os.close(reader)
        os.close(writer)
    if end == first:
        return None
    return Buffer(first, np.ctypeslib.as_array((ctypes.c_uint8 * (end - first)).from_address(first)))
