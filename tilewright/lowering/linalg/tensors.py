"""Building linalg and tensor ops. Where Triton has a scalar in place of a rank-0 tensor, so do these."""

from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, ArrayAttr, IntegerAttr, TensorType, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.utils import split_dynamic_index_list
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap

from tilewright.dialects.shapes import element_of, shape_of, tensor_type, tile_type
from tilewright.dialects.tts.index_lists import Index, i32_array
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import Body, region

Axes = tuple[int | None, ...]
"""The loop that indexes each axis of an operand, or `None` for index zero."""

VIEWS = (tensor.ExtractSliceOp, tensor.ExpandShapeOp, tensor.CollapseShapeOp)
"""The ops whose result bufferizes to a view of their operand."""


class _GenericOfSeveralResults(linalg.GenericOp):
    """Printed in generic form, because xDSL cannot read its own custom form of these."""

    print = Operation.print


def empty(b: TileBuilder, type: Attribute) -> SSAValue:
    return b.make(tensor.EmptyOp, [], type)


def fill(b: TileBuilder, scalar: SSAValue, shape: Sequence[int]) -> SSAValue:
    type = tensor_type(tuple(shape), scalar.type)
    return b.insert(linalg.FillOp([scalar], [empty(b, type)], [type])).results[0]


def uniform(value: SSAValue) -> SSAValue | None:
    """The scalar that all elements of `value` are known to hold."""
    if not isinstance(value.type, TensorType):
        return value
    return value.owner.operands[0] if isinstance(value.owner, linalg.FillOp) else None


@cache
def _indexing_maps(loops: int, operands: tuple[Axes, ...]) -> ArrayAttr[AffineMapAttr]:
    def term(loop: int | None) -> AffineExpr:
        return AffineExpr.constant(0) if loop is None else AffineExpr.dimension(loop)

    return ArrayAttr(AffineMapAttr(AffineMap(loops, 0, tuple(map(term, axes)))) for axes in operands)


@cache
def _iterators(loops: int, reduced: int | None) -> ArrayAttr[IteratorTypeAttr]:
    kinds = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()
    return ArrayAttr(kinds[loop == reduced] for loop in range(loops))


def generic(
    b: TileBuilder,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    body: Body,
    axes: Sequence[Axes] = (),
    reduced: int | None = None,
) -> Operation:
    """A `linalg.generic`. Without `axes`, every operand is indexed by all loops in order."""
    operands = [*inputs, *outputs]
    loops = len(shape_of(operands[-1].type)) + (reduced is not None)
    maps = _indexing_maps(loops, tuple(axes) or (tuple(range(loops)),) * len(operands))
    block = region(b, [element_of(value.type) for value in operands], body, linalg.YieldOp)
    types = [value.type for value in outputs]
    kind = linalg.GenericOp if len(outputs) <= 1 else _GenericOfSeveralResults
    properties: dict[str, Attribute] = {
        "indexing_maps": maps,
        "iterator_types": _iterators(loops, reduced),
        "operandSegmentSizes": i32_array(len(inputs), len(outputs)),
    }
    # xDSL's constructor would copy and verify these attributes each time.
    op = kind.create(operands=operands, result_types=types, properties=properties, regions=[block])
    return b.insert(op)


def map_elements(
    b: TileBuilder, operands: Sequence[SSAValue], types: Sequence[Attribute], body: Body
) -> Sequence[SSAValue]:
    """Apply `body` to each element of `operands`. It sees a uniform operand directly, not as an input."""
    if not isinstance(types[0], TensorType):
        return body(b, *operands)
    scalars = [uniform(value) for value in operands]
    inputs = [value for value, scalar in zip(operands, scalars) if scalar is None]

    def on_elements(inner: TileBuilder, *arguments: SSAValue) -> Sequence[SSAValue]:
        elements = iter(arguments)
        return body(inner, *(scalar or next(elements) for scalar in scalars))

    return generic(b, inputs, [empty(b, type) for type in types], on_elements).results


def extract(b: TileBuilder, source: SSAValue, position: Sequence[Index]) -> SSAValue:
    return b.make(tensor.ExtractOp, [source, *(b.index(at) for at in position)], element_of(source.type))


def element_at(b: TileBuilder, tile: SSAValue, position: Sequence[Index]) -> SSAValue:
    """One element of a scalar, or of a tile that has size one on the axes that it does not depend on."""
    shape = shape_of(tile.type)
    return uniform(tile) or extract(b, tile, [at if size > 1 else 0 for at, size in zip(position, shape)])


def extract_slice(
    b: TileBuilder, source: SSAValue, offsets: Sequence[Index], sizes: Sequence[Index]
) -> SSAValue:
    shape = shape_of(source.type)
    if tuple(sizes) == shape:
        return source
    type = tensor.ExtractSliceOp.infer_result_type(TensorType(element_of(source.type), shape), sizes)
    return b.insert(tensor.ExtractSliceOp(source, offsets, sizes, [1] * len(shape), type)).result


def with_entry(entries: Sequence[Index], axis: int, entry: Index) -> list[Index]:
    return [*entries[:axis], entry, *entries[axis + 1 :]]


def slice_along(b: TileBuilder, whole: SSAValue, axis: int, at: Index, size: Index) -> SSAValue:
    shape = shape_of(whole.type)
    return extract_slice(b, whole, with_entry([0] * len(shape), axis, at), with_entry(shape, axis, size))


def insert_along(
    b: TileBuilder, part: SSAValue, whole: SSAValue, axis: int, at: Index, size: Index
) -> SSAValue:
    """`whole` with `part` from position `at` of `axis` on.

    Both have one rank: MLIR 22's vectoriser writes along the wrong axis if a slice leaves one out.
    """
    shape = shape_of(whole.type)
    offsets, dynamic_offsets = split_dynamic_index_list(with_entry([0] * len(shape), axis, at), DYNAMIC_INDEX)
    sizes, dynamic_sizes = split_dynamic_index_list(with_entry(shape, axis, size), DYNAMIC_INDEX)
    strides = [1] * len(shape)
    op = tensor.InsertSliceOp.get(part, whole, sizes, offsets, strides, dynamic_offsets, dynamic_sizes)
    return b.insert(op).result


def take(b: TileBuilder, whole: SSAValue, axis: int, at: Index) -> SSAValue:
    """The elements of `whole` at one position of `axis`, without that axis."""
    shape = shape_of(whole.type)
    if len(shape) == 1:
        return extract(b, whole, [at])
    offsets = with_entry([0] * len(shape), axis, at)
    sizes = with_entry(shape, axis, 1)
    type = tile_type(shape[:axis] + shape[axis + 1 :], element_of(whole.type))
    return b.insert(tensor.ExtractSliceOp(whole, offsets, sizes, [1] * len(shape), type)).result


@lru_cache(maxsize=4096)
def _groups(coarse: tuple[int, ...], fine: tuple[int, ...]) -> ArrayAttr[ArrayAttr[IntegerAttr]] | None:
    """The neighbouring axes of `fine` that make up each axis of `coarse`, if there are such."""
    groups: list[range] = []
    start = 0
    for later, size in zip(reversed(range(len(coarse))), coarse):
        stops = range(start + 1, len(fine) - later + 1) if later else [len(fine)]
        stop = next((stop for stop in stops if prod(fine[start:stop]) == size), None)
        if stop is None:
            return None
        groups.append(range(start, stop))
        start = stop
    return ArrayAttr(ArrayAttr(IntegerAttr(axis, i64) for axis in group) for group in groups)


def reshape(b: TileBuilder, source: SSAValue, shape: Sequence[int]) -> SSAValue:
    """One collapse or one expansion where that is enough, and otherwise both, by way of one axis."""
    old = shape_of(source.type)
    type = tensor_type(tuple(shape), element_of(source.type))
    if source.type == type:
        return source
    if isinstance(source.owner, tensor.ExpandShapeOp) and source.owner.src.type == type:
        return source.owner.src
    if (scalar := uniform(source)) is not None:
        return fill(b, scalar, shape)
    if len(shape) < len(old) and (groups := _groups(tuple(shape), old)) is not None:
        return b.make(tensor.CollapseShapeOp, [source], type, reassociation=groups)
    if len(shape) > len(old) and (groups := _groups(old, tuple(shape))) is not None:
        return b.insert(tensor.ExpandShapeOp(source, [], groups, shape, type)).result
    return reshape(b, reshape(b, source, [prod(old)]), shape)
