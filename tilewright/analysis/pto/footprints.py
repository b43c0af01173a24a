"""The memory that each instruction may touch, so that two instructions can be tested for a conflict."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.pto.origins import Loop, Origins, enclosing_ops, trip_count, viewed_value
from tilewright.analysis.pto.views import static_view, stored_tile
from tilewright.dialects import pto

_EVERYWHERE = (1 << (1 << 14)) - 1
_DEEPEST_EXPRESSION = 8
_MOST_TRIPS_COMPARED = 256


class Footprint(NamedTuple):
    """Blocks of 32 bytes, as the bits of an integer, within a memory. Different memories never overlap."""

    memory: Hashable
    blocks: int = _EVERYWHERE
    is_global: bool = False


def _blocks(start: int, size: int) -> int:
    first = start // pto.BLOCK_BYTES
    last = (start + size - 1) // pto.BLOCK_BYTES
    if first < 0 or last >= _EVERYWHERE.bit_length():
        return _EVERYWHERE
    return (1 << last + 1) - (1 << first)


class Footprints:
    """The footprints of the instructions of one function."""

    def __init__(self, function: func.FuncOp, origins: Origins) -> None:
        self._origins = origins
        self._arch = pto.arch_of(function)
        module = function.parent_op()
        self._arguments_alias = module is not None and any(
            pto.MAY_ALIAS_ATTRIBUTE in op.attributes for op in module.regions[0].ops
        )
        self._known: dict[SSAValue, set[Footprint]] = {}
        self._pops: dict[tuple[pto.PipeInitOp, int], list[pto.TPopOp]] = defaultdict(list)
        # Tiles that an op gives a new address to, with the places that they may then have.
        self._moved: dict[SSAValue, set[Footprint]] = defaultdict(set)
        ops = list(function.walk())
        for op in ops:
            if isinstance(op, pto.TPopOp):
                self._pops[op.end, op.direction].append(op)
        for (end, direction), pops in self._pops.items():
            in_a_row = all(pop.parent is end.parent for pop in pops)
            for index, pop in enumerate(pops):
                for root in origins.roots(pop.tile):
                    self._moved[root].add(self._slots(end, direction, index if in_a_row else None))
        for op in ops:
            if isinstance(op, pto.TAssignOp):
                for root in origins.roots(op.tile):
                    self._moved[root].add(Footprint(pto.space_of(op.tile.type)))

    def of(self, op: pto.Instruction, pipe: str) -> Iterator[tuple[Footprint, bool]]:
        """Each footprint of what `op` does on `pipe`, and whether it writes there."""
        if isinstance(op, pto.RowBroadcastOp) and op.spreads_to_fixed_scratch(self._arch):
            yield Footprint("vec", _blocks(pto.A3_SCRATCH_START, op.headroom(self._arch))), True
        if isinstance(op, pto.TFreeOp) and not op.end.slot_buffer:
            # From here on, the other core may overwrite the slot.
            yield self._slots(op.end, op.direction, None), True
        for value, written in op.accesses_on(pipe):
            if value not in self._known:
                self._known[value] = set(self._of_value(value))
            yield from ((footprint, written) for footprint in self._known[value])

    def _slots(self, end: pto.PipeInitOp, direction: int, index: int | None) -> Footprint:
        size = end.slot_size.value.data
        start = 0 if index is None else index % end.local_slots * size
        left = end.local_bytes(direction) - start
        base = pto.constant_of(end.consumer_buffers[direction])
        memory = (end, direction) if base is None else pto.CONSUMER_SPACES[direction]
        return Footprint(memory, _blocks((base or 0) + start, left if index is None else min(size, left)))

    def _of_value(self, value: SSAValue) -> Iterator[Footprint]:
        if pto.space_of(value.type) == "gm":
            yield from (
                Footprint("gm" if self._arguments_alias else root, 1, is_global=True)
                for root in self._origins.roots(value)
            )
        elif exact := self._of_window(value):
            yield exact
        else:
            for root in self._origins.roots(value):
                yield from self._moved.get(root, ())
                if not isinstance(root.owner, pto.DeclarationOp):
                    memory, start = self._place(root)
                    yield Footprint(
                        memory, _EVERYWHERE if start is None else _blocks(start, pto.tile_of(root).size)
                    )
                elif root not in self._moved:
                    yield Footprint(pto.space_of(root.type))

    @staticmethod
    def _place(root: SSAValue) -> tuple[Hashable, int | None]:
        """The memory that an allocation is in, and its address if that is constant."""
        op = root.owner
        if isinstance(op, pto.AllocTileOp | pto.PointerCastOp) and op.addr:
            return pto.space_of(root.type), pto.constant_of(op.addr)
        return root, 0

    def _of_window(self, value: SSAValue) -> Footprint | None:
        """The exact footprint of a tile that is at a constant offset in one allocation."""
        offset = 0
        root = value
        while parent := viewed_value(root):
            if isinstance(op := root.owner, pto.SubsetOp):
                tile = stored_tile(parent, self._origins)
                for index, box, stride in zip(map(pto.constant_of, op.offsets), tile.box, tile.box_strides):
                    if index is None:
                        return None
                    offset += index // box * stride * pto.byte_width(tile.element)
            root = parent
        memory, start = self._place(root)
        if start is None or root is value or root in self._moved or self._origins.roots(root) != [root]:
            return None
        if isinstance(root.owner, pto.DeclarationOp):
            return None
        window = pto.tile_of(value)
        stored = stored_tile(value, self._origins)
        runs = window.rows // window.box[0] if window.blayout == "row_major" else window.cols // window.box[1]
        blocks = 0
        for run in range(runs := max(runs, 1)):
            blocks |= _blocks(start + offset + run * stored.size // runs, window.size // runs)
        return Footprint(memory, blocks)


# A sum of multiples of values. The constant term is under `None`.
_Sum = Counter[SSAValue | None]


def _add_terms(total: _Sum, value: SSAValue, factor: int, depth: int = 0) -> None:
    op = value.owner
    if (constant := pto.constant_of(value)) is not None:
        total[None] += factor * constant
    elif not isinstance(op, Operation) or depth == _DEEPEST_EXPRESSION:
        total[value] += factor
    elif op.name in ("arith.addi", "arith.subi", "pto.addptr"):
        _add_terms(total, op.operands[0], factor, depth + 1)
        _add_terms(total, op.operands[1], -factor if op.name == "arith.subi" else factor, depth + 1)
    elif op.name == "arith.muli" and (scale := pto.constant_of(op.operands[1])) is not None:
        _add_terms(total, op.operands[0], factor * scale, depth + 1)
    elif op.name == "arith.muli" and (scale := pto.constant_of(op.operands[0])) is not None:
        _add_terms(total, op.operands[1], factor * scale, depth + 1)
    else:
        total[value] += factor


class Box(NamedTuple):
    """Rows of global memory: `rows` runs of `length` elements, `pitch` apart, from `start` on."""

    start: _Sum
    rows: int
    pitch: int
    length: int

    @property
    def extent(self) -> int:
        return (self.rows - 1) * self.pitch + self.length


def global_box(op: pto.Instruction, origins: Origins) -> Box | None:
    """What a tile load or store covers, if its sizes and strides are constant."""
    if not isinstance(op, pto.TLoadOp | pto.TStoreOp):
        return None
    # An atomic may publish what lies beside it, so it keeps its place among all accesses to its memory.
    if isinstance(op, pto.TStoreOp) and op.atomicType.data != "atomic_none":
        return None
    view = op.src if isinstance(op, pto.TLoadOp) else op.dst
    if not isinstance(part := view.owner, pto.PartitionViewOp):
        return None
    if not isinstance(whole := part.source.owner, pto.MakeTensorViewOp):
        return None
    shape, strides, _ = static_view(view, origins)
    start: _Sum = Counter()
    _add_terms(start, whole.ptr, 1)
    axes = []
    for offset, size, stride in zip(part.offsets, shape, strides):
        if size is None or stride is None or stride < 0:
            return None
        _add_terms(start, offset, stride)
        axes.append((stride * (size > 1), size))
    *inner, (pitch, rows) = sorted(axes)
    return Box(start, rows, pitch, 1 + sum(stride * (size - 1) for stride, size in inner))


def _apart(first: Box, second: Box, distance: int) -> bool:
    """Whether two boxes miss each other when the second starts `distance` elements after the first."""
    if distance >= first.extent or -distance >= second.extent:
        return True
    pitch = first.pitch
    return pitch == second.pitch > 0 and first.length <= distance % pitch <= pitch - second.length


def disjoint(first: Box, second: Box, loop: Loop | None) -> bool:
    """Whether two boxes never overlap: at once, or when the second is in any later iteration of `loop`."""
    if any(first.start[term] != second.start[term] for term in {*first.start, *second.start} if term):
        return False
    distance = second.start[None] - first.start[None]
    if loop is None:
        return _apart(first, second, distance)
    if isinstance(loop, scf.WhileOp):
        return False
    counter = loop.body.block.args[0]
    for term in first.start.keys() - {None, counter}:
        assert term is not None
        maker = term.owner if isinstance(term.owner, Operation) else term.owner.parent_op()
        if maker is loop or (maker is not None and loop in enclosing_ops(maker)):
            return False
    step = first.start[counter] * (pto.constant_of(loop.step) or 0)
    if (trips := trip_count(loop)) is not None and trips <= _MOST_TRIPS_COMPARED:
        return all(_apart(first, second, distance + step * later) for later in range(1, trips))
    return (step > 0 and distance + step >= first.extent) or (step < 0 and -distance - step >= second.extent)
