"""Find the two ends of each pipe, check that they agree, and give them flags of their own."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import BoolAttr, IntegerAttr, ModuleOp, i32
from xdsl.passes import ModulePass

from tilewright.analysis.pto.origins import Origins
from tilewright.analysis.pto.reserved import ReservedBuffers
from tilewright.dialects import pto
from tilewright.syntax.diagnostics import error_at, source_position

_CROSS_CORE_FLAGS = 16
_SHARED_PARAMETERS = ("dir_mask", "slot_size", "slot_num", "local_slot_num", "flag_base", "nosplit")


def _transfers(end: pto.PipeInitOp) -> list[pto.TransferOp]:
    return [use.operation for use in end.pipe.uses if isinstance(use.operation, pto.TransferOp)]


def _require_agreement(first: pto.PipeInitOp, second: pto.PipeInitOp, names: tuple[str, ...]) -> None:
    for name in names:
        here, there = (str(end.properties.get(name, "")).split(" : ")[0] for end in (second, first))
        if here and there and here != there:
            raise error_at(
                second,
                f"has {name} = {here}, but the pipe's other end, at {source_position(first)}, has {there}",
            )
    if first.name != second.name:
        raise error_at(second, f"is paired with a '{first.name}', at {source_position(first)}")


def _settle_splitting(ends: list[pto.PipeInitOp]) -> None:
    """Either every transfer on a pipe is shared between the two vector cores, or none is."""
    witness: pto.TransferOp | pto.PipeInitOp | None = next((e for e in ends if e.nosplit is not None), None)
    nosplit = witness is not None and witness.properties["nosplit"] == BoolAttr.from_bool(True)
    for transfer in (transfer for end in ends for transfer in _transfers(end)):
        whole = transfer.split.value.data == pto.NO_SPLIT
        if witness is None:
            witness = transfer
            nosplit = whole
        elif whole != nosplit:
            raise error_at(
                transfer,
                f"has split = {transfer.split.value.data}, but at {source_position(witness)} its pipe "
                f"{'is not' if nosplit else 'is'} split between the vector cores",
            )
    for end in ends:
        end.properties["nosplit"] = BoolAttr.from_bool(nosplit)


def _check_split_axes(ends: list[pto.PipeInitOp]) -> None:
    """A pop must take its share along an axis that some push cuts."""
    transfers = [transfer for end in ends for transfer in _transfers(end)]
    for pop in (each for each in transfers if isinstance(each, pto.TPopOp)):
        pushes = [
            each for each in transfers if isinstance(each, pto.TPushOp) and each.direction == pop.direction
        ]
        if pushes and all(push.split == pushes[0].split != pop.split for push in pushes):
            raise error_at(
                pop,
                f"has split = {pop.split.value.data}, but every push, as at {source_position(pushes[0])}, "
                f"has {pushes[0].split.value.data}",
            )


def _check_slot_buffers(ends: list[pto.PipeInitOp], origins: Origins) -> None:
    """Where one kernel supplies both ends, their slots must be in the same argument."""
    roots = [set(origins.roots(end.slot_buffer)) for end in ends if end.slot_buffer]
    kernels = {root.owner for each in roots for root in each}
    if len(roots) == 2 and len(kernels) == 1 and roots[0].isdisjoint(roots[1]):
        raise error_at(
            ends[1],
            f"has its slots in another argument than the pipe's other end, at {source_position(ends[0])}",
        )


def _check_buffers(end: pto.PipeInitOp, reserved: ReservedBuffers) -> None:
    slot_size = end.slot_size.value.data
    for transfer in _transfers(end):
        for tile in (pto.tile_of(value) for value, _ in transfer.accesses()):
            halved = tile.space == "vec" and transfer.split.value.data != pto.NO_SPLIT and end.slot_buffer
            rows, cols = (valid or 1 for valid in tile.valid)
            if (size := rows * cols * pto.byte_width(tile.element) * (2 if halved else 1)) > slot_size:
                raise error_at(transfer, f"moves {size} bytes through a pipe whose slots have {slot_size}")
    for direction, address in end.consumer_buffers.items():
        buffer = reserved.behind(address)
        space = pto.CONSUMER_SPACES[direction]
        if buffer and buffer.space.data != space:
            raise error_at(
                end, f"delivers to {space} memory, but {buffer.buffer_name} is in {buffer.space.data}"
            )
        if buffer and buffer.size.value.data < end.local_bytes(direction):
            raise error_at(
                end,
                f"needs {end.local_slots} slots of {slot_size} bytes, but {buffer.buffer_name}, at "
                f"{source_position(buffer)}, has {buffer.size.value.data} bytes",
            )


def _flags(end: pto.PipeInitOp, base: int) -> set[int]:
    return set(range(base, base + (4 if end.direction == pto.BOTH_WAYS else 2)))


def _find_pipes(ends: list[pto.PipeInitOp], reserved: ReservedBuffers) -> list[list[pto.PipeInitOp]]:
    """Ends belong together if they share a reserved buffer. Others must name their flags themselves."""
    pipes: dict[Hashable, list[pto.PipeInitOp]] = defaultdict(list)
    pipe_of_buffer: dict[pto.ReserveBufferOp, Hashable] = {}
    by_flag: dict[int, list[pto.PipeInitOp]] = defaultdict(list)
    for end in ends:
        buffers = list(filter(None, map(reserved.behind, end.consumer_buffers.values())))
        key = next((pipe_of_buffer[buffer] for buffer in buffers if buffer in pipe_of_buffer), end)
        pipe_of_buffer |= dict.fromkeys(buffers, key)
        pipes[key].append(end)
        if not buffers:
            if end.flag_base is None:
                raise error_at(end, "needs a flag_base, as its local address is not a reserved buffer")
            by_flag[end.flag_base.value.data].append(end)
    for first, *others in by_flag.values():
        if len(others) == 1 and pto.core_kind(first) != pto.core_kind(others[0]):
            _require_agreement(first, others[0], ("dir_mask", "slot_size", "slot_num"))
    for first, *others in pipes.values():
        if len(others) > 1 or (others and pto.core_kind(first) == pto.core_kind(others[0])):
            raise error_at(others[-1], f"shares its buffer with the pipe at {source_position(first)}")
        if others:
            _require_agreement(first, others[0], _SHARED_PARAMETERS)
        elif first.flag_base is None:
            raise error_at(first, "has no other end: no other function opens a pipe on its reserved buffer")
    return list(pipes.values())


@dataclass(frozen=True)
class PairPipesPass(ModulePass):
    """Check that the ends of each pipe agree, and fill in their `nosplit` and `flag_base`.

    ```mlir
    %pipe = pto.initialize_l2l_pipe {dir_mask = 1, slot_size = 1024, slot_num = 8}(%fifo)
    // becomes, at both ends
    %pipe = pto.initialize_l2l_pipe {dir_mask = 1, ..., flag_base = 0, nosplit = true}(%fifo)
    ```
    """

    name = "pto-pair-pipes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function_of = {
            end: name
            for name, function in pto.defined_functions(op).items()
            for end in function.walk()
            if isinstance(end, pto.PipeInitOp)
        }
        if not function_of:
            return
        reserved = ReservedBuffers(op)
        origins = Origins(op)
        taken: dict[str, set[int]] = defaultdict(set)
        pipes = _find_pipes(list(function_of), reserved)
        for ends in sorted(pipes, key=lambda ends: all(end.flag_base is None for end in ends)):
            _settle_splitting(ends)
            _check_split_axes(ends)
            _check_slot_buffers(ends, origins)
            stated = [end.flag_base.value.data for end in ends if end.flag_base is not None]
            in_use = set().union(*(taken[function_of[end]] for end in ends))
            free = set(range(_CROSS_CORE_FLAGS)) - in_use
            base = next(
                (b for b in stated or range(0, _CROSS_CORE_FLAGS, 2) if _flags(ends[0], b) <= free), None
            )
            if base is None:
                raise error_at(
                    ends[0], f"finds its flags taken: a core has {_CROSS_CORE_FLAGS} for all its pipes"
                )
            for end in ends:
                _check_buffers(end, reserved)
                end.properties["flag_base"] = IntegerAttr(base, i32)
                taken[function_of[end]] |= _flags(end, base)
