"""The `auto-blockify` pass: a vmap over the program id."""

import logging
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i32
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.flow import operations, terminator
from tilewright.analysis.id_splits import find_id_splits
from tilewright.analysis.uniformity import varying_values, waiting_loop
from tilewright.dialects import tt
from tilewright.dialects.upstream import arith
from tilewright.errors import CompileError
from tilewright.limits import MAX_TILE_ELEMENTS
from tilewright.passes.runner import run_passes
from tilewright.rewriting import PatternSet, TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.patterns import Rewritten
from tilewright.syntax.diagnostics import source_position
from tilewright.transforms.blockify.batch import packed_results
from tilewright.transforms.blockify.grid_segments import Segment, SegmentOpener, open_segment
from tilewright.transforms.blockify.predication import predicate
from tilewright.transforms.blockify.programs import Programs
from tilewright.transforms.blockify.quotients import cut_at_quotients
from tilewright.transforms.blockify.widening import widening_patterns
from tilewright.transforms.cleanup import clean_up
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.pointers.passes import RaisePointersPass
from tilewright.transforms.structure_control_flow import StructureControlFlowPass

SIZE_TAG = "auto_blockify_size"
_LOG = logging.getLogger("tilewright")


@dataclass(frozen=True)
class AutoBlockifyPass(ModulePass):
    """Let each program do the work of `auto_blockify_size` consecutive ones.

    What depends on the program id gains a leading axis, and accesses are masked by the live programs.

    ```mlir
    %id = tt.get_program_id x : i32
    %p = tt.addptr %out, %id : !tt.ptr<i32>, i32
    tt.store %p, %id : !tt.ptr<i32>
    // becomes, at size 4 and inside a loop over the segments of the grid,
    %id = arith.addi %first, %range : tensor<4xi32>
    %p = tt.addptr %outs, %id : tensor<4x!tt.ptr<i32>>, tensor<4xi32>
    tt.store %p, %id, %live : tensor<4x!tt.ptr<i32>>
    ```
    """

    name = "auto-blockify"

    auto_blockify_size: int = 1

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        size = self.auto_blockify_size
        _require_size(size)
        if size == 1:
            return
        run_passes(op, [StructureControlFlowPass(), InlinePass(), RaisePointersPass()])
        clean_up(op)
        apply_patterns(op, open_batch.given(size=size, remarks=True))
        apply_patterns(op, widening_patterns(size))
        clean_up(op)


def blockify_patterns(size: int) -> PatternSet:
    """To be applied repeatedly, to kernels with plain pointers, structured control flow and no calls."""
    _require_size(size)
    return PatternSet(open_batch.given(size=size), widening_patterns(size)) if size > 1 else PatternSet()


def _require_size(size: int) -> None:
    if not 1 <= size <= MAX_TILE_ELEMENTS:
        raise CompileError(f"auto-blockify-size must be from 1 to {MAX_TILE_ELEMENTS}, not {size}")


def obstacle_to_batching(function: tt.FuncOp) -> tuple[Operation, str] | None:
    """The op that keeps `function` from being batched, and why it does."""
    if SIZE_TAG in function.attributes:
        return function, "it is batched already"
    if (end := terminator(function.body.block)).operands:
        return end, "it returns values, so it is no kernel"
    if (loop := waiting_loop(function)) is not None:
        return loop, "this loop may wait for another program, which could not run meanwhile"
    for op in operations(function):
        if isinstance(op, tt.PrintOp):
            return op, "each line that it prints has to name its own program"
        if op.dialect_name() in ("tts", "memref"):
            return op, f"'{op.name}' is below the level at which batching works"
    return None


def _remark(function: tt.FuncOp, op: Operation, reason: str) -> None:
    position = source_position(op)
    place = f"{position}: " if position else ""
    _LOG.warning("%sremark: '%s' is left unbatched: %s", place, function.sym_name.data, reason)


def _read_ids_first(b: TileBuilder, function: tt.FuncOp) -> list[tt.GetProgramIdOp]:
    """Move the reads of ids out of all regions, which may be copied as they are."""
    body = function.body.block
    reads = [op for op in operations(function) if isinstance(op, tt.GetProgramIdOp)]
    for read in reversed(reads):
        if read is not body.first_op:
            b.at_start(body).move(read)
    return reads


def _widen_id(b: TileBuilder, read: tt.GetProgramIdOp, segment: Segment, size: int) -> None:
    distance = b.mul(b.arange(size), b.splat(segment.step[read.axis_number], (size,)))
    ids = b.insert(arith.AddiOp(b.splat(segment.first[read.axis_number], (size,)), distance))
    pass_on_attributes(read, ids)
    b.replace(read, *packed_results(b, read, ids.results))


@rewrites(tt.FuncOp)
def open_batch(
    b: TileBuilder,
    function: tt.FuncOp,
    size: int,
    remarks: bool = False,
    segments: SegmentOpener = open_segment,
) -> Rewritten:
    """Put the body into the loop over segments, predicate it, and widen its ids. The patterns do the rest."""
    if not function.body.blocks:
        return None
    if (obstacle := obstacle_to_batching(function)) is not None:
        if remarks:
            _remark(function, *obstacle)
        return None
    body = function.body.block
    reads = _read_ids_first(b, function)
    # The loops grow in a block of their own, so that the analyses see the kernel alone.
    loops = Block()
    inside, segment = segments(b.at_end(loops), {read.axis_number for read in reads}, size)
    inside, segment = cut_at_quotients(inside, segment, find_id_splits(function), size)
    live = inside.compare("slt", inside.arange(size), inside.splat(segment.length, (size,)))
    predicate(b, body, Programs(size, segment, varying_values(function), live))
    for read in reads:
        _widen_id(b.before(read).located(read), read, segment, size)
    *ops, end = body.ops
    for op in ops:
        inside.move(op)
    Rewriter.inline_block(loops, InsertPoint.before(end))
    function.attributes[SIZE_TAG] = IntegerAttr(size, i32)
    return function
