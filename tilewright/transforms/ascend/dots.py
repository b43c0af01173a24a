"""Matrix products in the forms that the cube core takes, or else on the vector core."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.products import is_in_accumulator, is_zero, next_sum, sums_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, shape_of
from tilewright.dialects.tts.index_lists import Index
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.ascend.building import counted_loop, sliced_on, with_elements

# For each type of operand that the cube core takes: its accumulator, and what the sides are multiples of.
_CUBE_PRODUCTS: dict[Attribute, tuple[Attribute, int]] = {
    f16: (f32, 16),
    bf16: (f32, 16),
    f32: (f32, 16),
    i8: (i32, 32),
}


def _suits_cube(left: SSAValue, right: SSAValue, addend: SSAValue) -> bool:
    factor = element_of(left.type)
    accumulator, multiple = _CUBE_PRODUCTS.get(factor, (None, 1))
    if (element_of(right.type), element_of(addend.type)) != (factor, accumulator):
        return False
    shape = shape_of(addend.type)
    return len(shape) == 2 and not any(side % multiple for side in (*shape, shape_of(left.type)[1]))


def _product(b: TileBuilder, left: SSAValue, right: SSAValue, addend: SSAValue) -> SSAValue:
    shape = shape_of(addend.type)
    result = element_of(addend.type)
    if len(shape) > 2:

        def one_of_batch(b: TileBuilder, number: Index, total: SSAValue) -> list[SSAValue]:
            parts = (sliced_on(b, each, 0, number, 1) for each in (left, right, addend))
            product = _product(b, *(b.reshape(part, shape_of(part.type)[1:]) for part in parts))
            return [with_elements(b, total, b.expand_dims(product, 0), [number])]

        return counted_loop(b, shape[0], 1, [addend], one_of_batch)[0]
    if result in (f16, bf16):
        return b.cast(_product(b, left, right, b.cast(addend, f32)), result)
    if element_of(left.type) != element_of(right.type):
        left = b.cast(left, result)
        right = b.cast(right, result)
    if not _suits_cube(left, right, addend):
        return _product_on_vector_core(b, left, right, addend)
    return b.insert(tt.DotOp(left, right, addend)).result


def _product_on_vector_core(b: TileBuilder, left: SSAValue, right: SSAValue, addend: SSAValue) -> SSAValue:
    """A sum of outer products."""
    shape = shape_of(addend.type)
    element = element_of(addend.type)
    left = b.cast(left, element)
    right = b.cast(right, element)

    def step(b: TileBuilder, depth: Index, total: SSAValue) -> list[SSAValue]:
        column = sliced_on(b, left, 1, depth, 1)
        row = sliced_on(b, right, 0, depth, 1)
        return [b.add(total, b.mul(b.broadcast(column, shape), b.broadcast(row, shape)))]

    return counted_loop(b, shape_of(left.type)[1], 1, [addend], step)[0]


@rewrites(tt.DotOp)
def legalize_dot(b: TileBuilder, op: tt.DotOp) -> SSAValue | None:
    return None if _suits_cube(op.a, op.b, op.c) else _product(b, op.a, op.b, op.c)


@rewrites(tt.DotOp)
def dot_on_vector_core(b: TileBuilder, op: tt.DotOp) -> SSAValue:
    return _product_on_vector_core(b, op.a, op.b, op.c)


@rewrites(tt.DotOp, scf.ForOp)
def start_sums_from_zero(b: TileBuilder, op: Operation) -> Operation | None:
    changed = None
    for position, (*_, total) in sums_of(op):
        start = op.operands[position]
        if not is_zero(start) and not (is_in_accumulator(start) and next_sum(start)):
            op.operands[position] = b.constant(0, start.type)
            users = list(total.uses)
            corrected = b.after(op).add(total, start)
            for use in users:
                use.operation.operands[use.index] = corrected
            changed = op
    return changed


@dataclass(frozen=True)
class LegalizeDotsPass(ModulePass):
    """Leave only products of matrices that the cube core takes.

    A batch becomes a loop, and a narrow result is summed in `f32`. Other types and sizes become a loop of
    outer products.

    ```mlir
    %d = tt.dot %a, %b, %c : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf16>
    // becomes
    %wide = arith.extf %c : tensor<16x16xf16> to tensor<16x16xf32>
    %sum = tt.dot %a, %b, %wide : tensor<16x16xf16> * tensor<16x16xf16> -> tensor<16x16xf32>
    %d = arith.truncf %sum : tensor<16x16xf32> to tensor<16x16xf16>
    ```
    """

    name = "ascend-legalize-dots"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, legalize_dot)


@dataclass(frozen=True)
class ZeroAccumulatorsPass(ModulePass):
    """Start each sum of products from zero, and add any other start afterwards.

    An accumulator cannot be loaded.

    ```mlir
    %d = tt.dot %a, %b, %bias
    // becomes
    %product = tt.dot %a, %b, %zeros
    %d = arith.addf %product, %bias
    ```
    """

    name = "ascend-zero-accumulators"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, start_sums_from_zero)
