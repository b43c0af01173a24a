"""Turning an op's location into a position in the user's source."""

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation

from tilewright.errors import CompileError, Position


def _positions(location: Attribute) -> list[Position]:
    """Every position in a location, the innermost call first."""
    match location:
        case FileLineColLoc():
            return [Position(location.filename.data, location.line.data, location.column.data)]
        case NameLoc():
            return _positions(location.location)
        case CallSiteLoc():
            return _positions(location.callee) + _positions(location.caller)
        case FusedLoc(locations=ArrayAttr() as parts):
            return next(filter(None, map(_positions, parts)), [])
    return []


def source_position(op: Operation) -> Position | None:
    """Where the user wrote `op`. A call into Triton's own library counts as its call site."""
    current: Operation | None = op
    while current is not None:
        if positions := _positions(current.location):
            return next((p for p in positions if "triton/language/" not in p.file), positions[0])
        current = current.parent_op()
    return None


def error_at(op: Operation, reason: str) -> CompileError:
    """The refusal of `op`, to be raised."""
    return CompileError(f"'{op.name}' {reason}", source_position(op))
