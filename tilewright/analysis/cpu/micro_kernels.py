"""The micro-kernels of `cpu.matmul`, by their element types and the instruction that they need."""

from collections.abc import Collection
from typing import NamedTuple

from xdsl.dialects.builtin import AnyFloat, bf16, f16, f32, f64, i8, i16, i32, i64
from xdsl.ir import Attribute

from tilewright.dialects.shapes import bit_width


class MicroKernel(NamedTuple):
    name: str
    """For one with narrow operands, also the instruction that the processor must have."""
    operand: Attribute
    sum: Attribute
    group: int = 1
    """How many products along `k` one instruction sums."""
    takes: tuple[Attribute, ...] = ()
    """The operands of a `tt.dot` that it is for, if they are narrow."""
    is_biased: bool = False
    """Whether it takes `a` as unsigned, with its sign bits flipped. It takes the excess off the sums."""


_NARROW = [
    MicroKernel("dpbf16ps", bf16, f32, group=2, takes=(bf16,)),
    MicroKernel("dpbusd", i8, i32, group=4, takes=(i8,), is_biased=True),
    MicroKernel("pmaddwd", i16, i32, group=2, takes=(i8,)),
    MicroKernel("bfdot", bf16, f32, group=2, takes=(bf16,)),
    MicroKernel("fmlal", f16, f32, takes=(f16,)),
    MicroKernel("sdot", i8, i32, group=4, takes=(i8,)),
    MicroKernel("smlal", i16, i32, takes=(i8,)),
]
_SUMS: list[Attribute] = [f32, f64, i8, i16, i32, i64]
_PLAIN = {type: MicroKernel(str(type), type, type) for type in _SUMS}
MICRO_KERNELS = {kernel.name: kernel for kernel in (*_PLAIN.values(), *_NARROW)}


def micro_kernel_for(
    a: Attribute, b: Attribute, c: Attribute, depth: int, dots: Collection[str]
) -> MicroKernel | None:
    """The fastest for these element types, on a processor that has the instructions `dots`."""
    if isinstance(c, AnyFloat):
        c = f64 if 64 in map(bit_width, (a, b, c)) else f32
    for kernel in _NARROW:
        if (
            kernel.name in dots
            and a == b
            and a in kernel.takes
            and c == kernel.sum
            and depth % kernel.group == 0
        ):
            return kernel
    return _PLAIN.get(c)
