"""Respelling views as ops that triton-shared knows: its own where they can say the same, else Triton's."""

from functools import reduce

from xdsl.dialects.builtin import TensorType, i64
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import bit_width, long_axes, shape_of, with_element
from tilewright.dialects.tts.views import ViewAccessOp
from tilewright.rewriting import TileBuilder, rewrites
from tilewright.rewriting.edits import in_place_of
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.masks import conjunction
from tilewright.transforms.pointers.windows import along, repeated

Access = tts.ReadOp | tts.WriteOp | tts.AtomicRMWOp | tts.AtomicCASOp


@rewrites(ViewAccessOp)
def respell_access(
    b: TileBuilder, op: Access, strided: bool, indexed: bool, offset_type: Attribute | None
) -> Rewritten:
    """Use `tts.make_tptr` if `strided`, and `tts.make_gather_scatter_tptr` if `indexed`.

    Other loads and stores become `tts.gather` and `tts.scatter` if there is an `offset_type`, the narrowest
    that their offsets may have. The view is left behind unused.
    """
    view = view_of(op)
    if view.base is not None and _is_plain(op):
        if strided and view.shape and (structured := _as_structured(b, op, view, indexed)) is not None:
            return in_place_of(op, structured)
        if offset_type is not None:
            return in_place_of(op, _as_unstructured(b, op, view, offset_type))
    return in_place_of(op, _as_triton(b, op, view))


def _is_plain(op: Access) -> bool:
    """Whether `op` is a store, or a load that is not volatile and has one `other` for all elements."""
    if not isinstance(op, tts.ReadOp):
        return isinstance(op, tts.WriteOp)
    is_uniform = op.other is None or not isinstance(op.other.type, TensorType)
    return is_uniform and not op.is_volatile


def _as_structured(b: TileBuilder, op: Access, view: tts.ViewOp, indexed: bool) -> Operation | None:
    axes = {axis for value in (*view.indices, *view.masks) for axis in long_axes(shape_of(value.type))}
    if any(bound != 0 for bound in view.lower) or len(axes) > indexed:
        return None
    assert view.base is not None
    strides = list(view.strides)
    offsets = [view.offset, *[0] * (len(view.shape) - 1)]
    lengths = [] if tuple(view.upper) == view.shape else list(view.upper)
    pointer: Operation
    if not axes:
        pointer = tts.MakeTensorPtrOp(view.base, view.shape, strides, offsets)
    else:
        (axis,) = axes
        size = (view.shape[axis],)
        steps = _scaled_range(b, view.shape[axis], strides[axis])
        index = reduce(b.add, (b.cast(b.reshape(value, size), i64) for value in view.indices), steps)
        masks = [b.reshape(value, size) for value in view.masks]
        if masks:
            masks.append(_compare_range(b, "slt", view.shape[axis], view.upper[axis]))
            lengths = [0 if at == axis else bound for at, bound in enumerate(view.upper)]
        elif view.upper[axis] == 0:
            return None
        strides[axis] = 1
        mask = conjunction(b, masks)
        pointer = tts.MakeGatherScatterTensorPtrOp(view.base, view.shape, axis, index, strides, offsets, mask)
    b.insert(pointer)
    if isinstance(op, tts.ReadOp):
        return tts.LoadOp(pointer.results[0], lengths, _other(b, op, view) if lengths else None)
    return tts.StoreOp(pointer.results[0], op.operands[1], lengths)


def _as_unstructured(b: TileBuilder, op: Access, view: tts.ViewOp, offset_type: Attribute) -> Operation:
    assert view.base is not None
    is_one_index = len(view.indices) == 1 and all(part == 0 for part in (view.offset, *view.strides))
    if is_one_index and bit_width(view.indices[0].type) <= bit_width(offset_type):
        offsets = b.broadcast(b.cast(view.indices[0], offset_type), view.shape)
    else:
        offsets = _offsets(b, view)
    mask = _mask(b, view)
    if isinstance(op, tts.ReadOp):
        return tts.GatherOp(view.base, offsets, mask, mask and _other(b, op, view))
    return tts.ScatterOp(view.base, offsets, op.operands[1], mask)


def _as_triton(b: TileBuilder, op: Access, view: tts.ViewOp) -> Operation:
    offsets = _offsets(b, view)
    mask = _mask(b, view)
    type = with_element(offsets.type, tt.PointerType(view.element))
    if view.base is None:
        pointers = b.make(tt.IntToPtrOp, [offsets], type)
    else:
        pointers = b.make(tt.AddPtrOp, [b.splat(view.base, view.shape), offsets], type)
    if isinstance(op, tts.ReadOp):
        other = mask and _other(b, op, view)
        if other is not None and not isinstance(other.type, TensorType):
            other = b.splat(other, view.shape)
        return tt.LoadOp(pointers, mask, other, volatile=op.is_volatile)
    if isinstance(op, tts.WriteOp):
        return tt.StoreOp(pointers, op.value, mask)
    if isinstance(op, tts.AtomicRMWOp):
        return tt.AtomicRMWOp(op.kind, pointers, op.value, mask)
    return tt.AtomicCASOp(pointers, *op.operands[1:])


def _other(b: TileBuilder, op: tts.ReadOp, view: tts.ViewOp) -> SSAValue:
    """Elsewhere a masked-off element with no `other` is undefined, not zero."""
    return op.other or b.constant(0, view.element)


def _scaled_range(b: TileBuilder, size: int, stride: SSAValue | int) -> SSAValue:
    return b.mul(b.cast(b.arange(size), i64), repeated(b, stride, (size,)))


def _compare_range(b: TileBuilder, predicate: str, size: int, bound: SSAValue | int) -> SSAValue:
    return b.compare(predicate, _scaled_range(b, size, 1), repeated(b, bound, (size,)))


def _offsets(b: TileBuilder, view: tts.ViewOp) -> SSAValue:
    shape = view.shape
    steps = [along(b, _scaled_range(b, shape[d], step), d, len(shape)) for d, step in enumerate(view.strides)]
    terms = [b.broadcast(b.cast(term, i64), shape) for term in (*steps, *view.indices)]
    return reduce(b.add, terms, repeated(b, view.offset, shape))


def _mask(b: TileBuilder, view: tts.ViewOp) -> SSAValue | None:
    shape = view.shape
    masks = list(view.masks)
    for axis, (size, lower, upper) in enumerate(zip(shape, view.lower, view.upper)):
        for predicate, bound, trivial in (("sge", lower, 0), ("slt", upper, size)):
            if bound != trivial:
                masks.append(along(b, _compare_range(b, predicate, size, bound), axis, len(shape)))
    return conjunction(b, [b.broadcast(mask, shape) for mask in masks])
