"""The rule for `cpu.loop`: rows, their segments, and the whole and partial vectors of each."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod

from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.flow import captured_values
from tilewright.analysis.reductions import combiner_of, identity_of
from tilewright.dialects import cpu
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.lowering.llvm import elementwise
from tilewright.lowering.llvm.accesses import ONE_ELEMENT, Step, emit_step, in_a_tile, keeping_locks
from tilewright.lowering.llvm.builder import Variable
from tilewright.lowering.llvm.elementwise import llvm_element
from tilewright.lowering.llvm.emitter import ARENA, HOST, Emitter, emit
from tilewright.lowering.llvm.values import (
    FALSE,
    TRUE,
    Condition,
    Index,
    Value,
    bytes_of,
    constant,
    constants,
    vector_type,
    zero,
)


class _Running:
    """What a `cpu.reduce` or a `cpu.scan` has combined so far in its row."""

    def __init__(self, op: cpu.ReduceOp | cpu.ScanOp, emitter: Emitter, lanes: int) -> None:
        self._op = op
        self._emitter = emitter
        self._code = emitter.code
        self._lanes = lanes
        self._held = [Variable(self._code, llvm_element(value.type, op), lanes) for value in op.values]
        self._identity = None
        if (combiner := combiner_of(op)) is not None:
            self._identity = elementwise.number(identity_of(combiner), op.values[0].type, op)
            self._held[0].set(self._identity)

    def _combine(self, earlier: Sequence[Value], later: Sequence[Value]) -> list[Value]:
        combined = self._emitter.apply(self._op.body.block, [*earlier, *later])
        return [self._code.splat(value, later[0].lanes) for value in combined]

    def take(self, position: Index, live: Condition) -> None:
        code = self._code
        values = [code.splat(self._emitter.value(value), self._lanes) for value in self._op.values]
        if self._identity is not None:
            values = [code.select(live, values[0], self._identity)]
        if isinstance(self._op, cpu.ScanOp):
            values = self._scanned(values)
        # With no identity, the body must not see what the variables start as.
        for is_first in code.branches(self._identity is None and code.test("eq", position, 0)):
            totals = values if is_first else self._combine([each.get() for each in self._held], values)
            for variable, total in zip(self._held, totals):
                variable.set(total)
        for result, variable in zip(self._op.results, self._held):
            total = self._emitter.values[result] = variable.get()
            variable.set(code.pick(total, [self._lanes - 1] * self._lanes))

    def _scanned(self, values: list[Value]) -> list[Value]:
        """The scan of one vector, in doubling steps."""
        code = self._code
        lanes = self._lanes
        for distance in (1 << power for power in range(lanes.bit_length() - 1)):
            earlier = [
                code.pick(value, [max(lane - distance, 0) for lane in range(lanes)]) for value in values
            ]
            picks = [lane + lanes * (lane >= distance) for lane in range(lanes)]
            combined = self._combine(earlier, values)
            values = [code.shuffle(old, new, picks) for old, new in zip(values, combined)]
        return values

    def finish(self, row: Index) -> None:
        if isinstance(self._op, cpu.ScanOp):
            return
        code = self._code
        values = [variable.get() for variable in self._held]
        while half := values[0].lanes // 2:
            low, high = ([code.pick(each, range(at, at + half)) for each in values] for at in (0, half))
            values = self._combine(low, high)
        for tile, value in zip(self._op.outputs, values):
            address = code.offset(self._emitter.value(tile), code.mul(row, bytes_of(value.element)))
            code.store(code.cast("zext", value, "i8") if value.element == "i1" else value, address)


class _Loop:
    def __init__(self, op: cpu.LoopOp, emitter: Emitter) -> None:
        self._op = op
        self._emitter = emitter
        self._code = emitter.code
        self._segment = next((inner for inner in op.block.ops if isinstance(inner, cpu.SegmentOp)), None)
        lanes = op.lanes
        self._axis = next((axis for axis, count in enumerate(lanes) if count > 1), len(lanes) - 1)
        self._block = lanes[self._axis :]
        self._running: dict[Operation, _Running] = {}

    def emit(self) -> None:
        op = self._op
        code = self._code
        upper = [self._emitter.index(bound) for bound in op.upper]
        self._emitter.values.update(dict.fromkeys(op.indices, constant(0)))
        if not upper:
            self._emitter.emit_ops(op.block)
            return
        body = op.block if self._segment is None else self._segment.body.block
        combining = [inner for inner in body.ops if isinstance(inner, cpu.ReduceOp | cpu.ScanOp)]
        # A row of no elements still has a result.
        guarded = upper[:-1] if combining else upper
        with code.when(code.all_of(code.test("slt", 0, bound) for bound in guarded)), ExitStack() as stack:
            stack.enter_context(keeping_locks(op, self._emitter))
            for output in op.in_registers:
                stack.enter_context(self._in_registers(output))
            row: Index = 0
            for index, bound, size in zip(op.indices[: self._axis], upper, op.shape):
                counter = stack.enter_context(code.counted(0, bound))
                self._emitter.values[index] = constant(counter)
                row = code.add(code.mul(row, size), counter) if combining else 0
            self._running = {each: _Running(each, self._emitter, prod(self._block)) for each in combining}
            with code.when(not combining or code.test("slt", 0, upper[-1])):
                self._emit_row(op.indices[self._axis], upper[self._axis])
            for running in self._running.values():
                running.finish(row)

    @contextmanager
    def _in_registers(self, output: SSAValue) -> Iterator[None]:
        """LLVM makes registers of a stack slot that is only taken whole."""
        code = self._code
        values = self._emitter.values
        element = in_a_tile(llvm_element(output.type, self._op))
        lanes = prod(shape_of(output.type))
        home = values[output]
        values[output] = code.stack_slot(vector_type(element, lanes))
        code.store(zero(element, lanes), values[output])
        yield
        code.store(code.load(values[output], element, lanes), home)
        values[output] = home

    def _emit_row(self, index: SSAValue, end: Index) -> None:
        code = self._code
        values = self._emitter.values
        if self._segment is None:
            with code.counted(0, end) as position:
                values[index] = constant(position)
                self._emit_step(self._op.block, position, ONE_ELEMENT)
        elif self._segment.length is None:
            self._emit_segment(0, end)
        else:
            next_start = code.variable(0)
            with code.forever() as go_on_if:
                start = values[index] = next_start.get()
                stop = code.add(start, self._emit_segment(start, code.sub(end, start)))
                next_start.set(stop)
                go_on_if(code.test("slt", stop, end))

    def _emit_segment(self, start: Index, length: Index) -> Index:
        """Gives how far it has gone."""
        emitter = self._emitter
        for op in self._op.block.ops:
            if not isinstance(op, cpu.SegmentOp):
                emitter.emit_op(op)
                continue
            if op.length is not None:
                length = self._code.fold("smin", length, emitter.index(op.length))
            self._emit_vectors(op.body.block, start, length)
        return length

    def _emit_vectors(self, body: Block, start: Index, length: Index) -> None:
        code = self._code
        block = self._block
        whole = length if self._op.overruns else code.fold("and", length, -block[0])
        is_one_step = self._op.shape[self._axis] <= block[0]
        if whole != 0:
            with (
                code.when(whole is length or code.test("slt", 0, whole)),
                code.counted(0, block[0] if is_one_step else whole, block[0]) as at,
            ):
                self._emit_step(body, code.add(start, at), Step(block, at))
        if (rest := 0 if whole == length else code.fold("and", length, block[0] - 1)) != 0:
            with code.when(code.test("ne", rest, 0)):
                places = constants(Step(block).coordinates[0], "i32")
                live = code.compare(
                    "slt", places, rest if isinstance(rest, int) else code.resize(rest, "i32")
                )
                ends_row = start == 0 and self._op.shape[self._axis] % block[0] == 0
                done = 0 if is_one_step else whole
                self._emit_step(body, code.add(start, done), Step(block, done, live, ends_row))

    def _emit_step(self, body: Block, position: Index, step: Step) -> None:
        for op in body.ops:
            if op in self._running:
                self._running[op].take(position, step.live)
            elif step is ONE_ELEMENT or op.name in elementwise.RULES:
                self._emitter.emit_op(op)
            else:
                emit_step(op, self._emitter, step)


@emit.register
def _loop(op: cpu.LoopOp, emitter: Emitter) -> None:
    emitter.values.update(zip(op.outputs, map(emitter.value, op.results)))
    if op.outlined:
        _call_outlined(op, emitter)
    else:
        _emit_copies(op, emitter)


def _emit_copies(op: cpu.LoopOp, emitter: Emitter) -> None:
    if not op.switch:
        _Loop(op, emitter).emit()
    for switch in op.switch:
        condition = emitter.value(switch)
        for holds in emitter.code.branches(condition):
            emitter.values[switch] = TRUE if holds else FALSE
            _Loop(op, emitter).emit()
        emitter.values[switch] = condition


def _call_outlined(op: cpu.LoopOp, caller: Emitter) -> None:
    """Loops that have the same text share one function."""
    callee = Emitter(caller.module)
    arguments = [Value("%arguments", "ptr"), ARENA, HOST]
    parameters = list(arguments)
    bounds = [bound for bound in op.upper if isinstance(bound, SSAValue)]
    for value in dict.fromkeys([*captured_values(op), *bounds, *op.switch, *op.outputs]):
        given = callee.values[value] = caller.value(value)
        if not isinstance(value.owner, arith.ConstantOp):
            callee.values[value] = Value(f"%a{len(arguments)}", given.element)
            arguments.append(given)
            parameters.append(callee.values[value])
    _emit_copies(op, callee)
    text = f"({', '.join(map(str, parameters))}) noinline #0 {{\n{callee.code.body()}\n  ret i32 0\n}}\n"
    symbol = caller.module.outlined.setdefault(text, f"loop.{len(caller.module.outlined)}")
    call = f"call fastcc i32 @{symbol}({', '.join(map(str, arguments))})"
    status = caller.code.emit(call, "i32")
    if text.count("\n  ret ") > 1:
        with caller.code.when(caller.code.compare("ne", status, 0), is_rare=True):
            caller.code.leave(status)
