"""DMAs for addresses that advance in even steps but for breaks, such as a flat index split by `/` and `%`.

Each trip of a loop starts at the first element that is left. It moves the run that begins there. If a load's
run is short or dense, it brings a window of memory instead, and picks out every element that lies in that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, i1, i32, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import ACCESSES, PADDINGS, goes_by_rows, padding_of
from tilewright.analysis.flow import STRUCTURED_OPS, operands_behind, traced
from tilewright.analysis.views import view_of
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import element_of, long_axes, shape_of, tile_type
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import if_else, while_loop
from tilewright.transforms.ascend.accesses import live_elements
from tilewright.transforms.ascend.building import positions

# One trip takes the vector unit about as long as this many elements take the scalar unit.
_ELEMENTS_PER_TRIP = 32
_SMALLEST_WINDOW = 2048
# Up to this stride, a window holds as much of a run as there can be.
_DENSE_STRIDE = 2
# Distances within a run stay below this, so they are worked out in 32 bits.
_LONGEST_REACH = 1 << 30
# Loaded values, those that control flow hands on, and the mixing step of a hash.
_SCATTERING = (*ACCESSES, Block, *STRUCTURED_OPS, arith.XOrIOp)
_POSITIONS = (tt.MakeRangeOp, tt.SplatOp, tt.ExpandDimsOp, tt.BroadcastOp, tt.TransOp, arith.ConstantOp)
_MONOTONE = (arith.AddiOp, arith.SubiOp, arith.MuliOp, arith.DivSIOp, arith.ExtSIOp)
# A mask of these alone changes a few times along a row, as a triangle or a band does.
_MAKING_BOUNDS = (*_POSITIONS, *_MONOTONE, arith.CmpiOp, arith.AndIOp, arith.OrIOp)


class _Trip(NamedTuple):
    """The elements are numbered in a row, and addresses are measured from that of the `first`."""

    view: tts.ViewOp
    size: int
    first: SSAValue
    offset: SSAValue
    distances: SSAValue
    is_left: SSAValue
    """Whether an element has yet to be moved, and has a distance that 32 bits hold."""


def _both(b: TileBuilder, first: SSAValue, second: SSAValue) -> SSAValue:
    return b.binary(arith.AndIOp, first, second)


def _not(b: TileBuilder, mask: SSAValue) -> SSAValue:
    return b.binary(arith.XOrIOp, mask, 1)


def _element(b: TileBuilder, row: SSAValue, at: SSAValue) -> SSAValue:
    return b.insert(tensor.ExtractOp(row, [b.cast(at, INDEX)], element_of(row.type))).result


def _first_where(b: TileBuilder, mask: SSAValue, size: int) -> SSAValue:
    """`size` if nowhere."""
    return b.reduce_all(arith.MinSIOp, b.select(mask, b.arange(size), size))


def _magnitude(b: TileBuilder, number: SSAValue) -> SSAValue:
    return b.binary(arith.MaxSIOp, b.cast(number, i64), b.mul(b.cast(number, i64), -1))


def _offsets(b: TileBuilder, view: tts.ViewOp) -> SSAValue:
    """Of each element, from the view's own offset."""
    total = b.constant(0, tile_type(view.shape, i64))
    for index in view.indices:
        total = b.add(total, b.broadcast(b.cast(index, i64), view.shape))
    for axis in long_axes(view.shape):
        if view.strides[axis] != 0:
            counts = b.broadcast(b.cast(positions(b, view.shape, axis), i64), view.shape)
            total = b.add(total, b.mul(counts, b.splat(b.cast(b.index(view.strides[axis]), i64), view.shape)))
    return total


def _run(b: TileBuilder, trip: _Trip) -> tuple[SSAValue, SSAValue]:
    """The stride of the run that starts at the first element, and where it ends."""
    row = (trip.size,)
    step = _element(b, trip.distances, b.binary(arith.MinSIOp, b.add(trip.first, 1), trip.size - 1))
    stride = b.select(b.compare("slt", _magnitude(b, step), _LONGEST_REACH // trip.size), step, 1)
    steps = b.sub(b.arange(trip.size), b.splat(trip.first, row))
    goes_on = _both(b, trip.is_left, b.compare("eq", trip.distances, b.mul(steps, b.splat(stride, row))))
    return stride, _first_where(b, _both(b, _not(b, goes_on), b.compare("sgt", steps, 0)), trip.size)


def _view_of_run(b: TileBuilder, trip: _Trip, stride: SSAValue, end: SSAValue) -> SSAValue:
    first, step, stop = (b.cast(each, INDEX) for each in (trip.first, stride, end))
    offset = b.sub(trip.offset, b.mul(first, step))
    type = tile_type([trip.size], trip.view.element)
    return b.insert(
        tts.ViewOp(type, trip.view.base, offset=offset, strides=[step], lower=[first], upper=[stop])
    ).result


def _is_before(b: TileBuilder, end: SSAValue, size: int) -> SSAValue:
    return b.compare("slt", b.arange(size), b.splat(end, (size,)))


def _from_window(b: TileBuilder, trip: _Trip) -> list[SSAValue]:
    """What is loaded for each element, and whether that is its value. Only what lies between two is read."""
    length = max(_SMALLEST_WINDOW, _DENSE_STRIDE * trip.size)
    is_near = _both(b, trip.is_left, b.compare("ult", b.add(trip.distances, length // 4), length))
    near = b.select(is_near, trip.distances, 0)
    lowest = b.reduce_all(arith.MinSIOp, near)
    places = b.sub(near, b.splat(lowest, (trip.size,)))
    count = b.cast(b.add(b.reduce_all(arith.MaxSIOp, places), 1), INDEX)
    offset = b.add(trip.offset, b.cast(lowest, INDEX))
    view = tts.ViewOp(
        tile_type([length], trip.view.element), trip.view.base, offset=offset, strides=[1], upper=[count]
    )
    window = b.insert(tts.ReadOp(b.insert(view).result)).result
    return [b.insert(tt.GatherOp(window, places, 0)).result, is_near]


def _load(b: TileBuilder, trip: _Trip, loaded: SSAValue) -> tuple[SSAValue, SSAValue]:
    """`loaded` with further elements, and which are done with."""
    stride, end = _run(b, trip)
    is_long = b.compare("sge", b.sub(end, trip.first), _ELEMENTS_PER_TRIP)
    is_sparse = b.compare("sgt", _magnitude(b, stride), _DENSE_STRIDE)

    def from_run(b: TileBuilder) -> list[SSAValue]:
        values = b.insert(tts.ReadOp(_view_of_run(b, trip, stride, end))).result
        return [values, _both(b, trip.is_left, _is_before(b, end, trip.size))]

    values, is_done = if_else(
        b, _both(b, is_long, is_sparse), from_run, lambda b: _from_window(b, trip)
    ).results
    return b.select(is_done, values, loaded), is_done


def _store(b: TileBuilder, trip: _Trip, values: SSAValue) -> SSAValue:
    """Gives the elements that are done with."""
    stride, end = _run(b, trip)
    b.insert(tts.WriteOp(_view_of_run(b, trip, stride, end), values))
    return _is_before(b, end, trip.size)


def _makers(values: Sequence[SSAValue]) -> list[Operation | Block]:
    """What gives `values`, and each tensor that they are computed from."""
    return [each.owner for each in traced(values, _tensors_behind) if long_axes(shape_of(each.type))]


def _tensors_behind(value: SSAValue) -> Sequence[SSAValue]:
    return operands_behind(value) if long_axes(shape_of(value.type)) else ()


def _takes_few_trips(op: Operation) -> bool:
    """Whether neighbours are likely to share a window or a run. Loaded indices may lie anywhere."""
    view = view_of(op)
    if view.runs:
        return True
    if isinstance(op, tts.ReadOp):
        return not any(isinstance(each, _SCATTERING) for each in _makers(view.indices))
    if _makers(view.indices) or view.shape[long_axes(view.shape)[-1]] < _ELEMENTS_PER_TRIP:
        return False
    return all(isinstance(each, _MAKING_BOUNDS) for each in _makers(view.masks))


@rewrites(tts.ReadOp, tts.WriteOp)
def move_by_runs(b: TileBuilder, op: Operation) -> list[SSAValue] | None:
    view = view_of(op)
    size = prod(view.shape)
    if goes_by_rows(view) or size < _ELEMENTS_PER_TRIP or not _takes_few_trips(op):
        return None
    if isinstance(op, tts.ReadOp):
        if op.is_volatile or not (pad := padding_of(op)):
            return None
        values = b.constant(PADDINGS[pad] or 0, tile_type([size], view.element))
    else:
        values = b.reshape(op.operands[1], [size])
    is_live = b.reshape(live_elements(b, view) or b.constant(1, tile_type(view.shape, i1)), [size])

    def test(b: TileBuilder, trips: SSAValue, is_left: SSAValue, *others: SSAValue) -> Sequence[SSAValue]:
        first = _first_where(b, is_left, size)
        # Each trip moves an element. The count ends the loop on a cycle model that computes no values.
        goes_on = b.compare("slt", b.binary(arith.MaxSIOp, first, trips), size)
        return [goes_on, first, b.add(trips, 1), is_left, *others]

    def move(b: TileBuilder, first: SSAValue, trips: SSAValue, *state: SSAValue) -> list[SSAValue]:
        is_left, offset, offsets, values = state
        step = _element(b, offsets, first)
        offset = b.add(offset, b.cast(step, INDEX))
        offsets = b.sub(offsets, b.splat(step, (size,)))
        distances = b.cast(offsets, i32)
        is_in_reach = _both(b, is_left, b.compare("eq", b.cast(distances, i64), offsets))
        trip = _Trip(view, size, first, offset, distances, is_in_reach)
        if isinstance(op, tts.ReadOp):
            values, is_done = _load(b, trip, values)
        else:
            is_done = _store(b, trip, values)
        return [trips, _both(b, is_left, _not(b, is_done)), offset, offsets, values]

    carried = [
        b.constant(0, i32),
        is_live,
        b.index(view.offset),
        b.reshape(_offsets(b, view), [size]),
        values,
    ]
    *_, loaded = while_loop(b, carried, test, move).results
    return [b.reshape(loaded, view.shape) for _ in op.results]


@dataclass(frozen=True)
class MoveByRunsPass(ModulePass):
    """Turn a load or store that no DMA serves row by row into a loop of DMAs, if few are likely to do.

    That is so if it has runs, for a load whose index is computed from positions, as in resampling, and for a
    store whose mask only compares positions, as a triangle does.

    ```mlir
    %a = tts.read (tts.view %x[0] strides: [0] indices(%i_div_5_times_n_plus_i_mod_5) runs: [0])
    // becomes
    %a = scf.while %any_left { tt.gather (tts.read %window_at_first_left), %distances }
    ```
    """

    name = "ascend-move-by-runs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, move_by_runs)
