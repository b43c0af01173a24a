"""The ops that make pointers, views and tiles."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from tilewright.dialects import pto
from tilewright.interpreters.pto.core import Core, Handler
from tilewright.interpreters.pto.hazards import Kind, failure
from tilewright.interpreters.pto.memory import GlobalRef, Memory, TileRef


def new_tile(
    op: Operation | None, memory: Memory, address: int | None, tile: pto.Tile, given: Sequence[int] = ()
) -> TileRef:
    """`given` fills in the valid sizes that the type leaves open. Without it, they are the whole tile."""
    sizes = iter(given)
    rows, cols = (
        next(sizes, whole) if valid is None else valid for valid, whole in zip(tile.valid, tile.shape)
    )
    return TileRef(memory, address, tile, (rows, cols), tile.box_strides, op)


def _subset(op: pto.SubsetOp) -> Handler:
    tile = pto.tile_of(op.result)

    def run(core: Core, parent: TileRef, *offsets: int) -> TileRef:
        valid = []
        skipped = 0
        for axis, offset in enumerate(offsets):
            size = tile.shape[axis]
            box = tile.box[axis]
            period = parent.valid[axis]
            if not 0 <= offset <= parent.tile.shape[axis] - size or offset % box:
                kind: Kind = "misalignment" if offset % box else "overflow"
                core.report(
                    kind, op, f"takes {size} from {offset} on, of an axis of {parent.tile.shape[axis]}"
                )
            valid.append(period and min(size, period - offset % period))
            skipped += offset // box * parent.strides[axis] * parent.dtype.itemsize
        address = None if parent.address is None else parent.address + skipped
        # With a single row or column, no stride is left to keep.
        single = (tile.rows if tile.blayout == "row_major" else tile.cols) == 1
        strides = tile.box_strides if single and tile.size % pto.BLOCK_BYTES == 0 else parent.strides
        return TileRef(parent.memory, address, tile, (valid[0], valid[1]), strides, op)

    return run


def _reinterpret(op: Operation) -> Handler:
    tile = pto.tile_of(op.results[0])

    def run(core: Core, source: TileRef, *valid: int) -> TileRef:
        if isinstance(op, pto.BitcastOp) and tile.size == source.tile.size:
            return replace(source, tile=tile)
        if source.extent != source.tile.size:
            raise failure(op, "cannot reinterpret a window whose rows are not consecutive")
        return new_tile(
            source.placed_by, source.memory, source.address, tile, valid or reshaped_valid(source, tile)
        )

    def reshaped_valid(source: TileRef, tile: pto.Tile) -> list[int]:
        kept = source.valid if tile.shape == source.tile.shape else source.valid[::-1]
        same_sides = sorted(tile.shape) == sorted(source.tile.shape)
        return [size for size, valid in zip(kept, tile.valid) if valid is None] if same_sides else []

    return run


def _memref_view(op: memref.ReinterpretCastOp | memref.SubviewOp) -> Handler:
    if pto.space_of(op.result.type) != "gm":
        raise failure(op, "is supported in global memory only: take a window of a tile with pto.subset")
    lists = [list(each.get_values()) for each in (op.static_offsets, op.static_sizes, op.static_strides)]

    def run(core: Core, source: GlobalRef, *dynamic: int) -> GlobalRef:
        given = iter(dynamic)
        offsets, sizes, strides = (
            [next(given) if e == DYNAMIC_INDEX else int(e) for e in each] for each in lists
        )
        if isinstance(op, memref.SubviewOp):
            offsets = [offset * stride for offset, stride in zip(offsets, source.strides)]
            strides = [step * stride for step, stride in zip(strides, source.strides)]
        return source.moved(sum(offsets))._replace(shape=tuple(sizes), strides=tuple(strides))

    return run


def _assign(op: pto.TAssignOp, core: Core, tile: TileRef, address: int) -> TileRef:
    tile.move(op, core.memory(tile.tile.space), address)
    return tile


def _set_valid_shape(core: Core, tile: TileRef, rows: int, cols: int) -> None:
    tile.valid = (rows, cols)
    tile.checked = False


def _make_view(core: Core, pointer: GlobalRef, *geometry: int) -> GlobalRef:
    rank = len(geometry) // 2
    return pointer._replace(shape=geometry[:rank], strides=geometry[rank:])


def _partition(core: Core, view: GlobalRef, *box: int) -> GlobalRef:
    offset = sum(start * stride for start, stride in zip(box, view.strides))
    return view.moved(offset)._replace(shape=box[len(view.shape) :])


def _indexed(op: Operation, sequence: Sequence[Any], index: int) -> int:
    if not 0 <= index < len(sequence):
        raise failure(op, f"has the index {index}, for {len(sequence)} entries")
    return index


def reference_handler(op: Operation) -> Handler | None:
    match op:
        case pto.AddPtrOp():
            return lambda core, pointer, offset: pointer.moved(offset)
        case pto.MakeTensorViewOp():
            return _make_view
        case pto.PartitionViewOp():
            return _partition
        case pto.GetTensorViewDimOp():
            return lambda core, view, axis: view.shape[_indexed(op, view.shape, axis)]
        case memref.ReinterpretCastOp() | memref.SubviewOp():
            return _memref_view(op)
        case memref.CastOp() | memref.DeallocOp():
            return lambda core, reference: reference
        case pto.AllocTileOp() | pto.PointerCastOp() if op.addr:
            tile = pto.tile_of(op.result)
            count = len(op.operands) - bool(op.valid_row) - bool(op.valid_col)
            return lambda core, *operands: new_tile(
                op, core.memory(tile.space), operands[0], tile, operands[count:]
            )
        case pto.DeclarationOp():
            declared = pto.tile_of(op.result)
            return lambda core: new_tile(op, core.memory(declared.space), None, declared)
        case pto.SubsetOp():
            return _subset(op)
        case pto.ReinterpretOp() | pto.BindTileOp():
            return _reinterpret(op)
        case pto.TAssignOp():
            return partial(_assign, op)
        case pto.SetValidShapeOp():
            return _set_valid_shape
        case pto.DeclareEventIdArrayOp():
            return lambda core: [0] * op.array.type.data
        case pto.EventIdArrayGetOp():
            return lambda core, array, index: array[_indexed(op, array, index)]
        case pto.EventIdArraySetOp():
            return lambda core, array, index, value: array.__setitem__(_indexed(op, array, index), value)
    return None
