"""Giving the loads in a loop two buffers each, so that one fills while the other is in use.

The body is written out twice, and each copy loads into tiles of its own. Every address stays a constant, so
automatic sync sees that a load need only wait for the iteration before the last.
"""

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from tilewright.analysis.flow import operations, terminator
from tilewright.analysis.pto.origins import enclosing_ops
from tilewright.dialects import pto
from tilewright.dialects.upstream import arith
from tilewright.lowering.pto.code import SOURCE_LOOP
from tilewright.lowering.pto.tiles import allocation_of
from tilewright.rewriting import TileBuilder


def take_loops(module: ModuleOp) -> list[int]:
    """The places among `operations(module)` of the innermost marked loops that load. All marks go."""
    loops = {op: place for place, op in enumerate(operations(module)) if op.attributes.pop(SOURCE_LOOP, None)}
    loading = {loop for loop in loops if _buffers(loop)}
    return [
        place for loop, place in loops.items() if loop in loading and loading.isdisjoint(operations(loop))
    ]


def double_buffer(module: ModuleOp, places: list[int]) -> None:
    ops = operations(module)
    for place in places:
        loop = ops[place]
        assert isinstance(loop, scf.ForOp)
        _double(loop)


def _buffers(loop: Operation) -> list[Operation]:
    """The allocations of the tiles that the body of `loop` loads."""
    loads = (
        op for op in operations(loop) if isinstance(op, pto.TLoadOp) and pto.tile_of(op.dst).valid != (1, 1)
    )
    owners = dict.fromkeys(allocation_of(load.dst).owner for load in loads)
    return [op for op in owners if isinstance(op, Operation) and _loop_around(op) is loop]


def _loop_around(op: Operation) -> Operation | None:
    return next((outer for outer in enclosing_ops(op) if not isinstance(outer, scf.IfOp)), None)


def _double(loop: scf.ForOp) -> None:
    body, outside = loop.body.block, TileBuilder(loop)
    (counter, *carried), end, step = body.args, terminator(body), loop.step
    b = outside.before(end)
    second: dict[SSAValue, SSAValue] = dict(zip(carried, end.operands))
    for buffer in _buffers(loop):
        # Outside the loop, both live through all of it, and so cannot be given one address.
        buffer.detach()
        outside.located(buffer).insert(buffer)
        second[buffer.results[0]] = outside.located(buffer).insert(buffer.clone()).results[0]
    *originals, _ = body.ops
    second[counter] = b.add(counter, step)
    again, done = Block(), Block([scf.YieldOp(*end.operands)])
    branch = b.insert(
        scf.IfOp(b.compare("slt", second[counter], loop.ub), loop.result_types, [again], [done])
    )
    again.add_ops([op.clone(second) for op in (*originals, end)])
    end.operands = branch.results
    loop.operands[2] = outside.binary(arith.MuliOp, step, 2)
