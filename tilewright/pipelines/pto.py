"""From `pto` as people write it, to `pto` that can run: with explicit pipes, addresses and flags."""

from xdsl.passes import ModulePass

from tilewright.transforms.pto.infer_layout import InferLayoutPass
from tilewright.transforms.pto.insert_sync import InsertSyncPass
from tilewright.transforms.pto.legalize import LegalizePass
from tilewright.transforms.pto.lower_pipes import LowerPipesPass
from tilewright.transforms.pto.lower_upstream import LowerUpstreamPass
from tilewright.transforms.pto.pair_pipes import PairPipesPass
from tilewright.transforms.pto.plan_memory import PlanMemoryPass
from tilewright.transforms.pto.resolve_buffers import ResolveReservedBuffersPass
from tilewright.transforms.pto.select_target import CheckAddressesPass, SelectTargetPass


def pto_passes(
    arch: str | None = None,
    *,
    insert_sync: bool = True,
    infer_layout: bool = True,
    check_addresses: bool = True,
) -> list[ModulePass]:
    """Without `arch`, the chip is the one that the module names, or a3."""
    passes = [
        LowerUpstreamPass(),
        SelectTargetPass(arch),
        CheckAddressesPass() if check_addresses else None,
        LowerPipesPass(),
        PairPipesPass(),
        InferLayoutPass() if infer_layout else None,
        LegalizePass(),
        PlanMemoryPass(),
        ResolveReservedBuffersPass(),
        InsertSyncPass() if insert_sync else None,
    ]
    return [each for each in passes if each is not None]
