"""Leaving out the elements of tiles that never reach memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.cpu.bounds import bound_in
from tilewright.analysis.cpu.layouts import lengths_of, squeezed
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import is_flow, operations, slots
from tilewright.analysis.reductions import combiner_of, identity_of
from tilewright.dialects import cpu
from tilewright.dialects.shapes import has_axes, row_major_strides, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op
from tilewright.transforms.cpu.hoisting import Hoister
from tilewright.transforms.cpu.kernel_pass import KernelPass

_MOST_BOUNDS = 3


class Extent(NamedTuple):
    """A prefix of an axis: to the greatest of `known` and `bounds`, rounded up to a multiple of `grain`."""

    known: int = 0
    bounds: tuple[SSAValue, ...] = ()
    grain: int = 1

    @staticmethod
    def up_to(bound: Index) -> "Extent":
        return Extent(bound) if isinstance(bound, int) else Extent(0, (bound,))

    def joined(self, other: "Extent", size: int) -> "Extent":
        bounds = tuple(dict.fromkeys(self.bounds + other.bounds))
        known = max(self.known, other.known)
        if known >= size or len(bounds) > _MOST_BOUNDS:
            return Extent(size)
        return Extent(known, bounds, max(self.grain, other.grain))

    def build(self, b: TileBuilder, size: int) -> Index:
        bound: Index = self.known
        for each in self.bounds:
            bound = b.index_binary(arith.MaxSIOp, bound, each) if bound != 0 else each
        bound = b.index_binary(arith.MinSIOp, bound, size)
        return b.index_binary(arith.AndIOp, b.index_add(bound, self.grain - 1), -self.grain)

    def is_below(self, bound: Index) -> bool:
        if isinstance(bound, int):
            return not self.bounds and -(-self.known // self.grain) * self.grain <= bound
        return self == Extent.up_to(bound)


Demand = list[Extent]
"""For each axis that is longer than one."""


def _whole(lengths: Iterable[int]) -> Demand:
    return [Extent(length) for length in lengths]


def _joined(first: Demand, second: Demand, lengths: Sequence[int]) -> Demand:
    return [one.joined(other, length) for one, other, length in zip(first, second, lengths)]


def _axes_of(loop: cpu.LoopOp, access: cpu.AccessOp) -> list[int] | None:
    """For each axis of the tile, the axis of `loop` that goes along it, if all are that simple."""
    lengths = lengths_of(access.source)
    along = {stride: loop.indices.index(index) for index, stride in access.terms if index in loop.indices}
    axes = [along[stride] for stride in row_major_strides(lengths) if stride in along]
    is_simple = len(access.terms) == len(lengths) and tuple(loop.shape[axis] for axis in axes) == lengths
    return axes if is_simple else None


class _Demands:
    """Goes backwards from the effects. A tile that a loop carries is solved to a fixed point."""

    def __init__(self, function: Operation) -> None:
        self.extents: dict[Operation, Demand] = {}
        self._demands: dict[SSAValue, Demand] = {}
        self._hoister = Hoister(function)
        ops = [
            op for op in operations(function) if any(map(has_axes, op.operands)) or isinstance(op, cpu.LoopOp)
        ]
        ops = [
            op
            for op in ops
            if not isinstance(op, cpu.AccessOp | cpu.ReduceOp) or not isinstance(op.parent_op(), cpu.LoopOp)
        ]
        self._is_settled = False
        while not self._is_settled:
            self._is_settled = True
            for op in reversed(ops):
                self._visit(op)

    def of(self, tile: SSAValue) -> Demand:
        return self._demands.get(tile) or [Extent()] * len(lengths_of(tile))

    def _need(self, tile: SSAValue, demand: Demand | None = None) -> None:
        """Without `demand`, all of it."""
        lengths = lengths_of(tile)
        maker = tile.owner if isinstance(tile.owner, Operation) else tile.owner.parent_op()
        assert maker is not None
        usable = [
            extent
            if all(self._hoister.is_available(bound, maker) for bound in extent.bounds)
            else Extent(length)
            for extent, length in zip(demand or _whole(lengths), lengths)
        ]
        if (joined := _joined(self.of(tile), usable, lengths)) != self.of(tile):
            self._demands[tile] = joined
            if isinstance(tile.owner, Block):
                self._is_settled = False

    def _visit(self, op: Operation) -> None:
        if isinstance(op, cpu.LoopOp):
            self._visit_loop(op)
        elif isinstance(op, cpu.MatmulOp):
            self._visit_matmul(op)
        elif is_flow(op):
            for slot in slots(op if op.regions else op.parent_op() or op):
                for (sender, _), source in zip(slot.channel.senders, slot.sources):
                    for target in slot.targets if sender is op and has_axes(source) else ():
                        self._need(source, self.of(target))
        elif isinstance(op, cpu.CopyOp) and lengths_of(op.source) == lengths_of(op.result):
            self._need(op.source, self.of(op.result))
        else:
            for tile in filter(has_axes, op.operands):
                self._need(tile)

    def _visit_matmul(self, op: cpu.MatmulOp) -> None:
        shape = shape_of(op.result.type)
        given = iter(self.of(op.result))
        *_, rows, columns = (Extent(1) if length == 1 else next(given) for length in shape)
        # Blocks are taken whole, and must not meet denormal garbage.
        columns = columns.joined(Extent(grain=op.block[1]), shape[-1])
        self.extents[op] = [rows, columns]
        along_k = Extent(op.depth)
        left = [*_whole(shape[:-2]), *((along_k, rows) if op.transposed else (rows, along_k))]
        self._need(op.a, list(squeezed(left, shape_of(op.a.type))))
        self._need(op.b)
        if op.c is not None:
            self._need(op.c, list(squeezed([*_whole(shape[:-2]), rows, columns], shape)))

    def _visit_loop(self, loop: cpu.LoopOp) -> None:
        extents = [Extent()] * len(loop.shape)
        for op in loop.block.ops:
            if not (isinstance(op, cpu.GetOp | cpu.LoadOp | cpu.ScanOp | cpu.PrefetchOp) or is_pure(op)):
                extents = _joined(extents, self._reach(loop, op), loop.shape)
        self.extents[loop] = extents
        for op in loop.block.ops:
            if isinstance(op, cpu.GetOp) and op.source not in loop.outputs:
                axes = _axes_of(loop, op)
                self._need(op.source, None if axes is None else [extents[axis] for axis in axes])
        for tile in loop.initial:
            self._need(tile)

    def _reach(self, loop: cpu.LoopOp, effect: Operation) -> Demand:
        """The points of `loop` at which `effect` matters."""
        reach = _whole(loop.shape)
        masks: Sequence[SSAValue] = ()
        if isinstance(effect, cpu.StoreOp) or (
            isinstance(effect, cpu.AtomicRMWOp) and not effect.result.uses
        ):
            masks = effect.masks
        elif isinstance(effect, cpu.SetOp) and (axes := _axes_of(loop, effect)):
            for axis, extent in zip(axes, self._of_output(loop, effect.source)):
                reach[axis] = extent
        elif isinstance(effect, cpu.ReduceOp):
            demands = (self._of_output(loop, tile) for tile in effect.outputs)
            reach[:-1] = reduce(lambda one, other: _joined(one, other, loop.shape), demands)
            masks = _padding_masks(effect)
        for axis, bound in filter(None, (bound_in(loop, mask) for mask in masks)):
            if not isinstance(effect, cpu.ReduceOp) or axis == len(reach) - 1:
                reach[axis] = Extent.up_to(max(bound, 0) if isinstance(bound, int) else bound)
        return reach

    def _of_output(self, loop: cpu.LoopOp, output: SSAValue) -> Demand:
        return self.of(loop.results[loop.outputs.index(output)])


def _padding_masks(reduction: cpu.ReduceOp) -> list[SSAValue]:
    """The mask, if the elements that it switches off are the identity."""
    choice = reduction.values[0].owner
    combiner = combiner_of(reduction)
    if combiner is None or not isinstance(choice, arith.SelectOp):
        return []
    is_identity = repr(arith.constant_value(choice.operands[2])) == repr(identity_of(combiner))
    return [choice.operands[0]] if is_identity else []


def _shorten(loop: cpu.LoopOp, extents: Demand) -> None:
    b = TileBuilder(loop)
    loop.set_upper([extent.build(b, size) for extent, size in zip(extents, loop.shape)])
    for op in list(loop.block.ops):
        found = bound_in(loop, op.results[0]) if isinstance(op, arith.CmpiOp) else None
        if found is None or not extents[found[0]].is_below(found[1]):
            continue
        mask = op.results[0]
        for user in {use.operation for use in mask.uses}:
            if isinstance(user, cpu.AccessOp):
                user.redirect(user.terms, [each for each in user.masks if each is not mask])
            elif isinstance(user, arith.SelectOp) and user.operands[0] is mask:
                replace_op(user, user.operands[1])
        if not mask.uses:
            erase(op)


@dataclass(frozen=True)
class DemandedElementsPass(KernelPass):
    """Stop loops and products at the bounds past which no store or reduction wants their elements.

        cpu.loop (%i < 1024) do {                     cpu.loop (%i < %n of 1024) do {
          %on = arith.cmpi slt, %i, %n          ->      cpu.store %y[%i] with %v
          cpu.store %y[%i] if %on with %v

    The bounds go back through all that feeds the store, so a product that is padded to sixteen rows computes
    one.
    """

    name = "cpu-demanded-elements"

    def run_on(self, function: Operation) -> None:
        for op, extents in _Demands(function).extents.items():
            if isinstance(op, cpu.LoopOp):
                _shorten(op, extents)
                continue
            b = TileBuilder(op)
            for position, extent in enumerate(extents, 2):
                op.operands[position] = b.index(extent.build(b, shape_of(op.results[0].type)[position - 4]))
