"""The blockify loop: an op that cannot be batched runs once for each live lane, as it was written."""

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, UnitAttr, i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import captured_values
from tilewright.analysis.offsets import is_integer
from tilewright.analysis.origins import is_pointer
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.rewriting import TileBuilder
from tilewright.transforms.blockify.batch import Batch
from tilewright.transforms.undefined import zeros

LOOP_TAG = "auto_blockify_loop"
_DEEPEST_RECOMPUTATION = 24
_INDEX = IndexType()


def run_lane_by_lane(batch: Batch) -> None:
    op, b = batch.op, batch.b
    types = [batch.widened(type) for type in op.result_types]
    body = Block(arg_types=[_INDEX, *types])
    bounds = b.constant(0, _INDEX), b.cast(batch.line.length, _INDEX), b.constant(1, _INDEX)
    loop = b.insert(scf.ForOp(*bounds, _first_tiles(batch, types), body))
    loop.attributes[LOOP_TAG] = UnitAttr()
    index, *tiles = body.args
    b = b.at_end(body)
    if batch.is_divergent:
        taken, skipped = Block(), Block()
        branch = b.insert(
            scf.IfOp(b.make(tensor.ExtractOp, [batch.live, index], i1), types, [taken], [skipped])
        )
        b.insert(scf.YieldOp(*branch.results))
        b.at_end(skipped).insert(scf.YieldOp(*tiles))
        b = b.at_end(taken)
    lane = _Lane(batch, b, index)
    results = lane.clone(op, {value: lane.value(value) for value in (*op.operands, *captured_values(op))})
    b.insert(scf.YieldOp(*map(lane.stored, results, tiles)))
    batch.define(*loop.results)


def _first_tiles(batch: Batch, types: list[Attribute]) -> list[SSAValue]:
    """What the lanes that do not run are left with. A pointer that a loop carries keeps its base that way."""
    if isinstance(batch.op, scf.ForOp):
        return [batch.wide(value) for value in batch.op.iter_args]
    return [zeros(batch.b, type) for type in types]


class _Lane:
    """The values of one program of the group."""

    def __init__(self, batch: Batch, b: TileBuilder, index: SSAValue) -> None:
        self._batch, self._b, self._index = batch, b, index
        self._values: dict[SSAValue, SSAValue] = {}

    def clone(self, op: Operation, operands: dict[SSAValue, SSAValue]) -> tuple[SSAValue, ...]:
        twin = self._b.insert(op.clone(operands))
        twin.location = op.location
        return twin.results

    def value(self, value: SSAValue, depth: int = 0) -> SSAValue:
        if value not in self._batch.varying:
            return self._batch.get(value)
        if value not in self._values:
            self._values[value] = self._recomputed(value, depth) or self._extracted(value)
        return self._values[value]

    def _recomputed(self, value: SSAValue, depth: int) -> SSAValue | None:
        """Addresses and masks are worked out anew: cut out of a batched tile they would lose their form."""
        op, b, line = value.owner, self._b, self._batch.line
        if isinstance(op, tt.GetProgramIdOp):
            return line.id_at(b, op.axis_number, b.cast(self._index, i32))
        if not isinstance(op, Operation) or op.regions or not is_pure(op) or depth == _DEEPEST_RECOMPUTATION:
            return None
        is_address = all(is_integer(type) or is_pointer(type) for type in (*op.operand_types, value.type))
        if not is_address or len(op.results) > 1 or isinstance(op, (tt.DotOp, tt.HistogramOp)):
            return None
        return self.clone(op, {operand: self.value(operand, depth + 1) for operand in op.operands})[0]

    def _extracted(self, value: SSAValue) -> SSAValue:
        tile = self._batch.get(value)
        if not shape_of(value.type):
            return self._b.make(tensor.ExtractOp, [tile, self._index], value.type)
        return self._slice(tensor.ExtractSliceOp, [tile], value.type, value.type)

    def stored(self, value: SSAValue, tile: SSAValue) -> SSAValue:
        """`tile` with `value` in this lane."""
        if not shape_of(value.type):
            return self._b.make(tensor.InsertOp, [value, tile, self._index], tile.type)
        return self._slice(tensor.InsertSliceOp, [value, tile], value.type, tile.type)

    def _slice(
        self, kind: type[Operation], tiles: list[SSAValue], part: Attribute, result: Attribute
    ) -> SSAValue:
        shape = shape_of(part)
        lists = {
            "static_offsets": [DYNAMIC_INDEX, *[0] * len(shape)],
            "static_sizes": [1, *shape],
            "static_strides": [1, *[1] * len(shape)],
        }
        properties: dict[str, Attribute] = {
            name: DenseArrayBase.from_list(i64, data) for name, data in lists.items()
        }
        properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [*[1] * len(tiles), 1, 0, 0])
        op = kind.create(operands=[*tiles, self._index], result_types=[result], properties=properties)
        return self._b.insert(op).results[0]
