"""Ops that are better said with others: joins, insertions, and products that do not suit the cube core."""

from collections.abc import Sequence

from xdsl.dialects import tensor
from xdsl.dialects.builtin import bf16, f16, f32, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import Index, merged
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.prepare.building import (
    applied,
    compared,
    counted_loop,
    reduced,
    sliced_on,
    with_lanes,
)
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op
from tilewright.syntax.diagnostics import error_at

# For each type of operand that the cube core takes: its accumulator, and what the sides are multiples of.
_CUBE_PRODUCTS: dict[Attribute, tuple[Attribute, int]] = {
    f16: (f32, 16),
    bf16: (f32, 16),
    f32: (f32, 16),
    i8: (i32, 32),
}


def simplify(root: Operation) -> None:
    for op in operations(root):
        if (values := _simpler(TileBuilder(op), op)) is not None:
            replace_op(op, *values)


def _simpler(b: TileBuilder, op: Operation) -> Sequence[SSAValue] | None:
    shape = shape_of(op.results[0].type) if op.results else ()
    match op:
        case tensor.EmptyOp():
            return [b.constant(0, op.results[0].type)]
        case tt.JoinOp():
            return [_stacked(b, op.operands, len(shape) - 1)]
        case tt.CatOp():
            return [b.reshape(_stacked(b, op.operands, 0), shape)]
        case tt.SplitOp():
            return [b.reshape(sliced_on(b, op.src, len(shape), half, 1), shape) for half in (0, 1)]
        case tensor.InsertOp():
            return [with_lanes(b, op.dest, b.splat(op.scalar, [1] * len(shape)), op.indices)]
        case tensor.InsertSliceOp():
            sizes = op.static_sizes.get_values()
            if any(size > 1 and step != 1 for size, step in zip(sizes, op.static_strides.get_values())):
                raise error_at(op, "can replace only neighbouring lanes on an Ascend core")
            return [
                with_lanes(b, op.dest, b.reshape(op.source, sizes), merged(op.static_offsets, op.offsets))
            ]
        case tt.MapElementwiseOp():
            if op.pack.value.data != 1:
                raise error_at(op, "takes several lanes at a time, which an Ascend core cannot")
            return applied(b, op.body, op.srcs)
        case tt.AssertOp() if shape_of(op.condition.type):
            op.operands[0] = reduced(b, arith.AndIOp, op.condition)
        case tt.DotOp():
            return [_product(b, op.a, op.b, op.c)]
    return None


def _stacked(b: TileBuilder, pair: Sequence[SSAValue], axis: int) -> SSAValue:
    shape = list(shape_of(pair[0].type))
    shape.insert(axis, 2)
    return b.select(
        compared(b, shape, axis, "eq", 0), *(b.broadcast(b.expand_dims(each, axis), shape) for each in pair)
    )


def _product(b: TileBuilder, left: SSAValue, right: SSAValue, addend: SSAValue) -> SSAValue:
    shape, result = shape_of(addend.type), element_of(addend.type)
    if len(shape) > 2:

        def one_of_batch(b: TileBuilder, number: Index, total: SSAValue) -> list[SSAValue]:
            parts = (sliced_on(b, each, 0, number, 1) for each in (left, right, addend))
            product = _product(b, *(b.reshape(part, shape_of(part.type)[1:]) for part in parts))
            return [with_lanes(b, total, b.expand_dims(product, 0), [number])]

        return counted_loop(b, shape[0], 1, [addend], one_of_batch)[0]
    if result in (f16, bf16):
        return b.cast(_product(b, left, right, b.cast(addend, f32)), result)
    if element_of(left.type) != element_of(right.type):
        left, right = b.cast(left, result), b.cast(right, result)
    accumulator, multiple = _CUBE_PRODUCTS.get(element_of(left.type), (None, 1))
    if accumulator != result or any(side % multiple for side in (*shape, shape_of(left.type)[1])):
        return product_on_vector_core(b, left, right, addend)
    return b.insert(tt.DotOp(left, right, addend)).result


def product_on_vector_core(b: TileBuilder, left: SSAValue, right: SSAValue, addend: SSAValue) -> SSAValue:
    """A sum of outer products."""
    shape, element = shape_of(addend.type), element_of(addend.type)
    left, right = b.cast(left, element), b.cast(right, element)

    def step(b: TileBuilder, depth: Index, total: SSAValue) -> list[SSAValue]:
        column, row = sliced_on(b, left, 1, depth, 1), sliced_on(b, right, 0, depth, 1)
        return [b.add(total, b.mul(b.broadcast(column, shape), b.broadcast(row, shape)))]

    return counted_loop(b, shape_of(left.type)[1], 1, [addend], step)[0]
