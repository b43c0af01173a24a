"""Walking a view as strided windows of memory.

A view is cut along the axes that its indices and masks depend on. Each piece is a window, which one
`memref.copy` moves. A view that is strided throughout is one window, and a gather has one for each element.
Along an axis that wraps, is split by `/` and `%`, or is masked by a diagonal, each run is a window.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import SSAValue

from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width, long_axes, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.pointers import address_of, pointer_at
from tilewright.lowering.linalg.runs import run_from, try_run
from tilewright.lowering.linalg.tensors import element_at, extract_slice, generic, with_entry
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop, if_else, while_loop


def _static(value: Index) -> int | None:
    return value if isinstance(value, int) else None


def _sum(b: TileBuilder, indices: Sequence[SSAValue]) -> Index:
    terms: list[Index] = [0, *map(b.index, indices)]
    return reduce(b.index_add, terms)


def all_hold(b: TileBuilder, masks: Sequence[SSAValue]) -> SSAValue:
    return reduce(partial(b.binary, arith.AndIOp), masks)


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
        return cls(view, [], [], [], b.index_add(view.offset, _sum(b, view.indices)))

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

    def slice_of(self, b: TileBuilder, tile: SSAValue) -> SSAValue:
        return extract_slice(b, tile, self.starts, self.sizes)


Visit = Callable[[TileBuilder, Window], None]


def _varies(tiles: Sequence[SSAValue], axis: int) -> bool:
    return any(shape_of(tile.type)[axis] > 1 for tile in tiles)


class _Walk:
    def __init__(self, view: tts.ViewOp, visit: Visit, skip: Visit | None, by_element: bool) -> None:
        self._view = view
        self._visit = visit
        self._skip = skip
        self._lower = view.lower
        self._upper = view.upper
        self._strides = view.strides
        self._tiles = [*view.indices, *view.masks]
        self._unit = -(-bit_width(view.element) // 8) if view.base is None else 1
        """An element, in the units of the view."""
        self._by_element = by_element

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
        varying = [axis for axis in range(len(view.shape)) if _varies(self._tiles, axis)]
        if view.base is not None and not self._by_element:
            for axis in reversed(varying):
                if (run := try_run(view, axis)) is not None:
                    walk_runs = partial(self._walk_runs, axis=axis, is_wrap=run.is_wrap)
                    rows = [other for other in varying if other != axis]
                    return self._walk(b, self._first_window(b, varying), rows, walk_runs)
        if varying and tuple(varying) == long_axes(view.shape):
            return self._gather(b)
        cut = [
            axis
            for axis, stride in enumerate(self._strides)
            if self._by_element or self._in_elements(stride) is None or axis in varying
        ]
        self._walk(b, self._first_window(b, cut), cut, self._finish_row)

    def _first_window(self, b: TileBuilder, cut: Sequence[int]) -> Window:
        """Its offset leaves out the axes that are `cut`."""
        offset = self._view.offset
        sizes = []
        for axis, (low, high, stride) in enumerate(zip(self._lower, self._upper, self._strides)):
            sizes.append(1 if axis in cut else b.index_sub(high, low))
            if axis not in cut:
                offset = b.index_add(offset, b.index_mul(low, stride))
        strides = [self._in_elements(stride) or 0 for stride in self._strides]
        return Window(self._view, self._lower, sizes, strides, offset)

    def _walk(self, b: TileBuilder, window: Window, cut: Sequence[int], finish: Visit) -> None:
        if not cut:
            return finish(b, window)
        axis, *rest = cut

        def body(inner: TileBuilder, at: SSAValue) -> Sequence[SSAValue]:
            self._walk(inner, self._moved(inner, window, axis, at), rest, finish)
            return []

        for_loop(b, self._lower[axis], self._upper[axis], [], body)

    def _moved(self, b: TileBuilder, window: Window, axis: int, at: Index) -> Window:
        offset = b.index_add(window.offset, b.index_mul(at, self._strides[axis]))
        return replace(window, starts=with_entry(window.starts, axis, at), offset=offset)

    def _walk_runs(self, b: TileBuilder, window: Window, axis: int, is_wrap: bool) -> None:
        """A wrap gets a view on each side. The loop after them runs only if the tile wraps again."""
        stop = b.index(self._upper[axis])

        def one_run(inner: TileBuilder, start: SSAValue) -> Sequence[SSAValue]:
            first = self._moved(inner, window, axis, start)
            run = run_from(inner, self._view, first.starts, axis)
            length = inner.binary(arith.MinUIOp, run.length, inner.sub(stop, start))
            sizes = with_entry(window.sizes, axis, length)
            strides = with_entry(window.strides, axis, inner.index_add(self._strides[axis], run.step))
            self._finish(inner, replace(first, sizes=sizes, strides=strides), run.index, run.masks)
            return [inner.add(start, length)]

        start = b.index(self._lower[axis])
        for _ in range(2 * is_wrap):
            (start,) = one_run(b, start)
        while_loop(b, [start], lambda inner, at: [inner.compare("slt", at, stop), at], one_run)

    def _gather(self, b: TileBuilder) -> None:
        """A `linalg.generic` over the indices and masks. It has no result, so no fusion can move it."""
        shape = self._view.shape
        axes = range(len(shape))
        box = self._first_window(b, [])
        inputs = []
        maps = []
        for tile in self._tiles:
            spanned = tuple(
                axis if size == shape[axis] else None for axis, size in enumerate(shape_of(tile.type))
            )
            starts = [0 if axis is None else box.starts[axis] for axis in spanned]
            sizes = [1 if axis is None else box.sizes[axis] for axis in spanned]
            inputs.append(extract_slice(b, tile, starts, sizes))
            maps.append(spanned)

        def body(inner: TileBuilder, *elements: SSAValue) -> Sequence[SSAValue]:
            window = self._first_window(inner, axes)
            for axis in axes:
                at = inner.index_add(self._lower[axis], inner.insert(linalg.IndexOp(axis)).result)
                window = self._moved(inner, window, axis, at)
            self._finish_with(inner, window, elements)
            return []

        generic(b, inputs, [], body, maps)

    def _finish_row(self, b: TileBuilder, window: Window) -> None:
        self._finish_with(b, window, [element_at(b, tile, window.starts) for tile in self._tiles])

    def _finish_with(self, b: TileBuilder, window: Window, elements: Sequence[SSAValue]) -> None:
        count = len(self._view.indices)
        self._finish(b, window, _sum(b, elements[:count]), elements[count:])

    def _finish(self, b: TileBuilder, window: Window, index: Index, masks: Sequence[SSAValue]) -> None:
        def live(inner: TileBuilder) -> Sequence[SSAValue]:
            self._visit(inner, replace(window, offset=inner.index_add(window.offset, index)))
            return []

        def otherwise(inner: TileBuilder) -> Sequence[SSAValue]:
            assert self._skip is not None
            self._skip(inner, window)
            return []

        if masks:
            if_else(b, all_hold(b, masks), live, self._skip and otherwise)
        else:
            live(b)


def for_each_window(
    b: TileBuilder, view: tts.ViewOp, visit: Visit, skip: Visit | None = None, *, by_element: bool = False
) -> None:
    """Build the loops and tests around `visit`, which then sees live elements only.

    `skip` sees the windows that lie within the bounds, but that a mask switches off. What they build with
    `b`, and not with their own builder, comes before the loops.
    """
    _Walk(view, visit, skip, by_element).run(b)
