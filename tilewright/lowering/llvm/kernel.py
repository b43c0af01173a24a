"""The kernel as an LLVM module.

    i32 @symbol(ptr %arguments, ptr %arena, ptr %host, i64 %first, i64 %end)

It runs the programs from `%first` up to `%end`. `host.py` describes `%arguments` and `%host`.
"""

import re
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from tilewright.dialects import cpu, tt
from tilewright.dialects.shapes import has_axes
from tilewright.lowering.llvm import accesses, control_flow, host, loops, tiles  # noqa: F401  (Rules.)
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.emitter import Emitter, Module
from tilewright.lowering.llvm.routines import Routine, module_text
from tilewright.processors import Processor
from tilewright.syntax.diagnostics import error_at

_PARAMETERS = "ptr noalias %arguments, ptr noalias align 64 %arena, ptr noalias %host, i64 %first, i64 %end"


class PrintedKernel(NamedTuple):
    text: str
    routines: list[Routine]
    """What the kernel calls."""
    symbol: str
    arena_size: int
    group_size: int
    order: tuple[int, ...]
    work: int
    sites: list[Operation]


def _number(function: tt.FuncOp, name: str, default: int) -> int:
    attribute = function.attributes.get(name)
    return attribute.value.data if isinstance(attribute, IntegerAttr) else default


def print_kernel(function: tt.FuncOp, processor: Processor, *, with_routines: bool = False) -> PrintedKernel:
    module = Module(processor)
    emitter = Emitter(module)
    code = emitter.code
    body = function.body.block
    emitter.group_size = _number(function, "auto_blockify_size", 1)
    if emitter.group_size < 1 or any(map(has_axes, body.args)):
        raise error_at(function, "needs scalar arguments and a positive group size to be launched")
    for position, argument in enumerate(body.args, host.GRID_AXES):
        if argument.uses:
            element = llvm_element(argument.type, function)
            word = host.argument(code, position, "i8" if element == "i1" else element)
            emitter.values[argument] = code.cast("trunc", word, element)
    emitter.emit_ops(body)
    # The prefix keeps a kernel from taking the name of a library function.
    symbol = "kernel." + re.sub(r"\W", "_", function.sym_name.data, flags=re.ASCII)
    definitions = [f"define i32 @{symbol}({_PARAMETERS}) #0 {{\n{code.body()}\n  ret i32 0\n}}\n"]
    definitions += [f"define internal fastcc i32 @{name}{text}" for text, name in module.outlined.items()]
    for routine in module.routines if with_routines else ():
        del module.declarations[routine.symbol]
        definitions.append(routine.definition(processor, module.declarations))
    program = next((op for op in function.walk() if isinstance(op, cpu.ProgramOp)), None)
    return PrintedKernel(
        module_text(definitions, module.declarations, processor),
        list(module.routines),
        symbol,
        arena_size=_number(function, "cpu.arena_size", 0),
        group_size=emitter.group_size,
        order=(0, 1, 2) if program is None else program.order,
        work=_number(function, "cpu.work", 1),
        sites=list(module.sites),
    )
