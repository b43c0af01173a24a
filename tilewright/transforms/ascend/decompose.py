"""Ops that are better said with others: joins, splits, insertions, maps and small histograms."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, i32
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.dialects import tt
from tilewright.dialects.shapes import bit_width, element_of, shape_of
from tilewright.dialects.tts.index_lists import merged
from tilewright.dialects.upstream import arith
from tilewright.errors import CompileError
from tilewright.limits import MAX_TILE_ELEMENTS
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.builder import reduced_on
from tilewright.transforms.ascend.building import applied, compared, positions, sliced_on, with_elements

# Comparing costs in proportion to the bins, and counting on the scalar unit does not.
_FEW_BINS = 64


def _stacked(b: TileBuilder, pair: Sequence[SSAValue], axis: int) -> SSAValue:
    shape = list(shape_of(pair[0].type))
    shape.insert(axis, 2)
    return b.select(
        compared(b, shape, axis, "eq", 0), *(b.broadcast(b.expand_dims(each, axis), shape) for each in pair)
    )


@rewrites(tensor.EmptyOp)
def empty_as_zeros(b: TileBuilder, op: tensor.EmptyOp) -> SSAValue:
    return b.constant(0, op.results[0].type)


@rewrites(tt.JoinOp)
def join_as_select(b: TileBuilder, op: tt.JoinOp) -> SSAValue:
    return _stacked(b, op.operands, len(shape_of(op.operands[0].type)))


@rewrites(tt.CatOp)
def cat_as_select(b: TileBuilder, op: tt.CatOp) -> SSAValue:
    return b.reshape(_stacked(b, op.operands, 0), shape_of(op.results[0].type))


@rewrites(tt.SplitOp)
def split_as_slices(b: TileBuilder, op: tt.SplitOp) -> list[SSAValue]:
    shape = shape_of(op.results[0].type)
    return [b.reshape(sliced_on(b, op.src, len(shape), half, 1), shape) for half in (0, 1)]


@rewrites(tensor.InsertOp)
def insert_as_select(b: TileBuilder, op: tensor.InsertOp) -> SSAValue:
    return with_elements(b, op.dest, b.splat(op.scalar, [1] * len(op.indices)), op.indices)


@rewrites(tensor.InsertSliceOp)
def insert_slice_as_select(b: TileBuilder, op: tensor.InsertSliceOp) -> SSAValue:
    sizes = op.static_sizes.get_values()
    if any(size > 1 and step != 1 for size, step in zip(sizes, op.static_strides.get_values())):
        raise CompileError("can replace only neighbouring elements on an Ascend core")
    return with_elements(b, op.dest, b.reshape(op.source, sizes), merged(op.static_offsets, op.offsets))


@rewrites(tt.MapElementwiseOp)
def map_on_whole_tensors(b: TileBuilder, op: tt.MapElementwiseOp) -> list[SSAValue]:
    if op.pack.value.data != 1:
        raise CompileError("takes several elements at a time, which an Ascend core cannot")
    return applied(b, op.body, op.srcs)


@rewrites(tt.AssertOp)
def assert_one_condition(b: TileBuilder, op: tt.AssertOp) -> Operation | None:
    if not shape_of(op.condition.type):
        return None
    op.operands[0] = b.reduce_all(arith.AndIOp, op.condition)
    return op


@rewrites(tt.GatherOp, tt.HistogramOp)
def widen_unsigned_indices(b: TileBuilder, op: Operation) -> Operation | None:
    """A narrow index has no sign, and a tile would hold it with one."""
    position = 1 if isinstance(op, tt.GatherOp) else 0
    indices = op.operands[position]
    if bit_width(element_of(indices.type)) >= 32:
        return None
    op.operands[position] = b.cast(indices, i32, signed=False)
    return op


@rewrites(tt.HistogramOp)
def count_by_comparing(b: TileBuilder, op: tt.HistogramOp) -> SSAValue | None:
    """Compares each element with every bin, and sums the matches."""
    (bins,) = shape_of(op.result.type)
    (size,) = shape_of(op.src.type)
    is_of_words = element_of(op.src.type) == element_of(op.result.type) == i32
    if not is_of_words or bins > _FEW_BINS or bins * size > MAX_TILE_ELEMENTS:
        return None
    numbers = b.reshape(b.select(op.mask, op.src, -1) if op.mask else op.src, [1, size])
    shape = bins, size
    matches = b.compare("eq", b.broadcast(positions(b, shape, 0), shape), b.broadcast(numbers, shape))
    return reduced_on(b, arith.AddiOp, b.cast(matches, i32, signed=False), 1)


DECOMPOSITIONS = PatternSet(
    empty_as_zeros,
    join_as_select,
    cat_as_select,
    split_as_slices,
    insert_as_select,
    insert_slice_as_select,
    map_on_whole_tensors,
    assert_one_condition,
    widen_unsigned_indices,
    count_by_comparing,
)


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Say joins, splits, insertions, maps and small histograms with selects, slices and plain arithmetic.

    ```mlir
    %pairs = tt.join %a, %b : tensor<8xf32> -> tensor<8x2xf32>
    // becomes
    %is_first = arith.cmpi eq, %columns, %zero : tensor<1x2xi32>
    ...
    %pairs = arith.select %all_first, %a_twice, %b_twice : tensor<8x2xi1>, tensor<8x2xf32>
    ```
    """

    name = "ascend-decompose"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, DECOMPOSITIONS)
