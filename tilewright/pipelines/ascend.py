"""From Triton IR to `pto`, and on to C++ for an Ascend chip."""

from typing import Literal, NamedTuple

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from tilewright.errors import Position
from tilewright.lowering.ascend_c import emit
from tilewright.lowering.pto.code import PER_ELEMENT
from tilewright.lowering.pto.contract import describe
from tilewright.lowering.pto.to_pto import StructuredToPTOPass
from tilewright.pipelines import run_passes
from tilewright.pipelines.pto import pto_passes
from tilewright.pipelines.structured import structured_passes
from tilewright.syntax.diagnostics import source_position
from tilewright.syntax.printer import print_module
from tilewright.transforms import numerics

_CHIP_MATH = ("exp", "log", "absf", "floor", "ceil", "trunc", "round", "roundeven", "copysign")


def ascend_passes(arch: str = "a3", blockify: int = 1) -> list[ModulePass]:
    """The result is `pto` as people write it. `pto_passes` then plans its memory and inserts its sync."""
    return [
        *structured_passes(blockify),
        numerics.ExpandLibdevicePass(),
        numerics.SafeIntegersPass(),
        numerics.WidenNarrowFloatsPass(),
        numerics.ExpandConversionsPass(keep=("f16", "bf16")),
        numerics.ExpandMathPass(keep=_CHIP_MATH),
        StructuredToPTOPass(arch),
    ]


def ascend_text(module: ModuleOp, to: Literal["pto", "cpp"], *, arch: str = "a3", blockify: int = 1) -> str:
    """The text begins with what the host must supply. `module` is consumed."""
    contract = describe(run_passes(module, ascend_passes(arch, blockify)))
    return contract + (print_module(module) if to == "pto" else emit(run_passes(module, pto_passes())))


class ScalarLoop(NamedTuple):
    position: Position | None
    op: str
    reason: str


def scalar_loops(lowered: ModuleOp) -> list[ScalarLoop]:
    """The source ops that go through their tiles element by element, in what `ascend_passes` gave."""
    marks = ((op, op.attributes.get(PER_ELEMENT)) for op in lowered.walk())
    loops = (
        ScalarLoop(source_position(op), *mark.data.split(" ", 1))
        for op, mark in marks
        if isinstance(mark, StringAttr)
    )
    return list(dict.fromkeys(loops))
