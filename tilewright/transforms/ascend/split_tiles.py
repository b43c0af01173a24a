"""Splitting tensors that are too large for the vector buffer.

A large tensor is never computed whole. Whatever consumes one and gives something that must last (a store, a
reduction, a product) gets a loop over chunks, in which the chunks of its operands are computed again from the
loads. What cannot be computed again, since a store may change what was loaded, waits in the workspace.
So does the result of a long chain of ops that several loops need.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Attribute, Block, Operation, SSAValue, Use
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import ACCESSES, WRITES
from tilewright.analysis.ascend.kernels import kernel_of
from tilewright.analysis.ascend.layout import SMALLEST_CHUNK, largest_tensor, words_in
from tilewright.analysis.ascend.movement import axis_sources
from tilewright.analysis.flow import STRUCTURED_OPS, Slot, blocks_of, channels, operations, terminator, traced
from tilewright.analysis.views import view_of
from tilewright.dialects import ascend, tt, tts
from tilewright.dialects.shapes import element_of, row_major_strides, shape_of, tile_type
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op
from tilewright.rewriting.loop_carried import remove_slots
from tilewright.transforms.ascend.building import along, applied, counted_loop
from tilewright.transforms.ascend.pieces import (
    NoSuchPiece,
    Pieces,
    Span,
    Window,
    starts_of,
    whole,
)
from tilewright.transforms.ascend.workspace import Spill, Workspace
from tilewright.transforms.cleanup import clean_up

# Chunks keep these rows and columns for as long as they can: the cube core and the DMA work best with them.
_GOOD_CHUNK = (32, 64)
# In ops. The result of a longer chain is spilled, if it is needed again.
_LONGEST_REDONE = 32


def _inputs(op: Operation) -> list[SSAValue]:
    """The operands of `op`. Those of a view count for its access, and not for the view."""
    if isinstance(op, ACCESSES):
        return [*op.operands[1:], *view_of(op).operands]
    return [] if isinstance(op, tts.ViewOp) else list(op.operands)


def _smaller(size: int) -> int:
    return size // next(factor for factor in range(2, size + 1) if size % factor == 0)


class _Splitter:
    def __init__(self, limit: int, workspace: Workspace) -> None:
        self._limit = limit
        self._workspace = workspace
        # Large values that depend on memory which a later write may change.
        self._perishable: dict[SSAValue, None] = {}
        # Spills that are written once, before all their reads: their accesses need no order.
        self._settled: set[Operation] = set()
        self._visited: set[Operation] = set()
        self._row_loops: set[Operation] = set()
        # One of these that is still a slice is cut from an op that cannot be split, such as a histogram.
        self._computed_slices: set[SSAValue] = set()

    def _is_large(self, value: SSAValue) -> bool:
        return words_in(value.type) > self._limit

    def _spill_for(self, type: Attribute) -> Spill:
        return self._workspace.spill_for(type)._replace(accesses=self._settled)

    def _chunk(self, type: Attribute, last: int | None = None) -> list[int]:
        """The shape of a chunk of `type`. The axis `last` is the last to be split."""
        sizes = list(shape_of(type))
        order = sorted(range(len(sizes)), key=lambda axis: axis == last)
        for floors in ([*[1] * len(sizes), *_GOOD_CHUNK][-len(sizes) :], [1] * len(sizes)):
            for axis in order:
                while (
                    words_in(tile_type(sizes, element_of(type))) > self._limit and sizes[axis] > floors[axis]
                ):
                    sizes[axis] = _smaller(sizes[axis])
        return sizes

    def split(self, block: Block) -> None:
        op = block.first_op
        while op is not None:
            previous = op.prev_op
            if self._rewrite(op):
                op = previous.next_op if previous else block.first_op
            else:
                self._visited.add(op)
                op = op.next_op

    def _rewrite(self, op: Operation) -> bool:
        """Says whether there are new ops in the place of `op`, or before it."""
        b = TileBuilder(op)
        inner = operations(op)
        writes = any(isinstance(each, WRITES) and each not in self._settled for each in (op, *inner))
        if writes and self._preserve(op):
            return True
        if isinstance(op, STRUCTURED_OPS):
            carried = [
                slot for each in channels(op) for slot in each.slots if self._is_large(slot.sources[0])
            ]
            if carried and not (isinstance(op, scf.ForOp) and not writes and self._loop_by_rows(b, op)):
                self._spill_carried(op)
            for block in () if carried else blocks_of(op):
                self.split(block)
            return bool(carried)
        if not any(map(self._is_large, (*_inputs(op), *op.results))):
            return False
        if isinstance(op, tt.ReduceOp | tt.ScanOp) and self._cut_chains(op):
            return True
        if (results := self._in_chunks(b, op)) is not None:
            replace_op(op, *results)
            return True
        is_load = isinstance(op, tts.ReadOp) and op not in self._settled
        if is_load or any(operand in self._perishable for operand in _inputs(op)):
            self._perishable.update(dict.fromkeys(op.results))
        return False

    def _in_chunks(self, b: TileBuilder, op: Operation) -> Sequence[SSAValue] | None:
        """None for an op that is left for its consumers to compute."""
        match op:
            case tts.WriteOp() | tts.AtomicRMWOp() | tts.AtomicCASOp():
                return self._access(b, op)
            case tt.ReduceOp():
                return self._reduce(b, op)
            case tt.ScanOp():
                return self._scan(b, op)
            case tt.DotOp() if not self._is_large(op.result):
                return self._along_depth(b, op)
            case tt.DotOp():
                return [spill.read(b) for spill in self._spilled(b, op.results)]
            case tt.ReshapeOp() if axis_sources(op) is None:
                (spill,) = self._spilled(b, [op.src])
                return [spill._replace(shape=shape_of(op.result.type)).read(b)]
            case tt.GatherOp() if self._is_large(op.src):
                return [self._gather(b, op)]
            case tt.HistogramOp() if self._is_large(op.src):
                return self._histogram(b, op)
            case tensor.ExtractOp():
                return [b.reshape(self._pieces(b).of(op.tensor, tuple(Span(at, 1) for at in op.indices)), ())]
            case tensor.ExtractSliceOp() if not self._is_large(op.result):
                return self._slice(b, op)
        return None

    def _slice(self, b: TileBuilder, op: tensor.ExtractSliceOp) -> list[SSAValue] | None:
        if op.result in self._computed_slices or set(op.static_strides.get_values()) != {1}:
            return None
        pieces = Pieces(b, lambda value: value is op.result or self._is_large(value))
        piece = pieces.of(op.result, whole(op.result))
        self._computed_slices.add(piece)
        return [piece]

    def _pieces(self, b: TileBuilder) -> Pieces:
        return Pieces(b, self._is_large)

    def _each_chunk(
        self,
        b: TileBuilder,
        shape: Sequence[int],
        sizes: Sequence[int],
        body: Callable[[Pieces, Window], object],
    ) -> None:
        def nest(b: TileBuilder, *starts: Index) -> list[SSAValue]:
            if (axis := len(starts)) == len(shape):
                body(self._pieces(b), tuple(map(Span, starts, sizes)))
            else:
                counted_loop(b, shape[axis], sizes[axis], [], lambda b, start: nest(b, *starts, start))
            return []

        nest(b)

    def _spilled(self, b: TileBuilder, values: Sequence[SSAValue]) -> list[Spill]:
        """Compute values of one shape into the workspace."""
        spills = [self._spill_for(value.type) for value in values]

        def compute(pieces: Pieces, window: Window) -> None:
            for spill, value in zip(spills, values):
                spill.write(pieces.b, pieces.of(value, window), starts_of(window))

        widest = max((value.type for value in values), key=words_in)
        self._each_chunk(b, shape_of(widest), self._chunk(widest), compute)
        return spills

    def _is_ahead(self, user: Operation, block: Block) -> bool:
        if isinstance(user, tts.ViewOp):
            return any(self._is_ahead(use.operation, block) for use in user.result.uses)
        outer = block.find_ancestor_op_in_block(user)
        return outer is not None and outer not in self._visited

    def _later_uses(self, value: SSAValue, block: Block) -> list[Use]:
        return [use for use in value.uses if self._is_ahead(use.operation, block)]

    def _keep(self, op: Operation, values: Iterable[SSAValue]) -> bool:
        """Spill those of `values` that `op` or a later op uses. Says whether there are any."""
        block = op.parent
        b = TileBuilder(op)
        assert block is not None
        groups = defaultdict(list)
        for value in values:
            if self._later_uses(value, block):
                groups[shape_of(value.type)].append(value)
        for group in groups.values():
            later = [self._later_uses(value, block) for value in group]
            for spill, uses in zip(self._spilled(b, group), later):
                kept = spill.read(b)
                for use in uses:
                    user = use.operation
                    user.operands[use.index] = kept
                    if isinstance(user, tts.ViewOp) and (access := user.result.get_user_of_unique_use()):
                        user.detach()
                        TileBuilder(access).insert(user)
        return bool(groups)

    def _preserve(self, writer: Operation) -> bool:
        """Spill what `writer` could spoil before its last use."""
        spoilt = [value for value in self._perishable if value.owner.parent is writer.parent]
        for value in spoilt:
            del self._perishable[value]
        return self._keep(writer, spoilt)

    def _recomputed(self, values: Iterable[SSAValue]) -> set[SSAValue]:
        """The large values that a loop computes to get the chunks of `values`."""

        def behind(value: SSAValue) -> Iterable[SSAValue]:
            return filter(self._is_large, _inputs(value.owner)) if isinstance(value.owner, Operation) else ()

        return traced(filter(self._is_large, values), behind)

    def _cut_chains(self, op: Operation) -> bool:
        """Spill the long chains that `op` shares with later ops. Each step of a sort would redo them."""
        block = op.parent
        assert block is not None
        needed = self._recomputed(op.operands)
        if len(needed) <= _LONGEST_REDONE:
            return False
        earlier = takewhile(lambda each: each is not op, block.ops)
        shared = [
            value
            for each in earlier
            for value in each.results
            if any(use.operation is not op for use in self._later_uses(value, block))
            and len(needed & self._recomputed([value])) > _LONGEST_REDONE
        ]
        return self._keep(op, shared)

    def _access(self, b: TileBuilder, op: Operation) -> list[SSAValue]:
        type = op.operands[-1].type
        spills = [self._spill_for(type) for result in op.results if result.uses]

        def access(pieces: Pieces, window: Window) -> None:
            for spill, old in zip(spills, pieces.access(op, window).results):
                spill.write(pieces.b, old, starts_of(window))

        self._each_chunk(
            b, shape_of(type), self._chunk(max((each.type for each in _inputs(op)), key=words_in)), access
        )
        return [spill.read(b) for spill in spills] or [b.constant(0, type) for _ in op.results]

    def _reduce(self, b: TileBuilder, op: tt.ReduceOp) -> Sequence[SSAValue]:
        """Each chunk is reduced alone, and then their results are."""
        shape = shape_of(op.srcs[0].type)
        axis = op.axis.value.data
        sizes = self._chunk(max((value.type for value in op.srcs), key=words_in), axis)
        partial_shape = along(shape, axis, shape[axis] // sizes[axis])
        spills = [self._spill_for(tile_type(partial_shape, element_of(each.type))) for each in op.srcs]

        def reduce(pieces: Pieces, window: Window) -> None:
            b = pieces.b
            starts = starts_of(window)
            partial = b.insert(
                tt.ReduceOp([pieces.of(each, window) for each in op.srcs], axis, op.body.clone())
            )
            starts[axis] = b.binary(arith.DivSIOp, b.index(starts[axis]), sizes[axis])
            for spill, result in zip(spills, partial.results):
                spill.write(b, b.reshape(result, along(sizes, axis, 1)), starts)

        self._each_chunk(b, shape, sizes, reduce)
        partials = [spill.read(b) for spill in spills]
        if partial_shape[axis] == 1:
            return [b.reshape(partial, shape_of(op.results[0].type)) for partial in partials]
        return b.insert(tt.ReduceOp(partials, axis, op.body.clone())).results

    def _scan(self, b: TileBuilder, op: tt.ScanOp) -> list[SSAValue]:
        """Each chunk is scanned alone, and combined with the last element of the one before."""
        shape = shape_of(op.srcs[0].type)
        axis = op.axis.value.data
        sizes = self._chunk(max((value.type for value in op.srcs), key=words_in), axis)
        spills = [self._spill_for(value.type) for value in op.srcs]

        def scan(pieces: Pieces, window: Window) -> None:
            b = pieces.b
            starts = starts_of(window)
            done = b.index(starts[axis])
            if op.is_reversed and sizes[axis] < shape[axis]:
                starts[axis] = b.sub(shape[axis] - sizes[axis], done)
            sources = [pieces.of(each, tuple(map(Span, starts, sizes))) for each in op.srcs]
            results: Sequence[SSAValue] = b.insert(
                tt.ScanOp(sources, axis, op.body.clone(), reverse=op.is_reversed)
            ).results
            if sizes[axis] < shape[axis]:
                is_first = b.compare("eq", done, 0)
                edge = list(starts)
                edge[axis] = b.select(is_first, 0, b.add(starts[axis], sizes[axis] if op.is_reversed else -1))
                carried = [b.broadcast(spill.read(b, edge, along(sizes, axis, 1)), sizes) for spill in spills]
                combined = applied(b, op.body, [*carried, *results])
                results = [b.select(b.splat(is_first, sizes), *pair) for pair in zip(results, combined)]
            for spill, result in zip(spills, results):
                spill.write(b, result, starts)

        self._each_chunk(b, shape, sizes, scan)
        return [spill.read(b) for spill in spills]

    def _along_depth(self, b: TileBuilder, op: tt.DotOp) -> Sequence[SSAValue] | None:
        rows, cols = whole(op.result)
        depth = shape_of(op.a.type)[1]
        step = depth
        while step % 32 == 0 and step * max(rows.size, cols.size) > self._limit:
            step //= 2

        def accumulate(b: TileBuilder, start: Index, total: SSAValue) -> list[SSAValue]:
            pieces = self._pieces(b)
            span = Span(start, step)
            return [
                b.insert(tt.DotOp(pieces.of(op.a, (rows, span)), pieces.of(op.b, (span, cols)), total)).result
            ]

        return counted_loop(b, depth, step, [op.c], accumulate) if step < depth else None

    def _histogram(self, b: TileBuilder, op: tt.HistogramOp) -> Sequence[SSAValue]:
        """The sum of the chunks' histograms."""
        (size,) = shape_of(op.src.type)
        (step,) = self._chunk(op.src.type)

        def count(b: TileBuilder, start: Index, total: SSAValue) -> list[SSAValue]:
            pieces = self._pieces(b)
            operands = [pieces.of(each, (Span(start, step),)) for each in op.operands]
            return [b.add(total, b.make(tt.HistogramOp, operands, op.result.type))]

        return counted_loop(b, size, step, [b.constant(0, op.result.type)], count)

    def _gather(self, b: TileBuilder, op: tt.GatherOp) -> SSAValue:
        (spill,) = self._spilled(b, [op.src])
        axis = op.axis.value.data
        strides = row_major_strides(spill.shape)
        picks = b.binary(
            arith.MinSIOp, b.binary(arith.MaxSIOp, b.cast(op.indices, i32), 0), spill.shape[axis] - 1
        )
        offsets = b.mul(picks, strides[axis])
        return spill.read(
            b, sizes=shape_of(op.result.type), strides=along(strides, axis, 0), indices=[offsets]
        )

    def _loop_by_rows(self, b: TileBuilder, op: scf.ForOp) -> bool:
        """Run a loop that writes nothing once for each chunk of rows, if the rows are independent."""
        body = op.body.block
        widest = max((result.type for result in op.results), key=words_in)
        rows = shape_of(widest)[0]
        chunk = self._chunk(widest)
        by_rows = [shape_of(result.type)[:1] == (rows,) for result in op.results]
        if (
            op in self._row_loops
            or chunk[0] == rows
            or any(r.uses and not ok for r, ok in zip(op.results, by_rows))
        ):
            return False
        spills = {result: self._spill_for(result.type) for result in op.results if result.uses}

        def run(b: TileBuilder, start: Index) -> list[SSAValue]:
            windows = [
                (Span(start, chunk[0]), *whole(r)[1:]) if ok else whole(r)
                for r, ok in zip(op.results, by_rows)
            ]
            initial = list(map(self._pieces(b).of, op.iter_args, windows))
            block = Block(arg_types=[body.args[0].type, *(value.type for value in initial)])
            loop = b.insert(scf.ForOp(op.lb, op.ub, op.step, initial, block))
            self._row_loops.add(loop)
            pieces = Pieces(
                b.at_end(block), lambda value: self._is_large(value) or op.is_ancestor(value.owner)
            )
            pieces.known.update(zip(zip(body.args, [(), *windows]), block.args))
            pieces.b.insert(scf.YieldOp(*map(pieces.of, terminator(body).operands, windows)))
            for old, new, window in zip(op.results, loop.results, windows):
                if old in spills:
                    spills[old].write(b, new, starts_of(window))
            return []

        previous = op.prev_op
        try:
            counted_loop(b, rows, chunk[0], [], run)
        except NoSuchPiece:
            while (added := op.prev_op) is not None and added is not previous:
                erase(added)
            return False
        replace_op(
            op, *[spills[r].read(b) if r in spills else first for r, first in zip(op.results, op.iter_args)]
        )
        return True

    def _spill_carried(self, op: Operation) -> None:
        """The large values that `op` passes on are written to the workspace, and read where they arrive."""
        for channel in channels(op):
            large: list[Slot] = [slot for slot in channel.slots if self._is_large(slot.sources[0])]
            for slot in large:
                spill = self._workspace.spill_for(slot.sources[0].type)
                for (sender, _), source in zip(channel.senders, slot.sources):
                    spill.write(TileBuilder(sender), source)
                for target in slot.targets:
                    place = op.next_op if target is slot.result else channel.block and channel.block.first_op
                    assert isinstance(place, Operation)
                    target.replace_all_uses_with(spill.read(TileBuilder(place).located(op)))
            remove_slots(channel, {slot.index for slot in large})


@dataclass(frozen=True)
class SplitTilesPass(ModulePass):
    """Leave no tensor that is larger than the module's schedule allows, unless its op cannot be split.

    ```mlir
    %a = tts.read %from : !tts.view<tensor<1024xf32>>
    tts.write %to, %a
    // becomes, with `ascend.schedule = {tile_words = 256}` on the module
    scf.for %start = %c0 to %c1024 step %c256 {
      %chunk = tts.read %from_start : !tts.view<tensor<256xf32>>
      ...
    }
    ```
    """

    name = "ascend-split-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernel = kernel_of(op)
        if (schedule := ascend.recorded(op, ascend.SCHEDULE, ascend.Schedule)) is None:
            raise CompileError("the module has no schedule: run ascend-choose-schedule first")
        if schedule.tile_words < SMALLEST_CHUNK:
            raise CompileError(f"a chunk needs at least {SMALLEST_CHUNK} words, not {schedule.tile_words}")
        if largest_tensor(kernel) <= schedule.tile_words:
            return
        workspace = Workspace(kernel)
        _Splitter(schedule.tile_words, workspace).split(kernel.body.block)
        clean_up(kernel)
        if workspace.words:
            ascend.record(kernel, ascend.WORKSPACE, ascend.WorkspaceSize(workspace.words))
