"""A kernel ready to launch. Imports no xDSL."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tilewright.errors import LaunchError
from tilewright.runtime.arguments import Arguments, Grid, bind, check_grid
from tilewright.runtime.signature import Signature

Progress = Callable[[float], None]
"""Told, now and then, what share of the grid is done."""

Engine = Callable[[Grid, Arguments, Progress | None], None]
"""Runs a grid of at least one program on checked arguments."""

Runner = Callable[[Grid, list[Any]], None]
"""Runs a grid that is not empty on one unchecked value for each parameter of the `tt.func`."""


class Kernel:
    """`kernel[grid](*arguments)` runs it, and writes to its arrays in place."""

    def __init__(self, signature: Signature, engine: Engine) -> None:
        self.signature = signature
        self._engine = engine

    def __getitem__(self, grid: int | Sequence[int]) -> Callable[..., None]:
        sizes = check_grid(grid)

        def launch(*arguments: Any, **named: Any) -> None:
            if named:
                raise LaunchError(f"{self.signature.name} takes arguments by position, but got {min(named)}=")
            self.launch(sizes, arguments)

        return launch

    def __call__(self, *arguments: Any, **named: Any) -> NoReturn:
        raise LaunchError(f"{self.signature.name} needs a grid, as in kernel[4, 2](...)")

    # Python would otherwise iterate by `__getitem__`, over two billion grids.
    __iter__ = None

    def launch(self, grid: Sequence[int], arguments: Sequence[Any], progress: Progress | None = None) -> None:
        sizes = check_grid(grid)
        bound = bind(self.signature, arguments)
        if all(sizes):
            self._engine(sizes, bound, progress)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.signature.parameters)
        return f"<Kernel {self.signature.name}({names})>"
