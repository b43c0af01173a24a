"""Giving each of a block's two vector cores half of the rows of a mixed kernel."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.accesses import ACCESSES, before_any_store
from tilewright.analysis.ascend.kernels import functions_by_core
from tilewright.analysis.effects import is_pure
from tilewright.analysis.flow import dependents, operations
from tilewright.dialects import ascend, pto, tt, tts
from tilewright.dialects.shapes import element_of, long_axes, shape_of, tile_type
from tilewright.dialects.tts.index_lists import INDEX
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op
from tilewright.transforms.ascend.bands import Bands
from tilewright.transforms.ascend.pieces import NoSuchPiece, Span, Window, sizes_of, whole
from tilewright.transforms.cleanup import clean_up


def _can_be_shared(function: tt.FuncOp) -> bool:
    """Whether all that it does is to load, exchange tiles with the cube core, and then store."""
    early = before_any_store(function)

    def suits(op: Operation) -> bool:
        if isinstance(op, tts.ReadOp):
            return op in early
        is_exchange = isinstance(op, ascend.SendOp | ascend.ReceiveOp | tts.WriteOp)
        return is_exchange or is_pure(op) or bool(op.regions) or op.next_op is None

    return ascend.workspace_of(function) is None and all(map(suits, operations(function)))


def _halve(function: tt.FuncOp) -> bool:
    """Says whether the rows were independent. If not, `function` is spoilt."""
    ops = operations(function)
    entry = TileBuilder(function).at_start(function.body.block)
    core = entry.make(ascend.VectorCoreOp, [], INDEX)

    @cache
    def own_span(size: int) -> Span:
        return Span(TileBuilder(ops[0]).mul(core, size // 2), size // 2)

    def half(value: SSAValue, axis: int = 0) -> Window:
        return tuple(own_span(span.size) if each == axis else span for each, span in enumerate(whole(value)))

    receives = [op for op in ops if isinstance(op, ascend.ReceiveOp)]
    bands = Bands(entry, dependents(op.tensor for op in receives))
    for receive in receives:
        rows = half(receive.tensor)
        type = tile_type(sizes_of(rows), element_of(receive.tensor.type))
        bands.known[receive.tensor, rows] = TileBuilder(receive).make(ascend.ReceiveOp, [], type)
    accesses = [op for op in ops if isinstance(op, ACCESSES)]
    for op in ops:
        if isinstance(op, ascend.SendOp):
            op.operands[0] = bands.of(op.tensor, half(op.tensor))
        elif isinstance(op, tts.WriteOp):
            if accesses != [op] or op.parent is not function.body.block:
                # Arguments may alias, so the other core must be done with what this may overwrite.
                TileBuilder(op).insert(ascend.MeetOp())
            shape = shape_of(op.value.type)
            axes = [axis for axis in long_axes(shape) if shape[axis] % 2 == 0]
            if any(bands.attempt(op, half(op.value, axis)) for axis in axes):
                erase(op)
    for receive in receives:
        replace_op(receive, TileBuilder(receive).make(ascend.ElsewhereOp, [], receive.tensor.type))
    clean_up(function)
    return not any(isinstance(op, ascend.ElsewhereOp) for op in operations(function))


@dataclass(frozen=True)
class ShareRowsPass(ModulePass):
    """On a3, give each vector core half of the rows of the vector function, if those are independent.

    ```mlir
    %d = ascend.receive : tensor<32x16xf32>
    tts.write %rows_0_to_32, %d
    // becomes, with no function for the second vector core,
    %core = ascend.vector_core
    %d = ascend.receive : tensor<16x16xf32>
    tts.write %rows_from_16_times_core, %d
    ```
    """

    name = "ascend-share-rows"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        parts = functions_by_core(op)
        if pto.arch_of(op) != "a3" or "second_vector" not in parts or not _can_be_shared(parts["vector"]):
            return
        halved = parts["vector"].clone()
        with suppress(NoSuchPiece):
            if _halve(halved):
                halved.attributes[ascend.SHARED] = UnitAttr()
                erase(parts["second_vector"])
                TileBuilder(parts["vector"]).insert(halved)
                erase(parts["vector"])
