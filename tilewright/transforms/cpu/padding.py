"""Blocks are powers of two and data is not. Past the bounds of its loads, a row repeats one value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import permutations
from math import prod

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.constants import literal
from tilewright.analysis.divisibility import trailing_zeros
from tilewright.analysis.kinds import is_elementwise
from tilewright.analysis.reductions import combiner_of, identity_of
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, has_axes, shape_of, tile_type
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cpu.hoisting import is_scalar_arithmetic
from tilewright.transforms.cpu.kernel_pass import KernelPass
from tilewright.transforms.pointers.evaluation import clamped_distance

_SHORTEST_ROW = 128
_MOST_OPS = 96
_SUMS = (arith.AddfOp, arith.AddiOp)
_COUNTING = (*_SUMS, arith.MulfOp, arith.MuliOp, arith.XOrIOp)
"""With any other combiner, a value that comes again changes nothing."""


class _NoPadding(Exception):
    pass


def _is_same_scalar(first: Index, second: Index, depth: int = 8) -> bool:
    first = literal(first)
    second = literal(second)
    if isinstance(first, int) or isinstance(second, int) or first is second:
        return first == second
    one = first.owner
    other = second.owner
    if not (depth and is_scalar_arithmetic(one) and is_scalar_arithmetic(other)):
        return False
    assert isinstance(one, Operation) and isinstance(other, Operation)
    is_alike = (one.name, one.properties, first.type) == (other.name, other.properties, second.type)
    return is_alike and all(_is_same_scalar(*pair, depth - 1) for pair in zip(one.operands, other.operands))


class _Padding:
    """Works out the value that each row ends with, and where that begins."""

    def __init__(self, b: TileBuilder, length: int) -> None:
        self._b = b
        self._length = length
        self._known: dict[SSAValue, SSAValue] = {}
        self.loaded: list[Index] = []
        self.compared: list[Index] = []

    def start(self) -> Index:
        distinct: list[Index] = []
        for bound in (*self.loaded, *self.compared):
            if not any(_is_same_scalar(bound, other) for other in distinct):
                distinct.append(bound)
        return reduce(
            lambda left, right: self._b.index_binary(arith.MaxSIOp, left, right), distinct or [self._length]
        )

    def of(self, value: SSAValue, axis: int) -> SSAValue:
        """A scalar, or a tile with one element along `axis`. Any axes after that have one too."""
        if not has_axes(value) or shape_of(value.type)[axis] == 1:
            return value
        if value not in self._known:
            if len(self._known) > _MOST_OPS or not isinstance(value.owner, Operation):
                raise _NoPadding
            self._known[value] = value
            self._known[value] = self._of_result(value, value.owner, axis)
        return self._known[value]

    def _of_result(self, value: SSAValue, op: Operation, axis: int) -> SSAValue:
        b = self._b
        element = element_of(value.type)
        if (number := arith.constant_value(value)) is not None:
            return b.constant(number, element)
        if isinstance(op, tts.ReadOp):
            self.loaded.append(view_of(op).upper[axis])
            return self.of(op.other, axis) if op.other else b.constant(0, element)
        if isinstance(op, tt.SplatOp | tt.BroadcastOp):
            return self.of(op.src, axis)
        if isinstance(op, tt.ExpandDimsOp):
            padding = self.of(op.src, axis - (op.axis.value.data < axis))
            return b.expand_dims(padding, op.axis.value.data) if has_axes(padding) else padding
        if isinstance(op, arith.CmpiOp) and (settled := self._settled(op, axis)) is not None:
            return settled
        if not is_elementwise(op) or op.regions:
            raise _NoPadding
        operands = [self.of(operand, axis) for operand in op.operands]
        shape = _shortened(shape_of(value.type), axis) if any(map(has_axes, operands)) else ()
        operands = [b.broadcast(operand, shape) for operand in operands]
        return b.located(op).make(op.__class__, operands, tile_type(shape, element), **op.properties)

    def _settled(self, op: arith.CmpiOp, axis: int) -> SSAValue | None:
        """What `start + arange < bound` or its like gives from its turning point on."""
        if axis != len(shape_of(op.result.type)) - 1:
            return None
        counter, bounds = map(_along_rows, op.operands)
        start = self._start_of(counter)
        bound = self._scalar(bounds)
        if start is None or bound is None or op.predicate_name not in ("slt", "sle", "sge", "sgt"):
            return None
        b = self._b
        is_inclusive = op.predicate_name in ("sle", "sgt")
        self.compared.append(
            literal(clamped_distance(b, b.index(start), b.index(bound), self._length, is_inclusive))
        )
        return b.constant(op.predicate_name in ("sge", "sgt"), i1)

    def _start_of(self, counter: SSAValue) -> Index | None:
        """If `counter` counts up in ones, and is sure not to wrap round."""
        op = counter.owner
        if isinstance(op, tt.MakeRangeOp):
            return op.start.value.data
        for steps, shift in (
            permutations(map(_along_rows, op.operands)) if isinstance(op, arith.AddiOp) else ()
        ):
            start = self._scalar(shift)
            if (
                isinstance(steps.owner, tt.MakeRangeOp)
                and steps.owner.start.value.data == 0
                and start is not None
            ):
                if isinstance(start, int):
                    return start if start + self._length <= 1 << 31 else None
                return start if 1 << trailing_zeros(start) >= self._length else None
        return None

    @staticmethod
    def _scalar(tile: SSAValue) -> Index | None:
        if element_of(tile.type) != i32:
            return None
        if isinstance(tile.owner, tt.SplatOp):
            return tile.owner.src
        return number if isinstance(number := literal(tile), int) else None


def _shortened(shape: Sequence[int], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], 1, *shape[axis + 1 :])


def _along_rows(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, tt.BroadcastOp | tt.ExpandDimsOp):
        if shape_of(op.src.type)[-1] != shape_of(op.result.type)[-1]:
            break
        value = op.src
    return value


@rewrites(tt.ReduceOp)
def _reduce_padding_once(b: TileBuilder, op: tt.ReduceOp) -> SSAValue | None:
    tile = op.srcs[0]
    shape = shape_of(tile.type)
    axis = op.axis.value.data
    length = shape[axis]
    rows = shape_of(op.results[0].type)
    combiner = combiner_of(op)
    if combiner is None or prod(shape[axis + 1 :]) != 1 or length < _SHORTEST_ROW:
        return None
    if isinstance(combiner, _COUNTING) and not isinstance(combiner, _SUMS):
        return None
    padding = _Padding(b, length)
    try:
        rest = padding.of(tile, axis)
    except _NoPadding:
        return None
    if (start := padding.start()) == length:
        return None
    identity = identity_of(combiner)
    is_live = b.compare("slt", b.cast(b.arange(length), INDEX), b.splat(b.index(start), [length]))
    is_live = b.broadcast(b.with_unit_axes(is_live, [*[1] * axis, *shape[axis:]]), shape)
    total = b.insert(op.clone({tile: b.select(is_live, tile, identity)})).results[0]
    if has_axes(rest):
        rest = b.reshape(b.broadcast(rest, _shortened(shape, axis)), rows)
    count = b.index(b.index_sub(length, start))
    if isinstance(combiner, _SUMS):
        rest = b.mul(rest, b.splat(b.cast(b.cast(count, i32), element_of(tile.type)), shape_of(rest.type)))
    rest = b.select(b.compare("sgt", count, 0), rest, identity)
    return b.binary(type(combiner), total, b.broadcast(rest, rows))


@dataclass(frozen=True)
class TrimPaddingPass(KernelPass):
    """Reduce the padding of a row in one step, so that nothing needs its elements.

        x = load(row, i < n, other=0)            x = load(row, i < n, other=0)
        s = sum(x + 1)                    ->     s = sum(where(i < n, x + 1, 0)) + (BLOCK - n) * 1

    `cpu-demanded-elements` then ends the loops at `n`.
    """

    name = "cpu-trim-padding"

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _reduce_padding_once)
