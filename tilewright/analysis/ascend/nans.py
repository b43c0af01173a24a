"""Whether it can be seen how a row's maximum treats NaN. In a softmax it cannot: the row is NaN either way.

Take a row that holds a NaN, and two runs of the kernel that give it different maxima. For each value we
follow whether its row may differ between the runs, and how much of it is NaN in both.
"""

from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import bf16, f16, f32
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.ascend.movement import axis_sources
from tilewright.analysis.flow import (
    STRUCTURED_OPS,
    Slot,
    blocks_of,
    captured_values,
    controls,
    slots,
    terminator,
)
from tilewright.analysis.kinds import is_elementwise, rearranges
from tilewright.analysis.reductions import combiner_of
from tilewright.dialects import tt
from tilewright.dialects.shapes import element_of, long_axes, shape_of

_PASSING_NAN_ON = (
    "addf subf mulf divf negf extf truncf maximumf minimumf fma absf exp exp2 log log2 sqrt rsqrt"
)


class _NaN(IntEnum):
    NONE = 0
    SOME = 1
    ALL = 2


class _Row(NamedTuple):
    axes: tuple[int, ...]
    """Those that number the rows."""
    nan: _NaN
    differs: bool


class _Seen(Exception):
    """The difference may reach memory or control flow, or another row."""


def _passes_nan_on(op: Operation | None) -> bool:
    if op is None or element_of(op.results[0].type) not in (f16, bf16, f32):
        return False
    return op.name.partition(".")[2] in _PASSING_NAN_ON.split()


class _Runs:
    def __init__(self, reduction: tt.ReduceOp) -> None:
        self._reduction = reduction
        self._rows: dict[SSAValue, _Row] = {}
        self._has_met_nan = False
        axis = reduction.axis.value.data
        self._axes = tuple(each for each in long_axes(shape_of(reduction.srcs[0].type)) if each != axis)

    def _set(self, value: SSAValue, row: _Row | None) -> None:
        if row and row.nan and set(long_axes(shape_of(value.type))) <= set(row.axes):
            row = row._replace(nan=_NaN.ALL)
        if value is self._reduction.srcs[0] and not self._has_met_nan:
            row = _Row(self._axes, _NaN.SOME, differs=False)
        if row and (row.nan or row.differs):
            self._rows[value] = row._replace(differs=row.differs and row.nan != _NaN.ALL)
        else:
            self._rows.pop(value, None)

    def _require_same(self, *values: SSAValue) -> None:
        if any(self._rows[value].differs for value in values if value in self._rows):
            raise _Seen

    def _merged(self, *values: SSAValue) -> _Row | None:
        """For what is computed from `values` row by row, and is NaN wherever one of them is."""
        rows = [self._rows[value] for value in values if value in self._rows]
        if len({row.axes for row in rows}) != 1:
            self._require_same(*values)
            return None
        return _Row(rows[0].axes, max(row.nan for row in rows), any(row.differs for row in rows))

    def _either(self, *values: SSAValue) -> _Row | None:
        nan = min(self._rows[value].nan if value in self._rows else _NaN.NONE for value in values)
        row = self._merged(*values)
        return row and row._replace(nan=nan)

    def run(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, STRUCTURED_OPS):
                self._follow_flow(op)
            elif not isinstance(op, scf.YieldOp | scf.ConditionOp):
                row = self._result_of(op)
                for result in op.results:
                    self._set(result, row)

    def _result_of(self, op: Operation) -> _Row | None:
        if op.regions:
            self._require_same(*captured_values(op))
        if isinstance(op, tt.ReduceOp):
            return self._reduced(op)
        if not (row := self._merged(*op.operands)):
            return None
        if is_elementwise(op):
            return row if _passes_nan_on(op) else row._replace(nan=_NaN.NONE)
        if rearranges(op) and (sources := axis_sources(op)) is not None:
            return row._replace(axes=tuple(sources[axis].axis or 0 for axis in row.axes))
        if isinstance(op, tt.DotOp) and row.axes == (0,) and op.b not in self._rows:
            return row._replace(nan=_NaN.ALL) if op.a in self._rows and self._rows[op.a].nan else row
        self._require_same(*op.operands)
        return None

    def _reduced(self, op: tt.ReduceOp) -> _Row | None:
        axis = op.axis.value.data
        row = self._merged(*op.srcs)
        if op is self._reduction:
            if row and row.axes != self._axes:
                self._require_same(*op.srcs)
            row = _Row(self._axes, _NaN.NONE, differs=True)
        if row is None or axis in row.axes:
            self._require_same(*op.srcs)
            return None
        nan = row.nan if _passes_nan_on(combiner_of(op)) else _NaN.NONE
        return _Row(tuple(each - (each > axis) for each in row.axes), nan, row.differs)

    def _follow_flow(self, op: Operation) -> None:
        if op.is_ancestor(self._reduction) and not self._has_met_nan:
            self._follow_from_nan(op)
            return
        for slot in slots(op):
            self._pass_on(slot, slot.sources[0])
        self._settle(op)

    def _follow_from_nan(self, op: Operation) -> None:
        """Start with the pass through `op` in which the row first holds a NaN."""
        if isinstance(op, scf.WhileOp):
            raise _Seen
        (block,) = (each for each in blocks_of(op) if each.is_ancestor(self._reduction))
        self.run(block)
        rows = [self._rows.get(value) for value in terminator(block).operands]
        for slot, row in zip(slots(op), rows):
            for target in slot.targets:
                self._set(target, row)
        if isinstance(op, scf.ForOp):
            self._has_met_nan = True
            self._settle(op)

    def _pass_on(self, slot: Slot, *values: SSAValue) -> None:
        row = self._either(*values)
        for target in slot.targets:
            self._set(target, row)

    def _settle(self, op: Operation) -> None:
        """Run the blocks of `op` until what they pass on tells nothing new."""
        targets = [slot.targets[0] for slot in slots(op)]
        while True:
            before = [self._rows.get(target) for target in targets]
            for block in blocks_of(op):
                self.run(block)
            self._require_same(*controls(op))
            for slot in slots(op):
                inner = [
                    source
                    for (sender, _), source in zip(slot.channel.senders, slot.sources)
                    if sender is not op
                ]
                self._pass_on(slot, *inner, *slot.targets[:1] * (not isinstance(op, scf.IfOp)))
            if isinstance(op, scf.IfOp) or before == [self._rows.get(target) for target in targets]:
                return


def is_nan_either_way(reduction: tt.ReduceOp) -> bool:
    """Whether the kernel does the same, whatever `reduction` gives for a row that holds a NaN."""
    source = reduction.srcs[0].owner
    if not isinstance(source, Operation) or source.parent is not reduction.parent or source.regions:
        return False
    kernel = reduction.parent_op()
    while isinstance(kernel, STRUCTURED_OPS):
        kernel = kernel.parent_op()
    if not isinstance(kernel, tt.FuncOp):
        return False
    try:
        _Runs(reduction).run(kernel.body.block)
    except _Seen:
        return False
    return True
