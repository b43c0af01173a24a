"""The state that the batching rules share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.offsets import BATCHED_SCALAR
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.upstream import arith
from tilewright.limits import MAX_TILE_ELEMENTS, MAX_TILE_RANK
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.blockify.lines import Line


@dataclass(frozen=True)
class Batch:
    """A place in the batched body, and the lanes that are live there."""

    size: int
    line: Line
    varying: set[SSAValue]
    """The original values that gain the lane axis."""
    values: dict[SSAValue, SSAValue]
    """What stands for each original value."""
    rewrite: Callable[["Batch"], None]
    op: Operation
    """The original op that is being rewritten."""
    b: TileBuilder
    live: SSAValue
    """One `i1` for each lane. Wherever an op with effects runs, at least one is set."""
    is_divergent: bool = False
    """Whether a branch has switched off some of the lanes that stand for programs."""

    def rewrite_all(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self.rewrite(replace(self, op=op, b=self.b.located(op)))

    def get(self, value: SSAValue) -> SSAValue:
        return self.values.get(value, value)

    def widened(self, type: Attribute) -> Attribute:
        shape = (self.size, *shape_of(type))
        if prod(shape) > MAX_TILE_ELEMENTS or len(shape) > MAX_TILE_RANK:
            raise error_at(
                self.op,
                f"would need a {'x'.join(map(str, shape))} tile at auto-blockify-size {self.size}; "
                f"the limits are {MAX_TILE_ELEMENTS} elements and {MAX_TILE_RANK} axes",
            )
        return tile_type(shape, element_of(type))

    def type_of(self, value: SSAValue) -> Attribute:
        return self.widened(value.type) if value in self.varying else value.type

    def wide(self, value: SSAValue) -> SSAValue:
        """`value` with the lane axis, whether it varies or not."""
        if value in self.varying:
            return self.values[value]
        shape, uniform = shape_of(self.widened(value.type)), self.get(value)
        return (
            self.b.broadcast(self.b.expand_dims(uniform, 0), shape)
            if shape[1:]
            else self.b.splat(uniform, shape)
        )

    def spread(self, lanes: SSAValue, shape: Sequence[int]) -> SSAValue:
        """One scalar for each lane, repeated over a tile of `shape`."""
        return self.b.broadcast(
            self.b.with_unit_axes(lanes, (self.size, *[1] * len(shape))), (self.size, *shape)
        )

    def live_like(self, value: SSAValue) -> SSAValue:
        """The live lanes, as a mask for the batched form of `value`."""
        self.widened(tile_type(shape_of(value.type), i1))
        return self.spread(self.live, shape_of(value.type))

    def bind(self, originals: Iterable[SSAValue], twins: Iterable[SSAValue]) -> None:
        for old, new in zip(originals, twins, strict=True):
            self.values[old] = new
            new.name_hint = new.name_hint or old.name_hint

    def define(self, *results: SSAValue) -> None:
        self.bind(self.op.results, results)

    def adopt(self, op: Operation) -> None:
        """Insert `op` in place of the original, with those of its attributes that are still true."""
        pass_on_attributes(self.op, op)
        if isinstance(op, arith.TruncIOp) and not shape_of(self.op.results[0].type):
            op.attributes[BATCHED_SCALAR] = UnitAttr()
        self.define(*self.b.insert(op).results)

    def rebuild(
        self, operands: Sequence[SSAValue] | None = None, properties: Mapping[str, Attribute] | None = None
    ) -> None:
        """The same op with the lane axis on all its results and, unless others are given, on its operands."""
        op = self.op
        twin = op.create(
            operands=[self.wide(value) for value in op.operands] if operands is None else operands,
            result_types=[self.widened(type) for type in op.result_types],
            properties={**op.properties, **(properties or {})},
        )
        for region in op.regions:
            twin.add_region(copy := type(region)())
            region.clone_into(copy, 0, self.values)
        self.adopt(twin)
