"""The table of a `cpu.memoize`: its tiles, an entry for each, and buckets that lead from a hash to a slot.

An entry holds the keys, and whether the tile has been filled. A bucket may hold anything, as entries are
checked.
"""

from typing import NamedTuple

from tilewright.analysis.cpu.layouts import size_in_bytes, whole_lines
from tilewright.dialects import cpu

BUCKET_BYTES = 4
MOST_TABLES = 16
"""The scheduler has room for the state of this many in a kernel."""
_BUCKETS_PER_SLOT = 8


def entry_bytes(keys: int) -> int:
    return 8 * (keys + 1)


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
