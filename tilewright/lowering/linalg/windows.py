"""Walking a view as strided windows of memory.

A view is cut along the axes that its indices and masks depend on. Each piece is a window, which one
`memref.copy` moves. A view that is strided throughout is one window, and a gather has one for each element.
Along an axis that wraps or is split by `/` and `%`, the cuts are found at run time, where a run ends.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr
from xdsl.ir import SSAValue

from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.pointers import address_of, pointer_at
from tilewright.lowering.linalg.tensors import extract, with_entry
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop, if_else, while_loop


def _static(value: Index) -> int | None:
    return value if isinstance(value, int) else None


def element_at(b: TileBuilder, tile: SSAValue, position: Sequence[Index]) -> SSAValue:
    """One element of a scalar, or of a tile that has size one on the axes that it does not depend on."""
    shape = shape_of(tile.type)
    return extract(b, tile, [at if size > 1 else 0 for at, size in zip(position, shape)]) if shape else tile


def _indexed(b: TileBuilder, view: tts.ViewOp, position: Sequence[Index]) -> Index:
    """What the indices add to the offset of one element."""
    total: Index = 0
    for indices in view.indices:
        total = b.index_add(total, b.index(element_at(b, indices, position)))
    return total


def is_live(b: TileBuilder, view: tts.ViewOp, position: Sequence[Index]) -> SSAValue:
    """Whether all masks hold for one element. There has to be a mask."""
    return reduce(partial(b.binary, arith.AndIOp), [element_at(b, mask, position) for mask in view.masks])


@dataclass(frozen=True)
class Window:
    """A box of live elements that are evenly spaced in memory."""

    view: tts.ViewOp
    starts: Sequence[Index]
    sizes: Sequence[Index]
    strides: Sequence[Index]
    offset: Index
    """Of the first element, in the units of the view."""

    @classmethod
    def of_scalar(cls, b: TileBuilder, view: tts.ViewOp) -> "Window":
        return cls(view, [], [], [], b.index_add(view.offset, _indexed(b, view, [])))

    @property
    def is_one_element(self) -> bool:
        return all(size == 1 for size in self.sizes)

    def address(self, b: TileBuilder) -> SSAValue:
        """Of the first element."""
        base = self.view.base
        return b.index(self.offset) if base is None else address_of(b, base, self.offset)

    def first_element(self, b: TileBuilder) -> SSAValue:
        """A rank-0 memref."""
        if self.view.base is None:
            return pointer_at(b, self.address(b), self.view.element)
        return self._memref(b, [], [])

    def memory(self, b: TileBuilder) -> SSAValue:
        return self._memref(b, self.sizes, self.strides)

    def _memref(self, b: TileBuilder, sizes: Sequence[Index], strides: Sequence[Index]) -> SSAValue:
        base = self.view.base
        offset = self.offset
        if base is None:
            base = self.first_element(b)
            offset = 0
        elif isinstance(offset, int) and offset < 0:
            # MLIR refuses a negative offset if it is static.
            offset = b.index(offset)
        shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in sizes]
        type = MemRefType(
            self.view.element, shape, StridedLayoutAttr(list(map(_static, strides)), _static(offset))
        )
        return b.insert(memref.ReinterpretCastOp.from_dynamic(base, [offset], sizes, strides, type)).result

    def part_of(self, b: TileBuilder, buffer: SSAValue) -> SSAValue:
        """The same elements of a buffer that holds the whole tile."""
        assert isinstance(buffer.type, MemRefType)
        if tuple(self.sizes) == buffer.type.get_shape():
            return buffer
        box = self.starts, self.sizes, [1] * len(self.sizes)
        type = memref.SubviewOp.infer_result_type(buffer.type, *box)
        return b.insert(memref.SubviewOp.get(buffer, *box, type)).result


Visit = Callable[[TileBuilder, Window], None]


def is_all_live(view: tts.ViewOp) -> bool:
    return not view.masks and all(low == 0 for low in view.lower) and tuple(view.upper) == view.shape


def _varies(tiles: Sequence[SSAValue], axis: int) -> bool:
    return any(shape_of(tile.type)[axis] > 1 for tile in tiles)


def _advance_while(
    b: TileBuilder, start: SSAValue, test: Callable[..., SSAValue], step: Callable[..., SSAValue]
) -> SSAValue:
    """The first position that fails `test`, going by `step` from `start`."""
    loop = while_loop(b, [start], lambda b, at: [test(b, at), at], lambda b, at: [step(b, at)])
    return loop.results[0]


class _Walk:
    def __init__(self, view: tts.ViewOp, visit: Visit, by_element: bool) -> None:
        self._view = view
        self._visit = visit
        self._lower = view.lower
        self._upper = view.upper
        self._strides = view.strides
        self._unit = -(-bit_width(view.element) // 8) if view.base is None else 1
        """An element, in the units of the view."""
        self._has_runs = [
            axis in view.runs and view.base is not None and not by_element and not _varies(view.masks, axis)
            for axis in range(len(view.shape))
        ]
        self._cut = [
            axis
            for axis, stride in enumerate(self._strides)
            if by_element or self._in_elements(stride) is None or _varies([*view.indices, *view.masks], axis)
        ]

    def _in_elements(self, stride: Index) -> Index | None:
        if self._unit == 1:
            return stride
        return stride // self._unit if isinstance(stride, int) and stride % self._unit == 0 else None

    def run(self, b: TileBuilder) -> None:
        view = self._view
        if any(
            low in (high, size) or high == 0 for low, high, size in zip(self._lower, self._upper, view.shape)
        ):
            return
        offset = view.offset
        sizes = []
        for axis, (low, high, stride) in enumerate(zip(self._lower, self._upper, self._strides)):
            sizes.append(1 if axis in self._cut else b.index_sub(high, low))
            if axis not in self._cut:
                offset = b.index_add(offset, b.index_mul(low, stride))
        strides = [self._in_elements(stride) or 0 for stride in self._strides]
        cut = sorted(self._cut, key=lambda axis: self._has_runs[axis])
        self._walk(b, Window(view, self._lower, sizes, strides, offset), cut)

    def _walk(self, b: TileBuilder, window: Window, cut: Sequence[int]) -> None:
        if not cut:
            return self._finish(b, window)
        axis, *rest = cut
        if not rest and self._has_runs[axis]:
            return self._walk_runs(b, window, axis)

        def body(inner: TileBuilder, at: SSAValue) -> Sequence[SSAValue]:
            self._walk(inner, self._moved(inner, window, axis, at), rest)
            return []

        for_loop(b, self._lower[axis], self._upper[axis], [], body)

    def _moved(self, b: TileBuilder, window: Window, axis: int, at: SSAValue) -> Window:
        offset = b.index_add(window.offset, b.index_mul(at, self._strides[axis]))
        return replace(window, starts=with_entry(window.starts, axis, at), offset=offset)

    def _walk_runs(self, b: TileBuilder, window: Window, axis: int) -> None:
        """One window for each stretch of `axis` along which the indices change by equal steps."""
        stop = b.index(self._upper[axis])
        last = b.sub(stop, 1)

        def indexed(inner: TileBuilder, at: SSAValue) -> SSAValue:
            inside = inner.binary(arith.MinSIOp, at, last)
            return inner.index(_indexed(inner, self._view, with_entry(window.starts, axis, inside)))

        def one_run(inner: TileBuilder, start: SSAValue) -> SSAValue:
            first = indexed(inner, start)
            second = inner.add(start, 1)
            step = inner.sub(indexed(inner, second), first)

            def goes_on(b: TileBuilder, at: SSAValue) -> SSAValue:
                is_even = b.compare("eq", indexed(b, at), b.add(first, b.mul(b.sub(at, start), step)))
                return b.binary(arith.AndIOp, b.compare("slt", at, stop), is_even)

            end = _advance_while(inner, second, goes_on, lambda b, at: b.add(at, 1))
            sizes = with_entry(window.sizes, axis, inner.sub(end, start))
            strides = with_entry(window.strides, axis, inner.index_add(self._strides[axis], step))
            self._finish(
                inner, replace(self._moved(inner, window, axis, start), sizes=sizes, strides=strides)
            )
            return end

        _advance_while(b, b.index(self._lower[axis]), lambda b, at: b.compare("slt", at, stop), one_run)

    def _finish(self, b: TileBuilder, window: Window) -> None:
        def body(inner: TileBuilder) -> Sequence[SSAValue]:
            offset = inner.index_add(window.offset, _indexed(inner, self._view, window.starts))
            self._visit(inner, replace(window, offset=offset))
            return []

        if self._view.masks:
            if_else(b, is_live(b, self._view, window.starts), body)
        else:
            body(b)


def for_each_window(b: TileBuilder, view: tts.ViewOp, visit: Visit, *, by_element: bool = False) -> None:
    """Build the loops and tests around `visit`, which then sees live elements only.

    It is called at most once. What it builds with `b`, and not with its own builder, comes before the loops.
    """
    _Walk(view, visit, by_element).run(b)
