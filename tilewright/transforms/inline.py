"""Replacing every call by the body of the function that it calls.

The call graph is measured first, so that recursion and runaway growth are refused before anything is copied.
Bodies are then copied from the callers down, which takes time in proportion to the result.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import CallSiteLoc, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright.analysis.flow import blocks_of, operations
from tilewright.dialects import tt
from tilewright.limits import MAX_INLINED_OPS, MAX_NESTING
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.structure_control_flow import structure_control_flow

_Function = tt.FuncOp | func.FuncOp
_Call = tt.CallOp | func.CallOp


class _Extent(NamedTuple):
    """What the inside of an op comes to, once inlined. A call counts as one level of depth."""

    ops: int
    depth: int


class _CallGraph:
    def __init__(self, module: ModuleOp) -> None:
        self.functions = {op.sym_name.data: op for op in module.ops if isinstance(op, _Function)}
        self._extents: dict[_Function, _Extent] = {}
        self._open: list[_Function] = []

    def calls_among(self, ops: Iterable[Operation]) -> list[_Call]:
        """A `func.call` of a declaration is for the linker, and is not among them."""
        calls = (op for op in ops if isinstance(op, _Call))
        return [call for call in calls if isinstance(call, tt.CallOp) or self._definition(call) is not None]

    def _definition(self, call: _Call) -> _Function | None:
        function = self.functions.get(call.callee.string_value())
        return function if function is not None and function.body.blocks else None

    def callee(self, call: _Call) -> _Function:
        if (function := self._definition(call)) is None:
            raise error_at(call, f"calls {call.callee}, which has no body in this module")
        return function

    def extent_of_call(self, call: _Call, level: int = 0) -> _Extent:
        callee = self.callee(call)
        if callee in self._open:
            cycle = [*self._open[self._open.index(callee) :], callee]
            path = " -> ".join(f"@{function.sym_name.data}" for function in cycle)
            raise error_at(call, f"is recursive ({path}), which is not supported")
        if callee not in self._extents and level < MAX_NESTING:
            self._open.append(callee)
            self._extents[callee] = self._extent_inside(callee, level + 1)
            self._open.pop()
        if level >= MAX_NESTING or level + self._extents[callee].depth > MAX_NESTING:
            raise error_at(call, f"nests calls and regions more than {MAX_NESTING} deep, the limit")
        return self._extents[callee]

    def _extent_inside(self, parent: Operation, level: int) -> _Extent:
        ops = depth = 0
        for block in blocks_of(parent):
            for op in block.ops:
                calls = self.calls_among([op])
                inner = self.extent_of_call(calls[0], level) if calls else self._extent_inside(op, level + 1)
                ops = ops + 1 + inner.ops
                depth = max(depth, 1 + inner.depth)
        return _Extent(ops, depth)


def _inline(call: _Call, callee: _Function) -> list[Operation]:
    """Replace `call`, and return all the new ops."""
    body = callee.body.block
    values: dict[SSAValue, SSAValue] = dict(zip(body.args, call.operands, strict=True))
    *ops, end = body.ops
    copies = [op.clone(values) for op in ops]
    everything = [inner for copy in copies for inner in copy.walk()]
    for op in everything:
        op.location = CallSiteLoc(op.location, call.location)
    Rewriter.replace_op(call, copies, [values[value] for value in end.operands])
    return everything


def inline_calls(module: ModuleOp) -> None:
    """Afterwards no function of the module is called, and the private ones that were are gone."""
    if not any(isinstance(op, _Call) for op in operations(module)):
        return
    structure_control_flow(module)
    graph = _CallGraph(module)
    calls = {f: graph.calls_among(operations(f)) for f in graph.functions.values()}
    for own_calls in calls.values():
        for call in own_calls:
            graph.extent_of_call(call)
    called = {graph.callee(call) for own_calls in calls.values() for call in own_calls}
    helpers = {f for f in called if f.sym_visibility is not None and f.sym_visibility.data != "public"}
    pending = [call for function, own_calls in calls.items() if function not in helpers for call in own_calls]
    growth = 0
    for call in pending:
        growth += graph.extent_of_call(call).ops
        if growth > MAX_INLINED_OPS:
            raise error_at(call, f"would make inlining add more than {MAX_INLINED_OPS} ops, the limit")
    while pending:
        call = pending.pop()
        pending += graph.calls_among(_inline(call, graph.callee(call)))
    for function in helpers:
        Rewriter.erase_op(function)


@dataclass(frozen=True)
class InlinePass(ModulePass):
    """Inline every call, `noinline` ones too.

    ```mlir
    %y = tt.call @twice(%x) : (i32) -> i32
    // becomes
    %y = arith.addi %x, %x : i32
    ```
    """

    name = "tt-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for module in [op, *(inner for inner in operations(op) if isinstance(inner, ModuleOp))]:
            inline_calls(module)
