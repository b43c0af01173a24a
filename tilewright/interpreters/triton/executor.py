"""Turning regions into lists of steps, and running them.

Whatever can loop is a generator, which pauses now and then so that other programs get a turn.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from xdsl.dialects import cf, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from tilewright.analysis.flow import terminator
from tilewright.dialects import tt
from tilewright.dialects.shapes import shape_of
from tilewright.interpreters.triton import (
    accesses,
    atomics,
    combining,
    elementwise,
    marks,
    movement,
    nonfinite,
    tiles,
    views,
)
from tilewright.interpreters.triton.machine import Machine
from tilewright.interpreters.triton.overflow import check_control
from tilewright.interpreters.triton.scheduler import Pause, Running
from tilewright.interpreters.triton.values import Action, Value, result_dtype, unsigned
from tilewright.interpreters.triton.variables import Activation
from tilewright.syntax.diagnostics import error_at

_ITERATIONS_PER_TURN = 256
_OTHER_RULES = tiles.RULES | accesses.RULES | atomics.RULES | views.RULES

Frame = list[Value]
"""The values of one call of a function, each in its own slot."""

Runner = Callable[[Frame, Sequence[Value]], Running[Sequence[Value]]]
"""Runs a region, or an op that holds or calls one, on some arguments."""


class _Step(NamedTuple):
    action: Action
    may_pause: bool
    operands: list[int]
    results: list[int]


class _Block(NamedTuple):
    arguments: list[int]
    steps: list[_Step]
    terminator: Operation
    passed: list[int]


def _finish(steps: Running[Sequence[Value]]) -> Sequence[Value]:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return stop.value


def _same(before: Value, after: Value) -> bool:
    if isinstance(before, np.ndarray | np.generic):
        return before.tobytes() == after.tobytes()
    return before is after


class Function:
    """A `tt.func` made ready to run on one machine. What cannot run is refused here."""

    def __init__(self, op: Operation, machine: Machine, callees: dict[Operation, "Function | None"]) -> None:
        """`callees` holds the functions made so far, and None for those still being made."""
        self._machine = machine
        self._callees = callees
        self._slots: dict[SSAValue, int] = {}
        callees[op] = None
        self._body = self._region(op.regions[0])
        self.is_elementwise = self._is_elementwise(op.regions[0])
        callees[op] = self

    def __call__(self, arguments: Sequence[Value], call: Operation | None = None) -> Running[Sequence[Value]]:
        frame = [None] * len(self._slots)
        stack = self._machine.stack
        stack.append(Activation(call, self._slots, frame))
        results = yield from self._body(frame, arguments)
        stack.pop()
        return results

    def _slots_of(self, values: Sequence[SSAValue]) -> list[int]:
        return [self._slots.setdefault(value, len(self._slots)) for value in values]

    def _block(self, block: Block) -> _Block:
        *body, last = block.ops
        if last.successors and not isinstance(last, cf.BranchOp | cf.ConditionalBranchOp):
            raise error_at(last, "is not supported by the reference engine")
        steps = [
            _Step(*self._action(op), self._slots_of(op.operands), self._slots_of(op.results)) for op in body
        ]
        return _Block(self._slots_of(block.args), steps, last, self._slots_of(last.operands))

    def _region(self, region: Region) -> Runner:
        blocks = {block: self._block(block) for block in region.blocks}
        entry = blocks[region.blocks[0]]

        def run(frame: Frame, values: Sequence[Value]) -> Running[Sequence[Value]]:
            block = entry
            jumps = 0
            while True:
                for slot, value in zip(block.arguments, values):
                    frame[slot] = value
                for action, may_pause, operands, results in block.steps:
                    inputs = [frame[slot] for slot in operands]
                    outputs = (yield from action(frame, inputs)) if may_pause else action(*inputs)
                    if len(results) == 1 and not may_pause:
                        frame[results[0]] = outputs
                    elif results:
                        for slot, value in zip(results, outputs):
                            frame[slot] = value
                values = [frame[slot] for slot in block.passed]
                branch = block.terminator
                if isinstance(branch, cf.ConditionalBranchOp):
                    check_control(self._machine, branch, values[:1])
                    end = 1 + len(branch.then_arguments)
                    target, values = (
                        (branch.then_block, values[1:end]) if values[0] else (branch.else_block, values[end:])
                    )
                elif isinstance(branch, cf.BranchOp):
                    target = branch.successor
                else:
                    return values
                block = blocks[target]
                jumps = jumps + 1
                if jumps % _ITERATIONS_PER_TURN == 0:
                    yield Pause(branch, None)

        return run

    def _action(self, op: Operation) -> tuple[Action, bool]:
        """The op's action, and whether it is a `Runner`."""
        if op.name in self._RUNNERS:
            return self._RUNNERS[op.name](self, op), True
        if op.name in elementwise.RULES:
            action = elementwise.RULES[op.name](op, self._machine)
            action = marks.elementwise_marks(op, action, sanitizes=bool(self._machine.sanitizer))
            return action if op.name == "arith.select" else self._following_nonfinite(op, action), False
        if op.name in movement.RULES:
            action = movement.RULES[op.name](op, self._machine)
            return marks.moving_marks(action, movement.moved_operands(op)), False
        if op.name not in _OTHER_RULES:
            raise error_at(op, "is not supported by the reference engine")
        action = _OTHER_RULES[op.name](op, self._machine)
        if op.name.startswith("tt.dot"):
            action = self._following_nonfinite(op, marks.dot_marks(action))
        return action, False

    def _following_nonfinite(self, op: Operation, action: Action) -> Action:
        sanitizer = self._machine.sanitizer
        return (
            nonfinite.following(op, action, self._machine)
            if sanitizer and sanitizer.follows_nonfinite
            else action
        )

    def _callee(self, call: Value) -> "Function":
        function = SymbolTable.lookup_symbol(call, call.callee)
        if function is None or not function.regions[0].blocks:
            raise error_at(call, f"calls {call.callee}, which has no body")
        if function not in self._callees:
            Function(function, self._machine, self._callees)
        if (callee := self._callees[function]) is None:
            raise error_at(call, f"calls {call.callee} recursively")
        return callee

    def _call(self, op: Operation) -> Runner:
        callee = self._callee(op)
        return lambda frame, arguments: callee(arguments, op)

    def _if(self, op: scf.IfOp) -> Runner:
        then, otherwise = (self._region(region) if region.blocks else None for region in op.regions)

        def run(frame: Frame, operands: Sequence[Value]) -> Running[Sequence[Value]]:
            check_control(self._machine, op, operands)
            branch = then if operands[0] else otherwise
            return (yield from branch(frame, ())) if branch else ()

        return run

    def _for(self, op: scf.ForOp) -> Runner:
        body = self._region(op.body)

        def run(frame: Frame, operands: Sequence[Value]) -> Running[Sequence[Value]]:
            check_control(self._machine, op, operands[:3])
            start, stop, step = map(int, operands[:3])
            carried = operands[3:]
            counter = operands[0].dtype.type
            if start < stop and step <= 0:
                raise self._machine.fault(
                    op, f"this loop steps by {step} from {start}, and never reaches {stop}"
                )
            for i in range(start, stop, max(step, 1)):
                carried = yield from body(frame, (counter(i), *carried))
            return carried

        return run

    def _while(self, op: scf.WhileOp) -> Runner:
        before = self._region(op.before_region)
        after = self._region(op.after_region)
        test = terminator(op.before_region.block)
        memory = self._machine.memory

        def run(frame: Frame, carried: Sequence[Value]) -> Running[Sequence[Value]]:
            iterations = 0
            while True:
                version = memory.version
                previous = carried
                condition, *forwarded = yield from before(frame, carried)
                check_control(self._machine, test, [condition])
                if not condition:
                    return forwarded
                carried = yield from after(frame, forwarded)
                iterations += 1
                if memory.version == version and all(map(_same, previous, carried)):
                    yield Pause(op, version)
                elif iterations % _ITERATIONS_PER_TURN == 0:
                    yield Pause(op, None)

        return run

    def _poll(self, op: tt.AtomicPollOp) -> Runner:
        load = atomics.loading(op, self._machine)
        memory = self._machine.memory

        def run(frame: Frame, operands: Sequence[Value]) -> Running[Sequence[Value]]:
            pointer, expected, *timeout = operands
            started = time.monotonic_ns()
            matched = np.False_
            while not (matched := matched | (load(pointer) == expected)).all():
                if timeout and time.monotonic_ns() - started >= int(unsigned(timeout[0])):
                    break
                yield Pause(op, None if timeout else memory.version)
            return [matched]

        return run

    def _is_elementwise(self, region: Region) -> bool:
        """Whether a region on scalars computes the same for many elements at once."""

        def is_elementwise(op: Operation) -> bool:
            if op.name == "tt.call":
                return self._callee(op).is_elementwise
            is_scalar = not any(shape_of(result.type) for result in op.results)
            return op.has_trait(IsTerminator) or (
                is_scalar and op.name in (*elementwise.RULES, "arith.constant")
            )

        return len(region.blocks) == 1 and all(map(is_elementwise, region.ops))

    def _combine(self, op: tt.ReduceOp | tt.ScanOp | tt.MapElementwiseOp) -> Runner:
        region = op.regions[0]
        scalar_body = self._region(region)
        is_elementwise = self._is_elementwise(region)
        if isinstance(op, tt.MapElementwiseOp):
            combine = partial(combining.map_elements, pack=op.pack.value.data)
        elif isinstance(op, tt.ScanOp):
            combine = partial(combining.scan, axis=op.axis.value.data, reverse=op.is_reversed)
        else:
            combine = partial(combining.reduce, axis=op.axis.value.data)
        dtype = result_dtype(op)
        is_narrow_sum = dtype.itemsize < 4 and [inner.name for inner in region.walk()][:-1] == ["arith.addf"]
        widened, narrowed = (
            self._following_nonfinite(op, partial(marks.converted, dtype=each))
            for each in (np.dtype(np.float32), dtype)
        )

        def run(frame: Frame, operands: Sequence[Value]) -> Running[Sequence[Value]]:
            def body(*arguments: Value) -> Sequence[Value]:
                return _finish(scalar_body(frame, arguments))

            if is_narrow_sum:
                operands = [*map(widened, operands)]
            results = combine(body if is_elementwise else combining.element_by_element(body), operands)
            return [*map(narrowed, results)] if is_narrow_sum else results
            yield  # Makes this a generator, though it never pauses.

        return run

    _RUNNERS: dict[str, Callable[["Function", Value], Runner]] = {
        "tt.call": _call,
        "scf.if": _if,
        "scf.for": _for,
        "scf.while": _while,
        "tt.atomic_poll": _poll,
        "tt.reduce": _combine,
        "tt.scan": _combine,
        "tt.map_elementwise": _combine,
    }
