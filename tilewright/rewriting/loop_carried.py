"""Adding and removing the values that structured control flow carries, in place."""

from collections.abc import Collection, Sequence

from xdsl.ir import Attribute, OpResult, SSAValue, SSAValues

from tilewright.analysis.flow import Channel, Slot


def add_slot(channel: Channel, type: Attribute, placeholder: SSAValue) -> Slot:
    """A new last slot. It is fed `placeholder` until `feed` gives it its real sources."""
    sender, first = channel.senders[0]
    slot = Slot(channel, len(sender.operands) - first)
    for sender, _ in channel.senders:
        sender.operands = (*sender.operands, placeholder)
    if channel.block is not None:
        channel.block.insert_arg(type, len(channel.block.args))
    if channel.reaches_results:
        op = channel.op
        op.results = SSAValues((*op.results, OpResult(type, op, len(op.results))))
    return slot


def feed(slot: Slot, sources: Sequence[SSAValue]) -> None:
    """Set the sources of `slot`, one for each sender."""
    for (sender, first), source in zip(slot.channel.senders, sources, strict=True):
        sender.operands[first + slot.index] = source


def remove_slots(channel: Channel, indices: Collection[int]) -> None:
    """Remove slots. Any op that still uses their targets has to be erased next."""
    for sender, first in channel.senders:
        sender.operands = [value for at, value in enumerate(sender.operands, -first) if at not in indices]
    if channel.block is not None:
        for index in sorted(indices, reverse=True):
            channel.block.erase_arg(channel.block.args[channel.first_argument + index], safe_erase=False)
    if channel.reaches_results:
        op = channel.op
        op.results = SSAValues(result for result in op.results if result.index not in indices)
        for index, result in enumerate(op.results):
            result.index = index
