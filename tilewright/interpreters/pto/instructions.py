"""Running the instructions of one core: first the checks, then the values if they are wanted."""

import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.dialects import pto
from tilewright.interpreters.pto.core import Core
from tilewright.interpreters.pto.hazards import failure
from tilewright.interpreters.pto.memory import POISON, GlobalRef, OutsideTile, TileRef, matrix_indices
from tilewright.interpreters.pto.scalars import scalar_maker
from tilewright.interpreters.pto.values import RULES, padding, transferred

Handler = Callable[..., Any]
"""Takes the core, then the op's operands."""

_CHECKED_WITH_VALUES = (
    pto.TLoadOp,
    pto.TStoreOp,
    pto.ScalarAccessOp,
    pto.TransferOp,
    pto.MGatherOp,
    pto.MScatterOp,
)


def has_values(op: pto.Instruction) -> bool:
    """Whether the engine can compute what `op` gives."""
    if op.named_operands().keys() & {"fp", "preQuantScalar", "cdst"} or "accToVecMode" in op.properties:
        return False
    return op.mnemonic in RULES or isinstance(op, (*_CHECKED_WITH_VALUES, pto.TPrintOp))


def instruction_handler(op: pto.Instruction, compute: bool) -> Handler:
    if isinstance(op, pto.ScalarAccessOp):
        return (
            _tile_element(op, compute)
            if isinstance(op, pto.TGetValOp | pto.TSetValOp)
            else _global_element(op, compute)
        )
    if isinstance(op, pto.TLoadOp | pto.TStoreOp):
        return _transfer(op, compute)
    if isinstance(op, pto.MGatherOp | pto.MScatterOp) and compute:
        return _table_access(op)
    return _tile_op(op, compute)


def _tile_op(op: pto.Instruction, compute: bool) -> Handler:
    arch = pto.arch_of(op)
    pipes, names = op.pipes(arch), list(op.named_operands())
    touched = {value for value, _ in op.accesses()}
    written = [
        (index, names[index].rstrip("0") in op.WRITES) for index, v in enumerate(op.operands) if v in touched
    ]
    rule = RULES.get(op.mnemonic, _print_tile) if compute else None
    spoils_scratch = arch == "a3" and op.uses_fixed_scratch()

    def run(core: Core, *operands: Any) -> int:
        accesses = []
        for index, writes in written:
            ref = operands[index]
            if isinstance(ref, TileRef):
                if core.is_usable(op, ref):
                    accesses.append((ref.memory, ref.pieces(), writes))
            elif core.is_inside(op, ref, *ref.bounds()):
                accesses.append((ref.memory, ref.pieces(ref.indices()), writes))
        core.touch(op, core.start(op, pipes), accesses)
        if spoils_scratch:
            core.memory("vec").data[pto.A3_SCRATCH_START :] = POISON
            if any(
                isinstance(ref, TileRef) and (ref.address or 0) + ref.extent > pto.A3_SCRATCH_START
                for ref in operands
            ):
                core.report(
                    "overflow",
                    op,
                    f"has a tile above {pto.A3_SCRATCH_START}, where a3 keeps this op's scratch",
                )
        if rule:
            try:
                rule(op, **dict(zip(names, operands)))
            except OutsideTile as outside:
                core.report("overflow", op, str(outside))
        # The only results here are the handles and answers of asynchronous transfers, which have all finished.
        return 1

    return run


def _print_tile(op: pto.Instruction, src: TileRef | GlobalRef) -> None:
    values = src.read() if isinstance(src, TileRef) else src.elements()[src.indices()]
    sys.stdout.write(f"{np.array2string(values, threshold=sys.maxsize, max_line_width=sys.maxsize)}\n")


def print_scalar(op: pto.PrintOp, value: Any) -> None:
    text = re.sub(r"(%[-+ #0-9.]*)[hlzjt]+", r"\1", op.format.data)
    sys.stdout.write(text % value if "%" in text.replace("%%", "") else text % ())


def _transfer(op: pto.TLoadOp | pto.TStoreOp, compute: bool) -> Handler:
    pipes = op.pipes(pto.arch_of(op))
    stated = op.attributes.get("layout")
    layout = stated.data if isinstance(stated, pto.KeywordAttr) else "nd"
    atomic = isinstance(op, pto.TStoreOp) and op.atomicType.data == "atomic_add"

    def locate(core: Core, view: GlobalRef, tile: TileRef) -> np.ndarray | None:
        if not core.is_usable(op, tile):
            return None
        indices = matrix_indices(view, layout, tile.valid) if min(tile.valid) > 0 else None
        if indices is None:
            core.report(
                "bad shape", op, "moves {}x{} elements, but its view is {}".format(*tile.valid, view.shape)
            )
            return None
        runs = indices.T if layout == "dn" else indices
        if runs.shape[1] > 1 and runs[0, 1] - runs[0, 0] != 1:
            core.report(
                "bad shape",
                op,
                f"needs consecutive elements along one axis, but the strides are {view.strides}",
            )
        elif (
            tile.tile.space == "vec"
            and tile.tile.slayout == "none_box"
            and (layout == "dn") != (tile.tile.blayout == "col_major")
        ):
            core.report(
                "bad shape", op, f"cannot move between a {tile.tile.blayout} vector tile and a {layout} view"
            )
        return indices if core.is_inside(op, view, int(indices.min()), int(indices.max())) else None

    def load(core: Core, view: GlobalRef, tile: TileRef, *options: Any) -> None:
        lanes = core.start(op, pipes)
        if (indices := locate(core, view, tile)) is not None:
            core.touch(
                op, lanes, [(view.memory, view.pieces(indices), False), (tile.memory, tile.pieces(), True)]
            )
            if compute:
                _pad_last_block(tile)
                tile.write(view.elements()[indices].view(tile.dtype))

    def store(core: Core, tile: TileRef, view: GlobalRef, *scale: Any) -> None:
        assert isinstance(op, pto.TStoreOp)
        lanes = core.start(op, pipes)
        if (indices := locate(core, view, tile)) is None:
            return
        values = transferred(tile.read(), tile.tile.space, view.dtype, op.relu) if compute else None
        # Both vector cores of a block often store the same thing.
        commutes = (
            atomic
            or values is None
            or (bool(core.name) and values.tobytes() == view.elements()[indices].tobytes())
        )
        core.touch(
            op,
            lanes,
            [(tile.memory, tile.pieces(), False), (view.memory, view.pieces(indices), True)],
            commutes,
        )
        if values is not None and atomic:
            np.add.at(view.elements(), indices, values)
        elif values is not None:
            view.elements()[indices] = values

    return load if isinstance(op, pto.TLoadOp) else store


def _pad_last_block(ref: TileRef) -> None:
    """A load writes whole blocks. It pads them if the tile has a pad value, and leaves rubbish in them if not."""
    tile, (rows, cols) = ref.tile, ref.valid
    per_block = pto.BLOCK_BYTES // ref.dtype.itemsize
    if tile.layout == ("col_major", "none_box"):
        shape = min(rows + -rows % per_block, tile.rows), cols
    else:
        shape = rows, min(cols + -cols % per_block, tile.cols)
    if shape != ref.valid and tile.space == "vec":
        rubbish = np.full((shape[0], shape[1] * ref.dtype.itemsize), POISON, np.uint8).view(ref.dtype)
        ref.write(rubbish if tile.pad == "null" else padding(ref, shape))


def _tile_element(op: pto.TGetValOp | pto.TSetValOp, compute: bool) -> Handler:
    make = scalar_maker(op.value.type)

    def run(core: Core, tile: TileRef, offset: int, *stored: Any) -> Any:
        lanes = core.start(op, ("PIPE_S",))
        start = offset * tile.dtype.itemsize
        if not 0 <= start < tile.extent:
            core.report(
                "overflow", op, f"reaches element {offset} of a tile of {tile.extent // tile.dtype.itemsize}"
            )
        elif core.is_usable(op, tile):
            core.touch(
                op, lanes, [(tile.memory, ((tile.address or 0) + start) // pto.BLOCK_BYTES, bool(stored))]
            )
            if not stored:
                return make(tile.flat()[offset] if compute else 0)
            tile.flat()[offset] = np.array(stored[0]).astype(tile.dtype)
        return make(0)

    return run


def _global_element(op: pto.ScalarAccessOp, compute: bool) -> Handler:
    make = scalar_maker((op.results or op.operands)[-1].type)

    def run(core: Core, pointer: GlobalRef, offset: int, *stored: Any) -> Any:
        lanes = core.start(op, ("PIPE_S",))
        index = pointer.offset // pointer.dtype.itemsize + offset
        if not core.is_inside(op, pointer, index, index):
            return make(0)
        elements = pointer.elements()
        value = np.array(stored[0]).astype(pointer.dtype) if stored else elements[index]
        commutes = not compute or value.tobytes() == elements[index].tobytes()
        core.touch(op, lanes, [(pointer.memory, pointer.pieces(index), bool(stored))], commutes)
        if stored and compute:
            elements[index] = value
        return make(elements[index])

    return run


_SCATTERS: dict[str, Any] = {
    "add": np.add.at,
    "max": np.maximum.at,
    "min": np.minimum.at,
    "none": np.ndarray.__setitem__,
}


def _table_access(op: pto.MGatherOp | pto.MScatterOp) -> Handler:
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
