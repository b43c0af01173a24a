"""Building the `cpu.get` and the `cpu.set` of one element of a tile."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.dialects import cpu
from tilewright.dialects.cpu.accesses import Term
from tilewright.dialects.shapes import element_of, row_major_strides
from tilewright.dialects.tts.index_lists import Index
from tilewright.rewriting import TileBuilder


def terms_of(b: TileBuilder, places: Sequence[Index], strides: Sequence[int]) -> list[Term]:
    terms = [
        (place, stride) for place, stride in zip(places, strides) if isinstance(place, SSAValue) and stride
    ]
    known = sum(place * stride for place, stride in zip(places, strides) if isinstance(place, int))
    return [*terms, (b.index(known), 1)] if known else terms


def get(b: TileBuilder, tile: SSAValue, places: Sequence[Index], shape: Sequence[int]) -> SSAValue:
    """The element of `tile`, seen as having `shape`."""
    terms = terms_of(b, places, row_major_strides(shape))
    return b.insert(cpu.GetOp.at(tile, terms, result=element_of(tile.type))).result


def put(
    b: TileBuilder, tile: SSAValue, places: Sequence[Index], shape: Sequence[int], value: SSAValue
) -> None:
    b.insert(cpu.SetOp.at(tile, terms_of(b, places, row_major_strides(shape)), values=[value]))
