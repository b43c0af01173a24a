"""Finding the first pass after which a kernel no longer gives its recorded values."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.errors import CompileError, Error
from tilewright.passes.runner import run_passes
from tilewright.runtime.cases import Case
from tilewright.runtime.introspect import signature_of
from tilewright.runtime.kernel import Kernel
from tilewright.runtime.reference import interpret
from tilewright.runtime.replay import replay
from tilewright.syntax.printer import print_module
from tilewright.syntax.verification import require_valid


class Verdict(NamedTuple):
    passes: Sequence[ModulePass]
    applied: int
    """How many of the passes had been applied when the kernel last ran."""
    faults: Sequence[str] = ()
    """What was wrong then."""
    idle: Sequence[int] = ()
    """If all is well, the positions of the passes that changed nothing."""

    @property
    def culprit(self) -> ModulePass | None:
        return self.passes[self.applied - 1] if self.faults and self.applied else None

    @property
    def unchecked(self) -> Sequence[ModulePass]:
        """The passes from the first whose output the reference engine cannot run."""
        return () if self.faults else self.passes[self.applied :]

    def __str__(self) -> str:
        if self.culprit:
            place = f"pass {self.applied} of {len(self.passes)}"
            heading = f"the values first change after {self.culprit.name} ({place})"
        elif self.faults:
            heading = "the kernel differs from its recording on the reference engine, before any pass"
        elif self.unchecked:
            name = self.unchecked[0].name
            heading = f"the values are right up to {name}, whose output the reference engine cannot run"
        else:
            heading = "the values are right after every pass, so they change in the engine's own lowering"
        return "\n  ".join([heading, *self.faults])


def bisect(module: ModuleOp, passes: Sequence[ModulePass], case: Case) -> Verdict:
    """Apply `passes` in place, and replay `case` on the reference engine after each.

    Every pass is tried: halving would miss a fault that a later pass happens to hide.
    """
    signature = signature_of(module)
    if faults := _faults(interpret(module, signature), case):
        return Verdict(passes, 0, faults)
    idle = []
    for applied, module_pass in enumerate(passes, 1):
        before = print_module(module, generic=True)
        try:
            require_valid(run_passes(module, [module_pass]))
        except Error as error:
            return Verdict(passes, applied, [str(error)])
        if print_module(module, generic=True) == before:
            idle.append(applied - 1)
            continue
        try:
            kernel = interpret(module, signature)
        except CompileError:
            return Verdict(passes, applied - 1)
        if faults := _faults(kernel, case):
            return Verdict(passes, applied, faults)
    return Verdict(passes, len(passes), idle=idle)


def _faults(kernel: Kernel, case: Case) -> list[str]:
    try:
        return replay(case, kernel)
    except Error as error:
        return [str(error)]
