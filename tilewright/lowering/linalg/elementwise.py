"""Lane-wise ops on tensors: each becomes a `linalg.generic` around the same op on scalars."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.upstream import arith, math, tensor_arith
from tilewright.lowering.linalg.rules import Lowered, Rules
from tilewright.lowering.linalg.tensors import empty, fill, insert_along, map_lanes, moved_body, reshape, take
from tilewright.rewriting import TileBuilder

RULES = Rules()


@RULES.of(*arith.Arith.operations, *math.Math.operations, *tensor_arith.OPS, *math.OPS)
def _elementwise(b: TileBuilder, op: Operation) -> Lowered:
    if not isinstance(op.results[0].type, TensorType):
        return None

    def body(inner: TileBuilder, *lanes: SSAValue) -> Sequence[SSAValue]:
        types = [element_of(type) for type in op.result_types]
        return inner.insert(op.create(operands=lanes, result_types=types, properties=op.properties)).results

    return map_lanes(b, op.operands, op.result_types, body)


@RULES.of(arith.ConstantOp)
def _constant(b: TileBuilder, op: arith.ConstantOp) -> Lowered:
    type = op.result.type
    if not isinstance(type, TensorType) or (number := arith.constant_value(op.result)) is None:
        return None
    return fill(b, b.constant(number, type.element_type), shape_of(type))


@RULES.of(tt.BitcastOp)
def _bitcast(b: TileBuilder, op: tt.BitcastOp) -> Lowered:
    element = element_of(op.results[0].type)
    return map_lanes(b, op.operands, op.result_types, lambda b, x: [b.make(arith.BitcastOp, [x], element)])


@RULES.of(tt.MakeRangeOp)
def _make_range(b: TileBuilder, op: tt.MakeRangeOp) -> Lowered:
    def body(inner: TileBuilder) -> Sequence[SSAValue]:
        lane = inner.cast(inner.insert(linalg.IndexOp(0)).result, element_of(op.results[0].type))
        return [inner.add(lane, start) if (start := op.start.value.data) else lane]

    return map_lanes(b, [], op.result_types, body)


@RULES.of(tt.MapElementwiseOp)
def _map_elementwise(b: TileBuilder, op: tt.MapElementwiseOp) -> Lowered:
    body, pack = moved_body(op.regions[0]), op.pack.value.data
    if pack == 1:
        return map_lanes(b, op.operands, op.result_types, body)
    # The body takes `pack` neighbouring lanes of each operand in turn: the columns of a tile that wide.
    shape = shape_of(op.results[0].type)
    rows, elements = prod(shape) // pack, [element_of(type) for type in op.result_types]
    tiles = [reshape(b, operand, (rows, pack)) for operand in op.operands]
    columns = [take(b, tile, 1, column) for tile in tiles for column in range(pack)]
    types = [tile_type((rows,), element) for element in elements for _ in range(pack)]
    mapped = iter(map_lanes(b, columns, types, body))
    results = []
    for element in elements:
        tile = empty(b, tile_type((rows, pack), element))
        for column in range(pack):
            tile = insert_along(b, next(mapped), tile, 1, column)
        results.append(reshape(b, tile, shape))
    return results
