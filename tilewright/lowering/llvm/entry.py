"""The kernel as an LLVM function that runs a range of its grid.

    i32 @symbol(ptr %arguments, ptr %arena, ptr %host, i64 %first, i64 %end)

`%arguments` holds words of 64 bits: the grid's three sizes, then one for each argument, in its low bytes. The
programs from `%first` up to `%end` run; after blockify these count groups. `host.py` describes `%host`.
"""

import re
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation

from tilewright.dialects import tt
from tilewright.lowering.llvm import atomics, combining, control_flow, dot, movement  # noqa: F401  (Rules.)
from tilewright.lowering.llvm.code import Code, Index, Value, Variable, constant
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.grid_order import fastest_first
from tilewright.lowering.llvm.host import poll
from tilewright.lowering.llvm.program import Launch, Program
from tilewright.lowering.llvm.target import Target
from tilewright.syntax.diagnostics import error_at

_PARAMETERS = (
    "ptr noalias readonly %arguments, ptr noalias align 64 %arena, ptr noalias %host, i64 %first, i64 %end"
)
# A raw address is an offset from the null pointer, and LLVM would otherwise drop accesses through it.
_ATTRIBUTES = "nounwind null_pointer_is_valid"
_ASSUMED_TRIPS = 64


class EmittedKernel(NamedTuple):
    text: str
    symbol: str
    arena_size: int
    group_size: int
    work: int
    """Roughly how many lanes one program computes."""
    sites: list[Operation]


def emit_kernel(function: tt.FuncOp, target: Target) -> EmittedKernel:
    code = Code()
    program, body = Program(function, target, code), function.body.block
    tag = function.attributes.get("auto_blockify_size")
    group_size = tag.value.data if isinstance(tag, IntegerAttr) else 1
    if group_size < 1 or any(map(is_tile, body.args)):
        raise error_at(function, "needs scalar arguments and a positive group size to be launched")

    def word(position: int, element: str) -> Value:
        return code.load(code.address(Value("%arguments", "ptr"), "i64", position), element)

    grid = [word(axis, "i64") for axis in range(3)]
    for position, argument in enumerate(body.args, len(grid)):
        element = llvm_element(argument.type, function)
        program.scalars[argument] = code.cast(
            "trunc", word(position, "i8" if element == "i1" else element), element
        )
    with code.loop(Value("%first", "i64"), Value("%end", "i64")) as number:
        # Blockify counts programs with z fastest.
        order = [2, 1, 0] if group_size > 1 else fastest_first(function)
        coordinates = _unravel(code, code.mul(number, group_size), [grid[axis] for axis in order])
        place = [coordinates[order.index(axis)] for axis in range(3)]
        program.launch = Launch(*([code.resize(each, "i32") for each in sizes] for sizes in (grid, place)))
        program.emit_block(body)
        poll(program, since=0)
    for total in program.totals.values():
        total.flush()
    code.do("ret i32 0")
    # The prefix keeps a kernel from taking the name of a library function.
    symbol = "kernel." + re.sub(r"\W", "_", function.sym_name.data, flags=re.ASCII)
    lines = [
        f'target triple = "{target.triple}"\n',
        code.definitions(symbol, _PARAMETERS),
        *code.declarations.values(),
        f'\nattributes #0 = {{ {_ATTRIBUTES} "prefer-vector-width"="{32 * target.lanes}" }}\n',
    ]
    work = program.work * (_ASSUMED_TRIPS if program.has_loops else 1)
    return EmittedKernel("\n".join(lines), symbol, program.arena.size, group_size, work, list(program.sites))


def _unravel(code: Code, number: Index, sizes: list[Value]) -> list[Value]:
    """A program's place in the grid, the fastest axis first. A grid of one axis costs no division."""
    place = []
    rest = code.variable(number)
    for size in sizes[:-1]:
        coordinate = Variable(code, "i64")
        coordinate.set(0)
        with code.when(code.compare("ne", size, 1)):
            for is_within in code.branches(code.compare("ult", rest.get(), size)):
                coordinate.set(rest.get() if is_within else code.binary("urem", rest.get(), size))
                rest.set(constant(0) if is_within else code.binary("udiv", rest.get(), size))
        place.append(coordinate.get())
    return [*place, rest.get()]
