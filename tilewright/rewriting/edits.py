"""Changing IR in a plain pass. A pattern goes through its builder instead, which also tells the walker."""

from xdsl.ir import Block, Operation, SSAValue

from tilewright.dialects.tt.hints import hints_of

_AXIS_HINTS = ("tt.divisibility", "tt.contiguity", "tt.constancy")


def erase(op: Operation) -> None:
    """Remove an op whose results, if still used, are used only by ops that are about to be removed."""
    op.detach()
    op.drop_all_references()


def replace_op(op: Operation, *values: SSAValue) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def pass_on_attributes(old: Operation, new: Operation | Block) -> None:
    """Give `new` the extra attributes of `old`, but for the hints that hold only for the shape of `old`."""
    if old.attributes:
        assert isinstance(new, Operation)
        new.attributes |= {name: value for name, value in old.attributes.items() if name not in _AXIS_HINTS}


def in_place_of(old: Operation, new: Operation) -> Operation:
    """`new`, with the extra attributes of `old` and, as more of them, its hints."""
    pass_on_attributes(old, new)
    new.attributes |= hints_of(old)
    return new
