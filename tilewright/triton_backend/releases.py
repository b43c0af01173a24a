"""Which releases of Triton the back end works with."""

from typing import TypeVar

from tilewright.errors import Error

OLDEST = (3, 6)
NEWEST = (3, 9)

Plugin = TypeVar("Plugin", bound=type)


def _version() -> str:
    try:
        import triton
    except ModuleNotFoundError:
        raise Error("this needs Triton: install Tilewright with the extra [triton]") from None
    return triton.__version__


def triton_release() -> tuple[int, ...]:
    return tuple(map(int, _version().split(".")[:2]))


def check_release() -> None:
    if not OLDEST <= triton_release() <= NEWEST:
        supported = "{}.{} to {}.{}".format(*OLDEST, *NEWEST)
        raise Error(f"Tilewright's cpu back end supports Triton {supported}, not {_version()}")


def concrete(plugin: Plugin) -> Plugin:
    """Keep `import triton` working with a release whose base class has abstract methods that we lack."""
    plugin.__abstractmethods__ = frozenset()  # type: ignore[attr-defined]
    return plugin
