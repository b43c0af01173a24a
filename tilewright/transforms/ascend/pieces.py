"""Computing one window of a tensor from the windows that it needs of other tensors."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.ascend.movement import axis_sources, is_movement
from tilewright.analysis.flow import operations
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.transforms.ascend.building import changed_access, changed_view, sliced, with_shape


class Span(NamedTuple):
    start: Index
    size: int


Window = tuple[Span, ...]
# Yields the windows of other values that it needs, is sent each, and returns its own.
Recipe = Generator[tuple[SSAValue, Window], SSAValue, SSAValue]


class NoSuchPiece(Exception):
    """A window is needed of a value that a loop carries with another."""


def whole(value: SSAValue) -> Window:
    return tuple(Span(0, size) for size in shape_of(value.type))


def sizes_of(window: Window) -> list[int]:
    return [span.size for span in window]


def starts_of(window: Window) -> list[Index]:
    return [span.start for span in window]


def _with_span(window: Window, axis: int, span: Span, inserted: bool = False) -> Window:
    return (*window[:axis], span, *window[axis + (not inserted) :])


def _is_cheap(value: SSAValue) -> bool:
    """Whether computing a window of `value` costs less than cutting it out."""
    return isinstance(
        value.owner, arith.ConstantOp | tt.SplatOp | tt.MakeRangeOp | tt.BroadcastOp | tt.ExpandDimsOp
    )


class Pieces:
    """Builds with `b`. Values for which `is_unavailable` holds are computed again, and others are cut."""

    def __init__(self, b: TileBuilder, is_unavailable: Callable[[SSAValue], bool]) -> None:
        self.b = b
        self.known: dict[tuple[SSAValue, Window], SSAValue] = {}
        self._is_unavailable = is_unavailable

    def of(self, value: SSAValue, window: Window) -> SSAValue:
        return self._follow(self._one(value, window))

    def access(self, op: Operation, window: Window) -> Operation:
        """A store or an atomic, for the elements in `window`."""
        b = self._builder_for(op)
        view = self._follow(self._view(b, view_of(op), window))
        return changed_access(b, op, view, [self.of(value, window) for value in op.operands[1:]])

    def _builder_for(self, op: Operation) -> TileBuilder:
        return self.b.located(op)

    def _follow(self, recipe: Recipe) -> SSAValue:
        """Recipes call one another through this loop, as a chain of ops may be longer than Python's stack."""
        stack = [recipe]
        piece = None
        while stack:
            try:
                stack.append(self._one(*stack[-1].send(piece)))  # type: ignore[arg-type]
                piece = None
            except StopIteration as finished:
                stack.pop()
                piece = finished.value
        assert piece is not None
        return piece

    def _one(self, value: SSAValue, window: Window) -> Recipe:
        if (value, window) not in self.known:
            is_whole = window == whole(value)
            if self._is_unavailable(value) or (_is_cheap(value) and not is_whole):
                self.known[value, window] = yield from self._compute(value, window)
            else:
                self.known[value, window] = sliced(self.b, value, starts_of(window), sizes_of(window))
        return self.known[value, window]

    def _each(
        self, values: Sequence[SSAValue], window: Window
    ) -> Generator[tuple[SSAValue, Window], SSAValue, list[SSAValue]]:
        """The windows of values that may be scalars, or have length one where `window` is longer."""
        pieces = []
        for value in values:
            own = tuple(span if size > 1 else Span(0, 1) for span, size in zip(window, shape_of(value.type)))
            pieces.append((yield value, own))
        return pieces

    def _index(self, b: TileBuilder, entry: Index) -> Recipe:
        return b.index(entry) if isinstance(entry, int) else (yield entry, ())

    def _compute(self, value: SSAValue, window: Window) -> Recipe:
        op = value.owner
        sizes = sizes_of(window)
        if not isinstance(op, Operation):
            raise NoSuchPiece
        b = self._builder_for(op)
        if not window:
            return (yield from self._copy(op, value, window))
        if isinstance(op, arith.ConstantOp) and (number := arith.constant_value(value)) is not None:
            return b.constant(number, tile_type(sizes, element_of(value.type)))
        if isinstance(op, tt.MakeRangeOp):
            first = b.add(b.cast(b.index(window[0].start), element_of(value.type)), op.start.value.data)
            return b.add(b.arange(sizes[0]), b.splat(first, sizes))
        if is_elementwise(op):
            return with_shape(b, op, (yield from self._each(op.operands, window)), sizes)
        if isinstance(op, tts.ReadOp):
            view = yield from self._view(b, view_of(op), window)
            return changed_access(b, op, view, (yield from self._each(op.operands[1:], window))).results[0]
        if isinstance(op, tt.DotOp):
            left = yield op.a, (window[0], whole(op.a)[1])
            right = yield op.b, (whole(op.b)[0], window[1])
            return b.insert(tt.DotOp(left, right, (yield op.c, window))).result
        if isinstance(op, tt.ReduceOp):
            axis = op.axis.value.data
            sources = yield from self._each(op.srcs, _with_span(window, axis, whole(op.srcs[0])[axis], True))
            pieces = b.insert(tt.ReduceOp(sources, axis, op.body.clone())).results
            self.known.update({(result, window): piece for result, piece in zip(op.results, pieces)})
            return self.known[value, window]
        if is_movement(op) and axis_sources(op) is not None:
            return (yield from self._moved(b, op, window))
        return (yield from self._copy(op, value, window))

    def _copy(self, op: Operation, value: SSAValue, window: Window) -> Recipe:
        """Compute all of `value`, and cut the window out."""
        b = self._builder_for(op)
        if (value, whole(value)) not in self.known:
            mapping: dict[SSAValue, SSAValue] = {}
            for each in (op, *operations(op)):
                for operand in each.operands:
                    if not op.is_ancestor(operand.owner):
                        mapping[operand] = yield operand, whole(operand)
            twin = b.insert(op.clone(mapping))
            self.known.update({(old, whole(old)): new for old, new in zip(op.results, twin.results)})
        return sliced(b, self.known[value, whole(value)], starts_of(window), sizes_of(window))

    def _moved(self, b: TileBuilder, op: Operation, window: Window) -> Recipe:
        source = op.operands[0]
        sizes = sizes_of(window)
        sources = axis_sources(op) or []
        if isinstance(op, tt.GatherOp):
            axis = op.axis.value.data
            table = yield source, _with_span(window, axis, whole(source)[axis])
            return b.insert(tt.GatherOp(table, (yield op.indices, window), axis)).result
        spans = []
        steps = []
        for followed, start, step in sources:
            assert isinstance(step, int)
            first, count = Span(0, 1) if followed is None else window[followed]
            if (start, step) != (0, 1):
                first = b.add((yield from self._index(b, start)), b.mul(b.index(first), step))
            spans.append(Span(first, (count - 1) * step + 1))
            steps.append(step)
        piece = yield source, tuple(spans)
        if isinstance(op, tt.TransOp):
            return b.transpose(piece, op.order.get_values())
        if isinstance(op, tensor.ExtractSliceOp):
            counts = [(span.size - 1) // step + 1 for span, step in zip(spans, steps)]
            piece = sliced(b, piece, [0] * len(spans), counts, steps)
        return b.broadcast(piece, sizes) if isinstance(op, tt.BroadcastOp) else b.reshape(piece, sizes)

    def _view(self, b: TileBuilder, view: tts.ViewOp, window: Window) -> Recipe:
        offset = yield from self._index(b, view.offset)
        lists: dict[str, list[Index]] = {"strides": [], "lower": [], "upper": []}
        for axis, (start, size) in enumerate(window):
            stride = yield from self._index(b, view.strides[axis])
            offset = b.add(offset, b.mul(b.index(start), stride))
            lists["strides"].append(view.strides[axis] if isinstance(view.strides[axis], int) else stride)
            for name, outermost, limit in (("lower", 0, 0), ("upper", view.shape[axis], size)):
                bound = getattr(view, name)[axis]
                if bound != outermost:
                    bound = b.sub((yield from self._index(b, bound)), b.index(start))
                    lists[name].append(b.binary(arith.MinSIOp, b.binary(arith.MaxSIOp, bound, 0), size))
                else:
                    lists[name].append(limit)
        indices = yield from self._each(view.indices, window)
        masks = yield from self._each(view.masks, window)
        base = view.base and (yield view.base, ())
        return changed_view(
            b, view, sizes_of(window), base=base, offset=offset, indices=indices, masks=masks, **lists
        )
