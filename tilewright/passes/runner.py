"""The one place where passes are applied."""

from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.garbage import collector_paused


@collector_paused()
def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> ModuleOp:
    """Apply `passes` to `module` in place, and return it."""
    context = Context()
    for module_pass in passes:
        module_pass.apply(context, module)
    return module
