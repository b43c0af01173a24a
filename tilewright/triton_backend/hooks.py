"""What the back end changes in Triton, once the `cpu` target is used."""

from functools import cache

from triton import knobs
from triton.runtime.jit import JITFunction

from tilewright.forks import forks_delayed
from tilewright.triton_backend.cache import CheckedCacheManager


def install_hooks() -> None:
    # A cache manager that the user has chosen stays in place.
    if knobs.cache.manager_class is None:
        knobs.cache.manager_class = CheckedCacheManager
    _wrap_methods()


@cache
def _wrap_methods() -> None:
    # Triton's front end holds locks too, and it has no hook that is sure to run when a compile ends.
    JITFunction._do_compile = forks_delayed()(JITFunction._do_compile)
