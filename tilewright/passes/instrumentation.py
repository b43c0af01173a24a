"""MLIR's flags for watching passes. Imports no xDSL, so that a cache hit can ask whether any is set."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilewright.errors import Error
from tilewright.status import status
from tilewright.timing import reporting_times

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

VARIABLE = "TILEWRIGHT_PASS_FLAGS"


@dataclass
class Instrumentation:
    print_after_all: bool = False
    print_after: frozenset[str] = frozenset()
    timing: bool = False
    locations: bool = False
    generic: bool = False
    passes_seen: set[str] = field(default_factory=set)

    @classmethod
    def from_flags(cls, flags: Namespace) -> Instrumentation:
        return cls(
            print_after_all=flags.mlir_print_ir_after_all,
            print_after=frozenset(name for names in flags.mlir_print_ir_after for name in names.split(",")),
            timing=flags.mlir_timing,
            locations=flags.mlir_print_debuginfo,
            generic=flags.mlir_print_op_generic,
        )

    @property
    def is_wanted(self) -> bool:
        return self.print_after_all or bool(self.print_after) or self.timing

    def prints_after(self, name: str) -> bool:
        return self.print_after_all or name in self.print_after


active: ContextVar[Instrumentation | None] = ContextVar("instrumentation", default=None)


def flag_parser() -> ArgumentParser:
    from argparse import ArgumentParser

    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument(
        "--mlir-print-ir-after-all",
        action="store_true",
        help="print the IR to standard error after each pass",
    )
    parser.add_argument(
        "--mlir-print-ir-after",
        action="append",
        default=[],
        metavar="PASS",
        help="or only after these passes",
    )
    parser.add_argument("--mlir-timing", action="store_true", help="report the time that each pass takes")
    parser.add_argument("--mlir-print-debuginfo", action="store_true", help="print locations")
    parser.add_argument(
        "--mlir-print-op-generic", action="store_true", help="print ops in MLIR's generic form"
    )
    return parser


def from_environment() -> Instrumentation:
    if not (words := os.environ.get(VARIABLE, "").split()):
        return Instrumentation()
    from argparse import ArgumentError

    try:
        flags, others = flag_parser().parse_known_args(words)
    except ArgumentError as error:
        raise Error(f"{VARIABLE}: {error}") from None
    if others:
        raise Error(f"{VARIABLE} takes --mlir-timing and the --mlir-print flags, not {others[0]!r}")
    return Instrumentation.from_flags(flags)


@contextmanager
def instrumented(asked: Instrumentation | None = None) -> Iterator[None]:
    """Watches the passes that run inside, as a command line has `asked`, or else as the environment asks."""
    instrumentation = asked if asked and asked.is_wanted else from_environment()
    if active.get() or not instrumentation.is_wanted:
        yield
        return
    token = active.set(instrumentation)
    try:
        with reporting_times() if instrumentation.timing else nullcontext():
            yield
    finally:
        active.reset(token)
    if name := _unknown_pass(instrumentation):
        if instrumentation is asked:
            raise Error(f"--mlir-print-ir-after: there is no pass {name!r}")
        # The variable outlives this compile, and may be meant for another.
        logging.getLogger(__name__).warning("warning: %s: no pass %r has run", VARIABLE, name)


def compile_status(name: str) -> AbstractContextManager[None]:
    """A long compile says so on a terminal, unless its passes are being printed there."""
    return nullcontext() if active.get() or from_environment().is_wanted else status(f"compiling {name}")


def _unknown_pass(instrumentation: Instrumentation) -> str | None:
    """Another package's passes are known only by running."""
    from tilewright.passes.names import pass_names

    return min(instrumentation.print_after - instrumentation.passes_seen - set(pass_names()), default=None)
