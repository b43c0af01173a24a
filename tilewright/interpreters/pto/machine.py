"""Running a module: each function is compiled to a list of closures, and a block's cores take turns."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from xdsl import ir
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import BoolAttr, ModuleOp

from tilewright.dialects import pto
from tilewright.interpreters.pto.block import Block, Waiting
from tilewright.interpreters.pto.clocks import Span
from tilewright.interpreters.pto.core import Core, Handler
from tilewright.interpreters.pto.hazards import Report, failure, mention, stop_at
from tilewright.interpreters.pto.instructions import has_values, instruction_handler, print_scalar
from tilewright.interpreters.pto.memory import GlobalRef, Memory, TileRef
from tilewright.interpreters.pto.references import reference_handler
from tilewright.interpreters.pto.scalars import constant_value, scalar_function

# Yields whenever the core must wait for another, and returns the values that the region passes on.
Running = Generator[Waiting, None, list[Any]]


class _Form(Enum):
    SCALAR = auto()  # function(*operands)
    ON_CORE = auto()  # function(core, *operands)
    MAY_WAIT = auto()  # function(core, values, *operands), a generator


class _Statement(NamedTuple):
    form: _Form
    function: Callable[..., Any]
    operands: list[int]
    results: list[int]
    op: ir.Operation


class _Body(NamedTuple):
    arguments: list[int]
    statements: list[_Statement]
    passed_on: list[int]


def _passed(value: Any) -> Any:
    """Control flow hands on a copy of a tile's address and valid shape, as the C++ does."""
    return replace(value) if isinstance(value, TileRef) else value


def _run(body: _Body, core: Core, values: list[Any], arguments: Sequence[Any] = ()) -> Running:
    for slot, value in zip(body.arguments, arguments):
        values[slot] = value
    for form, function, operands, results, op in body.statements:
        given = [values[slot] for slot in operands]
        if form is _Form.SCALAR:
            try:
                values[results[0]] = function(*given)
            except ZeroDivisionError:
                raise failure(op, "divides by zero") from None
        elif form is _Form.ON_CORE:
            result = function(core, *given)
            if results:
                values[results[0]] = result
        else:
            for slot, value in zip(results, (yield from function(core, values, *given)) or ()):
                values[slot] = value
    return [_passed(values[slot]) for slot in body.passed_on]


def uncomputed_ops(module: ModuleOp) -> list[pto.Instruction]:
    return [op for op in module.walk() if isinstance(op, pto.Instruction) and not has_values(op)]


class Machine:
    """Without `compute`, it makes every check that needs no tile's contents, and writes to no argument."""

    def __init__(
        self, module: ModuleOp, compute: bool = True, report: Report = stop_at, log: list[Span] | None = None
    ) -> None:
        """With a `log`, instructions take time, and each is noted there."""
        self._log = log
        self._arch = pto.arch_of(module)
        self._compute = compute
        self._report = report
        self._functions = pto.defined_functions(module)
        # Every value has a slot. Functions cannot recurse, so one list of them serves a core's whole run.
        self._slots: dict[ir.SSAValue, int] = {}
        self._constants: dict[int, Any] = {}
        self._bodies = {name: self._compile(function.body) for name, function in self._functions.items()}
        self._arguments: set[Memory] = set()
        self._block = Block(0, 0, [], compute, log)

    def run(
        self,
        calls: Sequence[tuple[func.FuncOp, Sequence[Any]]],
        blocks: int,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        """Run each function with its arguments, on every core of every block that is of its kind."""
        kinds = self._core_kinds([function for function, _ in calls])
        initial = [self._constants.get(slot) for slot in range(len(self._slots))]
        self._arguments = {
            value.memory
            for _, arguments in calls
            for value in arguments
            if isinstance(value, GlobalRef | TileRef)
        }
        for index in range(blocks):
            cores = [
                Core(self._arch, kind, number, len(kinds), self._report) for number, kind in enumerate(kinds)
            ]
            self._block = Block(index, blocks, cores, self._compute, self._log)
            for memory in self._arguments:
                memory.forget_accesses()
            with np.errstate(all="ignore"):
                self._take_turns({core: self._run_calls(calls, core, initial.copy()) for core in cores})
            self._block.finish()
            if progress:
                progress((index + 1) / blocks)

    def _core_kinds(self, roots: list[func.FuncOp]) -> list[str | None]:
        reached = dict.fromkeys(roots)
        pending = list(roots)
        kinds = set()
        split = False
        while pending:
            for op in pending.pop().walk():
                if isinstance(op, func.FuncOp | pto.SectionOp):
                    kinds.add(pto.core_kind(op))
                elif (
                    isinstance(op, func.CallOp)
                    and (callee := self._functions[op.callee.string_value()]) not in reached
                ):
                    reached[callee] = None
                    pending.append(callee)
                split |= isinstance(op, pto.PipeInitOp) and op.nosplit != BoolAttr.from_bool(True)
                split |= isinstance(op, pto.CrossCoreOp | pto.GetSubBlockIdxOp)
        if kinds >= {"cube", "vector"}:
            # On a5 a pipe that is not split has one vector core at its end.
            return ["cube", "vector", "vector"] if split or self._arch == "a3" else ["cube", "vector"]
        return [next(filter(None, kinds), None)]

    def _run_calls(
        self, calls: Sequence[tuple[func.FuncOp, Sequence[Any]]], core: Core, values: list[Any]
    ) -> Iterator[Waiting]:
        for function, arguments in calls:
            if pto.core_kind(function) in (None, core.kind):
                yield from _run(self._bodies[function.sym_name.data], core, values, arguments)

    def _take_turns(self, running: dict[Core, Iterator[Waiting]]) -> None:
        waits: dict[Core, Waiting | None] = dict.fromkeys(running)
        while waits:
            ready = [core for core, wait in waits.items() if wait is None or wait.is_over()]
            if not ready:
                ready = [self._report_deadlock({core: wait for core, wait in waits.items() if wait})]
            for core in ready:
                waits[core] = next(running[core], None)
                if waits[core] is None:
                    del waits[core]

    def _report_deadlock(self, waits: dict[Core, Waiting]) -> Core:
        core, wait = next(iter(waits.items()))
        states = [
            f"{other.name} waits for {waits[other].reason} in {mention(waits[other].op)}"
            if other in waits
            else f"{other.name} has finished"
            for other in self._block.cores
            if other is not core
        ]
        core.report(
            "pipe deadlock",
            wait.op,
            f"waits for {wait.reason} for ever: {', and '.join(states) or 'no other core runs'}",
        )
        return core

    def _slots_of(self, values: Sequence[ir.SSAValue]) -> list[int]:
        return [self._slots.setdefault(value, len(self._slots)) for value in values]

    def _compile(self, region: ir.Region) -> _Body:
        body = _Body([], [], [])
        if isinstance(owner := region.parent, scf.ForOp):
            body.statements.extend(self._program_start(owner))
        for block in region.blocks:
            body.arguments.extend(self._slots_of(block.args))
            for op in block.ops:
                operands = self._slots_of(op.operands)
                results = self._slots_of(op.results)
                if isinstance(op, scf.YieldOp | scf.ConditionOp | func.ReturnOp):
                    body.passed_on.extend(operands)
                elif op.name == "arith.constant":
                    self._constants[results[0]] = constant_value(op)
                else:
                    body.statements.extend(() if isinstance(op, scf.ForOp) else self._program_start(op))
                    body.statements.append(_Statement(*self._statement(op), operands, results, op))
        return body

    def _statement(self, op: ir.Operation) -> tuple[_Form, Callable[..., Any]]:
        if scalar := scalar_function(op):
            return _Form.SCALAR, scalar
        if waiting := self._control_flow(op) or self._between_cores(op):
            return _Form.MAY_WAIT, waiting
        if handler := reference_handler(op) or self._on_core(op):
            return _Form.ON_CORE, handler
        if isinstance(op, func.CallOp):
            raise failure(op, f"calls {op.callee}, which has no body for the ascend engine to run")
        raise failure(op, "is not an op that the ascend engine runs")

    def _on_core(self, op: ir.Operation) -> Handler | None:
        match op:
            case pto.FlagOp():
                route = op.route
                event = op.event
                return lambda core, dynamic=event: core.flag(op, route, dynamic)
            case pto.BarrierOp() | pto.BarrierSyncOp() | pto.TSyncOp():
                pipe = op.held_pipe
                return lambda core, *tiles: core.barrier(pipe)
            case pto.BufferTokenOp():
                return lambda core: core.token(op)
            case pto.SyncSetOp():
                return lambda core, event=op.event: self._block.signal(op, core, event)
            case pto.PipeInitOp():
                return lambda core, *operands: self._block.open(op, core, *operands)
            case pto.TFreeOp():
                return lambda core, end: self._block.free(op, core, end)
            case pto.Instruction():
                return self._instruction(op)
            case pto.GetBlockIdxOp():
                return lambda core: self._block.index
            case pto.GetBlockNumOp():
                return lambda core: self._block.count
            case pto.GetSubBlockIdxOp():
                return lambda core: core.subblock
            case pto.GetSubBlockNumOp():
                return lambda core: sum(other.kind == core.kind for other in self._block.cores)
            case pto.PrintOp():
                return lambda core, value: print_scalar(op, value) if self._compute else None
            case pto.SetFFTsOp():
                return lambda core, memory: None
            case pto.TrapOp():
                return lambda core: stop_at(failure(op, f"was reached in block {self._block.index}"))
        return None

    def _instruction(self, op: pto.Instruction) -> Handler:
        run = instruction_handler(op, self._compute)

        def run_timed(core: Core, *given: Any) -> Any:
            result = run(core, *given)
            self._block.spend(op, core, *given)
            return result

        return run if self._log is None else run_timed

    def _between_cores(self, op: ir.Operation) -> Callable[..., Iterator[Waiting]] | None:
        match op:
            case pto.TPushOp():
                return lambda core, values, tile, end: self._block.push(op, core, tile, end)
            case pto.TPopOp():
                return lambda core, values, tile, end: self._block.pop(op, core, tile, end)
            case pto.SyncWaitOp():
                return lambda core, values, event=op.event: self._block.wait(op, core, event)
        return None

    def _program_start(self, op: ir.Operation) -> Iterator[_Statement]:
        """As between blocks, no race is looked for between programs."""

        def forget(core: Core) -> None:
            for memory in self._arguments:
                memory.history.forget(core.timelines.values())

        if pto.PROGRAMS_ATTRIBUTE in op.attributes:
            yield _Statement(_Form.ON_CORE, forget, [], [], op)

    def _control_flow(self, op: ir.Operation) -> Callable[..., Running] | None:
        bodies = [self._compile(region) for region in op.regions]

        def run_for(
            core: Core, values: list[Any], lower: int, upper: int, step: int, *initial: Any
        ) -> Running:
            if step <= 0:
                raise failure(op, f"has the step {step}, and would never end")
            carried = list(map(_passed, initial))
            for counter in range(lower, upper, step):
                carried = yield from _run(bodies[0], core, values, (counter, *carried))
            return carried

        def run_while(core: Core, values: list[Any], *initial: Any) -> Running:
            carried = list(map(_passed, initial))
            while True:
                condition, *carried = yield from _run(bodies[0], core, values, carried)
                if not condition:
                    return carried
                carried = yield from _run(bodies[1], core, values, carried)

        def run_on(
            kind: str | None, body: _Body, core: Core, values: list[Any], arguments: Sequence[Any]
        ) -> Running:
            return (
                (yield from _run(body, core, values, arguments))
                if kind in (None, core.kind)
                else [0] * len(op.results)
            )

        match op:
            case scf.ForOp():
                return run_for
            case scf.WhileOp():
                return run_while
            case scf.IfOp():
                return lambda core, values, condition: _run(bodies[not condition], core, values)
            case pto.SectionOp():
                return lambda core, values: run_on(pto.core_kind(op), bodies[0], core, values, ())
            case func.CallOp() if (name := op.callee.string_value()) in self._functions:
                kind = pto.core_kind(self._functions[name])
                return lambda core, values, *arguments: run_on(
                    kind, self._bodies[name], core, values, arguments
                )
        return None
