"""Building a `cpu.loop` for each group of a fusion plan."""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, Region, SSAValue

from tilewright.analysis.cpu.layouts import lengths_of
from tilewright.analysis.flow import terminator
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.shapes import has_axes
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.dialects.upstream import arith
from tilewright.lowering.cpu.elements import Elements, Point
from tilewright.lowering.cpu.fusion import Fusion, Group
from tilewright.lowering.cpu.views import combined_axis, has_plain_body, is_along_rows
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import if_else, moved_body
from tilewright.rewriting.edits import erase
from tilewright.transforms.cpu.tile_accesses import get, put


def form_loops(function: Operation, *, fuses: bool) -> None:
    """Afterwards tiles are given and taken only by loops, by `scf` and by the ops that need them whole."""
    fusion = Fusion(function, fuses=fuses)
    tiles: dict[SSAValue, SSAValue] = {}
    given: dict[tuple[Group, SSAValue], SSAValue] = {}
    for group in fusion.groups:
        loop = _LoopBuilder(group, fusion, tiles).build()
        for value, tile in zip(group.outputs, loop.results):
            given[group, value] = tile
            if fusion.group_of.get(value) is group:
                tiles[value] = tile
    for access in fusion.scalar_accesses:
        b = TileBuilder(access)
        _fence_if_volatile(b, access)
        results = Elements(b, fusion, tiles).access(access, ())
        _fence_if_volatile(b, access)
        for old, new in zip(access.results, results):
            old.replace_all_uses_with(new)
    for user, position, source, maker in fusion.handovers:
        operand = source if maker is None else given[maker, source]
        if operand.type != (type := user.operands[position].type):
            operand = TileBuilder(user).make(cpu.CopyOp, [operand], type)
        user.operands[position] = operand
    for op in (*fusion.absorbed, *fusion.scalar_accesses):
        erase(op)


def _fence_if_volatile(b: TileBuilder, op: Operation) -> None:
    if isinstance(op, tts.ReadOp) and op.is_volatile:
        b.insert(cpu.FenceOp.create())


def _as_combiner(op: Operation) -> Region:
    """The body of a `tt.reduce` or a `tt.scan`, for the `cpu` op of that name."""
    end = terminator(op.regions[0].block)
    TileBuilder(end).insert(cpu.YieldOp.create(operands=end.operands))
    erase(end)
    return op.detach_region(0)


class _LoopBuilder:
    def __init__(self, group: Group, fusion: Fusion, tiles: dict[SSAValue, SSAValue]) -> None:
        assert group.before is not None
        self._group = group
        origin = group.members[-1] if group.members else group.before
        self._outside = TileBuilder(origin).before(group.before)
        types = [
            type if isinstance(type, TensorType) else TensorType(type, [1]) for type in group.outputs.values()
        ]
        self._loop = cpu.LoopOp.over(group.lengths, types)
        self._b = self._outside.at_end(self._loop.block)
        self._elements = Elements(self._b, fusion, tiles, reuses=not group.members)
        self._unset = dict(zip(group.outputs, self._loop.outputs))
        self._point: Point = tuple(self._loop.indices)
        if isinstance(origin, tt.ScanOp) and origin.is_reversed and group.members:
            axis = combined_axis(origin)
            self._point = _moved(
                self._point, axis, self._b.index_sub(group.lengths[axis] - 1, self._point[axis])
            )

    def build(self) -> cpu.LoopOp:
        group = self._group
        outside = self._outside
        for op in group.members:
            self._elements.define(op.results, self._point, self._member(self._b.located(op), op))
        # Last, so that an output can take the place of an input.
        elements = [self._elements.at(value, self._point) for value in self._unset]
        for tile, element in zip(self._unset.values(), elements):
            put(self._b, tile, self._point, group.lengths, element)
        for op in group.members[:1]:
            _fence_if_volatile(outside, op)
        outside.insert(self._loop)
        for op in group.members[:1]:
            _fence_if_volatile(outside, op)
        for value, result in zip(group.outputs, self._loop.results):
            if not has_axes(value):
                value.replace_all_uses_with(get(outside, result, (), ()))
        for op in group.followers:
            if op is not group.before:
                outside.move(op)
        return self._loop

    def _member(self, b: TileBuilder, op: Operation) -> Sequence[SSAValue]:
        if isinstance(op, ViewAccessOp):
            return self._elements.access(op, self._point)
        if not op.regions and op.results:
            return [self._elements.compute(op.results[0], op, self._point)]
        operands = [self._elements.at(operand, self._point) for operand in op.operands]
        if isinstance(op, tt.AssertOp):
            return b.insert(op.create(operands=operands, properties=op.properties)).results
        if isinstance(op, tt.MapElementwiseOp):
            return moved_body(op.body)(b, *operands)
        assert isinstance(op, tt.ReduceOp | tt.ScanOp)
        if not is_along_rows(op):
            return self._combine_rows(b, op, operands)
        if isinstance(op, tt.ScanOp):
            types = [operand.type for operand in operands]
            return b.insert(
                cpu.ScanOp.create(operands=operands, result_types=types, regions=[_as_combiner(op)])
            ).results
        outputs = [self._unset.pop(result) for result in op.results]
        return b.insert(
            cpu.ReduceOp.create(operands=[*operands, *outputs], regions=[_as_combiner(op)])
        ).results

    def _combine_rows(
        self, b: TileBuilder, op: tt.ReduceOp | tt.ScanOp, elements: list[SSAValue]
    ) -> Sequence[SSAValue]:
        """Across rows, the totals so far are in the outputs."""
        axis = combined_axis(op)
        counter = self._loop.indices[axis]
        outputs = [self._unset.pop(result) for result in op.results]
        if isinstance(op, tt.ReduceOp):
            point = earlier = (*self._point[:axis], *self._point[axis + 1 :])
        else:
            point = self._point
            previous = b.binary(arith.MaxSIOp, b.sub(counter, 1), 0)
            last = self._group.lengths[axis] - 1
            earlier = _moved(point, axis, b.index_sub(last, previous) if op.is_reversed else previous)
        lengths = lengths_of(op.results[0])

        def combined(b: TileBuilder) -> Sequence[SSAValue]:
            return moved_body(op.body)(b, *(get(b, tile, earlier, lengths) for tile in outputs), *elements)

        is_first = b.compare("eq", counter, 0)
        totals: Sequence[SSAValue]
        if has_plain_body(op):
            totals = [b.select(is_first, *pair) for pair in zip(elements, combined(b))]
        else:
            totals = if_else(b, is_first, lambda _: elements, combined).results
        for tile, total in zip(outputs, totals):
            put(b, tile, point, lengths, total)
        return totals


def _moved(point: Point, axis: int, place: Index) -> Point:
    return (*point[:axis], place, *point[axis + 1 :])
