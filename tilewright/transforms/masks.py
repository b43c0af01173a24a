"""Building and testing tiles of `i1`."""

from collections.abc import Iterable
from functools import reduce
from math import prod

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Region, SSAValue

from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder


def conjunction(b: TileBuilder, masks: Iterable[SSAValue]) -> SSAValue | None:
    """The lanes that all of `masks` have on. None if there is no mask."""
    masks = list(masks)
    return reduce(lambda left, right: b.binary(arith.AndIOp, left, right), masks) if masks else None


def any_lane(b: TileBuilder, mask: SSAValue) -> SSAValue:
    if not (shape := shape_of(mask.type)):
        return mask
    body = Block(arg_types=[i1, i1])
    inside = b.at_end(body)
    inside.insert(tt.ReduceReturnOp([inside.binary(arith.OrIOp, *body.args)]))
    return b.insert(tt.ReduceOp([b.reshape(mask, [prod(shape)])], 0, Region(body))).results[0]
