"""The flags of `mlir-opt` that all three commands take."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

from tilewright.cli.expected_errors import Errors, expecting_errors
from tilewright.errors import Error
from tilewright.passes.instrumentation import Instrumentation, compile_status, flag_parser, instrumented

SWITCHES = {
    "--mlir-print-ir-after-all",
    "--mlir-timing",
    "--mlir-print-debuginfo",
    "--mlir-print-op-generic",
    "--split-input-file",
}
_SEPARATOR = "// -----\n"


def mlir_flag_parser() -> ArgumentParser:
    parser = flag_parser()
    parser.add_argument(
        "--split-input-file",
        action="store_true",
        help="treat the pieces between '// -----' lines as files of their own",
    )
    # An optional value would take the file after the flag, so each value is a flag of its own.
    parser.add_argument(
        "--verify-diagnostics",
        "--verify-diagnostics=all",
        action="store_const",
        const="all",
        help="succeed if the errors are those that 'expected-error' comments announce",
    )
    parser.add_argument(
        "--verify-diagnostics=only-expected",
        dest="verify_diagnostics",
        action="store_const",
        const="only-expected",
        help="and allow others",
    )
    return parser


def watching_passes(flags: Namespace) -> AbstractContextManager[None]:
    return instrumented(Instrumentation.from_flags(flags))


def verifying(flags: Namespace, read: Callable[[], tuple[str, str]]) -> AbstractContextManager[None]:
    """`read` gives the text that holds the expectations, and its name."""
    if not flags.verify_diagnostics:
        return nullcontext()
    return expecting_errors(*read(), only_expected=flags.verify_diagnostics == "only-expected")


def translate_pieces(flags: Namespace, text: str, name: str, translate: Callable[[str], str]) -> str:
    """The output for each piece of the input. If any fails, the errors of all are raised together."""
    from tilewright.syntax.lexer import is_blank

    pieces = [text]
    if flags.split_input_file:
        # As in MLIR, a piece with no op is an empty module.
        pieces = ["module {}" if is_blank(piece) else piece for piece in _pieces(text)]
    outputs = [""] * len(pieces)
    errors = []
    with watching_passes(flags), verifying(flags, lambda: (text, name)), compile_status(name):
        for number, piece in enumerate(pieces):
            try:
                outputs[number] = translate(piece)
            except Error as error:
                errors.append(error)
        if errors:
            raise Errors(errors)
    return _SEPARATOR.join(outputs)


def _pieces(text: str) -> Iterator[str]:
    """Each keeps its line numbers."""
    line = 0
    for piece in re.split(r"(?m)^[ \t]*// -----[ \t]*$", text):
        yield "\n" * line + piece
        line += piece.count("\n")
