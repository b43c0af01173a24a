"""`kernel.asm`, with the text of every target."""

from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from contextlib import suppress
from typing import Any

from tilewright.errors import Error
from tilewright.forks import forks_delayed
from tilewright.passes.instrumentation import instrumented
from tilewright.targets import Options
from tilewright.targets.registry import target_names

_TRITON_NAMES = {"llir": "llvm"}


class Levels(MutableMapping[str, Any]):
    """Triton's own stages, then each target's text, which is made when it is first read."""

    def __init__(self, stages: Mapping[str, Any], ttir: str, blockify: int) -> None:
        self._made = {**stages, "ttir": ttir}
        self._ttir = ttir
        self._blockify = blockify

    def _names(self) -> dict[str, None]:
        return dict.fromkeys([*self._made, *target_names(), *_TRITON_NAMES])

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        if name not in self._made:
            self._made[name] = self[_TRITON_NAMES[name]] if name in _TRITON_NAMES else self._make(name)
        return self._made[name]

    def __setitem__(self, name: str, text: Any) -> None:
        self._made[name] = text

    def __delitem__(self, name: str) -> None:
        del self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._made or name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return f"<asm: {', '.join(self)}>"

    def items(self) -> ItemsView[str, Any]:
        return self._all_that_compile().items()

    def values(self) -> ValuesView[Any]:
        return self._all_that_compile().values()

    def _all_that_compile(self) -> dict[str, Any]:
        """A loop that saves every stage should not end at a target that refuses the kernel."""
        for name in self:
            with suppress(Error):
                self[name]
        return self._made

    @forks_delayed()
    @instrumented()
    def _make(self, level: str) -> str:
        from tilewright.syntax.reader import parse
        from tilewright.targets.driver import compile_module

        return compile_module(parse(self._ttir), level, Options(blockify=self._blockify))
