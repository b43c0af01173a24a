"""Letting a vector instruction write over an operand that is not needed again.

Tiles that a DMA fills or has read are left apart, as sharing them would make the pipes wait for each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import blocks_of, operations
from tilewright.analysis.pto.origins import allocation_of, viewed_value
from tilewright.dialects import pto
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase

# These read each element of a whole tile before they write it, and no other.
_IN_PLACE = [
    "tadd",
    "tsub",
    "tmul",
    "tdiv",
    "tmax",
    "tmin",
    "tadds",
    "tsubs",
    "tmuls",
    "tmaxs",
    "tmins",
    "tshls",
    "tshrs",
    "tabs",
    "texp",
    "tlog",
    "tsqrt",
    "tmov",
]


def _users(tile: SSAValue) -> Iterator[Operation]:
    """The ops that use `tile`, or a view of it."""
    for use in tile.uses:
        user = use.operation
        if user.results and viewed_value(user.results[0]) is tile:
            yield from _users(user.results[0])
        else:
            yield user


def _may_overwrite(op: Operation, tile: SSAValue) -> bool:
    """Whether `op` would be right with `tile` as its destination."""
    is_broadcast = isinstance(op, pto.RowBroadcastOp | pto.ColumnBroadcastOp)
    if not isinstance(op, pto.TileOp) or not (is_broadcast or op.mnemonic in _IN_PLACE):
        return False
    inputs = op.inputs()
    if is_broadcast and tile in inputs[1:]:
        return False
    return all(each is tile or allocation_of(each) is not tile for each in inputs)


class _Block:
    def __init__(self, block: Block) -> None:
        self._block = block
        self._ops = list(block.ops)
        self._positions = {op: position for position, op in enumerate(self._ops)}
        self._uses: dict[SSAValue, set[int]] = {}
        self._moved_by_dma: set[SSAValue] = set()

    def _uses_of(self, tile: SSAValue) -> set[int]:
        """The positions of the block's ops that use `tile`."""
        if tile not in self._uses:
            users = list(_users(tile))
            outer = map(self._block.find_ancestor_op_in_block, users)
            self._uses[tile] = {self._positions[op] for op in outer if op is not None}
            if any(isinstance(op, pto.TLoadOp | pto.TStoreOp | pto.TransferOp) for op in users):
                self._moved_by_dma.add(tile)
        return self._uses[tile]

    def _is_own(self, tile: SSAValue) -> bool:
        """Whether `tile` is made anew in each run of the block."""
        op = tile.owner
        is_plain = isinstance(op, pto.AllocTileOp) and not op.operands and pto.space_of(tile.type) == "vec"
        return is_plain and op.parent is self._block

    def _ends_at(self, tile: SSAValue, position: int) -> bool:
        return self._is_own(tile) and max(self._uses_of(tile)) == position and tile not in self._moved_by_dma

    def _merge(self, op: Operation, tile: SSAValue, into: SSAValue) -> None:
        self._uses_of(into).update(self._uses_of(tile))
        if tile in self._moved_by_dma:
            self._moved_by_dma.add(into)
        tile.replace_all_uses_with(into)
        assert isinstance(tile.owner, Operation)
        erase(tile.owner)
        if isinstance(op, pto.TMovOp):
            erase(op)

    def _overwrite_operand(self, op: pto.TileOp, position: int) -> bool:
        (result,) = op.outputs()
        if not self._is_own(result) or min(self._uses_of(result)) != position:
            return False
        for operand in op.inputs():
            if (
                operand.type == result.type
                and self._ends_at(operand, position)
                and _may_overwrite(op, operand)
            ):
                self._make_early(operand, result)
                self._merge(op, result, operand)
                return True
        return False

    def _compute_at_target(self, op: pto.TMovOp, position: int) -> None:
        """What is only computed to be moved, as what a loop carries is, can be computed where it goes."""
        source = op.operands[0]
        target = op.dst
        if source.type != target.type or source is target or not isinstance(target.owner, pto.AllocTileOp):
            return
        if not self._ends_at(source, position):
            return
        first = min(self._uses_of(source))
        between = {each for each in self._uses_of(target) if first <= each < position}
        if not between or (between == {first} and _may_overwrite(self._ops[first], target)):
            self._make_early(target, source)
            self._merge(op, source, target)

    def _make_early(self, tile: SSAValue, other: SSAValue) -> None:
        """`tile` is to stand for `other`, so it must be made no later."""
        made = tile.owner
        other_made = other.owner
        assert isinstance(made, Operation) and isinstance(other_made, Operation)
        if made.parent is self._block and self._positions[made] > self._positions[other_made]:
            TileBuilder(other_made).move(made)
            self._positions[made] = self._positions[other_made]

    def reuse_tiles(self) -> None:
        for position, op in enumerate(self._ops):
            if not isinstance(op, pto.TileOp) or len(op.outputs()) != 1:
                continue
            if not self._overwrite_operand(op, position) and isinstance(op, pto.TMovOp):
                self._compute_at_target(op, position)


@dataclass(frozen=True)
class ReuseTilesPass(ModulePass):
    """Compute in place where an operand dies, and drop the moves that this makes needless.

    ```mlir
    %b = pto.alloc_tile
    pto.texp ins(%a) outs(%b)  // the last use of %a
    // becomes
    pto.texp ins(%a) outs(%a)
    ```
    """

    name = "pto-reuse-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in [block for inner in operations(op) for block in blocks_of(inner)]:
            _Block(block).reuse_tiles()
