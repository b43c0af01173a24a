"""Rewrites that put the structured level in the shape that CPUs are fast at."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import AnyFloat, ModuleOp, bf16, f32, f64
from xdsl.ir import Attribute, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width, element_of, shape_of, tile_type
from tilewright.lowering.llvm.accumulators import reduce_in_loop
from tilewright.lowering.llvm.tiles import squeezed
from tilewright.lowering.llvm.transposes import turn_back
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import replace_op

_PAIRED_LANES = 16
_SHORTEST_TRANSPOSED_AXIS = 4


@dataclass(frozen=True)
class PrepareNativePass(ModulePass):
    """Make accesses contiguous along their last axis, shrink accumulators and widen the operands of `dot`."""

    name = "tts-prepare-native"

    multiplies_bf16: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in operations(op):
            if isinstance(inner, tts.ReadOp | tts.WriteOp):
                _turn_contiguous(inner)
            elif isinstance(inner, tt.DotOp):
                _widen_dot(inner, self.multiplies_bf16)
        for inner in operations(op):
            if isinstance(inner, tt.ReduceOp):
                reduce_in_loop(inner)
        for inner in operations(op):
            if isinstance(inner, tt.TransOp | tt.ReduceOp):
                turn_back(inner)


def _turn_contiguous(access: tts.ReadOp | tts.WriteOp) -> None:
    """Swap a contiguous axis to the end. Transposing in registers is far cheaper than gathering."""
    view = view_of(access)
    axes = squeezed(range(len(view.shape)), view.shape)
    contiguous = [
        axis
        for axis in axes
        if view.strides[axis] == 1 and all(shape_of(index.type)[axis] == 1 for index in view.indices)
    ]
    if not contiguous or contiguous[-1] == axes[-1] or view.shape[contiguous[-1]] < _SHORTEST_TRANSPOSED_AXIS:
        return
    order = list(range(len(view.shape)))
    order[contiguous[-1]], order[axes[-1]] = axes[-1], contiguous[-1]
    b = TileBuilder(access)

    def turned(value: SSAValue) -> SSAValue:
        shape = shape_of(value.type)
        if sum(length > 1 for length in shape) > 1:
            return b.transpose(value, order)
        return b.reshape(value, [shape[axis] for axis in order]) if shape else value

    strides, lower, upper = (
        [each[axis] for axis in order] for each in (view.strides, view.lower, view.upper)
    )
    new = tts.ViewOp(
        tile_type((view.shape[axis] for axis in order), view.element),
        view.base,
        offset=view.offset,
        strides=strides,
        lower=lower,
        upper=upper,
        indices=list(map(turned, view.indices)),
        masks=list(map(turned, view.masks)),
        runs=sorted(order[axis] for axis in view.runs),
    )
    b.insert(new)
    if isinstance(access, tts.WriteOp):
        b.insert(tts.WriteOp(new.result, turned(access.value)))
        replace_op(access)
    else:
        read = tts.ReadOp(new.result, access.other and turned(access.other), volatile=access.is_volatile)
        replace_op(access, turned(b.insert(read).result))


def _widen_dot(dot: tt.DotOp, multiplies_bf16: bool) -> None:
    elements = [element_of(type) for type in dot.operand_types]
    summed: Attribute = elements[2]
    if isinstance(summed, AnyFloat):
        summed = f64 if max(map(bit_width, elements)) == 64 else f32
    *_, depth, columns = shape_of(dot.b.type)
    in_pairs = (
        multiplies_bf16 and elements[:2] == [bf16] * 2 and depth % 2 == 0 and columns % _PAIRED_LANES == 0
    )
    if elements == [summed] * 3:
        return
    b = TileBuilder(dot)
    factors = [factor if in_pairs and summed == f32 else b.cast(factor, summed) for factor in (dot.a, dot.b)]
    product = b.insert(tt.DotOp(factors[0], factors[1], b.cast(dot.c, summed))).result
    replace_op(dot, b.cast(product, elements[2]))
