"""Several programs to a tile, so that a kernel written for one row works on many."""

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.ir import SSAValue

from tilewright.analysis.flow import operations
from tilewright.analysis.id_splits import find_id_splits
from tilewright.dialects import ascend, tt
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns
from tilewright.transforms.blockify.auto_blockify import SIZE_TAG, obstacle_to_batching, open_batch
from tilewright.transforms.blockify.grid_segments import Segment
from tilewright.transforms.blockify.widening import widening_patterns
from tilewright.transforms.cleanup import clean_up


def suits_batching(module: ModuleOp) -> bool:
    """Whether the module is one kernel for the vector core that fills each batch along x but the last.

    One that reads other ids or splits its own may have short lines of programs, which only a launch tells.
    """
    kernels = [op for op in module.ops if isinstance(op, tt.FuncOp) and op.body.blocks]
    if len(kernels) != 1 or ascend.BATCH in kernels[0].attributes:
        return False
    ops = operations(kernels[0])
    axes = {op.axis_number for op in ops if isinstance(op, tt.GetProgramIdOp)}
    if axes != {0} or any(isinstance(op, tt.DotOp | tt.DotScaledOp) for op in ops):
        return False
    return not obstacle_to_batching(kernels[0]) and not find_id_splits(kernels[0]).axes


def _along_x(b: TileBuilder, axes: object, size: int) -> tuple[TileBuilder, Segment]:
    first: SSAValue = b.insert(tt.GetProgramIdOp(0)).result
    left = b.sub(b.insert(tt.GetNumProgramsOp(0)).result, first)
    return b, Segment({0: first}, {0: b.constant(1, i32)}, b.binary(arith.MinSIOp, left, size))


def batch_along_x(module: ModuleOp, size: int) -> None:
    """Auto-blockify for a grid loop of our own, which enters the kernel at each `size`th id on x."""
    clean_up(module)
    apply_patterns(module, open_batch.given(size=size, segments=_along_x))
    apply_patterns(module, widening_patterns(size))
    clean_up(module)
    for op in module.ops:
        if op.attributes.pop(SIZE_TAG, None):
            op.attributes[ascend.BATCH] = IntegerAttr(size, i32)
