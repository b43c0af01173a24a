"""Building and testing tiles of `i1`."""

from collections.abc import Iterable
from functools import reduce

from xdsl.ir import SSAValue

from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder


def conjunction(b: TileBuilder, masks: Iterable[SSAValue]) -> SSAValue | None:
    """The elements that all of `masks` have on. None if there is no mask."""
    masks = list(masks)
    return reduce(lambda left, right: b.binary(arith.AndIOp, left, right), masks) if masks else None


def any_element(b: TileBuilder, mask: SSAValue) -> SSAValue:
    return b.reduce_all(arith.OrIOp, mask)
