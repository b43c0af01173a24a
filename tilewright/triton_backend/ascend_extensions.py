"""Offering the folder `cann` under the name by which triton-ascend's kernels import its extensions."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

PACKAGE = "triton.language.extra.cann"
SUB_VEC_ID = "__tilewright_sub_vec_id"
"""The external function that stands for `sub_vec_id` until `tt-expand-sub-vec-id`."""


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return (
            spec_from_file_location(name, Path(__file__).parent / "cann" / "__init__.py")
            if name == PACKAGE
            else None
        )


def offer_extensions() -> None:
    """Python asks this finder last, so a Triton that has the package keeps its own."""
    sys.meta_path.append(_Finder())
