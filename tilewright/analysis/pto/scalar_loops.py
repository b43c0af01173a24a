"""Where the data of tiles goes through the scalar unit: in loops of ours, or inside the headers."""

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from tilewright.dialects import pto
from tilewright.errors import Position
from tilewright.syntax.diagnostics import source_position

# On a loop that visits a tile's elements one by one: the op that it stands for, and why.
PER_ELEMENT = "tilewright.per_element"
_REASONS = {
    "element": "is a loop over its elements in the device headers",
    "row": "passes each row through the scalar unit in the device headers",
}


class ScalarLoop(NamedTuple):
    position: Position | None
    op: str
    reason: str
    is_hidden: bool
    """Whether the loop is in the headers, and so is not to be seen in the IR or the C++."""


def _loop_of(op: Operation, arch: str) -> ScalarLoop | None:
    if isinstance(mark := op.attributes.get(PER_ELEMENT), StringAttr):
        name, _, reason = mark.data.partition(" ")
        return ScalarLoop(source_position(op), name, reason, is_hidden=False)
    if not isinstance(op, pto.TileOp) or (detour := op.detour(arch)) is None or detour.per == "tile":
        return None
    if detour.per == "row" and pto.tile_of(op.outputs()[0]).valid[0] == 1:
        return None
    return ScalarLoop(source_position(op), op.name, _REASONS[detour.per], is_hidden=True)


def scalar_loops(module: ModuleOp) -> list[ScalarLoop]:
    """Those of a `pto` module, each once, in order."""
    arch = pto.arch_of(module)
    return list(dict.fromkeys(filter(None, (_loop_of(op, arch) for op in module.walk()))))
