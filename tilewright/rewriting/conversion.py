"""Changing the type of values one op at a time, as MLIR's dialect conversion does.

A pattern replaces an old value by a `pack` of the new parts that stand for it, and the patterns for its users
look through that. What is not converted yet gets an `unpack`, which goes once a `pack` reaches it. So the IR
is valid after every step, and holds all the state of the conversion. In the end every `pack` is unused.
"""

from collections.abc import Sequence

from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue, SSAValues
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import Pure

from tilewright.analysis.flow import Slot
from tilewright.rewriting.builder import TileBuilder
from tilewright.rewriting.patterns import Rewritten, rewrites


@irdl_op_definition
class PackOp(IRDLOperation):
    name = "conversion.pack"

    parts = var_operand_def()
    whole = result_def()

    traits = traits_def(Pure())


@irdl_op_definition
class UnpackOp(IRDLOperation):
    name = "conversion.unpack"

    whole = operand_def()
    parts = var_result_def()

    traits = traits_def(Pure())


def pack(b: TileBuilder, parts: Sequence[SSAValue], type: Attribute) -> SSAValue:
    return b.make(PackOp, parts, type)


def packed_parts(value: SSAValue) -> Sequence[SSAValue] | None:
    """The parts that stand for `value`, if it has been converted."""
    return owner.operands if type(owner := value.owner) is PackOp else None


def unpack(b: TileBuilder, value: SSAValue, types: Sequence[Attribute]) -> Sequence[SSAValue]:
    """The parts of `types` that stand for `value`, or will."""
    parts = packed_parts(value)
    if parts is not None and [part.type for part in parts] == list(types):
        return parts
    return b.insert(UnpackOp.create(operands=[value], result_types=types)).results


@rewrites(UnpackOp)
def cancel_unpack(b: TileBuilder, op: UnpackOp) -> Rewritten:
    parts = packed_parts(op.whole)
    return parts if parts is not None and tuple(part.type for part in parts) == op.result_types else None


def convert_slot(b: TileBuilder, slot: Slot, types: Sequence[Attribute]) -> None:
    """Carry parts of `types` in the place of `slot`. The later slots of its channel move up."""
    channel = slot.channel
    for sender, first in channel.senders:
        at = first + slot.index
        parts = unpack(b.before(sender).located(sender), sender.operands[at], types)
        sender.operands = (*sender.operands[:at], *parts, *sender.operands[at + 1 :])
    if (argument := slot.argument) is not None:
        convert_argument(b, argument, types)
    if (result := slot.result) is not None:
        op = channel.op
        results = [OpResult(type, op, 0) for type in types]
        op.results = SSAValues((*op.results[: slot.index], *results, *op.results[slot.index + 1 :]))
        for index, each in enumerate(op.results):
            each.index = index
        _stand_in(b.after(op), result, results)


def convert_argument(b: TileBuilder, argument: SSAValue, types: Sequence[Attribute]) -> None:
    """Give a block arguments of `types` in the place of one."""
    assert isinstance(argument, BlockArgument)
    block = argument.block
    parts = [block.insert_arg(type, at) for at, type in enumerate(types, argument.index + 1)]
    _stand_in(b.at_start(block), argument, parts)
    block.erase_arg(argument)


def _stand_in(b: TileBuilder, old: SSAValue, parts: Sequence[SSAValue]) -> None:
    if len(parts) == 1:
        parts[0].name_hint = old.name_hint
    old.replace_all_uses_with(pack(b, parts, old.type))
