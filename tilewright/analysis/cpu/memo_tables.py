"""The table of a `cpu.memoize`: slots for tiles, as many entries, and buckets that lead from a hash to one.

A bucket may hold anything, as entries are checked.
"""

from enum import IntEnum
from typing import NamedTuple

from tilewright.analysis.cpu.layouts import size_in_bytes, whole_lines
from tilewright.dialects import cpu

BUCKET_BYTES = 4
MOST_TABLES = 16
"""The scheduler has room for the state of this many in a kernel."""
_BUCKETS_PER_SLOT = 8


class EntryWord(IntEnum):
    SLOT = 0
    """Where the entry's tile was last made."""
    FILL = 1
    """How many tiles had been made by then."""
    OWNER = 2
    """The entry whose tile is now in the slot with this entry's number."""
    KEYS = 3


def entry_bytes(keys: int) -> int:
    return 8 * (EntryWord.KEYS + keys)


class MemoTable(NamedTuple):
    slots: int
    keys: int
    tile_bytes: int

    @classmethod
    def of(cls, op: cpu.MemoizeOp) -> "MemoTable":
        return cls(op.slots.value.data, len(op.keys), whole_lines(size_in_bytes(op.result.type)))

    @property
    def buckets(self) -> int:
        return self.slots * _BUCKETS_PER_SLOT

    @property
    def size(self) -> int:
        return whole_lines(
            self.slots * (self.tile_bytes + entry_bytes(self.keys)) + self.buckets * BUCKET_BYTES
        )
