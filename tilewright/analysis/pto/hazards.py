"""Number the work of one function's pipes, and find which pieces of it conflict.

Sets of accesses are integers, with one bit for each access in program order.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from xdsl.ir import Operation

from tilewright.analysis.pto.footprints import Box, Footprint, Footprints, disjoint, global_box
from tilewright.analysis.pto.origins import Loop, Origins, enclosing_ops
from tilewright.dialects import pto


@dataclass(eq=False)
class Access:
    """The work of one instruction on one pipe."""

    bit: int
    pipe: int
    box: Box | None
    # How many programs of the grid have started before it in the text.
    program: int
    # The accesses to the same on-chip memory, or maybe the same global memory, if either writes.
    on_chip_conflicts: int = 0
    global_conflicts: int = 0


def _overlapping(footprints: Iterable[Footprint]) -> dict[Footprint, list[Footprint]]:
    memories: dict[Hashable, list[tuple[int, Footprint]]] = defaultdict(list)
    for footprint in footprints:
        memories[footprint.memory].append(((footprint.blocks & -footprint.blocks).bit_length(), footprint))
    overlaps: dict[Footprint, list[Footprint]] = defaultdict(list)
    for entries in memories.values():
        open_footprints: list[Footprint] = []
        for start, footprint in sorted(entries, key=lambda entry: entry[0]):
            open_footprints = [other for other in open_footprints if other.blocks.bit_length() >= start]
            for other in open_footprints:
                if other.blocks & footprint.blocks:
                    overlaps[other].append(footprint)
                    overlaps[footprint].append(other)
            overlaps[footprint].append(footprint)
            open_footprints.append(footprint)
    return overlaps


class Hazards:
    def __init__(
        self, ops: list[pto.Instruction], footprints: Footprints, origins: Origins, arch: str, first_bit: int
    ) -> None:
        self.accesses: dict[pto.Instruction, list[Access]] = {}
        self.arch = arch
        self.by_bit: dict[int, Access] = {}
        self.on_pipe = [0] * len(pto.PIPES)
        touched: dict[Access, list[tuple[Footprint, bool]]] = {}
        users: dict[Footprint, int] = defaultdict(int)
        writers: dict[Footprint, int] = defaultdict(int)
        starts: set[Operation] = set()
        for op in ops:
            self.accesses[op] = []
            starts.update(
                each for each in (op, *enclosing_ops(op)) if pto.PROGRAMS_ATTRIBUTE in each.attributes
            )
            for pipe in op.pipes(arch):
                bit = first_bit + len(self.by_bit)
                access = Access(bit, pto.PIPES.index(pipe), global_box(op, origins), len(starts))
                self.by_bit[access.bit] = access
                self.accesses[op].append(access)
                self.on_pipe[access.pipe] |= 1 << access.bit
                touched[access] = list(footprints.of(op, pipe))
                for footprint, written in touched[access]:
                    users[footprint] |= 1 << access.bit
                    writers[footprint] |= written << access.bit
        # For each footprint, what conflicts with reading it and with writing it.
        conflicts: dict[Footprint, list[int]] = defaultdict(lambda: [0, 0])
        for footprint, others in _overlapping(users).items():
            for other in others:
                conflicts[footprint][False] |= writers[other]
                conflicts[footprint][True] |= users[other]
        for op in ops:
            for access in self.accesses[op]:
                own_pipe = (
                    self.on_pipe[access.pipe] if pto.finishes_in_order(arch, pto.PIPES[access.pipe]) else 0
                )
                for footprint, written in touched[access]:
                    if footprint.is_global:
                        access.global_conflicts |= conflicts[footprint][written] & ~own_pipe
                    else:
                        access.on_chip_conflicts |= conflicts[footprint][written] & ~own_pipe

    def latest_conflict(self, access: Access, among: int, loop: Loop | None) -> Access | None:
        """The last of `among` that `access` must follow. With `loop`, they are from earlier iterations."""
        certain = (access.on_chip_conflicts & among).bit_length() - 1
        is_of_other_programs = loop is not None and pto.PROGRAMS_ATTRIBUTE in loop.attributes
        possible = 0 if is_of_other_programs else access.global_conflicts & among
        while (bit := possible.bit_length() - 1) > certain:
            earlier = self.by_bit[bit]
            are_apart = earlier.box and access.box and disjoint(earlier.box, access.box, loop)
            if not are_apart and (earlier.program == access.program or not earlier.program):
                return earlier
            possible ^= 1 << bit
        return self.by_bit.get(certain)
