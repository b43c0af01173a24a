"""What running code asks of the launcher: whether to stop, and to print or report an assertion.

The kernel's `%host` points to words of 64 bits, in the order of `_Field`.
"""

from enum import IntEnum

from tilewright.dialects import tt
from tilewright.lowering.llvm.code import Value, constant
from tilewright.lowering.llvm.fusion import is_tile
from tilewright.lowering.llvm.program import Program, rule
from tilewright.lowering.llvm.sweep import sweep
from tilewright.lowering.llvm.tiles import lengths_of

_LOOP_WORK = 4
STOPPED = -1
"""What the kernel returns when told to stop. A failed assertion gives its site's number plus one."""


class _Field(IntEnum):
    POLL = 0
    """`i32 (ptr host)`: renews the budget, and gives whether to stop."""
    PRINT = 1
    """`i32 (i64 site, ptr program id, ptr operand addresses)`: gives whether to stop."""
    BUDGET = 2
    """The work left until the next poll."""
    PROGRAM_ID = 3
    """Three words, set before a print or a failure."""


def _field(program: Program, position: int) -> Value:
    return program.code.address(Value("%host", "ptr"), "i64", int(position))


def _call(program: Program, field: _Field, *arguments: Value) -> None:
    code = program.code
    function = code.load(_field(program, field), "ptr")
    stops = code.emit(f"call i32 {function.text}({', '.join(map(str, arguments))}) cold", "i32")
    with code.when(code.compare("ne", stops, 0)):
        code.leave(constant(STOPPED, "i32"))


def poll(program: Program, since: int) -> None:
    """Ends the body of a loop that may run for long, so that Ctrl-C and failures elsewhere stop it."""
    code, place = program.code, _field(program, _Field.BUDGET)
    budget = code.binary("sub", code.load(place, "i64"), program.work - since + _LOOP_WORK)
    code.store(budget, place)
    with code.when(code.compare("slt", budget, 0)):
        _call(program, _Field.POLL, Value("%host", "ptr"))


def _enter_site(program: Program, op: tt.AssertOp | tt.PrintOp) -> int:
    for axis, place in enumerate(program.launch.program_id):
        program.code.store(program.code.resize(place, "i64"), _field(program, _Field.PROGRAM_ID + axis))
    return program.sites.setdefault(op, len(program.sites))


@rule("tt.assert")
def _assert(program: Program, op: tt.AssertOp) -> None:
    code = program.code
    for cursor, _ in sweep(program, op, lengths_of(op.condition)).steps():
        with code.when(code.any_lane(code.binary("xor", cursor.at(op.condition, cursor.point), -1))):
            code.leave(constant(_enter_site(program, op) + 1, "i32"))


@rule("tt.print")
def _print(program: Program, op: tt.PrintOp) -> None:
    code, site = program.code, _enter_site(program, op)
    addresses = code.stack_slot(f"[{len(op.args)} x ptr]")
    for position, operand in enumerate(op.args):
        address = program.buffers[operand].address if is_tile(operand) else code.stack_slot("i64")
        if not is_tile(operand):
            scalar = program.scalars[operand]
            code.store(code.cast("zext", scalar, "i8") if scalar.element == "i1" else scalar, address)
        code.store(address, code.address(addresses, "ptr", position))
    _call(program, _Field.PRINT, constant(site), _field(program, _Field.PROGRAM_ID), addresses)


@rule("tt.get_program_id")
def _program_id(program: Program, op: tt.GetProgramIdOp) -> None:
    program.scalars[op.result] = program.launch.program_id[op.axis_number]


@rule("tt.get_num_programs")
def _program_count(program: Program, op: tt.GetNumProgramsOp) -> None:
    program.scalars[op.result] = program.launch.grid[op.axis_number]
