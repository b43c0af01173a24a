"""Input, output and errors, as every command handles them."""

import sys
import tempfile
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path

from tilewright.errors import Error

STANDARD_STREAM = "-"
_STANDARD_INPUT = "<stdin>"
_INTERRUPTED = 130


def read_input(path: Path) -> tuple[str, str]:
    """The text of a file, or for `-` of standard input, and the name that errors give it."""
    from tilewright.syntax.reader import read_source, read_stream

    if str(path) == STANDARD_STREAM:
        if sys.stdin is None:
            raise Error("standard input is closed")
        return read_stream(sys.stdin.buffer, _STANDARD_INPUT), _STANDARD_INPUT
    return read_source(path), str(path)


def read_kernel(path: Path, signature: str | None, *, asserts: bool = False) -> tuple[str, str]:
    """As `read_input`, but `SCRIPT.py:KERNEL` gives the IR of that `@triton.jit` function."""
    if not names_a_script(path):
        if path.suffix == ".py":
            raise Error(f"name the kernel, as in {path}:KERNEL")
        if signature is not None:
            raise Error("--signature applies to SCRIPT.py:KERNEL only")
        return read_input(path)

    from tilewright.triton_backend.releases import check_release

    check_release()
    from tilewright.triton_backend.script import script_to_ttir

    script, _, kernel = str(path).rpartition(":")
    return script_to_ttir(Path(script), kernel, signature, asserts=asserts), str(path)


def names_a_script(path: Path) -> bool:
    return str(path).rpartition(":")[0].endswith(".py")


def write_output(path: Path | None, content: str | bytes) -> None:
    """Write a file whole or not at all. No path, or `-`, is standard output."""
    if path is None or str(path) == STANDARD_STREAM:
        sys.stdout.write(content if isinstance(content, str) else content.decode())
        sys.stdout.flush()
        return
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            # A link, a device or a pipe must stay what it is.
            path.write_bytes(data)
            return
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            Path(scratch, path.name).write_bytes(data)
            Path(scratch, path.name).replace(path)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def exit_status(command: Callable[[], object]) -> int:
    """Run `command`. Bad input and Ctrl-C end it without a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        command()
        return 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Error as error:
        failure = error
    except OSError as error:
        failure = Error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        failure = Error("out of memory")
    print(failure, file=sys.stderr)
    return 1
