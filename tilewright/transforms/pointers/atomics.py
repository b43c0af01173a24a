"""Raising atomic loads, stores and polls to volatile loads and exchanges, which are ordered alike."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.analysis.flow import operations
from tilewright.dialects import tt
from tilewright.dialects.upstream import arith
from tilewright.rewriting import TileBuilder
from tilewright.rewriting.edits import erase, replace_op
from tilewright.transforms.masks import any_element


def raise_atomics(root: Operation) -> None:
    for op in operations(root):
        if isinstance(op, tt.AtomicLoadOp):
            replace_op(op, TileBuilder(op).insert(tt.LoadOp(op.ptr, op.mask, volatile=True)).result)
        elif isinstance(op, tt.AtomicStoreOp):
            TileBuilder(op).insert(tt.AtomicRMWOp("exch", op.ptr, op.value, op.mask))
            erase(op)
        elif isinstance(op, tt.AtomicPollOp):
            replace_op(op, _poll(TileBuilder(op), op))


def _poll(b: TileBuilder, op: tt.AtomicPollOp) -> SSAValue:
    """No target has a clock, so each nanosecond of a timeout counts as one try."""
    types = [op.result.type, i64]
    test, body = Block(arg_types=types), Block(arg_types=types)
    first = [b.constant(0, op.result.type), op.timeout or b.constant(0, i64)]
    loop = b.insert(scf.WhileOp(first, types, Region(test), Region(body)))
    b.at_end(body).insert(scf.YieldOp(*body.args))
    b, (seen, tries) = b.at_end(test), test.args
    found = b.insert(tt.LoadOp(op.ptr, volatile=True)).result
    matched = b.binary(arith.OrIOp, seen, b.compare("eq", found, op.expected))
    waits = any_element(b, b.logical_not(matched))
    if op.timeout is not None:
        waits = b.binary(arith.AndIOp, waits, b.compare("sgt", tries, 0))
    b.insert(scf.ConditionOp(waits, matched, b.sub(tries, 1)))
    return loop.results[0]
