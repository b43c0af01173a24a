"""Running command lines inside the test process, which saves importing xDSL for each."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from pkgutil import resolve_name
from typing import NamedTuple
from unittest import mock

_ENTRY_POINTS = {
    "tilewright": "tilewright.cli.main:main",
    "tilewright-opt": "tilewright.cli.opt:main",
    "tilewright-ptoas": "tilewright.cli.ptoas:main",
    "xdsl-opt": "xdsl.tools.xdsl_opt:main",
    "filecheck": "filecheck.main:main",
}


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


def _stream(text=""):
    return io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", write_through=True)


def run(*words, stdin=""):
    """Run one of our commands, `xdsl-opt` or `filecheck`."""
    output, errors = _stream(), _stream()
    with (
        mock.patch.object(sys, "argv", list(map(str, words))),
        mock.patch.object(sys, "stdin", _stream(stdin)),
        redirect_stdout(output),
        redirect_stderr(errors),
    ):
        try:
            status = resolve_name(_ENTRY_POINTS[words[0]])()
        except SystemExit as exit:
            status = exit.code
        if isinstance(status, str):
            print(status, file=errors)
            status = 1
    return Outcome(status or 0, output.buffer.getvalue().decode(), errors.buffer.getvalue().decode())


def refusal(*words, stdin=""):
    """The one error that a command gives for bad input."""
    status, output, errors = run(*words, stdin=stdin)
    assert (status, output, errors.count("error: ")) == (1, "", 1), errors
    return errors
