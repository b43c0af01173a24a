"""Keeping a tall sum of products in two accumulators, so that one is stored while the other is computed."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.analysis.ascend.kernels import functions_by_core
from tilewright.analysis.flow import dependents, operations
from tilewright.dialects import tt, tts
from tilewright.dialects.shapes import shape_of
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase
from tilewright.transforms.ascend.bands import Bands
from tilewright.transforms.ascend.pieces import Span, whole
from tilewright.transforms.cleanup import clean_up

# Half of fewer rows would keep the cube busy for less time than it takes to bring the other operand.
_ROWS_WORTH_HALVING = 128


@dataclass(frozen=True)
class HalveSumsPass(ModulePass):
    """In a kernel for the cube core alone, compute and store each tall product as two bands of rows.

    ```mlir
    tts.write %c, (tt.dot %a, %b)  // 128 rows
    // becomes
    tts.write %c_top, (tt.dot %a_top, %b)
    tts.write %c_bottom, (tt.dot %a_bottom, %b)
    ```
    """

    name = "ascend-halve-sums"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if list(functions_by_core(op)) != ["cube"]:
            return
        ops = operations(op)
        bands = Bands(TileBuilder(op), dependents(each.result for each in ops if isinstance(each, tt.DotOp)))
        for write in ops:
            if isinstance(write, tts.WriteOp) and shape_of(write.value.type)[0] % _ROWS_WORTH_HALVING == 0:
                (_, rows), columns = whole(write.value)
                for start in (0, rows // 2):
                    bands.access(write, (Span(start, rows // 2), columns))
                erase(write)
        clean_up(op)
