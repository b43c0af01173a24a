"""Decide, for each load and store, which axis of global memory is the contiguous one."""

from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tilewright.analysis.pto.origins import Origins
from tilewright.analysis.pto.views import StaticView, static_view
from tilewright.dialects import pto
from tilewright.errors import CompileError
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites


def _possible_layouts(view: StaticView, tile: pto.Tile) -> list[str]:
    """The layouts that the strides allow, the best first. A single row or column can be read either way."""
    rows, cols = (1, *view.shape)[-2:]
    row_stride, col_stride = (None, *view.strides)[-2:]
    fractal = (16, pto.BLOCK_BYTES // pto.byte_width(tile.element))
    if len(view.shape) == 5 and (rows, cols) == fractal and (row_stride, col_stride) == (cols, 1):
        return ["nz", "nd"] if tile.layout == ("col_major", "row_major") else ["nd", "nz"]
    column_major = tile.layout in (("col_major", "none_box"), ("row_major", "col_major"))
    steps = {"nd": 1 if cols == 1 else col_stride, "dn": 1 if rows == 1 else row_stride}
    order = ("dn", "nd") if column_major else ("nd", "dn")
    return [name for step in (1, None) for name in order if steps[name] == step] or list(order)


@rewrites(pto.TLoadOp, pto.TPrefetchOp, pto.TStoreOp, pto.TStoreFpOp)
def infer_layout(b: TileBuilder, op: Any, origins: Origins) -> Operation | None:
    view, tile = (op.src, op.dst) if isinstance(op, pto.TLoadOp | pto.TPrefetchOp) else (op.dst, op.src)
    geometry = static_view(view, origins)
    possible = _possible_layouts(geometry, pto.tile_of(tile))
    stated = pto.stated_layout(op) or geometry.layout
    if stated in ("nd", "dn") and stated not in possible:
        raise CompileError(f"has a view marked {stated}, whose strides make it {possible[0]}")
    if pto.stated_layout(op):
        return None
    op.attributes["layout"] = pto.LayoutAttr(stated or possible[0])
    return op


@dataclass(frozen=True)
class InferLayoutPass(ModulePass):
    """Give each `tload` and `tstore` a `layout`, from its view's strides and its tile.

    ```mlir
    pto.tload ins(%view_with_strides_1_and_16) outs(%columns)
    // becomes
    pto.tload ins(%view_with_strides_1_and_16) outs(%columns) {layout = #pto.layout<dn>}
    ```
    """

    name = "pto-infer-layout"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_patterns(op, infer_layout.given(origins=Origins(op)))
