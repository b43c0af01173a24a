"""From Triton IR to the structured level, which every target starts from."""

from collections.abc import Sequence

from xdsl.passes import ModulePass

from tilewright.targets.record import Target
from tilewright.transforms.blockify.auto_blockify import AutoBlockifyPass
from tilewright.transforms.inline import InlinePass
from tilewright.transforms.pointers.passes import RaisePointersPass, RefineViewsPass, SplitPointersPass
from tilewright.transforms.structure_control_flow import StructureControlFlowPass


def view_passes() -> list[ModulePass]:
    return [SplitPointersPass(), RefineViewsPass()]


def structured_passes(blockify: int = 1, batching: Sequence[ModulePass] = ()) -> list[ModulePass]:
    """Afterwards functions have one block and no calls, and every access goes through a `tts.view`.

    `batching` is a target's own choice, for when no `blockify` size is asked for.
    """
    return [
        StructureControlFlowPass(),
        InlinePass(),
        RaisePointersPass(),
        *(batching if blockify == 1 else [AutoBlockifyPass(blockify)]),
        *view_passes(),
    ]


TTS = Target("tts", lambda options: structured_passes(options.blockify))
