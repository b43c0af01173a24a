"""`pytest --tilewright`: running tests of Triton kernels on the `cpu` back end.

Every pytest session loads this, so without the flag it must import nothing more and change nothing.
"""

import ast
import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import ModuleType

import pytest

from tilewright.errors import Error


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--tilewright", action="store_true", help="run Triton kernels on the CPU, with Tilewright"
    )


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("--tilewright"):
        return
    from tilewright.triton_backend import BACKEND_NAME
    from tilewright.triton_backend.releases import check_release

    try:
        check_release()
    except Error as error:
        raise pytest.UsageError(f"--tilewright: {error.reason}") from None
    import triton

    triton.runtime.driver.set_active(triton.backends.backends[BACKEND_NAME].driver())
    _supply_is_cpu()
    config.pluginmanager.register(_TritonCpuTests())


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
