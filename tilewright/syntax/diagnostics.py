"""Turning an op's location into a position in the user's source."""

from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FileLineColLoc, FusedLoc, NameLoc
from xdsl.ir import Attribute, Operation

from tilewright.errors import CompileError, Position


class _Frame(NamedTuple):
    position: Position
    variable: str | None = None
    """What the statement there assigns to."""


class Assignment(NamedTuple):
    name: str
    callers: tuple[Position, ...]
    """The calls that lead to its function, which tell it from other variables of that name."""


def _frames(location: Attribute) -> list[_Frame]:
    """The innermost call first."""
    match location:
        case FileLineColLoc():
            return [_Frame(Position(location.filename.data, location.line.data, location.column.data))]
        case NameLoc():
            frames = _frames(location.location)
            return [*frames[:-1], *(_Frame(last.position, location.desc.data) for last in frames[-1:])]
        case CallSiteLoc():
            return _frames(location.callee) + _frames(location.caller)
        case FusedLoc(locations=ArrayAttr() as parts):
            return next(filter(None, map(_frames, parts)), [])
    return []


def _is_users(frame: _Frame) -> bool:
    return "triton/language/" not in frame.position.file


def call_chain(op: Operation) -> list[Position]:
    """Where the user wrote `op`, then each inlined call that leads there, but none in Triton's library."""
    current: Operation | None = op
    while current is not None:
        if frames := _frames(current.location):
            return [frame.position for frame in [*filter(_is_users, frames)] or frames[:1]]
        current = current.parent_op()
    return []


def source_position(op: Operation) -> Position | None:
    """Where the user wrote `op`. A call into Triton's own library counts as its call site."""
    return next(iter(call_chain(op)), None)


def is_from(op: Operation, file_ending: str) -> bool:
    return any(frame.position.file.endswith(file_ending) for frame in _frames(op.location))


def assignments(op: Operation) -> list[Assignment]:
    """The assignments whose right sides `op` is part of, the innermost first. One of Triton's has no name."""
    frames = _frames(op.location)
    return [
        Assignment(
            frame.variable if _is_users(frame) else "", tuple(each.position for each in frames[depth:])
        )
        for depth, frame in enumerate(frames, 1)
        if frame.variable
    ]


def error_at(op: Operation, reason: str) -> CompileError:
    """The refusal of `op`, to be raised."""
    return CompileError(f"'{op.name}' {reason}", source_position(op))
