"""The rules for what running code has to do with its launch: programs, polls, waits, assertions and prints.

The kernel's `%arguments` holds words of 64 bits: the grid's three sizes, then one for each argument, in its
low bytes. Its `%host` holds the words of `Field`, which `scheduler.ll` sets up for each thread of a launch.
"""

from enum import IntEnum

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from tilewright.dialects import cpu, tt
from tilewright.lowering.llvm.builder import Builder, Variable
from tilewright.lowering.llvm.emitter import HOST, Emitter, emit
from tilewright.lowering.llvm.values import Value, constant

GRID_AXES = 3
STOPPED = -1
"""What the kernel returns when told to stop. A failed assertion gives its site's number plus one."""
_IDLE_TRIPS_PER_REPORT = 1 << 12
_BUSY_TRIPS_PER_REPORT = 1 << 16


class Field(IntEnum):
    POLL = 0
    """`i32 (ptr host)`: renews the budget, and gives whether to stop."""
    CALL_BACK = 1
    """`i32 (i64 site, i64 program, ptr arguments, ptr operand addresses)`: a print or a wait, likewise."""
    BUDGET = 2
    """The work left until the next poll."""
    PROGRAM = 3
    """The number of the running program."""
    LOCKS = 4
    """The address of the process's table of locks."""
    MEMOS = 7
    """The state of each `cpu.memoize`, which is zero when a launch starts."""


def field(code: Builder, position: int) -> Value:
    return code.offset(HOST, 8 * position)


def argument(code: Builder, position: int, element: str) -> Value:
    """No store reaches the arguments, so this load is pure."""
    address = code.offset(Value("%arguments", "ptr"), 8 * position)
    return code.pure(f"load {element}, {address}, !invariant.load !{{}}", element, 1, address)


def _ask(code: Builder, question: Field, *arguments: Value) -> None:
    function = code.load(field(code, question), "ptr")
    stops = code.emit(f"call i32 {function.text}({', '.join(map(str, arguments))}) cold", "i32")
    with code.when(code.compare("ne", stops, 0)):
        code.leave(constant(STOPPED, "i32"))


@emit.register
def _programs(op: cpu.ProgramsOp, emitter: Emitter) -> None:
    emitter.values[op.first] = Value("%first", "i64")
    emitter.values[op.end] = Value("%end", "i64")


@emit.register
def _program(op: cpu.ProgramOp, emitter: Emitter) -> None:
    code = emitter.code
    rest = constant(code.mul(emitter.value(op.number), emitter.group_size))
    code.store(rest, field(code, Field.PROGRAM))
    order = list(op.order)
    while order and not op.results[order[-1]].uses:
        order.pop()
    for axis in order:
        place = rest
        if axis != op.order[-1]:
            rest, place = _divided(code, rest, argument(code, axis, "i64"))
        emitter.values[op.results[axis]] = code.resize(place, "i32")


def _divided(code: Builder, number: Value, size: Value) -> tuple[Value, Value]:
    """The quotient and the remainder. A grid of one axis costs no division."""
    quotient = code.variable(0)
    with code.when(code.compare("uge", number, size)):
        quotient.set(code.binary("udiv", number, size))
    whole = quotient.get()
    return whole, code.binary("sub", number, code.mul(whole, size))


@emit.register
def _program_count(op: tt.GetNumProgramsOp, emitter: Emitter) -> None:
    emitter.values[op.result] = argument(emitter.code, op.axis_number, "i32")


@emit.register
def _poll(op: cpu.PollOp, emitter: Emitter) -> None:
    code = emitter.code
    place = field(code, Field.BUDGET)
    budget = code.binary("sub", code.load(place, "i64"), op.work.value.data)
    code.store(budget, place)
    with code.when(code.compare("slt", budget, 0), is_rare=True):
        _ask(code, Field.POLL, HOST)


@emit.register
def _fence(op: cpu.FenceOp, emitter: Emitter) -> None:
    emitter.code.do("fence acq_rel")


@emit.register
def _forecast(op: cpu.ForecastOp, emitter: Emitter) -> None:
    """The last move that came twice in a row. One jump, as at the start of a loop, does not end that."""
    code = emitter.code
    last_position, last_move, last_step = (Variable(code, "i64", is_zeroed=True) for _ in range(3))
    position = emitter.value(op.position)
    move = code.binary("sub", position, last_position.get())
    step = code.select(code.compare("eq", move, last_move.get()), move, last_step.get())
    holds = code.binary("or", *(code.compare("eq", step, each) for each in (move, last_move.get())))
    last_position.set(position)
    last_move.set(move)
    last_step.set(step)
    emitter.values[op.step] = code.select(holds, step, 0)


def _site(op: Operation, emitter: Emitter) -> int:
    return emitter.module.sites.setdefault(op, len(emitter.module.sites))


def fail_unless(op: tt.AssertOp, emitter: Emitter, live: Value | bool = True) -> None:
    code = emitter.code
    fails = code.all_of([code.negate(emitter.value(op.condition)), live])
    with code.when(code.any_lane(constant(fails, "i1")), is_rare=True):
        code.leave(constant(_site(op, emitter) + 1, "i32"))


emit.register(tt.AssertOp, fail_unless)


@emit.register
def _wait(op: cpu.WaitOp, emitter: Emitter) -> None:
    code = emitter.code
    is_idle = code.compare("sge", emitter.value(op.idle_trips), _IDLE_TRIPS_PER_REPORT // 2)
    mask = code.select(is_idle, constant(_IDLE_TRIPS_PER_REPORT - 1), _BUSY_TRIPS_PER_REPORT - 1)
    with code.when(code.compare("eq", code.binary("and", emitter.value(op.trips), mask), 0), is_rare=True):
        # What a signal handler raises on the way into a callback is lost, so the handlers run first.
        _ask(code, Field.POLL, HOST)
        _call_back(op, emitter)


@emit.register(tt.PrintOp)
def _call_back(op: Operation, emitter: Emitter) -> None:
    code = emitter.code
    addresses = code.stack_slot(f"[{len(op.operands)} x ptr]")
    for position, operand in enumerate(op.operands):
        address = value = emitter.value(operand)
        if not isinstance(operand.type, TensorType):
            address = code.stack_slot("i64")
            code.store(code.cast("zext", value, "i8") if value.element == "i1" else value, address)
        code.store(address, code.offset(addresses, 8 * position))
    program = code.load(field(code, Field.PROGRAM), "i64")
    _ask(code, Field.CALL_BACK, constant(_site(op, emitter)), program, Value("%arguments", "ptr"), addresses)
