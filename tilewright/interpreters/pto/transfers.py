"""The instructions that move tiles to and from global memory: first the checks, then the values."""

from typing import Any

import numpy as np

from tilewright.dialects import pto
from tilewright.interpreters.pto.core import Core, Handler
from tilewright.interpreters.pto.hazards import failure
from tilewright.interpreters.pto.memory import POISON, GlobalRef, TileRef, matrix_indices
from tilewright.interpreters.pto.values import padding, transferred


def _locate(op: pto.Instruction, core: Core, view: GlobalRef, tile: TileRef) -> np.ndarray | None:
    """Where each valid element of `tile` lies in global memory. None if some do not exist."""
    if not core.is_usable(op, tile):
        return None
    layout = pto.stated_layout(op) or "nd"
    indices = matrix_indices(view, layout, tile.valid) if min(tile.valid) > 0 else None
    if indices is None:
        core.report(
            "bad shape", op, "moves {}x{} elements, but its view is {}".format(*tile.valid, view.shape)
        )
        return None
    runs = indices.T if layout == "dn" else indices
    plain_vector = (tile.tile.space, tile.tile.slayout) == ("vec", "none_box")
    if runs.shape[1] > 1 and runs[0, 1] - runs[0, 0] != 1:
        reason = f"needs consecutive elements along one axis, but the strides are {view.strides}"
        core.report("bad shape", op, reason)
    elif plain_vector and (layout == "dn") != (tile.tile.blayout == "col_major"):
        reason = f"cannot move between a {tile.tile.blayout} vector tile and a {layout} view"
        core.report("bad shape", op, reason)
    return indices if core.is_inside(op, view, int(indices.min()), int(indices.max())) else None


def load_handler(op: pto.TLoadOp, compute: bool) -> Handler:
    pipes = op.pipes(pto.arch_of(op))

    def run(core: Core, view: GlobalRef, tile: TileRef, *options: Any) -> None:
        timelines = core.start(op, pipes)
        if (indices := _locate(op, core, view, tile)) is None:
            return
        core.touch(
            op, timelines, [(view.memory, view.pieces(indices), False), (tile.memory, tile.pieces(), True)]
        )
        if compute:
            _pad_last_block(tile)
            tile.write(view.elements()[indices].view(tile.dtype))

    return run


def store_handler(op: pto.TStoreOp | pto.TStoreFpOp, compute: bool) -> Handler:
    pipes = op.pipes(pto.arch_of(op))
    names = list(op.named_operands())
    atomic = isinstance(op, pto.TStoreOp) and op.atomicType.data == "atomic_add"
    relu = isinstance(op, pto.TStoreOp) and op.relu

    def store(core: Core, src: TileRef, dst: GlobalRef, **scales: Any) -> None:
        timelines = core.start(op, pipes)
        tiles = [src, *(each for each in scales.values() if isinstance(each, TileRef))]
        if (indices := _locate(op, core, dst, src)) is None or not core.is_usable(op, tiles[-1]):
            return
        values = transferred(src.read(), src.tile.space, dst.dtype, relu, **scales) if compute else None
        # Both vector cores of a block often store the same thing.
        repeats = values is None or (
            bool(core.name) and values.tobytes() == dst.elements()[indices].tobytes()
        )
        reads = [(tile.memory, tile.pieces(), False) for tile in tiles]
        core.touch(
            op, timelines, [*reads, (dst.memory, dst.pieces(indices), True)], commutes=atomic or repeats
        )
        if values is not None and atomic:
            np.add.at(dst.elements(), indices, values)
        elif values is not None:
            dst.elements()[indices] = values

    return lambda core, *operands: store(core, **dict(zip(names, operands)))


def _pad_last_block(ref: TileRef) -> None:
    """A load writes whole blocks. Their tails get the tile's pad value, or rubbish if it has none."""
    tile = ref.tile
    rows, cols = ref.valid
    per_block = pto.BLOCK_BYTES // ref.dtype.itemsize
    if tile.layout == ("col_major", "none_box"):
        shape = min(rows + -rows % per_block, tile.rows), cols
    else:
        shape = rows, min(cols + -cols % per_block, tile.cols)
    if shape != ref.valid and tile.space == "vec":
        rubbish = np.full((shape[0], shape[1] * ref.dtype.itemsize), POISON, np.uint8).view(ref.dtype)
        ref.write(rubbish if tile.pad == "null" else padding(ref, shape))


_SCATTERS: dict[str, Any] = {
    "add": np.add.at,
    "max": np.maximum.at,
    "min": np.minimum.at,
    "none": np.ndarray.__setitem__,
}


def table_handler(op: pto.MGatherOp | pto.MScatterOp) -> Handler:
    """One index for each row picks rows of the table. One for each element picks elements."""
    gathers = isinstance(op, pto.MGatherOp)
    outside_mode = (op.gatherOob if isinstance(op, pto.MGatherOp) else op.scatterOob).data

    def run(core: Core, first: Any, idx: TileRef, last: Any) -> None:
        table, tile = (first, last) if gathers else (last, first)
        if not (
            core.is_usable(op, tile)
            and core.is_usable(op, idx)
            and core.is_inside(op, table, *table.bounds())
        ):
            return
        by_row = idx.tile.cols == 1
        entries = table.indices().reshape(-1, table.shape[-1] if by_row else 1)
        wanted = idx.read((tile.valid[0], 1) if by_row else tile.valid).astype(np.uint32)
        inside = np.broadcast_to(wanted < len(entries), tile.valid)
        if (by_row and entries.shape[1] < tile.valid[1]) or (
            outside_mode == "undefined" and not inside.all()
        ):
            raise failure(op, f"reaches outside its table of {len(entries)} entries")
        chosen = wanted % len(entries) if outside_mode == "wrap" else np.minimum(wanted, len(entries) - 1)
        indices = entries[chosen[:, 0], : tile.valid[1]] if by_row else entries[chosen, 0]
        live = inside | (outside_mode in ("wrap", "clamp"))
        accesses = [(idx.memory, idx.pieces(), False), (tile.memory, tile.pieces(), gathers)]
        core.touch(
            op,
            core.start(op, op.pipes(core.arch)),
            [*accesses, (table.memory, table.pieces(indices), not gathers)],
        )
        if isinstance(op, pto.MScatterOp):
            _SCATTERS[op.scatterAtomicOp.data](table.elements(), indices[live], tile.read()[live])
        else:
            tile.write(np.where(live, table.elements()[indices], tile.dtype.type(0)))

    return run
