"""What the back end changes in Triton, once the `cpu` target is used."""

from functools import cache, wraps
from typing import Any

from triton import knobs
from triton.compiler import CompiledKernel
from triton.runtime.jit import JITFunction

from tilewright.forks import forks_delayed
from tilewright.passes.instrumentation import compile_status
from tilewright.triton_backend import BACKEND_NAME
from tilewright.triton_backend.cache import CheckedCacheManager
from tilewright.triton_backend.levels import Levels


def install_hooks() -> None:
    # A cache manager that the user has chosen stays in place.
    if knobs.cache.manager_class is None:
        knobs.cache.manager_class = CheckedCacheManager
    _wrap_methods()


@cache
def _wrap_methods() -> None:
    # Triton's front end holds locks too, and it has no hook that is sure to run when a compile ends.
    compile = JITFunction._do_compile

    @wraps(compile)
    def compile_visibly(function: Any, *arguments: Any, **keywords: Any) -> Any:
        with forks_delayed(), compile_status(function.__name__):
            return compile(function, *arguments, **keywords)

    JITFunction._do_compile = compile_visibly

    # Triton fills `asm` from files, and gives a back end no say in it.
    initialize = CompiledKernel.__init__

    @wraps(initialize)
    def initialize_with_levels(kernel: Any, *arguments: Any, **keywords: Any) -> None:
        initialize(kernel, *arguments, **keywords)
        if kernel.metadata.target.backend == BACKEND_NAME:
            kernel.asm = Levels(kernel.asm, kernel.kernel.decode(), kernel.metadata.auto_blockify_size)

    CompiledKernel.__init__ = initialize_with_levels
