"""Choosing how a kernel is fitted to the chip, and the passes that carry that choice out.

What a schedule costs depends on the instructions that it leads to, and on the tiles that those need for
themselves. So a candidate is priced by lowering a copy of the kernel with it, and no second model of the
lowering has to be kept true.
"""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.kernels import kernel_of
from tilewright.analysis.ascend.layout import LARGEST_CHUNK, SMALLEST_CHUNK, largest_tensor
from tilewright.analysis.pto.placement import Shortage, plan_memory
from tilewright.dialects import ascend
from tilewright.lowering.pto.to_pto import AscendToPTOPass
from tilewright.transforms.ascend.accesses import MarkCachedReadsPass, ShapeAccessesPass
from tilewright.transforms.ascend.dots import ZeroAccumulatorsPass
from tilewright.transforms.ascend.partition import PartitionPass
from tilewright.transforms.ascend.plan_launch import PlanLaunchPass
from tilewright.transforms.ascend.reductions import ExpandReductionsPass
from tilewright.transforms.ascend.split_tiles import SplitTilesPass
from tilewright.transforms.cleanup import CleanupPass


class Cost(NamedTuple):
    """What a schedule takes of the chip."""

    shortage: Shortage | None
    """The on-chip memory that it lacks."""


def scheduled_passes() -> list[ModulePass]:
    """From a kernel with a schedule to `pto`."""
    return [
        SplitTilesPass(),
        ShapeAccessesPass(),
        ExpandReductionsPass(),
        CleanupPass(),
        ZeroAccumulatorsPass(),
        PartitionPass(),
        MarkCachedReadsPass(),
        PlanLaunchPass(),
        AscendToPTOPass(),
        CleanupPass(),
    ]


def cost_of(module: ModuleOp, schedule: ascend.Schedule) -> Cost:
    trial = module.clone()
    ascend.record(trial, ascend.SCHEDULE, schedule)
    # Not through the runner, which would print and time these as passes of the pipeline.
    for stage in scheduled_passes():
        stage.apply(Context(), trial)
    return Cost(plan_memory(trial).shortage)


def _chunk_for(words: int, shortage: Shortage) -> int:
    """The largest power of two below `words` that may fit. Chunks also free tiles, so this rounds up."""
    in_proportion = words * shortage.limit // shortage.needed
    below = 1 << (words - 1).bit_length() - 1
    return max(min(1 << in_proportion.bit_length(), below), SMALLEST_CHUNK)


def choose_schedule(module: ModuleOp) -> ascend.Schedule:
    """Whole tensors if they fit, and otherwise the largest chunks that do, as those take the fewest steps."""
    words = max(min(largest_tensor(kernel_of(module)), LARGEST_CHUNK), SMALLEST_CHUNK)
    while shortage := cost_of(module, ascend.Schedule(words)).shortage:
        if words == SMALLEST_CHUNK:
            raise shortage.error()
        words = _chunk_for(words, shortage)
    return ascend.Schedule(words)


@dataclass(frozen=True)
class ChooseSchedulePass(ModulePass):
    """Record the size of the chunks in which large tensors are computed. A schedule that is given stays.

    ```mlir
    module { ... tensor<65536xf32> ... }
    // becomes
    module attributes {ascend.schedule = {tile_words = 16384 : i64}} { ... tensor<65536xf32> ... }
    ```
    """

    name = "ascend-choose-schedule"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if ascend.SCHEDULE not in op.attributes:
            ascend.record(op, ascend.SCHEDULE, choose_schedule(op))
