"""triton-ascend's extensions, said with Triton's own ops, so that every engine runs them."""

from collections.abc import Sequence
from functools import wraps
from typing import Any

import triton.language as tl
from triton.language import core

from tilewright.triton_backend.ascend_extensions import SUB_VEC_ID

__all__ = [
    "compile_hint",
    "extract_slice",
    "get_element",
    "insert_slice",
    "multibuffer",
    "parallel",
    "sub_vec_id",
    "sub_vec_num",
]


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"Tilewright does not have triton-ascend's extension {name}; it has {', '.join(__all__)}"
    )


def _shape(tensor: tl.tensor) -> list[int]:
    return [int(size) for size in core._unwrap_shape(tensor.shape)]


def _for_each_axis(what: str, entries: Sequence[Any], tensor: tl.tensor) -> list[Any]:
    values = [core._unwrap_if_constexpr(entry) for entry in core._unwrap_if_constexpr(entries)]
    if not values or len(values) != len(tensor.shape):
        raise ValueError(f"{what} needs an entry for each axis of a tensor of shape {_shape(tensor)}")
    return values


def _window(whole: tl.tensor, offsets: Any, sizes: Any, strides: Any) -> list[tuple[Any, int, int]]:
    named = (("offsets", offsets), ("sizes", sizes), ("strides", strides))
    axes = list(zip(*(_for_each_axis(what, entries, whole) for what, entries in named)))
    for (offset, size, stride), length in zip(axes, _shape(whole)):
        if not isinstance(size, int) or not isinstance(stride, int) or stride < 0:
            raise ValueError("the sizes and strides of a slice must be constants, and none negative")
        if size < 1 or size & size - 1:
            raise ValueError(f"a slice cannot have the size {size}: in stock Triton, each is a power of two")
        start = offset if isinstance(offset, int) else 0
        if start < 0 or start + (size - 1) * stride >= length:
            raise ValueError(
                f"{size} elements from {start}, {stride} apart, are not within an axis of {length}"
            )
    return axes


def _positions(semantic: Any, size: int, axis: int, rank: int) -> tl.tensor:
    shape = [size if each == axis else 1 for each in range(rank)]
    return tl.reshape(tl.arange(0, size, _semantic=semantic), shape, _semantic=semantic)


def _as_i32(semantic: Any, offset: Any) -> tl.tensor:
    return semantic.cast(semantic.to_tensor(offset), tl.int32)


def _picked(semantic: Any, source: tl.tensor, picks: tl.tensor, axis: int) -> tl.tensor:
    """`picks` varies along `axis` alone."""
    shape = _shape(source)
    shape[axis] = _shape(picks)[axis]
    return semantic.gather(source, semantic.broadcast_impl_shape(picks, shape), axis)


@core._tensor_member_fn
@core.builtin
def extract_slice(ful: tl.tensor, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None) -> tl.tensor:
    """On each axis, `size` elements from `offset` on, `stride` apart."""
    axes = _window(ful, offsets, sizes, strides)
    part = ful
    for axis, (offset, size, stride) in enumerate(axes):
        if (size, stride) != (_shape(ful)[axis], 1):
            steps = _semantic.mul(_positions(_semantic, size, axis, len(axes)), stride, False)
            part = _picked(_semantic, part, _semantic.add(steps, _as_i32(_semantic, offset), False), axis)
    return part


@core._tensor_member_fn
@core.builtin
def insert_slice(
    ful: tl.tensor, sub: tl.tensor, offsets: Any, sizes: Any, strides: Any, _semantic: Any = None
) -> tl.tensor:
    """`ful`, with `sub` in the place of that slice."""
    axes = _window(ful, offsets, sizes, strides)
    if _shape(sub) != [size for _, size, _ in axes] or sub.dtype != ful.dtype:
        raise ValueError(f"a {sub.type} does not fit this slice of a {ful.type}")
    is_inside = _semantic.to_tensor(True)
    for axis, ((offset, size, stride), length) in enumerate(zip(axes, _shape(ful))):
        if (size, stride) == (length, 1):
            continue
        distance = _semantic.sub(
            _positions(_semantic, length, axis, len(axes)), _as_i32(_semantic, offset), False
        )
        picks = _semantic.floordiv(distance, max(stride, 1))
        picks = tl.minimum(tl.maximum(picks, 0, _semantic=_semantic), size - 1, _semantic=_semantic)
        is_inside = _semantic.and_(is_inside, _semantic.equal(_semantic.mul(picks, stride, False), distance))
        sub = _picked(_semantic, sub, picks, axis)
    return _semantic.where(is_inside, sub, ful)


@core._tensor_member_fn
@core.builtin
def get_element(src: tl.tensor, indice: Any, _semantic: Any = None) -> tl.tensor:
    ones = [1] * len(src.shape)
    element = extract_slice(src, _for_each_axis("indice", indice, src), ones, ones, _semantic=_semantic)
    return _semantic.unsplat(element)


@core.builtin
def compile_hint(ptr: Any, hint_name: str, hint_val: Any = None, _semantic: Any = None) -> None:
    """The hints are for another compiler's passes, and change no result."""


@core.builtin
def multibuffer(src: Any, size: int, _semantic: Any = None) -> None:
    """Loads and stores in loops get two buffers on Ascend without being asked."""


@core.builtin
def sub_vec_id(_semantic: Any = None) -> tl.tensor:
    """A program that asks for it runs twice: with 0, and then with 1."""
    unused = _semantic.builder.get_int64(0)
    type = tl.int64.to_ir(_semantic.builder)
    return tl.tensor(
        _semantic.builder.create_extern_elementwise("", "", SUB_VEC_ID, [unused], type, False), tl.int64
    )


@core.builtin
def sub_vec_num(_semantic: Any = None) -> tl.constexpr:
    return tl.constexpr(2)


def _let_range_take_bind_sub_block() -> None:
    """Triton loops over no class but its own `range`, so that has to be `parallel`."""
    initialize = tl.range.__init__

    @wraps(initialize)
    def initialize_unbound(
        self: tl.range, *arguments: Any, bind_sub_block: bool = False, **keywords: Any
    ) -> None:
        initialize(self, *arguments, **keywords)

    tl.range.__init__ = initialize_unbound


_let_range_take_bind_sub_block()
parallel = tl.range
