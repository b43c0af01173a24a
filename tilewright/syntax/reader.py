"""From a file or text to a verified module, or to one located error."""

from functools import partial
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import IO

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Dialect
from xdsl.utils.exceptions import ParseError

from tilewright.errors import CompileError, Error, Position
from tilewright.garbage import collector_paused
from tilewright.limits import MAX_FILE_BYTES
from tilewright.syntax.lexer import is_blank
from tilewright.syntax.parser import TritonParser
from tilewright.syntax.verification import InvalidOp, verify
from tilewright.timing import timed


def _load_dialect(name: str, module: str | None = None) -> Dialect:
    return getattr(import_module(f"tilewright.dialects.{module or name}"), name.upper())


DIALECTS = {name: partial(_load_dialect, name) for name in ("tt", "tts", "cpu", "pto", "ascend")}
"""Ours. Each is imported when the first of its ops is read."""
_POINTER_DIALECTS = {name: partial(_load_dialect, name, "upstream.ptr") for name in ("ptr", "tptr")}


def new_context(allow_unregistered: bool = False) -> Context:
    context = Context(allow_unregistered=allow_unregistered)
    for name, load in (get_all_dialects() | _POINTER_DIALECTS | DIALECTS).items():
        context.register_dialect(name, load)
    return context


def read_stream(stream: IO[bytes], name: str) -> str:
    data = stream.read(MAX_FILE_BYTES + 1)
    _check_length(len(data), name)
    try:
        return _plain_text(data.decode())
    except UnicodeDecodeError as error:
        position = Position(name, data.count(b"\n", 0, error.start) + 1, 1)
        raise CompileError("this is not UTF-8 text; save it as UTF-8", position, " ") from None


def read_source(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None


@timed("Parser")
@collector_paused()
def parse(
    source: Path | str,
    name: str = "<text>",
    context: Context | None = None,
    overrides: dict[str, Attribute] | None = None,
) -> ModuleOp:
    """Read a file, or IR text that errors call `name`. An op with no location gets its place in the text.

    `overrides` replace attributes of the module before it is verified.
    """
    text, name = (read_source(source), str(source)) if isinstance(source, Path) else (source, name)
    _check_length(len(text), name)
    text = _plain_text(text)
    if is_blank(text):
        reason = "the input holds only comments" if text.strip() else "the input is empty"
        raise CompileError(reason, Position(name, 1, 1), " ")
    parser = None
    try:
        parser = TritonParser(context or new_context(), text, name)
        module = parser.parse_module()
        module.attributes |= overrides or {}
        verify(module, parser.repeats.ops)
        parser.repeats.share()
        return module
    except ParseError as error:
        offset = error.span.start
        reason = error.msg
    except InvalidOp as invalid:
        offset = parser.offsets.get(invalid.op, 0) if parser else 0
        reason = f"'{invalid.op.name}' {invalid}"
    except RecursionError:
        offset = parser.pos if parser else 0
        reason = "this nests too deeply"
    except (Error, MemoryError):
        raise
    except Exception as error:  # Ops and types that xDSL builds from bad text raise errors of many classes.
        offset = max(parser.end_of_last_token - 1, 0) if parser else 0
        reason = str(error) or "malformed text"
    raise _error_in(text, name, offset, " ".join(reason.split()))


def _check_length(length: int, name: str) -> None:
    if length > MAX_FILE_BYTES:
        raise CompileError(
            f"the input is past the limit of {MAX_FILE_BYTES >> 20} MiB", Position(name, 1, 1), " "
        )


def _plain_text(text: str) -> str:
    """With no byte-order mark, and with every line ending in LF."""
    return StringIO(text.removeprefix("\ufeff"), newline=None).getvalue()


def _error_in(text: str, name: str, offset: int, reason: str) -> CompileError:
    if offset >= len(text):
        offset = len(text.rstrip()) - 1
    start = text.rfind("\n", 0, offset) + 1
    position = Position(name, text.count("\n", 0, start) + 1, offset - start + 1)
    return CompileError(reason, position, text[start:].partition("\n")[0] or " ")
