"""Insert the flags and barriers that keep a core's pipes from racing. `ordering` decides which."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.pto.footprints import Footprints
from tilewright.analysis.pto.hazards import Hazards
from tilewright.analysis.pto.origins import Loop, Origins, callees_first, enclosing_ops
from tilewright.dialects import pto
from tilewright.rewriting import TileBuilder
from tilewright.syntax.diagnostics import error_at
from tilewright.transforms.pto.ordering import FIRST_ACCESS_BIT, Flag, Ordering, Step, carried_flags

# A flag that is awaited at once needs its id for no time at all, so all such flags share one.
_MOMENTARY_ID = 0
_TAIL_HINTS = ("default", "barrier-all", "mte3-to-s-event0")

_Events = set[tuple[tuple[str, str], int]]


def _on_core(op: Operation, core: str | None) -> Iterator[Operation]:
    """`op` and all within it that a core of this kind runs, in order."""
    if not isinstance(op, pto.SectionOp) or pto.core_kind(op) == core:
        yield op
        for region in op.regions:
            for block in region.blocks:
                for inner in block.ops:
                    yield from _on_core(inner, core)


class _Synchroniser:
    """Orders the pipes of one kind of core, in one function."""

    def __init__(
        self, function: func.FuncOp, core: str | None, origins: Origins, busy: dict[str, bool], taken: _Events
    ) -> None:
        self._core = core
        self._busy = busy
        self._arch = pto.arch_of(function)
        self._function = function
        ops = [op for op in _on_core(function, core) if isinstance(op, pto.Instruction)]
        hazards = Hazards(ops, Footprints(function, origins), origins, self._arch, FIRST_ACCESS_BIT)
        self._ordering = Ordering(hazards)
        self._ids: dict[Flag, int] = {}
        self._ids_in_use: dict[tuple[str, str], set[int]] = defaultdict(set)
        # A flag may stay set across a call, so the ids that callees use are never free.
        for route, event in taken:
            self._ids_in_use[route].add(event)

    def run(self) -> None:
        self._emit(self._ordering.alternatives(self._function, [self._steps(self._function.body)]).blocks[0])

    def _steps(self, region: Region) -> list[Step]:
        if len(region.blocks) > 1:
            raise error_at(region.parent or self._function, "has branches: run pto-lower-upstream first")
        return [step for op in list(region.ops if region.blocks else ()) if (step := self._step(op))]

    def _step(self, op: Operation) -> Step | None:
        match op:
            case pto.Instruction():
                return self._ordering.instruction(op)
            case pto.BarrierOp() | pto.BarrierSyncOp() | pto.TSyncOp():
                return self._ordering.barrier(op, op.held_pipe)
            case func.CallOp() if (drains := self._busy.get(op.callee.string_value())) is not None:
                self._insert([pto.BarrierOp()], InsertPoint.before(op), op)
                if not drains:
                    self._insert([pto.BarrierOp()], InsertPoint.after(op), op)
                return self._ordering.barrier(op, "PIPE_ALL")
            case pto.SectionOp() if pto.core_kind(op) != self._core:
                return None
        blocks = [self._steps(region) for region in op.regions]
        if not any(blocks):
            return None
        if isinstance(op, scf.ForOp):
            return self._ordering.loop(op, blocks[0])
        if not isinstance(op, scf.WhileOp):
            return self._ordering.alternatives(op, blocks)
        if not blocks[0]:
            return self._ordering.loop(op, blocks[1])
        # A condition that reads memory runs once more than the body, so no flag could pair the two.
        condition = op.before_region.block
        assert condition.last_op is not None
        for point in (InsertPoint.at_start(condition), InsertPoint.before(condition.last_op)):
            self._insert([pto.BarrierOp()], point, op)
        return self._ordering.barrier(op, "PIPE_ALL", blocks)

    def _insert(self, ops: list[Operation], point: InsertPoint, origin: Operation) -> None:
        for op in ops:
            op.location = origin.location
        parent = point.block.parent_op()
        if ops and self._core and parent and pto.core_kind(parent) is None:
            section = pto.SectionCubeOp if self._core == "cube" else pto.SectionVectorOp
            ops = [section(Region(Block(ops)))]
        Rewriter.insert_op(ops, point)

    def _set(self, flag: Flag) -> list[Operation]:
        """The set of an early flag. If the ids have run out, the set is put off until the wait."""
        if flag not in self._ids:
            in_use = self._ids_in_use[_route(flag)]
            self._ids[flag] = min(set(range(1, pto.EVENT_IDS)) - in_use, default=_MOMENTARY_ID)
            in_use.add(self._ids[flag])
        event = self._ids[flag]
        return [] if event == _MOMENTARY_ID else [pto.SetFlagOp(*_route(flag), event)]

    def _wait(self, flag: Flag, last: bool) -> list[Operation]:
        if flag.source == flag.destination:
            return [pto.BarrierOp(pto.PIPES[flag.source])]
        event = self._ids.get(flag, _MOMENTARY_ID)
        if last:
            self._ids_in_use[_route(flag)].discard(event)
        wait = pto.WaitFlagOp(*_route(flag), event)
        return [pto.SetFlagOp(*_route(flag), event), wait] if event == _MOMENTARY_ID else [wait]

    def _emit(self, steps: list[Step]) -> None:
        for step in steps:
            before = [op for flag in step.waits for op in self._wait(flag, last=not flag.carried)]
            # The first iteration waits for a set before the loop, and the last one's set is awaited after it.
            carried = [flag for block in step.blocks for flag in carried_flags(block)]
            before += [op for flag in carried for op in self._set(flag)]
            for block in step.blocks:
                self._emit(block)
            after = [op for flag in carried for op in self._wait(flag, last=True)]
            after += [op for flag in step.sets for op in self._set(flag)]
            self._insert(before, InsertPoint.before(step.op), step.op)
            self._insert(after, InsertPoint.after(step.op), step.op)


def _route(flag: Flag) -> tuple[str, str]:
    return pto.PIPES[flag.source], pto.PIPES[flag.destination]


def _events_of(function: func.FuncOp, callees: dict[str, _Events]) -> _Events:
    """The route and id of every flag that a run of `function` may use."""
    events: _Events = set()
    for op in function.walk():
        if isinstance(op, func.CallOp):
            events |= callees.get(op.callee.string_value(), set())
        elif isinstance(op, pto.FlagOp):
            ids = [op.event] if isinstance(op.event, int) else range(pto.EVENT_IDS)
            events.update((op.route, each) for each in ids)
    return events


def _drain(function: func.FuncOp) -> bool:
    """End a function once its work is done. Says whether that holds for every pipe."""
    end = function.body.block.last_op
    assert end is not None
    if isinstance(end.prev_op, pto.BarrierOp) and end.prev_op.held_pipe == "PIPE_ALL":
        return True
    hint = function.attributes.get("pto.auto_sync_tail_hint", StringAttr("default"))
    spelled = (
        hint.data.lower().replace("_", "-").removeprefix("setwait-") if isinstance(hint, StringAttr) else ""
    )
    if spelled not in _TAIL_HINTS:
        raise error_at(function, f"has the tail hint {hint}, which is none of {', '.join(_TAIL_HINTS)}")
    stores_only = spelled == _TAIL_HINTS[-1]
    route = "PIPE_MTE3", "PIPE_S", _MOMENTARY_ID
    tail = [pto.SetFlagOp(*route), pto.WaitFlagOp(*route)] if stores_only else [pto.BarrierOp()]
    for op in tail:
        TileBuilder(end).insert(op)
    return not stores_only


def _separate_calls(calls: list[func.CallOp], busy: dict[str, bool], origins: Origins) -> None:
    """Callees share addresses, so one that leaves the pipes running must finish before the next starts."""
    cores = [pto.core_kind(origins.functions[call.callee.string_value()]) for call in calls]
    for position, (call, core) in enumerate(zip(calls, cores)):
        followed = any(core == later or None in (core, later) for later in cores[position + 1 :])
        repeated = any(isinstance(outer, Loop) for outer in enclosing_ops(call))
        if not busy[call.callee.string_value()] and (followed or repeated):
            TileBuilder(call).after(call).insert(pto.BarrierOp())


@dataclass(frozen=True)
class InsertSyncPass(ModulePass):
    """Order conflicting accesses with flags and barriers. A function with flags of its own is left alone.

    ```mlir
    pto.tload ins(%part) outs(%a)
    pto.texp ins(%a) outs(%b)
    // becomes
    pto.tload ins(%part) outs(%a)
    pto.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    pto.texp ins(%a) outs(%b)
    ```
    """

    name = "pto-insert-sync"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        origins = Origins(op)
        # The functions that use the pipes, and whether each leaves them idle.
        busy: dict[str, bool] = {}
        events: dict[str, _Events] = {}
        for function in callees_first(op):
            ops = list(function.walk())
            name = function.sym_name.data
            if any(isinstance(inner, pto.FlagOp | pto.BufferTokenOp) for inner in ops):
                busy[name] = False
            elif any(isinstance(inner, pto.Instruction) for inner in ops):
                sections = {pto.core_kind(inner) for inner in ops if isinstance(inner, pto.SectionOp)}
                shared = any(isinstance(inner, pto.Instruction) and not pto.core_kind(inner) for inner in ops)
                cores = ("cube", "vector") if sections and shared else sorted(filter(None, sections))
                taken = _events_of(function, events)
                for core in list(cores) or (None,):
                    _Synchroniser(function, core, origins, busy, taken).run()
                busy[name] = _drain(function)
            elif calls := [c for c in ops if isinstance(c, func.CallOp) and c.callee.string_value() in busy]:
                _separate_calls(calls, busy, origins)
                busy[name] = all(busy[call.callee.string_value()] for call in calls)
            events[name] = _events_of(function, events)
