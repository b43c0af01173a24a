"""A second copy of a loop, with no masks, for the tiles that are not at an edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.cpu.bounds import bound_in
from tilewright.analysis.cpu.vector_shapes import weight_of
from tilewright.analysis.flow import operations
from tilewright.dialects import cpu
from tilewright.dialects.shapes import bit_width
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.transforms.cpu.kernel_pass import KernelPass

_MOST_WEIGHT = 16


def _depth(op: Operation | None) -> int:
    return 0 if op is None else isinstance(op, scf.ForOp) + _depth(op.parent_op())


@rewrites(cpu.LoopOp)
def _unswitch(b: TileBuilder, loop: cpu.LoopOp, masked_widths: Sequence[int]) -> Operation | None:
    # Only these earn the time that a second copy takes to compile. The outermost loop is the grid's.
    if loop.switch or len(loop.shape) < 2 or _depth(loop) < 2:
        return None
    loads = (op for op in loop.block.ops if isinstance(op, cpu.LoadOp))
    masks = (mask for op in loads if bit_width(op.result.type) not in masked_widths for mask in op.masks)
    bounds = {mask: found for mask in masks if (found := bound_in(loop, mask))}
    if sum(map(weight_of, operations(loop))) > _MOST_WEIGHT or not bounds:
        return None
    covers = (b.compare("sle", b.index(loop.upper[axis]), b.index(bound)) for axis, bound in bounds.values())
    is_whole = reduce(partial(b.binary, arith.AndIOp), covers)
    if arith.constant_value(is_whole) is not None:
        return None
    for mask in bounds:
        _widen(b, mask, is_whole)
    loop.operands = [*loop.operands, is_whole]
    return loop


def _widen(b: TileBuilder, mask: SSAValue, is_whole: SSAValue) -> None:
    assert isinstance(mask.owner, Operation)
    widened = b.after(mask.owner).binary(arith.OrIOp, is_whole, mask)
    mask.replace_uses_with_if(widened, lambda use: use.operation is not widened.owner)


@dataclass(frozen=True)
class UnswitchLoopsPass(KernelPass):
    """Test once whether the bounds of a light loop's loads cover its whole tile.

        cpu.loop (%i < 64, %j < 64) do {          %whole = arith.cmpi sle, %c64, %n
          %on = arith.cmpi slt, %j, %n     ->     cpu.loop (%i < 64, %j < 64) switch %whole do {
                                                    %on = arith.ori %whole, (arith.cmpi slt, %j, %n)

    Where the processor has no masked load, the masks would take more instructions than the loads.
    """

    name = "cpu-unswitch-loops"

    masked_widths: tuple[int, ...] = ()
    """The widths of element, in bits, that the processor loads under a mask."""

    def run_on(self, function: Operation) -> None:
        apply_patterns(function, _unswitch.given(masked_widths=self.masked_widths))
