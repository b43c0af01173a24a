"""The one place where passes are applied. A pass that is a pipeline of others calls it for its stages."""

import sys
from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.errors import Error
from tilewright.garbage import collector_paused
from tilewright.passes.instrumentation import Instrumentation, active
from tilewright.syntax.printer import print_module
from tilewright.timing import timed


@collector_paused()
def run_passes(module: ModuleOp, passes: Iterable[ModulePass]) -> ModuleOp:
    """Apply `passes` to `module` in place, and return it."""
    context = Context()
    instrumentation = active.get() or Instrumentation()
    for place, module_pass in enumerate(passes):
        try:
            with timed(module_pass.name, place):
                module_pass.apply(context, module)
        except Error:
            _dump(module, module_pass, instrumentation, outcome=" Failed")
            raise
        _dump(module, module_pass, instrumentation)
    return module


def _dump(module: ModuleOp, after: ModulePass, instrumentation: Instrumentation, outcome: str = "") -> None:
    instrumentation.passes_seen.add(after.name)
    if not instrumentation.prints_after(after.name):
        return
    try:
        text = print_module(module, locations=instrumentation.locations, generic=instrumentation.generic)
    except Exception:  # An op's own syntax may assume that it is valid.
        text = print_module(module, locations=instrumentation.locations, generic=True)
    heading = f"// -----// IR Dump After {type(after).__name__}{outcome} ({after.name}) //----- //"
    sys.stderr.write(f"{heading}\n{text}\n\n")
