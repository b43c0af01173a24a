"""Loading a kernel on the engine that the environment asks for."""

import operator
from contextlib import nullcontext
from functools import partial
from typing import Any

from triton.knobs import getenv

from tilewright.errors import Error
from tilewright.forks import forks_delayed
from tilewright.passes.instrumentation import instrumented
from tilewright.profiling import launches
from tilewright.runtime.arguments import Grid, bind
from tilewright.runtime.kernel import Runner
from tilewright.runtime.native.binary import Binary
from tilewright.runtime.native.launcher import Builds
from tilewright.runtime.native.sharing import Sharing
from tilewright.targets.record import Options, sanitizer_modes
from tilewright.triton_backend.arguments import for_engine, quick_converter
from tilewright.triton_backend.cache import native_binary

Choice = tuple[str | None, str | None]
"""`TILEWRIGHT_ENGINE` and `TILEWRIGHT_SANITIZE`, unchecked."""

_warmed: dict[tuple[str, str, Choice], Runner] = {}
"""The kernel that was compiled last, which is usually launched next."""


def chosen_engine() -> Choice:
    # With `os.environ`, these two would take a third as long as Triton's whole dispatch.
    return getenv("TILEWRIGHT_ENGINE"), getenv("TILEWRIGHT_SANITIZE")


def is_sanitized(choice: Choice) -> bool:
    return sanitizer_modes(choice[1], "TILEWRIGHT_SANITIZE") is not None


def is_native(choice: Choice) -> bool:
    return not is_sanitized(choice) and choice[0] in (None, "", "native")


def warm_up(kernel_hash: str, text: str, blockify: int) -> None:
    choice = chosen_engine()
    _warmed.clear()
    _warmed[kernel_hash, text, choice] = _load(text, blockify, choice)


@forks_delayed()
def load_runner(kernel_hash: str, text: str, blockify: int, choice: Choice) -> Runner:
    return _warmed.pop((kernel_hash, text, choice), None) or _load(text, blockify, choice)


@instrumented()
def _load(text: str, blockify: int, choice: Choice) -> Runner:
    engine, sanitize = choice
    if is_native(choice):
        return _native_runner(Builds(partial(_binary, text, blockify)))
    from tilewright.syntax.reader import parse
    from tilewright.targets.driver import choose_engine, load_module

    # The sanitizer looks at the programs as they were written, one by one.
    options = Options(sanitize=sanitize or "") if is_sanitized(choice) else Options(blockify=blockify)
    try:
        target = choose_engine(engine or None, options)
    except Error as error:
        raise Error(f"TILEWRIGHT_ENGINE: {error.reason}", error.position) from error.__cause__
    kernel = load_module(parse(text), target.name, options)
    return lambda grid, given: kernel.launch(grid, for_engine(kernel.signature, given))


def _binary(text: str, blockify: int, sharing: Sharing) -> Binary:
    # Arguments that share memory are met in the middle of a launch, whose time a profile takes.
    with launches.active.compiling() if launches.active and sharing else nullcontext():
        return native_binary(text, blockify, sharing)


def _native_runner(builds: Builds) -> Runner:
    signature = builds.signature
    sharing_of = builds.sharing_of
    converters = [quick_converter(parameter) for parameter in signature.parameters]

    def run(grid: Grid, given: list[Any]) -> None:
        values: list[Any] = [*map(operator.call, converters, given)]
        if None in values or len(given) != len(converters):
            values = bind(signature, for_engine(signature, given)).values
        builds[sharing_of(given)].run(grid, values)

    return run
