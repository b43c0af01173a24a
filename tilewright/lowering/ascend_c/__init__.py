"""From `pto`, after `targets.pto.pto_passes`, to C++ against the pto-isa headers."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from tilewright.analysis.ascend.contract import HOST_ATTRIBUTE
from tilewright.analysis.pto.origins import Origins, callees_first
from tilewright.dialects import pto
from tilewright.lowering.ascend_c import instructions, machine, references  # noqa: F401 (they register their rules)
from tilewright.lowering.ascend_c.functions import write_function
from tilewright.lowering.ascend_c.pipes import helpers_for
from tilewright.lowering.ascend_c.spelling import Names
from tilewright.lowering.ascend_c.writer import Writer

# The headers use the fixed-width integers without including them.
_PREAMBLE = '#include <cstdint>\n\n#include "pto/pto-inst.hpp"\n\nusing namespace pto;'


def _functions(module: ModuleOp) -> list[func.FuncOp]:
    declarations = [op for op in module.ops if isinstance(op, func.FuncOp) and not op.body.blocks]
    return declarations + callees_first(module)


def identifiers_of(module: ModuleOp) -> dict[str, str]:
    """What C++ calls each function."""
    names = Names()
    # Those that are identifiers already come first, and so keep their names.
    symbols = sorted(
        (function.sym_name.data for function in _functions(module)), key=lambda name: not name.isidentifier()
    )
    return {symbol: names.fresh(symbol, linked=True) for symbol in symbols}


def emit(module: ModuleOp, *, trace_pointers: bool = False) -> str:
    """With `trace_pointers`, each pointer addition gets the comment that `ptoas` scripts search for."""
    identifiers = identifiers_of(module)
    origins = Origins(module)
    entries = pto.entry_functions(module)
    parts = [_PREAMBLE, *helpers_for(module)]
    from_triton = any(HOST_ATTRIBUTE in entry.attributes for entry in entries)
    for function in _functions(module):
        out = Writer(pto.arch_of(module), origins, identifiers, trace_pointers, from_triton)
        write_function(out, function, function in entries)
        parts.append("\n".join(out.lines))
    return "\n\n".join(parts) + "\n"


@dataclass(frozen=True)
class CppTarget(Target):
    """Ascend C++, from `pto` that has its addresses."""

    name = "cpp"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        output.write(emit(module))
