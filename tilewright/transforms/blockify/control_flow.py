"""Batching `scf.for`, `scf.while` and `scf.if`, with their terminators."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, Region, SSAValue

from tilewright.analysis.effects import is_speculable
from tilewright.analysis.flow import blocks_of, channels
from tilewright.dialects.shapes import shape_of
from tilewright.dialects.upstream import arith
from tilewright.transforms.blockify.batch import Batch
from tilewright.transforms.masks import any_element
from tilewright.transforms.undefined import zeros


def batch_in_step(batch: Batch) -> None:
    """Control flow that all lanes take alike stays. A carried value widens if any of its sources varies."""
    op = batch.op
    widens = {
        (sender, first + slot.index)
        for channel in channels(op)
        for slot in channel.slots
        if slot.targets[0] in batch.varying
        for sender, first in channel.senders
    }

    def sent(place: Batch, sender: Operation) -> list[SSAValue]:
        operands = enumerate(sender.operands)
        return [place.wide(value) if (sender, at) in widens else place.get(value) for at, value in operands]

    operands = sent(batch, op)
    regions = [Region() for _ in op.regions]
    for region, block in zip(regions, blocks_of(op)):
        region.add_block(copy := Block(arg_types=[batch.type_of(argument) for argument in block.args]))
        batch.bind(block.args, copy.args)
        *body, end = block.ops
        inside = replace(batch, b=batch.b.at_end(copy).located(end))
        inside.rewrite_all(body)
        inside.b.insert(end.create(operands=sent(inside, end), attributes=end.attributes))
    types = [batch.type_of(result) for result in op.results]
    batch.adopt(op.create(operands=operands, result_types=types, properties=op.properties, regions=regions))


def batch_divergent_if(batch: Batch) -> None:
    """Both branches run, each with the lanes that take it, and the results are chosen lane by lane."""
    op, b = batch.op, batch.b
    taken = batch.wide(op.operands[0])
    yields = []
    for block, condition in zip(blocks_of(op), (taken, b.logical_not(taken))):
        branch = replace(batch, live=b.binary(arith.AndIOp, batch.live, condition), is_divergent=True)
        is_harmless = all(map(is_speculable, list(block.ops)[:-1]))
        yields.append(_run(branch, block) if is_harmless else _run_if_taken(branch, block))
    conditions = [batch.spread(taken, shape_of(result.type)) for result in op.results]
    batch.define(*(b.select(*choice) for choice in zip(conditions, *yields)))


def _run(branch: Batch, block: Block) -> Sequence[SSAValue]:
    *body, end = block.ops
    branch.rewrite_all(body)
    return [branch.wide(value) for value in end.operands]


def _run_if_taken(branch: Batch, block: Block) -> Sequence[SSAValue]:
    """Skip a branch that no lane takes: its loops and uniform accesses have no mask to stop them."""
    b, types = branch.b, [branch.type_of(result) for result in branch.op.results]
    taken, skipped = Block(), Block()
    guard = b.insert(scf.IfOp(any_element(b, branch.live), types, [taken], [skipped]))
    inside, outside = b.at_end(taken), b.at_end(skipped)
    inside.insert(scf.YieldOp(*_run(replace(branch, b=inside), block)))
    outside.insert(scf.YieldOp(*(zeros(outside, type) for type in types)))
    return guard.results
