"""Making one contiguous write of the writes that fill each other's gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.aliasing import Aliasing
from tilewright.analysis.constants import literal
from tilewright.analysis.cpu.hazards import conflicting, is_plain_read
from tilewright.analysis.effects import is_pure
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import has_axes, tile_type
from tilewright.dialects.tts.index_lists import Index
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import if_else
from tilewright.transforms.cleanup import remove_dead_code
from tilewright.transforms.cpu.kernel_pass import KernelPass

_STRIDES = (2, 4)


def _offset_parts(offset: Index) -> tuple[SSAValue | None, int]:
    """A value, and the number that is added to it."""
    if isinstance(offset, int):
        return None, offset
    op = offset.owner
    if isinstance(op, arith.AddiOp) and isinstance(number := literal(op.rhs), int):
        return op.lhs, number
    return offset, 0


def _all_but_the_number(view: tts.ViewOp) -> tuple[object, ...]:
    start, _ = _offset_parts(view.offset)
    return view.result.type, view.base, start, view.strides, view.lower, view.upper, *view.masks


def _family(last: tts.WriteOp, aliasing: Aliasing) -> dict[int, tts.WriteOp]:
    """`last`, and the writes that can wait for it and differ only by a number in their offsets."""
    view = view_of(last)
    family = {_offset_parts(view.offset)[1]: last}
    op = last.prev_op
    while op is not None and len(family) < view.strides[-1]:  # type: ignore[operator]
        if isinstance(op, tts.WriteOp) and _all_but_the_number(view_of(op)) == _all_but_the_number(view):
            if view_of(op).indices or family.setdefault(_offset_parts(view_of(op).offset)[1], op) is not op:
                break
        elif is_plain_read(op) or isinstance(op, tts.WriteOp):
            if conflicting(aliasing, last, [op]):
                break
        elif op.regions or not is_pure(op):
            break
        op = op.prev_op
    return family


def _joined(b: TileBuilder, tiles: Sequence[SSAValue]) -> SSAValue:
    if len(tiles) == 1:
        return tiles[0]
    return b.insert(tt.JoinOp(_joined(b, tiles[::2]), _joined(b, tiles[1::2]))).result


def _write_together(b: TileBuilder, writes: Sequence[tts.WriteOp]) -> list[SSAValue]:
    view = view_of(writes[0])
    pairs = [2] * (len(writes).bit_length() - 1)

    def extended(mask: SSAValue) -> SSAValue:
        return reduce(b.expand_dims, range(len(view.shape), len(view.shape) + len(pairs)), mask)

    dense = tts.ViewOp(
        tile_type([*view.shape, *pairs], view.element),
        view.base,
        offset=view.offset,
        strides=[*view.strides, *[2, 1][-len(pairs) :]],
        lower=[*view.lower, *[0] * len(pairs)],
        upper=[*view.upper, *pairs],
        masks=[extended(mask) if has_axes(mask) else mask for mask in view.masks],
    )
    operands = [b.insert(dense).result, _joined(b, [write.operands[1] for write in writes])]
    b.insert(writes[0].create(operands=operands, properties=writes[0].properties))
    return []


@rewrites(tts.WriteOp)
def _interleave(b: TileBuilder, last: tts.WriteOp, aliasing: Aliasing) -> list[SSAValue] | None:
    view = view_of(last)
    if not view.shape or view.shape[-1] == 1 or view.strides[-1] not in _STRIDES or view.indices:
        return None
    family = _family(last, aliasing)
    places = sorted(family)
    if view.base is None or not view.strides[-1] == len(places) == places[-1] - places[0] + 1:
        return None

    def write_apart(b: TileBuilder) -> list[SSAValue]:
        for write in reversed(family.values()):
            b.insert(write.clone())
        return []

    def write_together(b: TileBuilder) -> list[SSAValue]:
        return _write_together(b, [family[place] for place in places])

    # Rows may overlap. If they are whole groups apart, no two of the writes meet, and their order is free.
    misfit: Index = 0
    for stride in view.strides:
        misfit = b.index_binary(arith.OrIOp, misfit, b.index_binary(arith.AndIOp, stride, len(places) - 1))
    if isinstance(misfit, SSAValue):
        if_else(b, b.compare("eq", misfit, 0), write_together, write_apart)
    elif misfit == 0:
        write_together(b)
    else:
        return None
    for write in list(family.values())[1:]:
        b.erase(write)
    return []


@dataclass(frozen=True)
class InterleaveWritesPass(KernelPass):
    """Join the tiles of two or four strided writes that fill each other's gaps, and write them as one.

        tts.write %p[0] strides: [2], %even     ->     %pairs = tt.join %even, %odd
        tts.write %p[1] strides: [2], %odd             tts.write %p[0] strides: [2, 1], %pairs

    Whole vectors are then stored, with no mask. Strides that are not known are tested for each tile.
    """

    name = "cpu-interleave-writes"

    def run_on(self, function: Operation) -> None:
        if apply_patterns(function, _interleave.given(aliasing=Aliasing(function))):
            remove_dead_code(function)
