"""Values with the program axis: one more leading axis, which runs over the programs of a batch.

A value of the kernel that differs between programs becomes a `pack` of its wide form.
"""

from collections.abc import Sequence
from math import prod

from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.dialects.shapes import element_of, shape_of, tile_type
from tilewright.limits import MAX_TILE_ELEMENTS, MAX_TILE_RANK
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.conversion import pack, unpack
from tilewright.syntax.diagnostics import error_at


def wide_type(op: Operation, type: Attribute, size: int) -> Attribute:
    """`type` with the program axis. `op` is to blame if that is too large."""
    shape = (size, *shape_of(type))
    if prod(shape) > MAX_TILE_ELEMENTS or len(shape) > MAX_TILE_RANK:
        raise error_at(
            op,
            f"would need a {'x'.join(map(str, shape))} tile at auto-blockify-size {size}; "
            f"the limits are {MAX_TILE_ELEMENTS} elements and {MAX_TILE_RANK} axes",
        )
    return tile_type(shape, element_of(type))


def request_wide(b: TileBuilder, op: Operation, value: SSAValue, size: int) -> SSAValue:
    """The wide form of `value` for `op`. The widening patterns supply it, if they have not yet."""
    return unpack(b, value, [wide_type(op, value.type, size)])[0]


def spread(b: TileBuilder, scalars: SSAValue, shape: Sequence[int]) -> SSAValue:
    """One scalar for each program, repeated over a tile of `shape`."""
    (size,) = shape_of(scalars.type)
    return b.broadcast(b.with_unit_axes(scalars, (size, *[1] * len(shape))), (size, *shape))


def packed_results(b: TileBuilder, op: Operation, wide: Sequence[SSAValue]) -> list[SSAValue]:
    """What replaces the results of `op`, given their wide forms."""
    for old, new in zip(op.results, wide, strict=True):
        new.name_hint = new.name_hint or old.name_hint
    return [pack(b, [new], old.type) for old, new in zip(op.results, wide)]
