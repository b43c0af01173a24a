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
from tilewright.errors import CompileError
from tilewright.limits import MAX_TILE_ELEMENTS
from tilewright.passes.runner import run_passes
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase
from tilewright.syntax.diagnostics import source_position
from tilewright.transforms.blockify.batch import Batch
from tilewright.transforms.blockify.lines import open_line
from tilewright.transforms.blockify.quotients import cut_at_quotients
from tilewright.transforms.blockify.rules import rewrite
from tilewright.transforms.cleanup import clean_up
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.pointers.passes import RaisePointersPass
from tilewright.transforms.structure_control_flow import StructureControlFlowPass

SIZE_TAG = "auto_blockify_size"
_LOG = logging.getLogger("tilewright")


@dataclass(frozen=True)
class AutoBlockifyPass(ModulePass):
    """Let each program do the work of `auto_blockify_size` consecutive ones."""

    name = "auto-blockify"

    auto_blockify_size: int = 1

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        size = self.auto_blockify_size
        if not 1 <= size <= MAX_TILE_ELEMENTS:
            raise CompileError(f"auto-blockify-size must be from 1 to {MAX_TILE_ELEMENTS}, not {size}")
        if size == 1:
            return
        run_passes(op, [StructureControlFlowPass(), InlinePass(), RaisePointersPass()])
        clean_up(op)
        for function in operations(op):
            if isinstance(function, tt.FuncOp) and function.body.blocks:
                if (obstacle := _obstacle(function)) is None:
                    _batch(function, size)
                else:
                    _remark(function, *obstacle)
        clean_up(op)


def _obstacle(function: tt.FuncOp) -> tuple[Operation, str] | None:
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


def _read_ids_first(function: tt.FuncOp) -> set[int]:
    """Move the reads of ids out of all regions, which may be copied as they are. Returns their axes."""
    reads = [op for op in operations(function) if isinstance(op, tt.GetProgramIdOp)]
    for read in reversed(reads):
        read.detach()
        Rewriter.insert_op(read, InsertPoint.at_start(function.body.block))
    return {read.axis_number for read in reads}


def _batch(function: tt.FuncOp, size: int) -> None:
    body = function.body.block
    end = terminator(body)
    axes = _read_ids_first(function)
    # The batched body grows in a block of its own, beside the ops that it is made from.
    batched = Block()
    b, line = open_line(TileBuilder(function).at_end(batched), axes, size)
    b, line = cut_at_quotients(b, line, find_id_splits(function), size)
    originals, varying = list(body.ops)[:-1], varying_values(function)
    live = b.compare("slt", b.arange(size), b.splat(line.length, (size,)))
    Batch(size, line, varying, {}, rewrite, function, b, live).rewrite_all(originals)
    for op in originals:
        erase(op)
    Rewriter.inline_block(batched, InsertPoint.before(end))
    function.attributes[SIZE_TAG] = IntegerAttr(size, i32)
