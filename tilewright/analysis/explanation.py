"""What became of each memory access in `tts` code, and why nothing better did."""

from dataclasses import dataclass
from typing import Literal

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.flow import STRUCTURED_OPS, dependents, operations
from tilewright.analysis.offsets import OffsetAnalysis
from tilewright.analysis.views import view_of
from tilewright.dialects import tts
from tilewright.dialects.shapes import long_axes, shape_of
from tilewright.dialects.upstream import arith
from tilewright.syntax.diagnostics import source_position

_KINDS: dict[type[Operation], str] = {
    tts.ReadOp: "load",
    tts.WriteOp: "store",
    tts.AtomicRMWOp: "atomic_rmw",
    tts.AtomicCASOp: "atomic_cas",
}


@dataclass(frozen=True)
class Explanation:
    op: Operation
    kind: str
    shape: tuple[int, ...]
    form: Literal["scalar", "strided", "indexed", "gather"]
    mask: Literal["none", "intervals", "predicate"]
    reason: str | None
    """Why the form is not `strided`."""
    mask_reason: str | None
    """Why the mask is not a set of intervals."""
    data_dependent: bool
    """Whether the addresses depend on what the kernel has read from memory."""


def explain_accesses(root: Operation) -> list[Explanation]:
    accesses = [op for op in operations(root) if type(op) in _KINDS]
    loaded = dependents(result for op in accesses for result in op.results)
    offsets = OffsetAnalysis(root)
    return [_explain(op, offsets, loaded) for op in accesses]


def _explain(op: Operation, offsets: OffsetAnalysis, loaded: set[SSAValue]) -> Explanation:
    view = view_of(op)
    shape = view.shape
    irregular = {axis for index in view.indices for axis in long_axes(shape_of(index.type))} - set(view.runs)
    is_gather = irregular and irregular == set(long_axes(shape))
    is_bounded = any(view.lower) or tuple(view.upper) != shape
    address = (view.base, view.offset, *view.strides, *view.indices)
    return Explanation(
        op,
        _KINDS[type(op)],
        shape,
        form="gather" if is_gather else "indexed" if view.indices else "strided" if shape else "scalar",
        mask="predicate" if view.masks else "intervals" if is_bounded else "none",
        reason="; ".join(dict.fromkeys(_index_reason(index, offsets) for index in view.indices)) or None,
        mask_reason="; ".join(dict.fromkeys(_mask_reason(mask) for mask in view.masks if shape)) or None,
        data_dependent=not loaded.isdisjoint(address),
    )


def _axes(value: SSAValue) -> str:
    axes = long_axes(shape_of(value.type))
    return f"{'axes' if len(axes) > 1 else 'axis'} {', '.join(map(str, axes))}"


def _source(value: SSAValue) -> tuple[Operation, str]:
    op = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert op is not None
    position = source_position(op)
    return op, f" at line {position.line}" if position else ""


def _index_reason(index: SSAValue, offsets: OffsetAnalysis) -> str:
    terms = offsets.form(index).terms
    cause = terms[0].cause if terms else None
    op, place = _source(cause or index)
    if cause is None:
        return f"the offsets on {_axes(index)} overflow within the tile{place}"
    if type(op) in _KINDS:
        return f"the offsets on {_axes(index)} are loaded{place}"
    if isinstance(op, STRUCTURED_OPS):
        return f"the offsets on {_axes(index)} change unevenly in the '{op.name}'{place}"
    if isinstance(op, arith.SelectOp):
        return f"the offsets on {_axes(index)} are chosen element by element{place}"
    return f"'{op.name}'{place} gives no single stride on {_axes(index)}"


def _mask_reason(mask: SSAValue) -> str:
    while (op := _source(mask)[0]).name in ("tt.expand_dims", "tt.reshape", "tt.trans"):
        mask = op.operands[0]
    return f"'{op.name}'{_source(mask)[1]} is not a bound on one axis with a constant stride"
