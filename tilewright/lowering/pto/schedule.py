"""Choosing how a kernel is fitted to the chip, and the passes that carry that choice out.

What a schedule costs depends on the instructions that it leads to, and on the tiles that those need for
themselves. So a candidate is priced by lowering a copy of the kernel with it, and no second model of the
lowering has to be kept true.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.kernels import kernel_of
from tilewright.analysis.ascend.layout import LARGEST_CHUNK, SMALLEST_CHUNK, largest_tensor
from tilewright.analysis.flow import operations
from tilewright.analysis.pto.estimate import busy_cycles
from tilewright.analysis.pto.placement import Shortage, plan_memory
from tilewright.dialects import ascend, pto, tt
from tilewright.lowering.pto.to_pto import AscendToPTOPass
from tilewright.transforms.ascend.accesses import MarkCachedReadsPass, ShapeAccessesPass
from tilewright.transforms.ascend.batching import batch_along_x
from tilewright.transforms.ascend.dots import ZeroAccumulatorsPass
from tilewright.transforms.ascend.halve_sums import HalveSumsPass
from tilewright.transforms.ascend.padding import TrimPaddingPass
from tilewright.transforms.ascend.partition import PartitionPass
from tilewright.transforms.ascend.plan_launch import PlanLaunchPass
from tilewright.transforms.ascend.reductions import ExpandReductionsPass
from tilewright.transforms.ascend.run_ahead import RunAheadPass
from tilewright.transforms.ascend.runs import MoveByRunsPass
from tilewright.transforms.ascend.share_rows import ShareRowsPass
from tilewright.transforms.ascend.split_tiles import SplitTilesPass
from tilewright.transforms.cleanup import CleanupPass
from tilewright.transforms.pto.double_buffer import has_room_to_overlap
from tilewright.transforms.pto.expand_counts import ExpandCountsPass
from tilewright.transforms.pto.flatten_loops import FlattenLoopsPass
from tilewright.transforms.pto.reuse_tiles import ReuseTilesPass

# In words. With tiles of this size, an instruction's start-up is a small part of its time.
_FULL_BATCH = 1 << 13
_LARGEST_BATCH = 32
# What a block is taken to run, as the grid is not known.
_PROGRAMS_PER_BLOCK = 64


def scheduled_passes() -> list[ModulePass]:
    """From a kernel with a schedule to `pto`."""
    return [
        SplitTilesPass(),
        ShapeAccessesPass(),
        MoveByRunsPass(),
        ExpandReductionsPass(),
        CleanupPass(),
        ZeroAccumulatorsPass(),
        PartitionPass(),
        ShareRowsPass(),
        RunAheadPass(),
        HalveSumsPass(),
        CleanupPass(),
        TrimPaddingPass(),
        MarkCachedReadsPass(),
        PlanLaunchPass(),
        AscendToPTOPass(),
        ExpandCountsPass(),
        ReuseTilesPass(),
        CleanupPass(),
        FlattenLoopsPass(),
    ]


def _applied(module: ModuleOp, passes: Sequence[ModulePass]) -> ModuleOp:
    # Not through the runner, which would print and time these as passes of the pipeline.
    for stage in passes:
        stage.apply(Context(), module)
    return module


def _lowered(module: ModuleOp, schedule: ascend.Schedule) -> ModuleOp:
    trial = module.clone()
    ascend.record(trial, ascend.SCHEDULE, schedule)
    return _applied(trial, scheduled_passes())


def _whole_tensors(module: ModuleOp) -> int:
    return max(min(largest_tensor(kernel_of(module)), LARGEST_CHUNK), SMALLEST_CHUNK)


def _chunk_for(words: int, shortage: Shortage) -> int:
    """The largest power of two below `words` that may fit. Chunks also free tiles, so this rounds up."""
    in_proportion = words * shortage.limit // shortage.needed
    below = 1 << (words - 1).bit_length() - 1
    return max(min(1 << in_proportion.bit_length(), below), SMALLEST_CHUNK)


def _has_chained_products(module: ModuleOp) -> bool:
    """Whether the kernel may have a loop in which the cube core could run ahead."""
    loops = Counter(op.parent_op() for op in operations(module) if isinstance(op, tt.DotOp))
    return any(isinstance(loop, scf.ForOp) and count > 1 for loop, count in loops.items())


def choose_schedule(module: ModuleOp) -> ascend.Schedule:
    """Whole tensors if they fit, and otherwise the largest chunks that do, as those take the fewest steps."""
    words = _whole_tensors(module)
    while shortage := plan_memory(_lowered(module, ascend.Schedule(words))).shortage:
        in_step = ascend.Schedule(words, runs_ahead=0)
        if _has_chained_products(module) and not plan_memory(_lowered(module, in_step)).shortage:
            return in_step
        if words == SMALLEST_CHUNK:
            raise shortage.error()
        words = _chunk_for(words, shortage)
    return ascend.Schedule(words)


class _Batching(NamedTuple):
    cycles: float
    size: int
    schedule: ascend.Schedule
    is_overlapped: bool


def _priced(fitted: ModuleOp, size: int) -> _Batching | None:
    """None if whole tensors do not fit the chip, or if the time rests on how often a `while` goes round."""
    schedule = ascend.Schedule(_whole_tensors(fitted))
    lowered = _lowered(fitted, schedule)
    if any(isinstance(op, scf.WhileOp) for op in operations(lowered)) or plan_memory(lowered).shortage:
        return None
    (function,) = pto.entry_functions(lowered)
    grid_loop = next(op for op in reversed(function.body.block.ops) if isinstance(op, scf.ForOp))
    busy = busy_cycles(grid_loop.body.block, pto.arch_of(lowered))
    is_overlapped = has_room_to_overlap(lowered)
    each_further = max(busy.values(), default=0) if is_overlapped else busy.total()
    return _Batching(
        busy.total() + (_PROGRAMS_PER_BLOCK / size - 1) * each_further, size, schedule, is_overlapped
    )


def choose_batch(module: ModuleOp, fitting: Sequence[ModulePass]) -> tuple[int, ascend.Schedule | None]:
    """How many programs are to share a tile, and the schedule for that, if it has been found on the way.

    `module` has plain pointers, and `fitting` leads from there to `ascend-choose-schedule`.
    """
    alone = _applied(module.clone(), fitting)
    size = min(_FULL_BATCH >> (largest_tensor(kernel_of(alone)) - 1).bit_length(), _LARGEST_BATCH)
    if size < 2 or (best := _priced(alone, 1)) is None:
        return 1, None
    while size > 1:
        trial = module.clone()
        batch_along_x(trial, size)
        batched = _priced(_applied(trial, fitting), size)
        if batched and batched.cycles < best.cycles:
            best = batched
        size = 1 if batched and batched.is_overlapped else size // 2
    return best.size, best.schedule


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
