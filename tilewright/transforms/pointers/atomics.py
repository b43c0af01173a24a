"""Raising atomic loads, stores and polls to volatile loads and exchanges, which are ordered alike."""

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from tilewright.dialects import tt
from tilewright.dialects.upstream import arith
from tilewright.rewriting import PatternSet, TileBuilder, rewrites
from tilewright.rewriting.control_flow import while_loop
from tilewright.rewriting.edits import in_place_of
from tilewright.rewriting.patterns import Rewritten
from tilewright.transforms.masks import any_element


@rewrites(tt.AtomicLoadOp)
def _raise_load(b: TileBuilder, op: tt.AtomicLoadOp) -> Rewritten:
    return in_place_of(op, tt.LoadOp(op.ptr, op.mask, volatile=True))


@rewrites(tt.AtomicStoreOp)
def _raise_store(b: TileBuilder, op: tt.AtomicStoreOp) -> Rewritten:
    b.insert(in_place_of(op, tt.AtomicRMWOp("exch", op.ptr, op.value, op.mask)))
    return []


@rewrites(tt.AtomicPollOp)
def _raise_poll(b: TileBuilder, op: tt.AtomicPollOp) -> Rewritten:
    """No target has a clock, so each nanosecond of a timeout counts as one try."""

    def try_once(b: TileBuilder, seen: SSAValue, tries: SSAValue) -> list[SSAValue]:
        found = b.insert(in_place_of(op, tt.LoadOp(op.ptr, volatile=True))).results[0]
        matched = b.binary(arith.OrIOp, seen, b.compare("eq", found, op.expected))
        waits = any_element(b, b.logical_not(matched))
        if op.timeout is not None:
            waits = b.binary(arith.AndIOp, waits, b.compare("sgt", tries, 0))
        return [waits, matched, b.sub(tries, 1)]

    first = [b.constant(0, op.result.type), op.timeout or b.constant(0, i64)]
    return while_loop(b, first, try_once, lambda b, *carried: carried).results[0]


RAISE_ATOMICS = PatternSet(_raise_load, _raise_store, _raise_poll)
