"""Estimating a program's work, and letting long launches be stopped."""

from dataclasses import dataclass
from math import prod

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from tilewright.analysis.flow import blocks_of, terminator
from tilewright.dialects import cpu
from tilewright.dialects.cpu.syntax import integer
from tilewright.dialects.shapes import has_axes, shape_of
from tilewright.rewriting import TileBuilder
from tilewright.transforms.cpu.grid import program_of
from tilewright.transforms.cpu.kernel_pass import KernelPass

_ATOMIC_WORK = 64
_ASSUMED_TRIPS = 64


class _Estimate:
    """Work is roughly the number of scalar ops, if each `scf` loop runs once."""

    def __init__(self) -> None:
        self.loops = 0

    def of_block(self, block: Block) -> int:
        return sum(map(self._of_op, list(block.ops)))

    def _of_op(self, op: Operation) -> int:
        inside = sum(map(self.of_block, blocks_of(op))) if op.regions else 0
        if isinstance(op, scf.ForOp | scf.WhileOp):
            self.loops += 1
            poll = cpu.PollOp.create(properties={"work": integer(inside)})
            TileBuilder(op).before(terminator(blocks_of(op)[-1])).insert(poll)
        elif isinstance(op, cpu.LoopOp):
            return prod(op.shape) * max(inside // 2, 1)
        elif isinstance(op, cpu.MatmulOp):
            return prod(shape_of(op.result.type)) * op.depth // 4
        elif isinstance(op, cpu.AtomicRMWOp | cpu.AtomicCASOp | cpu.FenceOp):
            return _ATOMIC_WORK
        return inside + max((prod(shape_of(each.type)) for each in op.results if has_axes(each)), default=1)


@dataclass(frozen=True)
class InsertPollsPass(KernelPass):
    """End the body of each loop that may run for long with a poll, and note a program's work in `cpu.work`.

        scf.for ... {             scf.for ... {
          ...              ->       ...
        }                           cpu.poll {work = 4096}

    The launcher shares a grid among threads only if it has enough work.
    """

    name = "cpu-insert-polls"

    def run_on(self, function: Operation) -> None:
        estimate = _Estimate()
        work = estimate.of_block(blocks_of(function)[0])
        has_loops = estimate.loops > (program_of(function) is not None)
        function.attributes["cpu.work"] = integer(work * (_ASSUMED_TRIPS if has_loops else 1))
