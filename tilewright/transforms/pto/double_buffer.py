"""Giving the loads in a loop two buffers each, so that one fills while the other is in use.

The body is written out twice, and each copy loads into tiles of its own. Every address stays a constant, so
automatic sync sees that a load need only wait for the iteration before the last.
"""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tilewright.analysis.flow import operations, terminator
from tilewright.analysis.pto.origins import allocation_of, enclosing_ops
from tilewright.analysis.pto.placement import plan_memory
from tilewright.dialects import pto
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder, apply_patterns, rewrites


def _candidates(module: ModuleOp) -> list[Operation]:
    """The innermost marked loops that load."""
    loading = [op for op in operations(module) if pto.SOURCE_LOOP_ATTRIBUTE in op.attributes and _buffers(op)]
    return [loop for loop in loading if set(loading).isdisjoint(operations(loop))]


def _fits_doubled(module: ModuleOp, count: int) -> bool:
    """Whether there is room to double the first `count` candidates."""
    trial = module.clone()
    apply_patterns(trial, double_buffer.given(loops=_candidates(trial)[:count]))
    return plan_memory(trial).shortage is None


def _buffers(loop: Operation) -> list[Operation]:
    """The allocations of the tiles that the body of `loop` loads."""
    loads = (
        op for op in operations(loop) if isinstance(op, pto.TLoadOp) and pto.tile_of(op.dst).valid != (1, 1)
    )
    owners = dict.fromkeys(allocation_of(load.dst).owner for load in loads)
    return [op for op in owners if isinstance(op, Operation) and _loop_around(op) is loop]


def _loop_around(op: Operation) -> Operation | None:
    return next((outer for outer in enclosing_ops(op) if not isinstance(outer, scf.IfOp)), None)


@rewrites(scf.ForOp)
def double_buffer(outside: TileBuilder, loop: scf.ForOp, loops: Container[Operation]) -> Operation | None:
    """Double `loop` if it is one of `loops`."""
    if loop not in loops:
        return None
    body = loop.body.block
    counter, *carried = body.args
    end = terminator(body)
    step = loop.step
    b = outside.before(end)
    second: dict[SSAValue, SSAValue] = dict(zip(carried, end.operands))
    for buffer in _buffers(loop):
        # Outside the loop, both live through all of it, and so cannot be given one address.
        outside.move(buffer)
        second[buffer.results[0]] = outside.located(buffer).insert(buffer.clone()).results[0]
    *originals, _ = body.ops
    second[counter] = b.add(counter, step)
    again = Block()
    done = Block([scf.YieldOp(*end.operands)])
    branch = b.insert(
        scf.IfOp(b.compare("slt", second[counter], loop.ub), loop.result_types, [again], [done])
    )
    again.add_ops([op.clone(second) for op in (*originals, end)])
    end.operands = branch.results
    loop.operands[2] = outside.binary(arith.MuliOp, step, 2)
    return loop


@dataclass(frozen=True)
class DoubleBufferPass(ModulePass):
    """Give the loads of the innermost loops marked `tilewright.source_loop` two buffers each. The marks go.

    If there is no room for all, it takes the first half of those loops, and so on.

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
        while count and not _fits_doubled(op, count):
            count //= 2
        apply_patterns(op, double_buffer.given(loops=loops[:count]))
        for inner in operations(op):
            inner.attributes.pop(pto.SOURCE_LOOP_ATTRIBUTE, None)
