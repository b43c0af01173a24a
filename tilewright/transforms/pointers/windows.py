"""What a block pointer and a tensor descriptor have in common: a window on a strided array."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects.builtin import TensorType, i1, i32, i64
from xdsl.ir import Attribute, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.transforms.masks import conjunction


def part_types(type: Attribute) -> list[Attribute] | None:
    """The types of the scalars that a block pointer or a descriptor is made of. Other types have no parts."""
    if isinstance(type, tt.TensorDescType):
        rank = len(shape_of(type.block))
        return [tt.PointerType(type.element), *[i64] * (2 * rank), i1]
    if isinstance(type, tt.PointerType) and isinstance(type.pointee, TensorType):
        rank = len(shape_of(type.pointee))
        return [tt.PointerType(type.pointee.element_type), *[i64] * (2 * rank), *[i32] * rank]
    return None


def along(b: TileBuilder, vector: SSAValue, axis: int, rank: int) -> SSAValue:
    """A 1-D tensor laid on one of `rank` axes."""
    return b.with_unit_axes(vector, [shape_of(vector.type)[0] if at == axis else 1 for at in range(rank)])


def repeated(b: TileBuilder, number: SSAValue | int, shape: Sequence[int]) -> SSAValue:
    """An integer in every element of an `i64` tile."""
    return b.splat(b.constant(number, i64) if isinstance(number, int) else b.cast(number, i64), shape)


def positions(b: TileBuilder, start: SSAValue | int, size: int) -> SSAValue:
    return b.add(repeated(b, start, (size,)), b.cast(b.arange(size), i64))


def pointer_tile(b: TileBuilder, base: SSAValue, offsets: Sequence[SSAValue]) -> SSAValue:
    """`base` plus the outer sum of one vector of offsets for each axis."""
    shape = [shape_of(vector.type)[0] for vector in offsets]
    total = reduce(
        b.add, (b.broadcast(along(b, v, axis, len(shape)), shape) for axis, v in enumerate(offsets))
    )
    pointers = b.splat(base, shape)
    return b.make(tt.AddPtrOp, [pointers, total], pointers.type)


def mask_tile(
    b: TileBuilder, shape: Sequence[int], vectors: Sequence[tuple[int, SSAValue]]
) -> SSAValue | None:
    """The conjunction of boolean vectors, each on its axis."""
    return conjunction(
        b, (b.broadcast(along(b, vector, axis, len(shape)), shape) for axis, vector in vectors)
    )


@dataclass(frozen=True)
class Window:
    base: SSAValue
    sizes: Sequence[SSAValue]
    strides: Sequence[SSAValue]
    rest: Sequence[SSAValue]
    """The offsets of a block pointer, or whether a descriptor pads with NaN."""

    @staticmethod
    def of(parts: Sequence[SSAValue], rank: int) -> "Window":
        return Window(parts[0], parts[1 : rank + 1], parts[rank + 1 : 2 * rank + 1], parts[2 * rank + 1 :])

    def pointers_and_mask(
        self, b: TileBuilder, coordinates: Sequence[SSAValue], checked: Collection[int]
    ) -> tuple[SSAValue, SSAValue | None]:
        """From a vector of `i64` coordinates for each axis.

        The bounds apply to the coordinates before they are scaled, so a stride may be zero or negative.
        """
        offsets = []
        inside = []
        for axis, (vector, size, stride) in enumerate(zip(coordinates, self.sizes, self.strides)):
            shape = shape_of(vector.type)
            offsets.append(b.mul(vector, b.splat(stride, shape)))
            if axis in checked:
                bounds = b.compare("sge", vector, 0), b.compare("slt", vector, b.splat(size, shape))
                inside.append((axis, b.binary(arith.AndIOp, *bounds)))
        pointers = pointer_tile(b, self.base, offsets)
        return pointers, mask_tile(b, shape_of(pointers.type), inside)
