"""From `pto` as people write it, to `pto` that can run: with explicit pipes, addresses and flags."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.lowering.ascend_c import emit
from tilewright.passes.runner import run_passes
from tilewright.targets.record import Options, Target
from tilewright.transforms.pto.expand_scalars import ExpandScalarsPass
from tilewright.transforms.pto.infer_layout import InferLayoutPass
from tilewright.transforms.pto.insert_sync import InsertSyncPass
from tilewright.transforms.pto.legalize import LegalizePass
from tilewright.transforms.pto.lower_pipes import LowerPipesPass
from tilewright.transforms.pto.lower_upstream import LowerUpstreamPass
from tilewright.transforms.pto.pair_pipes import PairPipesPass
from tilewright.transforms.pto.plan_memory import PlanMemoryPass
from tilewright.transforms.pto.resolve_buffers import ResolveReservedBuffersPass
from tilewright.transforms.pto.select_target import CheckAddressesPass, SelectTargetPass

if TYPE_CHECKING:
    from tilewright.runtime.kernel import Kernel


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
        ExpandScalarsPass(),
        PlanMemoryPass(),
        ResolveReservedBuffersPass(),
        InsertSyncPass() if insert_sync else None,
    ]
    return [each for each in passes if each is not None]


def _pipeline(options: Options) -> list[ModulePass]:
    return pto_passes(options.arch)


def _engine_passes(arch: str | None) -> list[ModulePass]:
    """The engine itself checks the module's own addresses, as it runs."""
    return pto_passes(arch, check_addresses=False)


FROM_PTO = {
    "pto": Target("pto", _pipeline),
    "cpp": Target("cpp", _pipeline, lambda module, options: emit(module)),
    "ascend": Target("ascend", lambda options: _engine_passes(options.arch)),
}
"""What these levels mean when the input is PTO."""


def load_pto(module: ModuleOp, arch: str | None = None) -> Kernel:
    """Plan and synchronise `module` in place. Its own addresses and flags are kept."""
    from tilewright.runtime.ascend import AscendEngine
    from tilewright.runtime.kernel import Kernel

    engine = AscendEngine(run_passes(module, _engine_passes(arch)))
    return Kernel(engine.signature, engine)
