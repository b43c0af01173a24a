"""The blockify loop: an op that has no wide form runs once for each live program, as it was written."""

from collections.abc import Sequence

from xdsl.dialects import scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, UnitAttr, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import captured_values
from tilewright.analysis.offsets import is_integer
from tilewright.analysis.origins import is_pointer
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop, if_else
from tilewright.rewriting.conversion import PackOp
from tilewright.transforms.blockify.batch import packed_results, request_wide, wide_type
from tilewright.transforms.blockify.programs import Programs
from tilewright.transforms.undefined import zeros

LOOP_TAG = "auto_blockify_loop"
_DEEPEST_RECOMPUTATION = 24


def loop_over_programs(b: TileBuilder, op: Operation, programs: Programs) -> None:
    def run(inner: TileBuilder, index: SSAValue, tiles: Sequence[SSAValue]) -> Sequence[SSAValue]:
        program = _Program(programs, op, b, inner, index)
        inputs = {value: program.value(value) for value in (*op.operands, *captured_values(op))}
        return list(map(program.stored, program.clone(op, inputs), tiles))

    def body(inner: TileBuilder, index: SSAValue, *tiles: SSAValue) -> Sequence[SSAValue]:
        if not programs.is_divergent:
            return run(inner, index, tiles)
        is_live = inner.make(tensor.ExtractOp, [programs.live, index], i1)
        return if_else(inner, is_live, lambda taken: run(taken, index, tiles), lambda _: tiles).results

    count = b.index(programs.segment.length)
    loop = for_loop(b, 0, count, _first_tiles(b, op, programs.size), body)
    loop.attributes[LOOP_TAG] = UnitAttr()
    b.replace(op, *packed_results(b, op, loop.results))


def _first_tiles(b: TileBuilder, op: Operation, size: int) -> list[SSAValue]:
    """What the programs that do not run are left with. A pointer that a loop carries so keeps its base."""
    if isinstance(op, scf.ForOp):
        return [request_wide(b, op, value, size) for value in op.iter_args]
    return [zeros(b, wide_type(op, type, size)) for type in op.result_types]


class _Program:
    """The values of one program of the batch."""

    def __init__(
        self, programs: Programs, op: Operation, outside: TileBuilder, b: TileBuilder, index: SSAValue
    ) -> None:
        self._programs = programs
        self._op = op
        self._outside = outside
        self._b = b
        self._index = index
        self._values: dict[SSAValue, SSAValue] = {}

    def clone(self, op: Operation, operands: dict[SSAValue, SSAValue]) -> tuple[SSAValue, ...]:
        return self._b.located(op).insert(op.clone(operands)).results

    def value(self, value: SSAValue, depth: int = 0) -> SSAValue:
        if not self._programs.differ_in(value):
            return value
        if value not in self._values:
            self._values[value] = self._recomputed(value, depth) or self._extracted(value)
        return self._values[value]

    def _recomputed(self, value: SSAValue, depth: int) -> SSAValue | None:
        """Addresses and masks are worked out anew: cut out of a wide tile they would lose their form."""
        op = value.owner
        if isinstance(op, tt.GetProgramIdOp):
            return self._programs.segment.id_at(self._b, op.axis_number, self._b.cast(self._index, i32))
        if not isinstance(op, Operation) or op.regions or not is_pure(op) or depth == _DEEPEST_RECOMPUTATION:
            return None
        is_address = all(is_integer(type) or is_pointer(type) for type in (*op.operand_types, value.type))
        if not is_address or len(op.results) > 1 or isinstance(op, (PackOp, tt.DotOp, tt.HistogramOp)):
            return None
        return self.clone(op, {operand: self.value(operand, depth + 1) for operand in op.operands})[0]

    def _extracted(self, value: SSAValue) -> SSAValue:
        tile = request_wide(self._outside, self._op, value, self._programs.size)
        if not shape_of(value.type):
            return self._b.make(tensor.ExtractOp, [tile, self._index], value.type)
        return self._slice(tensor.ExtractSliceOp, [tile], value.type, value.type)

    def stored(self, value: SSAValue, tile: SSAValue) -> SSAValue:
        """`tile` with `value` as this program's part."""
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
