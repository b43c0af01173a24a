"""Cutting a group of programs into segments of the grid, along which the ids are affine.

Programs are numbered with z fastest, and a group is B consecutive numbers. Taking each number apart into ids
would put a division into every address. Instead the batched body runs once for each segment of a grid line
that the group covers. On a grid with one axis that is once.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr, i32, i64
from xdsl.ir import SSAValue

from tilewright.analysis.flow import terminator
from tilewright.dialects import tt
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.control_flow import for_loop, while_loop


@dataclass(frozen=True)
class Segment:
    """Program `i < length` of the batch has the ids `first[axis] + i * step[axis]`. All are `i32`."""

    first: dict[int, SSAValue]
    step: dict[int, SSAValue]
    length: SSAValue

    def id_at(self, b: TileBuilder, axis: int, number: SSAValue) -> SSAValue:
        return b.add(self.first[axis], b.mul(number, self.step[axis]))


SegmentOpener = Callable[[TileBuilder, Collection[int], int], tuple[TileBuilder, Segment]]


def open_segment(b: TileBuilder, axes: Collection[int], size: int) -> tuple[TileBuilder, Segment]:
    """Build the loops over the segments of this program's group, for a kernel that reads the ids on `axes`.

    The builder that is returned inserts into their body.
    """
    extents = [b.cast(b.insert(tt.GetNumProgramsOp(axis)).result, i64) for axis in range(3)]
    pitches = [b.mul(extents[1], extents[2]), extents[2], b.constant(1, i64)]
    number = b.constant(0, i64)
    for axis, pitch in enumerate(pitches):
        read = b.insert(tt.GetProgramIdOp(axis))
        read.attributes["logical_block_id"] = UnitAttr()
        number = b.add(number, b.mul(b.cast(read.result, i64), pitch))
    length = b.binary(arith.MinSIOp, b.sub(b.mul(extents[0], pitches[0]), number), size)

    step = {axis: b.constant(1, i32) for axis in axes}
    if len(axes) > 1:
        # Only the launch tells which is the fastest axis with more than one program.
        on_z, on_y_or_z = (b.compare("sgt", pitch, 1) for pitch in (pitches[1], pitches[0]))
        past_z, past_y = (b.select(flag, step[min(axes)], b.constant(0, i32)) for flag in (on_z, on_y_or_z))
        step = {0: b.sub(step[min(axes)], past_y), 1: b.sub(past_y, past_z), 2: past_z}
        period = b.select(on_z, extents[2], b.select(on_y_or_z, extents[1], extents[0]))
        b, number, length = _open_periods(b, number, length, period)
    elif axes:
        (axis,) = axes
        if axis > 0:
            b, number, length = _open_periods(b, number, length, pitches[axis - 1])
        if axis < 2:
            b, number, length = _open_interleaved(b, number, length, pitches[axis])

    first = {}
    for axis in sorted(axes):
        rows = b.binary(arith.DivSIOp, number, pitches[axis])
        first[axis] = b.cast(b.binary(arith.RemSIOp, rows, extents[axis]) if axis else rows, i32)
    return b, Segment(first, step, b.cast(length, i32))


def open_pieces(
    b: TileBuilder, start: SSAValue, length: SSAValue, room: Callable[[TileBuilder, SSAValue], SSAValue]
) -> tuple[TileBuilder, SSAValue, SSAValue]:
    """Loop over `length` numbers from `start`, in pieces as long as the `room` at their start allows.

    Returns a builder for the body, the start of the piece, and its length.
    """
    end = b.add(start, length)
    loop = while_loop(b, [start], lambda b, at: [b.compare("slt", at, end), at], lambda _, at: [at])
    body = loop.after_region.block
    b = b.before(terminator(body))
    (start,) = body.args
    piece = b.binary(arith.MinSIOp, room(b, start), b.sub(end, start))
    terminator(body).operands[0] = b.add(start, piece)
    return b, start, piece


def _open_periods(
    b: TileBuilder, number: SSAValue, length: SSAValue, period: SSAValue
) -> tuple[TileBuilder, SSAValue, SSAValue]:
    """Loop over the pieces into which the multiples of `period` cut `length` programs from `number`."""
    return open_pieces(b, number, length, lambda b, at: b.sub(period, b.binary(arith.RemSIOp, at, period)))


def _open_interleaved(
    b: TileBuilder, number: SSAValue, length: SSAValue, pitch: SSAValue
) -> tuple[TileBuilder, SSAValue, SSAValue]:
    """Loop over the segments among `length` programs from `number`, whose programs are `pitch` apart."""
    count = b.binary(arith.MinSIOp, length, pitch)
    last = b.add(b.sub(length, 1), pitch)
    body = for_loop(b, 0, count, [], lambda b, at: []).body.block
    b = b.before(terminator(body))
    (skipped,) = body.args
    return b, b.add(number, skipped), b.binary(arith.DivSIOp, b.sub(last, skipped), pitch)
