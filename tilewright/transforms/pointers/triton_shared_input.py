"""Raising triton-shared's seven `tts` ops to plain pointer arithmetic and masks."""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.edits import in_place_of
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.pointers.windows import mask_tile, pointer_tile, positions, repeated

STRUCTURED_POINTERS = (tts.MakeTensorPtrOp, tts.MakeGatherScatterTensorPtrOp)
_OPS = (*STRUCTURED_POINTERS, tts.LoadOp, tts.StoreOp, tts.GatherOp, tts.ScatterOp, tts.GetStructuredStateOp)


def raise_triton_shared(root: Operation) -> None:
    if not any(type(op) in _OPS for op in operations(root)):
        return
    apply_patterns(root, _look_through_state, _raise_access)
    # Offsets and pointers that triton-shared carries through loops for nothing go first.
    remove_dead_code(root)
    apply_patterns(root, _refuse_state, _raise_pointers)


@rewrites(tts.GetStructuredStateOp)
def _look_through_state(b: TileBuilder, op: tts.GetStructuredStateOp) -> Rewritten:
    if not op.results[0].uses:
        return None
    op.results[0].replace_all_uses_with(op.operands[0])
    return op


@rewrites(tts.GetStructuredStateOp)
def _refuse_state(b: TileBuilder, op: Operation) -> Rewritten:
    raise error_at(op, "gives offsets and strides that only triton-shared's own analysis defines")


@rewrites(*STRUCTURED_POINTERS)
def _raise_pointers(b: TileBuilder, op: tts.MakeTensorPtrOp | tts.MakeGatherScatterTensorPtrOp) -> Rewritten:
    if not isinstance(op.results[0].type, TensorType):
        raise error_at(op, "gives a block pointer that only 'tts.load' and 'tts.store' can take")
    return _pointers(b, op)


def _pointers(b: TileBuilder, op: tts.MakeTensorPtrOp | tts.MakeGatherScatterTensorPtrOp) -> SSAValue:
    vectors = []
    for axis, (size, stride, offset) in enumerate(zip(op.sizes.get_values(), op.strides, op.offsets)):
        is_gathered = (
            isinstance(op, tts.MakeGatherScatterTensorPtrOp) and axis == op.gather_scatter_dim.value.data
        )
        steps = b.cast(op.operands[1] if is_gathered else b.arange(size), i64)
        vector = b.add(b.mul(steps, repeated(b, stride, (size,))), repeated(b, offset, (size,)))
        if isinstance(op, tts.MakeTensorPtrOp) and not len(op.order) and op.shape[axis] != 0:
            vector = b.binary(arith.RemSIOp, vector, repeated(b, op.shape[axis], (size,)))
        vectors.append(vector)
    return pointer_tile(b, op.base, vectors)


def _prefix_access(
    b: TileBuilder, pointer: SSAValue, lengths: Sequence[SSAValue | int]
) -> tuple[SSAValue, SSAValue | None]:
    """The pointers and the mask of an access that gives the length of a live prefix for each axis."""
    maker = pointer.owner
    vectors = {}
    if isinstance(maker, STRUCTURED_POINTERS):
        pointer = _pointers(b, maker)
    if isinstance(maker, tts.MakeGatherScatterTensorPtrOp) and maker.gather_scatter_mask is not None:
        vectors[maker.gather_scatter_dim.value.data] = maker.gather_scatter_mask
    shape = shape_of(pointer.type)
    masks = list(vectors.items())
    for axis, (size, length) in enumerate(zip(shape, lengths)):
        if axis not in vectors or length != 0:
            masks.append((axis, b.compare("slt", positions(b, 0, size), repeated(b, length, (size,)))))
    return pointer, mask_tile(b, shape, masks)


@rewrites(tts.LoadOp, tts.StoreOp, tts.GatherOp, tts.ScatterOp)
def _raise_access(b: TileBuilder, op: tts.LoadOp | tts.StoreOp | tts.GatherOp | tts.ScatterOp) -> Rewritten:
    if isinstance(op, (tts.GatherOp, tts.ScatterOp)):
        bases = b.splat(op.ptr, shape_of(op.offset.type))
        mask = op.mask
        pointers = b.make(tt.AddPtrOp, [bases, op.offset], bases.type)
    else:
        pointers, mask = _prefix_access(b, op.ptr, op.mask_dims)
        if op.mask_dims and mask is None:
            raise error_at(op, "cannot mask a block pointer that does not come straight from a 'tts' op")
    if isinstance(op, (tts.StoreOp, tts.ScatterOp)):
        return in_place_of(op, tt.StoreOp(pointers, op.value, mask))
    other = op.other and mask and b.splat(op.other, shape_of(pointers.type))
    return in_place_of(op, tt.LoadOp(pointers, mask, other))
