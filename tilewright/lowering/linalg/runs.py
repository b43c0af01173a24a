"""Runs in closed form: how far from a position an index goes on in even steps, and a mask stays as it is.

The ops that make an index tile are replayed on scalars, each with its slope along the axis. A quotient, a
remainder or a comparison keeps its slope only so far, and the nearest of those limits ends the run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects import tensor
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from tilewright.analysis.constants import literal
from tilewright.analysis.effects import is_speculable
from tilewright.analysis.kinds import mirrored
from tilewright.analysis.offsets import OFFSET_WIDTH
from tilewright.dialects import tts
from tilewright.dialects.shapes import bit_width, long_axes, shape_of
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.tensors import element_at, uniform
from tilewright.rewriting import TileBuilder

_MOST_OPS = 100
"""Replayed for one access, so that compile time stays linear."""
_MOST_COMPARISONS = 8
"""With more comparisons than this, runs are too short to be worth finding."""
_SHORTEST_RUN = 4
"""A constant divisor below this makes runs that are not worth a copy each."""
_REMAINDERS = (arith.RemSIOp, arith.RemUIOp)
_DIVISIONS = (*_REMAINDERS, arith.DivSIOp, arith.DivUIOp)


class _Irregular(Exception):
    """An op whose runs are not known."""


@dataclass(frozen=True)
class _Line:
    value: SSAValue
    slope: Index = 0
    """A number, or a value of the same type."""


@dataclass(frozen=True)
class Run:
    index: Index
    """The sum of the view's indices at the start."""
    step: Index
    masks: Sequence[SSAValue]
    length: SSAValue
    """At least one. It may reach past the end of the tile."""
    is_wrap: bool
    """Whether only one remainder ends runs, and may do so just once in a tile."""


class _Replay:
    def __init__(self, b: TileBuilder, size: int) -> None:
        self._b = b
        self._size = size
        self._known: dict[tuple[SSAValue, tuple[Index, ...], int | None], _Line] = {}
        self.limits: list[SSAValue] = []
        self.wraps = 0

    def element(self, tile: SSAValue, position: Sequence[Index], axis: int | None) -> _Line:
        """The element at `position`, and its slope along `axis`."""
        if (scalar := uniform(tile)) is not None:
            return _Line(scalar)
        long = long_axes(shape_of(tile.type))
        position = tuple(at if own in long else 0 for own, at in enumerate(position))
        key = tile, position, axis if axis in long else None
        if key not in self._known:
            self._known[key] = self._new_element(*key)
        return self._known[key]

    def _new_element(self, tile: SSAValue, position: Sequence[Index], axis: int | None) -> _Line:
        op = tile.owner
        if isinstance(op, linalg.GenericOp) and _is_elementwise(op):
            return self._body(op, position, axis)
        if isinstance(op, Operation) and (origins := _origins(op)) is not None:
            moved = [0 if origin is None else position[origin] for origin in origins]
            is_kept = axis is not None and axis in origins
            return self.element(op.operands[0], moved, origins.index(axis) if is_kept else None)
        if axis is not None:
            raise _Irregular
        return _Line(element_at(self._b, tile, position))

    def _body(self, generic: linalg.GenericOp, position: Sequence[Index], axis: int | None) -> _Line:
        body = generic.body.block
        lines = {arg: self.element(tile, position, axis) for arg, tile in zip(body.args, generic.inputs)}

        def line_of(value: SSAValue) -> _Line:
            return lines.get(value) or _Line(value)  # type: ignore[call-overload]

        *ops, end = body.ops
        for op in ops:
            if isinstance(op, linalg.IndexOp):
                own = op.dim.value.data
                line = _Line(self._b.index(position[own]), int(own == axis))
            else:
                line = self._apply(op, [line_of(operand) for operand in op.operands])
            lines[op.results[0]] = line  # type: ignore[index]
        return line_of(end.operands[0])

    def _apply(self, op: Operation, operands: Sequence[_Line]) -> _Line:
        values = [operand.value for operand in operands]
        value = self._b.make(type(op), values, op.results[0].type, **op.properties)
        if all(operand.slope == 0 for operand in operands):
            return _Line(value)
        slope = self._slope(op, value, *operands)
        return _Line(value, slope if isinstance(slope, int) else literal(slope))

    def _slope(self, op: Operation, result: SSAValue, *operands: _Line) -> Index:
        b = self._b
        slopes = [b.value(operand.slope, operand.value.type) for operand in operands]
        if isinstance(op, arith.CmpiOp):
            return self._limit_comparison(op.predicate_name, *operands)
        if bit_width(result.type) < OFFSET_WIDTH:
            raise _Irregular
        if isinstance(op, arith.ExtSIOp) or (isinstance(op, arith.IndexCastOp) and slopes[0].type == INDEX):
            return b.cast(slopes[0], result.type)
        if isinstance(op, arith.AddiOp | arith.SubiOp):
            return b.binary(type(op), *slopes)
        if isinstance(op, arith.MuliOp | arith.ShLIOp) and operands[1].slope == 0:
            return b.binary(type(op), slopes[0], operands[1].value)
        if isinstance(op, arith.MuliOp) and operands[0].slope == 0:
            return b.mul(operands[0].value, slopes[1])
        if isinstance(op, arith.SelectOp):
            is_shared = operands[1].slope == operands[2].slope
            return slopes[1] if is_shared else b.select(operands[0].value, *slopes[1:])
        if isinstance(op, arith.MinSIOp | arith.MaxSIOp):
            predicate = "slt" if isinstance(op, arith.MinSIOp) else "sge"
            self._limit_comparison(predicate, *operands)
            return b.select(b.compare(predicate, operands[0].value, operands[1].value), *slopes)
        if isinstance(op, _DIVISIONS) and operands[1].slope == 0:
            return self._limit_division(operands[0], operands[1].value, isinstance(op, _REMAINDERS))
        raise _Irregular

    def _limit(self, more: SSAValue) -> None:
        """End the run after `more` further elements, an unsigned number."""
        self.limits.append(self._b.index(self._b.binary(arith.MinUIOp, more, self._size)))

    def _limit_division(self, dividend: _Line, divisor: SSAValue, is_remainder: bool) -> Index:
        b = self._b
        type = divisor.type
        if isinstance(dividend.slope, SSAValue):
            self._limit(b.select(b.compare("eq", dividend.slope, 0), b.constant(self._size, type), 0))
            return 0
        number = literal(divisor)
        if dividend.slope != 1 or (isinstance(number, int) and number < _SHORTEST_RUN):
            raise _Irregular
        # Numbers below zero or about to overflow go one at a time.
        counts_up = b.compare("ule", dividend.value, (1 << bit_width(type) - 1) - 1 - self._size)
        is_plain = b.binary(arith.AndIOp, counts_up, b.compare("sgt", divisor, 0))
        remainder = b.binary(arith.RemUIOp, dividend.value, divisor)
        self._limit(b.select(is_plain, b.sub(b.sub(divisor, 1), remainder), 0))
        self.wraps += is_remainder and not (isinstance(number, int) and number < self._size)
        return int(is_remainder)

    def _limit_comparison(self, predicate: str, left: _Line, right: _Line) -> Index:
        b = self._b
        if left.slope == 0:
            left, right = right, left
            predicate = mirrored(predicate)
        if right.slope != 0 or left.slope not in (1, -1):
            raise _Irregular
        x = left.value
        bound = right.value
        if left.slope == -1:
            x = b.logical_not(x)
            bound = b.logical_not(bound)
            predicate = mirrored(predicate)
        distance = b.sub(bound, x)
        if predicate in ("eq", "ne"):
            self._limit(b.select(b.compare("eq", x, bound), 0, b.sub(distance, 1)))
            return 0
        sign = predicate[0]
        changes_at_bound = predicate[1:] in ("lt", "ge")
        is_before = b.compare(sign + ("lt" if changes_at_bound else "le"), x, bound)
        greatest = (1 << bit_width(x.type) - 1) - 1 if sign == "s" else -1
        self._limit(b.select(is_before, b.sub(distance, int(changes_at_bound)), b.sub(greatest, x)))
        return 0


def _is_elementwise(op: linalg.GenericOp) -> bool:
    identity = AffineMap.identity(len(op.iterator_types))
    body = op.body.block
    *ops, _ = body.ops
    is_pure = all(
        len(each.results) == 1 and (is_speculable(each) or type(each) is linalg.IndexOp) for each in ops
    )
    is_alike = all(each.data == identity for each in op.indexing_maps)
    return is_pure and is_alike and len(op.results) == 1 and not body.args[-1].uses


def _origins(op: Operation) -> list[int | None] | None:
    """If `op` moves whole axes: where each axis of its operand goes, unless it is dropped."""
    if isinstance(op, linalg.BroadcastOp):
        return [axis for axis in range(len(shape_of(op.init.type))) if axis not in op.dimensions.get_values()]
    if isinstance(op, linalg.TransposeOp):
        order = op.permutation.get_values()
        return [order.index(axis) for axis in range(len(order))]
    if not isinstance(op, tensor.ExpandShapeOp | tensor.CollapseShapeOp):
        return None
    old = shape_of(op.operands[0].type)
    new = shape_of(op.results[0].type)
    if [size for size in old if size != 1] != [size for size in new if size != 1]:
        return None
    moved = dict(zip(long_axes(old), long_axes(new)))
    return [moved.get(axis) for axis in range(len(old))]


def run_from(b: TileBuilder, view: tts.ViewOp, position: Sequence[Index], axis: int) -> Run:
    """The run along `axis` that starts at `position`. The view must have runs there."""
    size = view.shape[axis]
    replay = _Replay(b, size)
    index: Index = 0
    step: Index = 0
    for tile in view.indices:
        line = replay.element(tile, position, axis)
        index = b.index_add(index, b.index(line.value))
        step = b.index_add(step, line.slope if isinstance(line.slope, int) else b.index(line.slope))
    masks = [replay.element(tile, position, axis).value for tile in view.masks]
    more = reduce(partial(b.binary, arith.MinUIOp), replay.limits or [b.index(size)])
    return Run(index, step, masks, b.add(more, 1), is_wrap=len(replay.limits) == replay.wraps == 1)


def _is_simple(view: tts.ViewOp) -> bool:
    """Whether the ops behind the indices and masks are few enough to replay."""
    pending = [*view.indices, *view.masks]
    seen = set()
    count = 0
    comparisons = 0
    while pending and count <= _MOST_OPS and comparisons <= _MOST_COMPARISONS:
        if isinstance(op := pending.pop().owner, Operation) and op not in seen:
            seen.add(op)
            if isinstance(op, linalg.GenericOp):
                kinds = [type(inner) for inner in op.body.block.ops]
                count += len(kinds)
                comparisons += kinds.count(arith.CmpiOp)
                pending += op.inputs
            elif _origins(op) is not None:
                count += 1
                pending.append(op.operands[0])
    return count <= _MOST_OPS and comparisons <= _MOST_COMPARISONS


def try_run(view: tts.ViewOp, axis: int) -> Run | None:
    """What a run along `axis` is like, if the view has runs there. It builds nothing."""
    if not _is_simple(view):
        return None
    scratch = Block(arg_types=[INDEX] * len(view.shape))
    try:
        return run_from(TileBuilder(view).at_end(scratch), view, scratch.args, axis)
    except _Irregular:
        return None
    finally:
        scratch.drop_all_references()
