"""`pytest --tilewright`: running tests of Triton kernels on the `cpu` back end, with a stand-in for CUDA.

Every pytest session loads this, so without the flag it must import nothing more and change nothing.
"""

import ast
import inspect
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import ModuleType

import pytest

from tilewright.errors import Error

_STANDING_IN = pytest.StashKey[ExitStack]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("tilewright", "Triton kernels on the CPU").addoption
    add("--tilewright", action="store_true", help="run Triton kernels on the CPU, which stands in for CUDA")
    add("--tilewright-sanitize", action="store_true", help="the same, with each launch under the sanitizer")
    add("--tilewright-record", metavar="DIR", help="the same, and save each launch as a case in DIR")
    add(
        "--tilewright-autotune",
        choices=("first", "all"),
        help="the same, and take the first configuration that compiles (the default), or time them all",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A `conftest.py` may already ask whether there is a GPU."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """For a plug-in that a `conftest.py` names, or flags that one sets."""
    _start(config, config.option)


def _start(config: pytest.Config, flags: Namespace) -> None:
    asked = (
        flags.tilewright or flags.tilewright_sanitize or flags.tilewright_record or flags.tilewright_autotune
    )
    if not asked or _STANDING_IN in config.stash:
        return
    from tilewright.stand_in import stand_in

    undo = config.stash[_STANDING_IN] = ExitStack()
    config.add_cleanup(undo.close)
    try:
        undo.enter_context(stand_in())
    except Error as error:
        raise pytest.UsageError(f"--tilewright: {error.reason}") from None
    # The variable may already name a mode.
    if flags.tilewright_sanitize and os.environ.get("TILEWRIGHT_SANITIZE", "") in ("", "0"):
        undo.enter_context(pytest.MonkeyPatch.context()).setenv("TILEWRIGHT_SANITIZE", "1")
    if flags.tilewright_autotune != "all":
        from tilewright.triton_backend.first_configuration import taking_first_configuration

        undo.enter_context(taking_first_configuration())
    if flags.tilewright_record:
        config.pluginmanager.register(_Recording(config.invocation_params.dir / flags.tilewright_record))
    _supply_is_cpu()
    config.pluginmanager.register(_TritonCpuTests())


class _Recording:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @pytest.fixture(scope="session", autouse=True)
    def record_launches(self) -> Iterator[None]:
        from tilewright.api import record

        with record(self._folder):
            yield


def _is_cpu() -> bool:
    return True


def _supply_is_cpu() -> None:
    """triton-cpu's tests import it, to choose smaller sizes. Stock Triton lacks it."""
    try:
        from triton import _internal_testing
    except ImportError:  # It needs torch, and so do those tests.
        return
    _internal_testing.is_cpu = _is_cpu


class _TritonCpuTests:
    """Where those tests skip or expect a failure `if is_cpu()`, the limit is triton-cpu's. Here they run."""

    @pytest.fixture(autouse=True)
    def lift_cpu_skips(self, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
        module = getattr(request, "module", None)
        if module and getattr(module, "is_cpu", None) is _is_cpu:
            for name in ("skip", "xfail"):
                monkeypatch.setattr(pytest, name, _unless_for_the_cpu(getattr(pytest, name), module))


def _unless_for_the_cpu(give_up: Callable[..., None], module: ModuleType) -> Callable[..., None]:
    def call(*arguments: object, **keywords: object) -> None:
        __tracebackhide__ = True
        caller = sys._getframe(1)
        if caller.f_globals is not vars(module) or caller.f_lineno not in _lines_for_the_cpu(module):
            give_up(*arguments, **keywords)

    return call


@cache
def _lines_for_the_cpu(module: ModuleType) -> set[int]:
    """Those of each branch whose condition is `is_cpu()`, alone or joined by `and`."""
    lines: set[int] = set()
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.If) and "is_cpu()" in ast.unparse(node.test).split(" and "):
            lines.update(range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1))
    return lines
