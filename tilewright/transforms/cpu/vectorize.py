"""Taking the elements of a loop in vectors, and its rows in segments within which addresses are affine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects.builtin import UnitAttr, i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.analysis.constants import literal
from tilewright.analysis.cpu.vector_shapes import has_whole_vectors_only, row_totals, vector_shape
from tilewright.analysis.flow import operands_behind, traced
from tilewright.analysis.kinds import REMAINDERS, mirrored
from tilewright.dialects import cpu, tt
from tilewright.dialects.cpu.syntax import array
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cpu import segments
from tilewright.transforms.cpu.kernel_pass import KernelPass

Steps = tuple[Index, ...]

_EFFECTS = (cpu.SetOp, cpu.StoreOp, cpu.ReduceOp, cpu.ScanOp, cpu.PrefetchOp)
_RESIZES = (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp, arith.IndexCastUIOp)
_EXTREMES: dict[type[Operation], str] = {
    arith.MinSIOp: "slt",
    arith.MaxSIOp: "sgt",
    arith.MinUIOp: "ult",
    arith.MaxUIOp: "ugt",
}
_NARROWEST_RAMP = 32


class _Vectorizer:
    """Sorts the values of a body: one for the whole segment, a ramp, or varying.

    The ops for the first two kinds stay where they are, and so compute the segment's first element.
    """

    def __init__(
        self, b: TileBuilder, loop: cpu.LoopOp, block: tuple[int, ...], masked_widths: Sequence[int]
    ) -> None:
        self._loop = loop
        self._block = block
        self._length = loop.shape[-len(block)]
        self._ops = list(loop.block.ops)
        self._segment = b.at_end(loop.block).insert(cpu.SegmentOp.create(regions=[Region(Block())]))
        self._head = b.before(self._segment)
        self._body = b.at_end(self._segment.body.block)
        indices = loop.indices[-len(block) :]
        self._steps: dict[SSAValue, Steps] = {
            index: tuple(int(index is other) for other in indices) for index in indices
        }
        self._small: set[SSAValue] = set(indices)
        """The ramps that are never negative, and never wrap round."""
        self._truncated: set[SSAValue] = set()
        self._varying: set[SSAValue] = set()
        self._ramps: dict[SSAValue, SSAValue] = {}
        self._breaks: dict[object, SSAValue] = {}
        self._is_guarded = False
        accesses = [op for op in self._ops if isinstance(op, cpu.LoadOp | cpu.StoreOp)]
        self._may_cut = not has_whole_vectors_only(loop)
        addressed = [*accesses, *(op for op in self._ops if isinstance(op, cpu.PrefetchOp))]
        self._in_addresses = self._behind(index for op in addressed for index, _ in op.terms)
        # A masked load is nearly free where the processor has one, and takes less code than a segment.
        self._in_masks = self._behind(mask for op in accesses for mask in op.masks)
        self._in_costly_masks = self._behind(
            mask
            for op in accesses
            if isinstance(op, cpu.StoreOp) or bit_width(op.values[0].type) not in masked_widths
            for mask in op.masks
        )

    def _behind(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        block = self._loop.block
        return traced(values, lambda value: operands_behind(value) if value.owner.parent is block else ())

    def run(self) -> cpu.SegmentOp:
        for op in self._ops:
            self._visit(op)
        if self._breaks:
            b = self._head
            further = [b.cast(each, INDEX, signed=False) for each in self._breaks.values()]
            least = reduce(
                lambda left, right: b.binary(arith.MinUIOp, left, right), further, b.index(self._length)
            )
            self._segment.operands = [b.add(least, 1)]
        for op in self._ops:
            if isinstance(op, cpu.UnlockOp):
                self._head.after(self._segment).move(op)
        return self._segment

    def _visit(self, op: Operation) -> None:
        if isinstance(op, cpu.LockOp | cpu.UnlockOp):
            self._stay_in_page(op)
            return
        is_mutable = isinstance(op, cpu.GetOp) and op.source in self._loop.outputs
        # A load must not overtake the assertion that guards it.
        is_ordered = (
            isinstance(op, _EFFECTS)
            or is_mutable
            or (self._is_guarded and isinstance(op, cpu.LoadOp | tt.AssertOp))
        )
        if not is_ordered and self._varying.isdisjoint(op.operands):
            if self._steps.keys().isdisjoint(op.operands):
                return
            if op.results and (steps := self._steps_of(op)) is not None:
                if any(step != 0 for step in steps):
                    self._steps[op.results[0]] = steps
                return
        self._is_guarded |= isinstance(op, tt.AssertOp)
        self._move_into_segment(op)

    def _move_into_segment(self, op: Operation) -> None:
        operands = list(op.operands)
        if isinstance(op, arith.CmpiOp) and any(value in self._loop.indices for value in operands):
            # Such bounds lie within the tile, so narrow lanes are enough.
            for position, value in enumerate(op.operands):
                operands[position] = self._head.cast(value, i32)
                if value in self._steps:
                    self._steps[operands[position]] = self._steps[value]
        indices = [index for index, _ in op.terms] if isinstance(op, cpu.AccessOp) else []
        op.operands = [self._in_segment(value, value in indices) for value in operands]
        self._body.move(op)
        self._varying.update(op.results)

    def _in_segment(self, value: SSAValue, is_index: bool) -> SSAValue:
        if value not in self._steps:
            return value
        if value not in self._ramps:
            self._ramps[value] = self._body.insert(cpu.RampOp.of(value, self._steps[value])).result
        # Signed sums are taken not to overflow in an address, but a cast may wrap round.
        if is_index and value in self._truncated and self._widened(self._head, value, is_signed=True) is None:
            return self._body.cast(self._ramps[value], INDEX)
        return self._ramps[value]

    # Ramps

    def _steps_of(self, op: Operation) -> Steps | None:
        """None if the result is varying."""
        b = self._head.before(op).located(op)
        result = op.results[0]
        if isinstance(op, arith.CmpiOp):
            wanted = self._in_masks if self._breaks else self._in_costly_masks
            is_worthwhile = result in wanted or result in self._in_addresses
            return self._compared(b, op.predicate_name, *op.operands) if is_worthwhile else None
        if isinstance(op, cpu.AccessOp) or bit_width(result.type) < _NARROWEST_RAMP:
            return None
        if not self._truncated.isdisjoint(op.operands):
            self._truncated.add(result)
        if isinstance(op, _RESIZES):
            return self._resized(b, op)
        if (steps := self._linear(b, op)) is not None:
            return tuple(segments.narrowed(b, step, result) for step in steps)
        if result not in self._in_addresses and result not in self._in_masks:
            return None
        if type(op) in _EXTREMES and self._compared(b, _EXTREMES[type(op)], *op.operands) is not None:
            return self._chosen(b, b.compare(_EXTREMES[type(op)], *op.operands), *op.operands)
        if isinstance(op, arith.SelectOp):
            return self._chosen(b, *op.operands)
        return self._divided(b, op)

    def _of(self, value: SSAValue) -> Steps:
        return self._steps.get(value) or (0,) * len(self._block)

    def _linear(self, b: TileBuilder, op: Operation) -> Sequence[Index] | None:
        if isinstance(op, arith.AddiOp | arith.SubiOp):
            combine = b.index_add if isinstance(op, arith.AddiOp) else b.index_sub
            return list(map(combine, *map(self._of, op.operands)))
        if not isinstance(op, arith.MuliOp | arith.ShLIOp):
            return None
        moving, factor = (
            op.operands
            if op.operands[0] in self._steps or isinstance(op, arith.ShLIOp)
            else op.operands[::-1]
        )
        number = literal(factor)
        if isinstance(op, arith.ShLIOp):
            if not isinstance(number, int) or not 0 <= number < bit_width(factor.type):
                return None
            number = 1 << number
        if factor in self._steps:
            return None
        return [
            b.index_mul(step, number if isinstance(number, int) else b.index(number))
            for step in self._steps[moving]
        ]

    def _chosen(self, b: TileBuilder, condition: SSAValue, chosen: SSAValue, other: SSAValue) -> Steps:
        pairs = zip(self._of(chosen), self._of(other))
        return tuple(
            one if one == two else b.select(condition, b.index(one), b.index(two)) for one, two in pairs
        )

    def _resized(self, b: TileBuilder, op: Operation) -> Steps | None:
        source = op.operands[0]
        result = op.results[0]
        if source in self._small:
            self._small.add(result)
            return self._steps[source]
        if bit_width(result.type) <= bit_width(source.type):
            if bit_width(result.type) < bit_width(source.type):
                self._truncated.add(result)
            return tuple(segments.narrowed(b, step, result) for step in self._steps[source])
        self._truncated.discard(result)
        is_signed = isinstance(op, arith.ExtSIOp | arith.IndexCastOp)
        return self._widened(b, source, is_signed=is_signed) if result in self._in_addresses else None

    # Breaks between segments

    def _step_along_segment(self, value: SSAValue) -> Index | None:
        """The step of a ramp that a segment can end for: one that is the same across a block."""
        step, *inner = self._of(value)
        return step if self._may_cut and step != 0 and all(each == 0 for each in inner) else None

    def _widened(self, b: TileBuilder, value: SSAValue, *, is_signed: bool) -> Steps | None:
        if (step := self._step_along_segment(value)) is None:
            return None
        if (value, is_signed) not in self._breaks:
            self._breaks[value, is_signed] = segments.until_wrap(
                b, value, step, self._length, is_signed=is_signed
            )
        return self._steps[value]

    def _compared(self, b: TileBuilder, predicate: str, moving: SSAValue, bound: SSAValue) -> Steps | None:
        if predicate in ("eq", "ne"):
            return None
        if bound in self._steps:
            moving, bound = bound, moving
            predicate = mirrored(predicate)
        if bound in self._steps or not isinstance(step := self._step_along_segment(moving), int):
            return None
        self._breaks[moving, predicate, bound] = segments.until_comparison_changes(
            b, moving, predicate, bound, step
        )
        return ()

    def _divided(self, b: TileBuilder, op: Operation) -> Steps | None:
        divisor = segments.divisor_of(op)
        dividend = op.operands[0]
        step = self._step_along_segment(dividend)
        if divisor is None or op.operands[1] in self._steps or not isinstance(step, int) or step < 0:
            return None
        if isinstance(divisor, int) and divisor < step * max(self._block[0] // 2, 4):
            return None
        key = dividend, divisor, type(op) in segments.SIGNED_DIVISIONS
        if key not in self._breaks:
            self._breaks[key] = segments.until_quotient_changes(
                b, op, step, may_wrap=dividend not in self._small
            )
        self._truncated.discard(op.results[0])
        return self._steps[dividend] if type(op) in REMAINDERS else ()

    def _stay_in_page(self, lock: cpu.LockOp | cpu.UnlockOp) -> None:
        """The elements that it guards are adjacent."""
        if isinstance(lock, cpu.UnlockOp):
            return
        b = self._head.before(lock)
        size = bit_width(lock.unit) // 8
        address = b.cast(b.make(tt.PtrToIntOp, [lock.source], i64), INDEX)
        for index, stride in lock.terms:
            address = b.add(address, b.mul(b.index(index), stride * size))
        left = b.binary(arith.AndIOp, b.logical_not(address), lock.PAGE_BYTES - 1)
        self._breaks[lock] = b.binary(arith.DivUIOp, left, size)
        self._is_guarded = True


@rewrites(cpu.LoopOp)
def _vectorize(
    b: TileBuilder, loop: cpu.LoopOp, lanes: int, masked_widths: Sequence[int]
) -> Operation | None:
    block = None if "lanes" in loop.properties else vector_shape(loop, lanes)
    if block is None:
        return None
    only_tiles = not any(
        isinstance(op, cpu.LoadOp | cpu.StoreOp | cpu.ReduceOp | tt.AssertOp) for op in loop.block.ops
    )
    totals = row_totals(loop) if block == loop.shape[1:] else []
    segment = _Vectorizer(b, loop, block, masked_widths).run()
    if totals and segment.length is None:
        loop.properties["in_registers"] = array(totals)
    loop.properties["lanes"] = array([*[1] * (len(loop.shape) - len(block)), *block])
    axis = -len(block)
    if only_tiles and loop.upper[axis] != loop.shape[axis] and loop.shape[axis] % block[0] == 0:
        loop.properties["overruns"] = UnitAttr()
    return loop


@dataclass(frozen=True)
class VectorizePass(KernelPass):
    """Take each loop's elements in vectors, and end a segment wherever an address or a mask has a break.

        cpu.loop (%i < 1024) do {               cpu.loop (%i < 1024) {lanes = array<i64: 8>} do {
          %row = arith.divui %i, %n               %row = arith.divui %i, %n
          %at = arith.remui %i, %n        ->      %at = arith.remui %i, %n
          %id = cpu.load %ids[%row]               %id = cpu.load %ids[%row]
          %v = cpu.load %x[%id * 768, %at]        cpu.segment %until_n do {
                                                    %0 = cpu.ramp %at by [1]
                                                    %v = cpu.load %x[%id * 768, %0]

    What is the same in a whole segment is computed once, on scalars. Axes that are shorter than a vector
    share one. The totals of a short row, which is taken in one step, stay in registers.
    """

    name = "cpu-vectorize"

    lanes: int = 8
    masked_widths: tuple[int, ...] = ()
    """The widths of element, in bits, that the processor loads under a mask."""

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _vectorize.given(lanes=self.lanes, masked_widths=self.masked_widths))
