"""Bringing back the `device_assert`s that Triton's front end drops unless it is debugging."""

import warnings
from typing import Any

from triton import knobs
from triton.compiler import ASTSource, CompilationError

from tilewright.forks import forks_delayed
from tilewright.triton_backend.compiler import ASSERTING, front_end


@forks_delayed()
def with_assertions(source: Any, metadata: Any, text: str) -> str:
    """The Triton IR that `text` would be with its assertions. Edited IR stays as it is."""
    is_edited = metadata.ir_override or knobs.compilation.override
    if metadata.debug or is_edited or not isinstance(source, ASTSource):
        return text
    try:
        return front_end(source, metadata._asdict() | ASSERTING)
    except (CompilationError, RuntimeError) as error:
        warnings.warn(
            f"the assertions of {metadata.name} stay off, as they do not compile: {error}", stacklevel=1
        )
        return text
