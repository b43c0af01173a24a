"""Changing IR in a plain pass. A pattern goes through its builder instead, which also tells the walker."""

from xdsl.ir import Attribute, Block, Operation, SSAValue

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


def extra_attributes(op: Operation) -> dict[str, Attribute]:
    """The discardable attributes of `op`, but for the hints that hold only for its shape."""
    return {name: value for name, value in op.attributes.items() if name not in _AXIS_HINTS}


def pass_on_attributes(old: Operation, new: Operation | Block) -> None:
    if old.attributes:
        assert isinstance(new, Operation)
        new.attributes |= extra_attributes(old)


def in_place_of(old: Operation, new: Operation) -> Operation:
    """`new`, with the extra attributes of `old` and, as more of them, its hints."""
    pass_on_attributes(old, new)
    new.attributes |= hints_of(old)
    return new
