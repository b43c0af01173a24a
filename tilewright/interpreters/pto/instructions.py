"""Running the instructions of one core: first the checks, then the values if they are wanted."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.dialects import pto
from tilewright.interpreters.pto.core import Core, Handler
from tilewright.interpreters.pto.memory import POISON, GlobalRef, OutsideTile, TileRef
from tilewright.interpreters.pto.scalars import scalar_maker
from tilewright.interpreters.pto.transfers import load_handler, store_handler, table_handler
from tilewright.interpreters.pto.values import RULES

_FIXED_SCRATCH = slice(pto.A3_SCRATCH_START // pto.BLOCK_BYTES, None)
_CHECKED_WITH_VALUES = (
    pto.TLoadOp,
    pto.TStoreOp,
    pto.TStoreFpOp,
    pto.ScalarAccessOp,
    pto.TransferOp,
    pto.MGatherOp,
    pto.MScatterOp,
)


def has_values(op: pto.Instruction) -> bool:
    """Whether the engine can compute what `op` gives."""
    halved = isinstance(op, pto.TMovOp) and op.accToVecMode and op.accToVecMode.data.startswith("dual")
    named = op.named_operands()
    # Scales that are not packed into 64 bits have no meaning in the headers.
    unpacked = (
        "fp" in named
        and pto.space_of(named["fp"].type) == "scaling"
        and pto.element_kind(named["fp"].type) != "i64"
    )
    if halved or unpacked or "cdst" in named:
        return False
    return op.mnemonic in RULES or isinstance(op, (*_CHECKED_WITH_VALUES, pto.TPrintOp))


def instruction_handler(op: pto.Instruction, compute: bool) -> Handler:
    run = _handler(op, compute)
    arch = pto.arch_of(op)
    detour = op.detour(arch)
    if not (detour or op.limits_on(arch)):
        return run
    names = list(op.named_operands())
    last_checked: list[pto.Operand] = []

    def run_within_limits(core: Core, *given: Any) -> Any:
        if (operands := list(map(as_operand, given))) != last_checked:
            last_checked[:] = operands
            for breach in op.breaches(arch, dict(zip(names, operands))):
                core.report("device limit", op, breach)
        for route in detour.flags if detour else ():
            core.require_clear(op, route)
        return run(core, *given)

    return run_within_limits


def as_operand(value: Any) -> pto.Operand:
    if isinstance(value, TileRef):
        return pto.tile_operand(value.tile, value.strides[0], value.valid, (value.memory, value.address or 0))
    return pto.ViewOperand(value.shape, value.strides) if isinstance(value, GlobalRef) else value


def _handler(op: pto.Instruction, compute: bool) -> Handler:
    if isinstance(op, pto.ScalarAccessOp):
        return (
            _tile_element(op, compute)
            if isinstance(op, pto.TGetValOp | pto.TSetValOp)
            else _global_element(op, compute)
        )
    if isinstance(op, pto.TLoadOp):
        return load_handler(op, compute)
    if isinstance(op, pto.TStoreOp | pto.TStoreFpOp):
        return store_handler(op, compute)
    if isinstance(op, pto.MGatherOp | pto.MScatterOp) and compute:
        return table_handler(op)
    return _tile_op(op, compute)


def _receiving_core(op: pto.Instruction) -> int | None:
    """For a move between a cube core's memory and a vector core's, which partner gets it."""
    spaces = {written: pto.space_of(value.type) for value, written in reversed(op.accesses())}
    if (spaces.get(False), spaces.get(True)) not in (("acc", "vec"), ("vec", "mat")):
        return None
    return int(op.properties.get("accToVecMode") == pto.AccToVecModeAttr("single_mode_vec1"))


def _tile_op(op: pto.Instruction, compute: bool) -> Handler:
    arch = pto.arch_of(op)
    pipes = op.pipes(arch)
    names = list(op.named_operands())
    touched = {value for value, _ in op.accesses()}
    written = [
        (index, names[index].rstrip("0") in op.WRITES) for index, v in enumerate(op.operands) if v in touched
    ]
    rule = RULES.get(op.mnemonic, _print_tile) if compute else None
    spoils_scratch = arch == "a3" and op.uses_fixed_scratch()
    spreads = isinstance(op, pto.RowBroadcastOp) and op.spreads_to_fixed_scratch(arch)
    hands_over = op.hands_over(arch)
    handed_over = [op.operands.index(value) for value, _ in op.accesses_on(pipes[0]) if hands_over]
    receiver = _receiving_core(op)

    def run(core: Core, *given: Any) -> int:
        operands = list(given)
        if receiver is not None and receiver < len(core.partners):
            dst = operands[at := names.index("dst")]
            operands[at] = replace(dst, memory=core.partners[receiver].memory(dst.tile.space))
        accesses = {}
        for index, writes in written:
            ref = operands[index]
            if isinstance(ref, TileRef):
                if core.is_usable(op, ref):
                    accesses[index] = ref.memory, ref.pieces(), writes
            elif core.is_inside(op, ref, *ref.bounds()):
                accesses[index] = ref.memory, ref.pieces(ref.indices()), writes
        if hands_over:
            (first,) = core.start(op, pipes[:1])
            core.touch(op, [first], [accesses[index] for index in handed_over if index in accesses])
            core.learn(pipes[1], first.signal())
        scratch = [(core.memory("vec"), _FIXED_SCRATCH, True)] if spreads else []
        core.touch(op, core.start(op, pipes[hands_over:]), [*accesses.values(), *scratch])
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
        # Only asynchronous transfers have results here, and they count as finished at once.
        return 1

    return run


def _print_tile(op: pto.Instruction, src: TileRef | GlobalRef) -> None:
    values = src.read() if isinstance(src, TileRef) else src.elements()[src.indices()]
    sys.stdout.write(f"{np.array2string(values, threshold=sys.maxsize, max_line_width=sys.maxsize)}\n")


def print_scalar(op: pto.PrintOp, value: Any) -> None:
    text = op.format_with_length("")
    sys.stdout.write(text % value if "%" in text.replace("%%", "") else text % ())


def _tile_element(op: pto.TGetValOp | pto.TSetValOp, compute: bool) -> Handler:
    make = scalar_maker(op.value.type)

    def run(core: Core, tile: TileRef, offset: int, *stored: Any) -> Any:
        timelines = core.start(op, ("PIPE_S",))
        start = offset * tile.dtype.itemsize
        if not 0 <= start < tile.extent:
            core.report(
                "overflow", op, f"reaches element {offset} of a tile of {tile.extent // tile.dtype.itemsize}"
            )
        elif core.is_usable(op, tile):
            core.touch(
                op, timelines, [(tile.memory, ((tile.address or 0) + start) // pto.BLOCK_BYTES, bool(stored))]
            )
            if not stored:
                return make(tile.flat()[offset] if compute else 0)
            tile.flat()[offset] = np.array(stored[0]).astype(tile.dtype)
        return make(0)

    return run


def _global_element(op: pto.ScalarAccessOp, compute: bool) -> Handler:
    make = scalar_maker((op.results or op.operands)[-1].type)

    def run(core: Core, pointer: GlobalRef, offset: int, *stored: Any) -> Any:
        timelines = core.start(op, ("PIPE_S",))
        index = pointer.offset // pointer.dtype.itemsize + offset
        if not core.is_inside(op, pointer, index, index):
            return make(0)
        elements = pointer.elements()
        value = np.array(stored[0]).astype(pointer.dtype) if stored else elements[index]
        commutes = not compute or value.tobytes() == elements[index].tobytes()
        core.touch(op, timelines, [(pointer.memory, pointer.pieces(index), bool(stored))], commutes)
        if stored and compute:
            elements[index] = value
        return make(elements[index])

    return run
