"""The programs of a batch that are live at one place in a kernel."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from tilewright.rewriting.conversion import packed_parts
from tilewright.transforms.blockify.grid_segments import Segment


@dataclass(frozen=True)
class Programs:
    size: int
    segment: Segment
    varying: set[SSAValue]
    """The values of the original kernel that may differ between programs."""
    live: SSAValue
    """One `i1` for each program. Wherever an op with effects runs, at least one is set."""
    is_divergent: bool = False
    """Whether a branch has switched off some of the programs of the segment."""

    def differ_in(self, value: SSAValue) -> bool:
        return value in self.varying or packed_parts(value) is not None
