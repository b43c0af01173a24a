"""Building regions, `scf` loops and branches from Python functions.

Each body is built before its op is inserted. What a body builds with the outer builder comes before the op.
"""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tilewright.analysis.flow import terminator
from tilewright.dialects.tts.index_lists import INDEX, Index
from tilewright.rewriting.builder import TileBuilder

Body = Callable[..., Sequence[SSAValue]]
"""Takes a builder and the arguments of a region, and returns what the region yields."""


def region(
    b: TileBuilder, types: Sequence[Attribute], body: Body, end: type[Operation] = scf.YieldOp
) -> Region:
    block = Block(arg_types=types)
    inner = b.at_end(block)
    inner.insert(end.create(operands=body(inner, *block.args)))
    return Region(block)


def moved_body(source: Region) -> Body:
    """A body that takes over the ops of `source`, and so can be used once."""

    def body(b: TileBuilder, *arguments: SSAValue) -> Sequence[SSAValue]:
        block = source.block
        for old, new in zip(block.args, arguments, strict=True):
            old.replace_all_uses_with(new)
        *ops, end = block.ops
        for op in ops:
            b.move(op)
        return tuple(end.operands)

    return body


def repeated(
    b: TileBuilder, ops: Sequence[Operation], values: dict[SSAValue, SSAValue]
) -> dict[SSAValue, SSAValue]:
    """Copy `ops`, with other `values` in the place of some. Gives those, and the copies of the results."""
    for op in ops:
        b.located(op).insert(op.clone(values))
    return values


def for_loop(
    b: TileBuilder, start: Index, stop: Index, carried: Sequence[SSAValue], body: Body, step: Index = 1
) -> scf.ForOp:
    """`body` takes the counter and the carried values. With numbers for bounds, it counts in `index`."""
    type = next((bound.type for bound in (start, stop, step) if isinstance(bound, SSAValue)), INDEX)
    lower, upper, stride = (b.value(bound, type) for bound in (start, stop, step))
    block = region(b, [type, *(value.type for value in carried)], body)
    return b.insert(scf.ForOp(lower, upper, stride, carried, block))


def while_loop(b: TileBuilder, carried: Sequence[SSAValue], test: Body, body: Body) -> scf.WhileOp:
    """`test` gives the condition, and then the values that go to `body` or out of the loop."""
    before = region(b, [value.type for value in carried], test, scf.ConditionOp)
    types = terminator(before.block).operand_types[1:]
    return b.insert(scf.WhileOp(carried, types, before, region(b, types, body)))


def if_else(b: TileBuilder, condition: SSAValue, then: Body, otherwise: Body | None = None) -> scf.IfOp:
    taken = region(b, [], then)
    skipped = Region() if otherwise is None else region(b, [], otherwise)
    return b.insert(scf.IfOp(condition, terminator(taken.block).operand_types, taken, skipped))
