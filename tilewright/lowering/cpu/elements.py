"""Building the scalar ops that give one element of a tile, inside the body of a loop."""

from collections.abc import Mapping, Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, StringAttr, i8, i32, i64
from xdsl.dialects.utils import get_dynamic_index_list
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.cpu.layouts import squeezed
from tilewright.analysis.views import view_of
from tilewright.dialects import cpu, tt, tts
from tilewright.dialects.shapes import element_of, has_axes, shape_of
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.dialects.upstream import arith
from tilewright.lowering.cpu.fusion import Fusion
from tilewright.lowering.cpu.views import unrenamed
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.cpu.tile_accesses import get, terms_of

Point = tuple[Index, ...]
"""A place on each axis that is longer than one."""


def clamped(b: TileBuilder, place: Index, length: int) -> Index:
    """An index out of range gives some element of the tile, and never other memory."""
    if isinstance(place, int):
        return min(place % (1 << 64), length - 1)
    return b.binary(arith.MinUIOp, b.cast(place, INDEX, signed=False), length - 1)


def slice_corner(
    b: TileBuilder, op: tensor.ExtractSliceOp | tensor.InsertSliceOp, whole: SSAValue
) -> list[Index]:
    if op.sizes or op.strides or not has_axes(op.source) or not has_axes(op.result):
        raise error_at(op, "needs static sizes and strides, and tensors with axes, on the native engine")
    offsets = get_dynamic_index_list(op.static_offsets.get_values(), op.offsets, DYNAMIC_INDEX)
    axes = zip(offsets, shape_of(whole.type), op.static_sizes.get_values(), op.static_strides.get_values())
    return [clamped(b, offset, length - (size - 1) * stride) for offset, length, size, stride in axes]


def inlined(b: TileBuilder, body: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    """What a copy of `body` yields."""
    values: dict[SSAValue, SSAValue] = dict(zip(body.args, arguments, strict=True))
    *ops, end = body.ops
    for op in ops:
        b.located(op).insert(op.clone(values))
    return [values.get(value, value) for value in end.operands]


def unsqueezed(point: Point, shape: Sequence[int]) -> list[Index]:
    places = iter(point)
    return [0 if length == 1 else next(places) for length in shape]


class Elements:
    def __init__(
        self, b: TileBuilder, fusion: Fusion, tiles: Mapping[SSAValue, SSAValue], *, reuses: bool = False
    ) -> None:
        """`tiles` has the outputs of earlier loops. With `reuses`, none of them is computed again."""
        self._reuses = reuses
        self._b = b
        self._fusion = fusion
        self._tiles = tiles
        self._known: dict[tuple[SSAValue, Point], SSAValue] = {}
        self._shared: dict[tuple[str, Index, Index], SSAValue] = {}

    def define(self, values: Sequence[SSAValue], point: Point, elements: Sequence[SSAValue]) -> None:
        self._known.update(((value, point), element) for value, element in zip(values, elements))

    def at(self, value: SSAValue, point: Point) -> SSAValue:
        if not has_axes(value):
            return value
        value = unrenamed(value)
        if (value, point) not in self._known:
            if value in self._fusion.costs and not (self._reuses and value in self._tiles):
                assert isinstance(value.owner, Operation)
                self._known[value, point] = self.compute(value, value.owner, point)
            else:
                self._known[value, point] = self._from_memory(value, point, shape_of(value.type))
        return self._known[value, point]

    def _from_memory(self, value: SSAValue, point: Point, shape: Sequence[int]) -> SSAValue:
        return get(self._b, self._tiles.get(value, value), point, squeezed(shape, shape))

    def _spread(self, user: Operation, value: SSAValue, places: Sequence[Index]) -> SSAValue:
        """The element of `value` at `places`, which has an entry for each of its axes."""
        if not has_axes(value):
            return value
        point = squeezed(places, shape_of(value.type))
        value = unrenamed(value)
        if (value, point) not in self._known and not self._fusion.is_repeated_under(user, value):
            self._known[value, point] = self._from_memory(value, point, shape_of(value.type))
        return self.at(value, point)

    def compute(self, result: SSAValue, op: Operation, point: Point) -> SSAValue:
        b = self._b.located(op)
        type = element_of(result.type)
        if isinstance(op, arith.ConstantOp):
            number = arith.constant_value(result)
            assert number is not None
            return b.constant(number, type)
        if isinstance(op, tt.SplatOp):
            return op.operands[0]
        if isinstance(op, tt.MakeRangeOp):
            return b.add(b.cast(b.index(point[0] if point else 0), i32), op.start.value.data)
        if isinstance(op, tt.ReshapeOp):
            return self._from_memory(unrenamed(op.src), point, shape_of(result.type))
        if (moved := self._moved(b, result, op, unsqueezed(point, shape_of(result.type)))) is not None:
            return moved
        operands = [self.at(operand, point) for operand in op.operands]
        return b.make(op.__class__, operands, type, **op.properties)

    def _moved(self, b: TileBuilder, result: SSAValue, op: Operation, places: list[Index]) -> SSAValue | None:
        source = op.operands[0]
        if isinstance(op, tt.BroadcastOp):
            return self._spread(op, source, places)
        if isinstance(op, tt.TransOp):
            order = op.order.get_values()
            return self._spread(op, source, [places[order.index(axis)] for axis in range(len(order))])
        if isinstance(op, tt.SplitOp):
            return self._spread(op, source, [*places, op.results.index(result)])
        if isinstance(op, tt.JoinOp):
            left, right = (self._spread(op, half, places[:-1]) for half in op.operands)
            return b.select(b.compare("eq", b.cast(b.index(places[-1]), i32), 0), left, right)
        if isinstance(op, tt.GatherOp):
            axis = op.axis.value.data
            index = self.at(op.indices, squeezed(places, shape_of(result.type)))
            places[axis] = clamped(b, index, shape_of(source.type)[axis])
            return self._spread(op, source, places)
        if isinstance(op, tensor.ExtractSliceOp):
            within = unsqueezed(squeezed(places, shape_of(result.type)), op.static_sizes.get_values())
            steps = map(b.index_mul, within, op.static_strides.get_values())
            return self._spread(op, source, list(map(b.index_add, slice_corner(b, op, source), steps)))
        if isinstance(op, tt.ReduceOp):
            axis = op.axis.value.data
            points = ([*places[:axis], at, *places[axis:]] for at in range(shape_of(source.type)[axis]))
            total, *others = (self._spread(op, source, each) for each in points)
            for other in others:
                (total,) = inlined(b, op.body.block, [total, other])
            return total
        return None

    # Accesses

    def _once(self, name: str, lhs: Index, rhs: Index) -> SSAValue:
        """A product or a comparison, which the accesses of one loop often share."""
        if (name, lhs, rhs) not in self._shared:
            operands = self._b.index(lhs), self._b.index(rhs)
            self._shared[name, lhs, rhs] = (
                self._b.mul(*operands) if name == "mul" else self._b.compare(name, *operands)
            )
        return self._shared[name, lhs, rhs]

    def _part(self, access: Operation, value: SSAValue, point: Point) -> SSAValue:
        shape = view_of(access).shape
        if shape_of(value.type) == shape:
            return self.at(value, point)
        return self._spread(access, value, unsqueezed(point, shape))

    def access(self, op: Operation, point: Point) -> Sequence[SSAValue]:
        b = self._b.located(op)
        view = view_of(op)
        places: list[Index] = [view.offset]
        strides = [1]
        masks = []
        for place, stride, lower, upper, size in zip(
            unsqueezed(point, view.shape), view.strides, view.lower, view.upper, view.shape
        ):
            places.append(
                place if isinstance(stride, int) or place == 0 else self._once("mul", place, stride)
            )
            strides.append(stride if isinstance(stride, int) else 1)
            masks += [self._once("sge", place, lower)] if lower != 0 else []
            masks += [self._once("slt", place, upper)] if upper != size else []
        terms = terms_of(b, places, strides)
        terms += [(self._part(op, index, point), 1) for index in view.indices]
        masks += [self._part(op, mask, point) for mask in view.masks]
        base = view.base or b.make(tt.IntToPtrOp, [b.constant(0, i64)], tt.PointerType(i8))
        values = [self.at(value, point) for value in op.operands[1:]]
        if isinstance(op, tts.ReadOp):
            new: Operation = cpu.LoadOp.at(
                base, terms, masks, values or [b.constant(0, view.element)], view.element
            )
        elif isinstance(op, tts.WriteOp):
            new = cpu.StoreOp.at(base, terms, masks, values)
        elif isinstance(op, tts.AtomicRMWOp):
            new = cpu.AtomicRMWOp.at(base, terms, masks, values, view.element, kind=StringAttr(op.kind))
        else:
            new = cpu.AtomicCASOp.at(base, terms, masks, values, view.element)
        return b.insert(new).results
