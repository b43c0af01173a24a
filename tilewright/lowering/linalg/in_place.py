"""Giving each tile that a loop carries one buffer, which every iteration updates.

Upstream's bufferization wants a loop to yield the buffers that it was given. So the ops that lead from a
carried tile to its next value each write over the one before. Where the old value is still needed by then,
the new one is copied in at the end of the iteration.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import bufferization, scf, tensor
from xdsl.dialects.builtin import ArrayAttr, TensorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue, Use
from xdsl.ir.affine import AffineMap

from tilewright.analysis.flow import blocks_of, terminator, traced
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.tts.index_lists import i32_array
from tilewright.lowering.linalg.tensors import VIEWS, empty, fill, uniform
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import moved_body, while_loop
from tilewright.rewriting.edits import pass_on_attributes
from tilewright.rewriting.patterns import Rewritten


def _is_tile(value: SSAValue) -> bool:
    return type(value.type) is TensorType and value.type.has_static_shape()


def _result_in_place(use: Use) -> SSAValue | None:
    """The result that takes over the buffer of an operand, if that is a destination."""
    op = use.operation
    if isinstance(op, tensor.InsertSliceOp | tensor.InsertOp):
        return op.results[0] if use.index == 1 else None
    if isinstance(op, scf.WhileOp):
        return op.results[use.index] if use.index < len(op.results) else None
    position = use.index - (len(op.operands) - len(op.results))
    has_destinations = isinstance(op, scf.ForOp) or op.dialect_name() == "linalg"
    return op.results[position] if has_destinations and position >= 0 else None


def _views_of(tile: SSAValue) -> Iterator[SSAValue]:
    """The values that may be in the buffer of `tile`, with no write between."""
    for use in tile.uses:
        op = use.operation
        if isinstance(op, VIEWS):
            yield op.results[0]
        elif isinstance(op, scf.YieldOp) and isinstance(branch := op.parent_op(), scf.IfOp):
            yield branch.results[use.index]


def _can_overwrite(use: Use) -> bool:
    """Whether `use` is an input of an elementwise op, whose result could take its place."""
    op = use.operation
    if not isinstance(op, linalg.GenericOp) or len(op.results) != 1 or op.body.block.args[-1].uses:
        return False
    maps = op.indexing_maps.data
    is_alike = op.operands[use.index].type == op.results[0].type and maps[use.index] == maps[-1]
    return is_alike and maps[-1].data == AffineMap.identity(len(op.iterator_types))


def _overwrite(use: Use) -> None:
    """Make an input the destination, which the body then reads."""
    op = use.operation
    assert isinstance(op, linalg.GenericOp)
    at = use.index
    body = op.body.block
    body.args[at].replace_all_uses_with(body.args[-1])
    body.erase_arg(body.args[at])
    op.operands = [*op.operands[:at], *op.operands[at + 1 : -1], op.operands[at]]
    op.indexing_maps = ArrayAttr([each for index, each in enumerate(op.indexing_maps) if index != at])
    op.properties["operandSegmentSizes"] = i32_array(len(op.operands) - 1, 1)


class _Chain(NamedTuple):
    end: int
    """The operand of the terminator that it leads to."""
    overwritten: list[Use]
    """The inputs that have to become destinations."""


class _Chains:
    """Follows a buffer through a block, from each value in it to the last op that reads that value."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._positions = {op: position for position, op in enumerate(block.ops)}

    def _last_reads(self, tile: SSAValue) -> tuple[Operation | None, list[Use]]:
        reads: dict[Operation, list[Use]] = {}
        for alias in traced([tile], _views_of):
            for use in alias.uses:
                if (reader := self._block.find_ancestor_op_in_block(use.operation)) is not None:
                    reads.setdefault(reader, []).append(use)
        last = max(reads, key=self._positions.__getitem__, default=None)
        return last, reads[last] if last else []

    def follow(self, tile: SSAValue) -> _Chain | None:
        """The way from `tile` to one operand of the terminator, if all its steps can be in place."""
        overwritten: list[Use] = []
        while True:
            reader, uses = self._last_reads(tile)
            if isinstance(reader, scf.IfOp) and reader.results:
                taken, skipped = (_Chains(block).follow(tile) for block in blocks_of(reader))
                if taken is None or skipped is None or taken.end != skipped.end:
                    return None
                overwritten += taken.overwritten + skipped.overwritten
                tile = reader.results[taken.end]
                continue
            if reader is None or any(use.operation is not reader for use in uses):
                return None
            if any(reader.operands[use.index] is not tile for use in uses):
                return None
            if reader.next_op is None:
                return _Chain(uses[0].index, overwritten) if len(uses) == 1 else None
            if all(map(_can_overwrite, uses)):
                overwritten.append(uses[0])
                tile = reader.results[0]
            elif len(uses) == 1 and (result := _result_in_place(uses[0])) is not None:
                tile = result
            else:
                return None


def _update_in_place(b: TileBuilder, body: Block, carried: Sequence[SSAValue]) -> bool:
    """`carried` are the arguments of `body` that its terminator gives new values for."""
    end = terminator(body)
    tiles = {at: tile for at, tile in enumerate(carried, isinstance(end, scf.ConditionOp)) if _is_tile(tile)}
    if not tiles:
        return False
    chains = _Chains(body)
    copied = {}
    changed = False
    for position, tile in tiles.items():
        chain = chains.follow(tile)
        if chain is None or chain.end != position:
            copied[position] = tile
            continue
        for use in chain.overwritten:
            _overwrite(use)
            changed = True
    b = b.before(end)
    in_the_way = traced(copied.values(), _views_of)
    for position in copied:
        if (new := end.operands[position]) in in_the_way:
            end.operands[position] = b.insert(bufferization.AllocTensorOp(new.type, [], new)).tensor
    for position, tile in copied.items():
        # Not a `materialize_in_destination`, which upstream refuses if its source may be in its destination.
        end.operands[position] = b.insert(linalg.CopyOp([end.operands[position]], [tile])).results[0]
    return changed or bool(copied)


@rewrites(scf.ForOp)
def _update_for(b: TileBuilder, op: scf.ForOp) -> Rewritten:
    return op if _update_in_place(b, op.body.block, op.body.block.args[1:]) else None


@rewrites(scf.WhileOp)
def _update_while(b: TileBuilder, op: scf.WhileOp) -> Rewritten:
    return op if any([_update_in_place(b, block, block.args) for block in blocks_of(op)]) else None


def _tile_types(values: Sequence[SSAValue]) -> dict[int, TensorType]:
    return {at: value.type for at, value in enumerate(values) if _is_tile(value)}  # type: ignore[misc]


@rewrites(scf.WhileOp)
def _align_while(b: TileBuilder, op: scf.WhileOp) -> Rewritten:
    """Have both bodies carry each tile, and at the same position."""
    before, after = blocks_of(op)
    if _tile_types(before.args) == _tile_types(after.args):
        return None
    sent = terminator(before).operands[1:]
    # For each new position: the old one in the first body, and that in the second.
    pairs: list[tuple[int | None, int | None]] = [
        (tile.index, sent.index(tile) if tile in sent else None) for tile in before.args if _is_tile(tile)
    ]
    paired = {second for _, second in pairs}
    pairs += [(None, at) for at in _tile_types(after.args) if at not in paired]
    orders = [
        [*(pair[side] for pair in pairs), *(at for at, value in enumerate(block.args) if not _is_tile(value))]
        for side, block in enumerate((before, after))
    ]

    def rearranged(side: int, inner: TileBuilder, *arguments: SSAValue) -> Sequence[SSAValue]:
        own = [arguments[orders[side].index(at)] for at in range(len(op.regions[side].block.args))]
        ended = moved_body(op.regions[side])(inner, *own)
        condition, values = (ended[:1], ended[1:]) if side == 0 else ((), ended)
        passed = (arguments[new] if old is None else values[old] for new, old in enumerate(orders[1 - side]))
        return [*condition, *passed]

    starts = [
        empty(b, op.result_types[orders[1][new] or 0]) if old is None else op.operands[old]
        for new, old in enumerate(orders[0])
    ]
    loop = while_loop(b, starts, lambda *given: rearranged(0, *given), lambda *given: rearranged(1, *given))
    pass_on_attributes(op, loop)
    return [loop.results[orders[1].index(result.index)] for result in op.results]


@rewrites(linalg.FillOp)
def _fill_each_destination(b: TileBuilder, op: linalg.FillOp) -> Rewritten:
    """A tile that others share, or that a loop needs again, would be copied before it is written."""
    if not op.results or not _is_tile(tile := op.results[0]):
        return None
    scalar = uniform(tile)
    assert scalar is not None
    changed = False
    for use in list(tile.uses):
        if _result_in_place(use) and not (tile.has_one_use() and use.operation.parent is op.parent):
            use.operation.operands[use.index] = fill(b.before(use.operation), scalar, shape_of(tile.type))
            changed = True
    return op if changed else None


def update_in_place(root: Operation) -> bool:
    """Return whether anything has changed."""
    is_aligned = apply_patterns(root, _align_while)
    return apply_patterns(root, _update_for, _update_while, _fill_each_destination) or is_aligned
