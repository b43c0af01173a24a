"""Finding targets by name, through the entry points of the installed packages."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from tilewright.errors import Error, Position
from tilewright.forks import forks_delayed
from tilewright.targets.record import Target

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "tilewright.targets"
# Entry points have no order, and messages read best in the manual's.
_LISTED_FIRST = ("tts", "linalg", "cpu", "llvm", "pto", "cpp", "native", "reference", "ascend")


class UnknownTarget(Error):
    """The name is not among the choices."""


def _is_ours(entry: EntryPoint) -> bool:
    return entry.value.startswith("tilewright.")


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.value


@cache
def _entries() -> dict[str, list[EntryPoint]]:
    """For each name, the entry points that claim it. Nothing can take the place of one of ours."""
    from importlib.metadata import entry_points

    claims: dict[str, list[EntryPoint]] = {name: [] for name in _LISTED_FIRST}
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        claims.setdefault(entry.name, []).append(entry)
    if not all(claims.values()):
        raise Error("Tilewright's own targets are not registered: install it again, as with pip install -e .")
    return claims


def target_names() -> list[str]:
    """Loads none of them."""
    return list(_entries())


def engine_names() -> list[str]:
    """Loads every target, and leaves out those that are broken."""
    names = []
    for name in target_names():
        with suppress(Error):
            if find_target(name).engine:
                names.append(name)
    return names


@forks_delayed()
def find_target(name: str) -> Target:
    """The installed target called `name`. Its module is imported now, and no other target's."""
    if name not in target_names():
        raise UnknownTarget(f"the level must be one of {', '.join(target_names())}, not {name!r}")
    entry = _entry(name)
    try:
        with blaming(name, "cannot be loaded"):
            target = entry.load()
    except UnknownTarget as error:  # One that it builds on, so the user's own choice was right.
        raise Error(f"{_subject(entry)} cannot be loaded: {error.reason}") from error
    if not isinstance(target, Target):
        raise Error(f"{_subject(entry)} must be a tilewright.targets.Target, not {type(target).__name__}")
    if target.name != name:
        raise Error(f"{_subject(entry)} must have the name of its entry point, not {target.name!r}")
    return target


def find_engine(name: str) -> Target:
    """The installed target called `name`, which must have an engine."""
    if name not in target_names() or not (target := find_target(name)).engine:
        raise UnknownTarget(f"the engine must be one of {', '.join(engine_names())}, not {name!r}")
    return target


@cache
def _entry(name: str) -> EntryPoint:
    claims = _entries()[name]
    if len(claims) == 1:
        return claims[0]
    others = " and ".join(sorted(_package(entry) for entry in claims if not _is_ours(entry)))
    ours = next(filter(_is_ours, claims), None)
    if ours is None:
        raise Error(f"the packages {others} each have a target called {name!r}; uninstall all but one")
    logging.getLogger(__name__).warning(
        "warning: the target %r of %s is ignored, as Tilewright has one of that name", name, others
    )
    return ours


def is_ours(name: str) -> bool:
    return _is_ours(_entry(name))


def _subject(entry: EntryPoint) -> str:
    return f"the target {entry.name!r} of the package {_package(entry)}"


@contextmanager
def blaming(name: str, failure: str) -> Iterator[None]:
    """A crash in another package's target becomes one error, at the line that raised. Ours stay crashes."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        entry = _entry(name)
        if _is_ours(entry):
            raise
        reason = f"{_subject(entry)} {failure}: {type(error).__name__}: {error}"
        raise Error(reason, _raised_at(error, entry.value.partition(":")[0])) from error


def _raised_at(error: BaseException, module: str) -> Position | None:
    """The innermost line of the package that `module` is in."""
    package = module.partition(".")[0]
    position = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            position = Position(frame.f_code.co_filename, line, 1)
    return position
