"""What is known, before a kernel runs, about the geometry of views and of windows into tiles."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IntegerType, MemRefType
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.pto.origins import Origins
from tilewright.dialects import pto
from tilewright.syntax.diagnostics import error_at

_T = TypeVar("_T")


class StaticView(NamedTuple):
    """`None` stands for whatever differs from run to run, or between the paths that lead to the view."""

    shape: pto.Sizes
    strides: pto.Sizes
    layout: str | None


def _agreed(options: Iterable[_T]) -> _T | None:
    distinct = set(options)
    return distinct.pop() if len(distinct) == 1 else None


def mixed_indices(static: DenseArrayBase[IntegerType], dynamic: Sequence[SSAValue]) -> list[int | SSAValue]:
    """The offsets, sizes or strides of a memref op, as one list."""
    values = iter(dynamic)
    return [next(values) if entry == DYNAMIC_INDEX else int(entry) for entry in static.get_values()]


def _constants(entries: Iterable[int | SSAValue]) -> pto.Sizes:
    return tuple(entry if isinstance(entry, int) else pto.constant_of(entry) for entry in entries)


def _made_view(value: SSAValue, origins: Origins) -> StaticView:
    match op := value.owner:
        case pto.MakeTensorViewOp():
            return StaticView(_constants(op.shape), _constants(op.strides), pto.stated_layout(op))
        case pto.PartitionViewOp():
            return static_view(op.source, origins)._replace(shape=_constants(op.sizes))
        case memref.ReinterpretCastOp():
            sizes = mixed_indices(op.static_sizes, op.sizes)
            strides = mixed_indices(op.static_strides, op.strides)
            return StaticView(_constants(sizes), _constants(strides), pto.stated_layout(op))
    shape = pto.view_shape(value.type)
    typed = value.type.get_strides() if isinstance(value.type, MemRefType) else None
    return StaticView(shape, tuple(typed or [None] * len(shape)), None)


def static_view(value: SSAValue, origins: Origins) -> StaticView:
    """The geometry of a tensor view, a partition or a memref in global memory."""
    views = [_made_view(source, origins) for source in origins.sources(value)]
    return StaticView(
        tuple(map(_agreed, zip(*(view.shape for view in views)))),
        tuple(map(_agreed, zip(*(view.strides for view in views)))),
        _agreed(view.layout for view in views),
    )


def stored_tile(value: SSAValue, origins: Origins) -> pto.Tile:
    """The tile of `value`, with its major axis as long as that of the tile that it is a window of.

    The hardware takes strides from a tile's capacity, so this is how a window keeps those of its parent.
    """
    tile = pto.tile_of(value)
    along_rows = tile.blayout == "row_major"
    if (tile.rows if along_rows else tile.cols) == tile.box[0 if along_rows else 1]:
        return tile
    pitches = set()
    pending = [value]
    seen = {value}
    while pending:
        for source in origins.sources(pending.pop()):
            op = source.owner
            keeps_pitch = isinstance(op, pto.SubsetOp | pto.TAssignOp) or (
                isinstance(op, pto.BitcastOp) and pto.tile_of(op.source).size == pto.tile_of(op.result).size
            )
            if not keeps_pitch:
                pitches.add(pto.tile_of(source).shape[along_rows])
            elif isinstance(op, Operation) and op.operands[0] not in seen:
                seen.add(op.operands[0])
                pending.append(op.operands[0])
    if len(pitches) > 1:
        owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        assert owner is not None
        raise error_at(owner, f"merges windows of tiles whose strides differ: {sorted(pitches)} elements")
    return tile._replace(cols=pitches.pop()) if along_rows else tile._replace(rows=pitches.pop())
