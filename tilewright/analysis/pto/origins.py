"""Where a tile, a view or a pointer comes from, through views, branches, loops and calls."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from tilewright.dialects import pto
from tilewright.syntax.diagnostics import error_at

Loop = scf.ForOp | scf.WhileOp


def _passed_on(region: Region) -> tuple[SSAValue, ...]:
    terminator = region.blocks[-1].last_op
    assert terminator is not None
    return tuple(terminator.args if isinstance(terminator, scf.ConditionOp) else terminator.operands)


def trip_count(loop: scf.ForOp) -> int | None:
    lower, upper, step = map(pto.constant_of, (loop.lb, loop.ub, loop.step))
    return None if lower is None or upper is None or not step else max(-((lower - upper) // step), 0)


def enclosing_ops(op: Operation) -> Iterator[Operation]:
    """The ops around `op` within its function, from the innermost out."""
    while (parent := op.parent_op()) is not None and not isinstance(parent, func.FuncOp):
        yield (op := parent)


def callees_first(module: ModuleOp) -> list[func.FuncOp]:
    """The functions that have a body, each after all that it calls."""
    functions = pto.defined_functions(module)
    calls = {
        name: [op for op in function.walk() if isinstance(op, func.CallOp)]
        for name, function in functions.items()
    }
    ordered: dict[str, func.FuncOp] = {}
    for root in functions:
        path = {root: iter(calls[root])}
        while path:
            name = next(reversed(path))
            if (call := next(path[name], None)) is None:
                ordered.setdefault(name, functions[name])
                path.popitem()
            elif (callee := call.callee.string_value()) in path:
                raise error_at(call, f"makes @{callee} recursive, and an Ascend core cannot recurse")
            elif callee in functions and callee not in ordered:
                path[callee] = iter(calls[callee])
    return list(ordered.values())


class Origins:
    def __init__(self, module: ModuleOp) -> None:
        self.functions = pto.defined_functions(module)
        self._calls: dict[str, list[func.CallOp]] = defaultdict(list)
        for op in module.walk():
            if isinstance(op, func.CallOp):
                self._calls[op.callee.string_value()].append(op)
        self._roots: dict[SSAValue, list[SSAValue]] = {}

    def incoming(self, value: SSAValue) -> list[SSAValue]:
        """The values that control flow may hand on as `value`. None, if an op or the host makes it."""
        if isinstance(value, BlockArgument):
            match parent := value.block.parent_op():
                case scf.ForOp() if value.index:
                    return [parent.iter_args[value.index - 1], _passed_on(parent.body)[value.index - 1]]
                case scf.WhileOp() if value.block.parent is parent.before_region:
                    return [parent.arguments[value.index], _passed_on(parent.after_region)[value.index]]
                case scf.WhileOp():
                    return [_passed_on(parent.before_region)[value.index]]
                case func.FuncOp():
                    return [call.arguments[value.index] for call in self._calls[parent.sym_name.data]]
            return []
        assert isinstance(value, OpResult)
        match op := value.op:
            case scf.ForOp():
                return [op.body.block.args[value.index + 1]]
            case scf.WhileOp():
                return [op.after_region.block.args[value.index]]
            case scf.IfOp():
                return [_passed_on(region)[value.index] for region in op.regions]
            case func.CallOp() if callee := self.functions.get(op.callee.string_value()):
                return [_passed_on(callee.body)[value.index]]
        return list(op.operands[1:]) if op.name == "arith.select" else []

    def sources(self, value: SSAValue) -> list[SSAValue]:
        """What `value` may be, past all control flow."""
        return _leaves(value, self.incoming)

    def roots(self, value: SSAValue) -> list[SSAValue]:
        """The allocations and host arguments that `value` may point into."""
        if value not in self._roots:
            self._roots[value] = _leaves(value, self._step_towards_roots)
        return self._roots[value]

    def _step_towards_roots(self, value: SSAValue) -> list[SSAValue]:
        if known := self._roots.get(value):
            return [] if known == [value] else known
        return self.incoming(value) or ([parent] if (parent := viewed_value(value)) else [])


def viewed_value(value: SSAValue) -> SSAValue | None:
    """The value that `value` is a view of, or an offset from."""
    op = value.owner
    if not isinstance(op, Operation) or op.regions or isinstance(op, func.CallOp) or not op.operands:
        return None
    return op.operands[0] if pto.space_of(op.operands[0].type) and pto.space_of(value.type) else None


def _leaves(start: SSAValue, step: Callable[[SSAValue], list[SSAValue]]) -> list[SSAValue]:
    seen = {start}
    pending = [start]
    leaves = []
    while pending:
        value = pending.pop()
        if not (earlier := step(value)):
            leaves.append(value)
        for each in earlier:
            if each not in seen:
                seen.add(each)
                pending.append(each)
    return leaves


def allocation_of(tile: SSAValue) -> SSAValue:
    while parent := viewed_value(tile):
        tile = parent
    return tile
