"""Giving the loads in a loop two buffers each, so that one fills while the other is in use.

The body is written out twice, and each copy loads into tiles of its own. Every address stays a constant, so
automatic sync sees that a load need only wait for the iteration before the last.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations, terminator
from tilewright.analysis.pto.estimate import is_rare
from tilewright.analysis.pto.origins import allocation_of, enclosing_ops
from tilewright.analysis.pto.placement import plan_memory
from tilewright.dialects import pto
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites
from tilewright.rewriting.control_flow import if_else, repeated

_LOADS = (pto.TLoadOp,)
_LOADS_AND_STORES = (pto.TLoadOp, pto.TStoreOp)
_Kinds = tuple[type[Operation], ...]


def _candidates(module: ModuleOp) -> list[Operation]:
    """The innermost marked loops that load."""
    marked = (op for op in operations(module) if pto.SOURCE_LOOP_ATTRIBUTE in op.attributes)
    loading = [op for op in marked if _buffers(op, _LOADS)]
    return [loop for loop in loading if set(loading).isdisjoint(operations(loop))]


def _fits_doubled(module: ModuleOp, count: int, kinds: _Kinds) -> bool:
    """Whether there is room to double the first `count` candidates."""
    trial = module.clone()
    apply_patterns(trial, double_buffer.given(loops=_candidates(trial)[:count], kinds=kinds))
    return plan_memory(trial).shortage is None


def has_room_to_overlap(module: ModuleOp) -> bool:
    """Whether the loads of every loop that can have two buffers will."""
    count = len(_candidates(module))
    return count > 0 and _fits_doubled(module, count, _LOADS)


def _buffers(loop: Operation, kinds: _Kinds) -> list[Operation]:
    """The allocations of the tiles that ops of `kinds` move in the body of `loop`, but on its slow paths."""
    moves = (op for op in operations(loop) if isinstance(op, kinds))
    tiles = (tile for op in moves for tile in op.operands if pto.space_of(tile.type) in pto.ON_CHIP_SPACES)
    owners = dict.fromkeys(allocation_of(tile).owner for tile in tiles if pto.tile_of(tile).valid != (1, 1))
    return [op for op in owners if isinstance(op, pto.AllocTileOp) and _loop_around(op) is loop]


def _loop_around(op: Operation) -> Operation | None:
    for inner in (op, *enclosing_ops(op)):
        if inner.parent and is_rare(inner.parent):
            return None
        if not isinstance(outer := inner.parent_op(), scf.IfOp):
            return outer
    return None


@rewrites(scf.ForOp)
def double_buffer(
    outside: TileBuilder, loop: scf.ForOp, loops: Container[Operation], kinds: _Kinds = _LOADS
) -> Operation | None:
    """Double `loop` if it is one of `loops`, with the tiles that ops of `kinds` move."""
    if loop not in loops:
        return None
    body = loop.body.block
    counter, *carried = body.args
    end = terminator(body)
    b = outside.before(end)
    second: dict[SSAValue, SSAValue] = dict(zip(carried, end.operands))
    for buffer in _buffers(loop, kinds):
        # Outside the loop, both live through all of it, and so cannot be given one address.
        outside.move(buffer)
        second[buffer.results[0]] = outside.located(buffer).insert(buffer.clone()).results[0]
    *originals, _ = body.ops
    second[counter] = b.add(counter, loop.step)
    if loop.attributes.pop(pto.FLATTENED_ATTRIBUTE, None):
        _end_with_odd_iteration(outside, loop, originals)
        repeated(b, originals, second)
        copies = list(body.ops)[-1 - len(originals) : -1]
        first = next(op for op in copies if any(isinstance(each, pto.Instruction) for each in op.walk()))
        _start_program(first, loop)
        end.operands = [second.get(each, each) for each in end.operands]
    else:
        again = Block([op.clone(second) for op in (*originals, end)])
        done = Block([scf.YieldOp(*end.operands)])
        branch = b.insert(
            scf.IfOp(b.compare("slt", second[counter], loop.ub), loop.result_types, [again], [done])
        )
        _start_program(branch, loop)
        end.operands = branch.results
    loop.operands[2] = outside.binary(arith.MuliOp, loop.step, 2)
    return loop


def _start_program(op: Operation, loop: scf.ForOp) -> None:
    """`op` begins a copy of the body of `loop`."""
    if (mark := loop.attributes.get(pto.PROGRAMS_ATTRIBUTE)) is not None:
        op.attributes[pto.PROGRAMS_ATTRIBUTE] = mark


def _end_with_odd_iteration(b: TileBuilder, loop: scf.ForOp, ops: Sequence[Operation]) -> None:
    """Leave `loop` only whole pairs. The second of each is then in no branch, which flags cannot enter."""
    count = loop.ub
    loop.operands[1] = b.sub(count, b.binary(arith.RemSIOp, count, 2))
    after = b.after(loop)
    branch = if_else(after, after.compare("slt", loop.ub, count), lambda b: [])
    _start_program(branch, loop)
    repeated(
        after.at_start(branch.true_region.block),
        ops,
        dict(zip(loop.body.block.args, (loop.ub, *loop.results))),
    )


@dataclass(frozen=True)
class DoubleBufferPass(ModulePass):
    """Give the loads and stores of the innermost loops marked `tilewright.source_loop` two buffers each.

    If there is no room for all, it takes only the loads, then those of the first half of the loops, and so
    on. The marks go.

    ```mlir
    scf.for %i = %c0 to %n step %c1 { pto.tload ins(%part_i) outs(%a) ... } {tilewright.source_loop}
    // becomes
    scf.for %i = %c0 to %n step %c2 {
      pto.tload ins(%part_i) outs(%a) ...
      scf.if %has_next { pto.tload ins(%part_next) outs(%a_1) ... }
    }
    ```
    """

    name = "pto-double-buffer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        loops = _candidates(op)
        count = len(loops)
        kinds: _Kinds = _LOADS_AND_STORES
        while count and not _fits_doubled(op, count, kinds):
            if kinds is _LOADS:
                count //= 2
            kinds = _LOADS
        apply_patterns(op, double_buffer.given(loops=loops[:count], kinds=kinds))
        for inner in operations(op):
            for mark in (pto.SOURCE_LOOP_ATTRIBUTE, pto.FLATTENED_ATTRIBUTE):
                inner.attributes.pop(mark, None)
