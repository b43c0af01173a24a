"""Launching Triton IR or PTO on the time model of the `ascend` engine."""

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from tilewright.analysis.ascend.contract import Contract
from tilewright.dialects import pto
from tilewright.errors import Error
from tilewright.interpreters.pto.clocks import Span
from tilewright.passes.runner import run_passes
from tilewright.runtime.arguments import Grid
from tilewright.runtime.ascend import AscendEngine
from tilewright.runtime.ascend_profile import Profile
from tilewright.runtime.ascend_triton import Host
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.kernel import Kernel
from tilewright.targets.ascend import ASCEND
from tilewright.targets.driver import is_pto
from tilewright.targets.pto import FROM_PTO
from tilewright.targets.record import Options


class TimedKernel:
    """`module` is lowered in place. `blocks` replaces the count that a Triton kernel's contract advises."""

    def __init__(self, module: ModuleOp, options: Options, blocks: int | None = None) -> None:
        self.log: list[Span] = []
        """That of the last launch."""
        self._blocks = blocks
        self._contract = None
        if is_pto(module, options):
            if blocks is not None:
                raise Error("the grid of PTO is its count of blocks, so no other count can be given")
            engine = AscendEngine(run_passes(module, FROM_PTO["ascend"].pipeline(options)), self.log)
            self.kernel = Kernel(engine.signature, engine)
        else:
            signature = signature_of(module)
            run_passes(module, ASCEND.pipeline(options))
            self._contract = Contract.of(module)
            self.kernel = Kernel(signature, Host(signature, module, self.log, blocks))
        self.arch = pto.arch_of(module)

    def profile(self, grid: Grid, arguments: Sequence[Any]) -> Profile:
        self.log.clear()
        self.kernel.launch(grid, arguments)
        programs = math.prod(grid)
        advised = self._contract.blocks(programs) if self._contract else programs
        return Profile.of(self.log, self._blocks or advised)
