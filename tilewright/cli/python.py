"""`tilewright python`: a script, with the CPU standing in for a CUDA device."""

import os
import pkgutil
import re
import runpy
import sys
import traceback
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from tilewright.errors import Error
from tilewright.stand_in import stand_in

_MISSING_CUDA_LIBRARY = re.compile(r"\blib(cu|nv|nccl|c10_cuda|torch_cuda)[\w.-]*: cannot open shared object")


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="tilewright python",
        usage="%(prog)s (SCRIPT | -m MODULE | -c CODE) [ARG...]",
        description="Run Python code that was written for a GPU, with the CPU standing in for a CUDA device.",
    )
    parser.add_argument("-m", dest="module", metavar="MODULE", help="run a module")
    parser.add_argument("-c", dest="code", metavar="CODE", help="run this text")
    parser.add_argument("script", nargs="?", metavar="SCRIPT", help="run a file; - is standard input")
    return parser


def _run_module(name: str) -> None:
    try:
        found = find_spec(name)
    except (ModuleNotFoundError, ValueError) as error:
        if not f"{name}.".startswith(f"{getattr(error, 'name', name)}."):
            raise
        found = None
    if not found:
        raise Error(f"no module named {name}")
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _run_code(code: str | bytes, name: str, **variables: object) -> None:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(variables)
    exec(compile(code, name, "exec"), vars(main))


def _run_script(name: str) -> None:
    if pkgutil.get_importer(name) or name.endswith(".pyc"):
        runpy.run_path(name, run_name="__main__")
        return
    # Python makes `__file__` absolute and leaves `sys.argv[0]` as typed. runpy gives both one value.
    path = Path(name).absolute()
    _run_code(path.read_bytes(), str(path), __file__=str(path), __cached__=None)


def _prepare(arguments: list[str]) -> Callable[[], object]:
    """Sets `sys.argv` and `sys.path` as Python would, and gives what runs the program."""
    parser = _parser()
    count = 2 if arguments[:1] in (["-m"], ["-c"]) else 1
    chosen = parser.parse_args(arguments[:count])
    sys.argv[:] = arguments[:1] + arguments[count:]
    sys.path[0] = os.getcwd()
    if chosen.module is not None:
        return partial(_run_module, chosen.module)
    if chosen.code is not None:
        return partial(_run_code, chosen.code, "<string>")
    if chosen.script is None:
        parser.error("name a script, or a module after -m")
    if chosen.script == "-":
        return partial(_run_code, sys.stdin.read(), "<stdin>")
    try:
        os.close(os.open(chosen.script, os.O_RDONLY))
    except OSError as error:
        raise Error(f"cannot read {chosen.script}: {error.strerror}") from None
    sys.path[0] = os.path.dirname(os.path.realpath(chosen.script))
    return partial(_run_script, chosen.script)


def _report(error: Exception) -> None:
    """The program's exception gets Python's traceback. One of ours gets its message and the user's lines."""
    from tilewright.stand_in.patches import is_user_code

    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        entry = entry.tb_next
    if isinstance(error, ImportError) and _MISSING_CUDA_LIBRARY.search(str(error)):
        error = Error(f"the compiled CUDA extension {error.name} needs a real GPU ({error.msg})")
    if not isinstance(error, Error):
        sys.excepthook(type(error), error.with_traceback(entry), entry)
        return
    print(error, file=sys.stderr)
    for frame, line in reversed(list(traceback.walk_tb(entry))):
        if is_user_code(frame) and not frame.f_globals.get("__name__", "").startswith("triton."):
            print(f"{frame.f_code.co_filename}:{line}: note: called from here", file=sys.stderr)


def python(arguments: list[str], *, stands_in: bool = True) -> int:
    try:
        program = _prepare(arguments)
        if stands_in:
            # It is never ended, as threads and exit handlers outlive the script.
            stand_in()
        program()
    except Exception as error:
        _report(error)
        return 1
    return 0
