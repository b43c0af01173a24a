"""Elementwise ops on tensors: each becomes a `linalg.generic` around the same op on scalars."""

from collections.abc import Sequence
from math import prod

from xdsl.dialects.builtin import TensorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.kinds import Arithmetic
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.dialects.upstream import arith
from tilewright.lowering.linalg.numbers import rewrites_numbers
from tilewright.lowering.linalg.tensors import empty, fill, insert_along, map_elements, reshape, take
from tilewright.rewriting import PatternSet, TileBuilder
from tilewright.rewriting.control_flow import moved_body
from tilewright.rewriting.patterns import Rewritten


@rewrites_numbers(Arithmetic)
def _arithmetic(b: TileBuilder, op: Operation) -> Rewritten:
    if not isinstance(op.results[0].type, TensorType):
        return None

    def body(inner: TileBuilder, *elements: SSAValue) -> Sequence[SSAValue]:
        types = [element_of(type) for type in op.result_types]
        on_scalars = op.create(operands=elements, result_types=types, properties=op.properties)
        return inner.insert(on_scalars).results

    return map_elements(b, op.operands, op.result_types, body)


@rewrites_numbers(arith.ConstantOp)
def _constant(b: TileBuilder, op: arith.ConstantOp) -> Rewritten:
    type = op.result.type
    if not isinstance(type, TensorType) or (number := arith.constant_value(op.result)) is None:
        return None
    return fill(b, b.constant(number, type.element_type), shape_of(type))


@rewrites_numbers(tt.BitcastOp)
def _bitcast(b: TileBuilder, op: tt.BitcastOp) -> Rewritten:
    element = element_of(op.results[0].type)
    return map_elements(b, op.operands, op.result_types, lambda b, x: [b.make(arith.BitcastOp, [x], element)])


@rewrites_numbers(tt.MakeRangeOp)
def _make_range(b: TileBuilder, op: tt.MakeRangeOp) -> Rewritten:
    def body(inner: TileBuilder) -> Sequence[SSAValue]:
        position = inner.cast(inner.insert(linalg.IndexOp(0)).result, element_of(op.results[0].type))
        return [inner.add(position, op.start.value.data)]

    return map_elements(b, [], op.result_types, body)


@rewrites_numbers(tt.MapElementwiseOp)
def _map_elementwise(b: TileBuilder, op: tt.MapElementwiseOp) -> Rewritten:
    body = moved_body(op.regions[0])
    pack = op.pack.value.data
    if pack == 1:
        return map_elements(b, op.operands, op.result_types, body)
    # The body takes `pack` neighbouring elements of each operand in turn: the columns of a tile that wide.
    shape = shape_of(op.results[0].type)
    rows = prod(shape) // pack
    element_types = [element_of(type) for type in op.result_types]
    tiles = [reshape(b, operand, (rows, pack)) for operand in op.operands]
    columns = [take(b, tile, 1, column) for tile in tiles for column in range(pack)]
    types = [tile_type((rows,), element) for element in element_types for _ in range(pack)]
    mapped = iter(map_elements(b, columns, types, body))
    results = []
    for element in element_types:
        tile = empty(b, tile_type((rows, pack), element))
        for column in range(pack):
            tile = insert_along(b, reshape(b, next(mapped), (rows, 1)), tile, 1, column, 1)
        results.append(reshape(b, tile, shape))
    return results


PATTERNS = PatternSet(_arithmetic, _constant, _bitcast, _make_range, _map_elementwise)
